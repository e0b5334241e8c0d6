//! Planning whenever something new is stored.

use std::sync::Arc;
use std::time::Duration;

use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::idle;
use crate::repo::other_servers;
use crate::scheduler::{PlanCache, pass};

/// Plans whenever asked, and looks every second for what other processes have stored.
pub async fn keep_planning(app: Arc<App>, project: Arc<Project>) {
    let (mut cache, mut seen) = (PlanCache::default(), None);
    loop {
        let caught_up = other_servers::catch_up(&app, &project, &mut seen).await;
        if let Err(error) = caught_up.and(pass(&app, &project, &mut cache).await) {
            tracing::error!("can't plan for {}: {error:#}", project.name());
            cache = PlanCache::default();
            app.states.forget();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let _ = idle(tokio::time::timeout(Duration::from_secs(1), project.replan.notified())).await;
    }
}
