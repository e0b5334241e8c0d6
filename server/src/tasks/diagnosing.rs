//! Taking diagnoses further after each plan.

use std::sync::Arc;
use std::time::Duration;

use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::idle;
use crate::diagnosis::{Made, pass};
use crate::error::Result;
use crate::store;

/// `seen` is the number of the plan after which it last looked.
async fn look(app: &App, project: &Project, made: &mut Made, seen: &mut i64) -> Result<()> {
    let status = store::projects::status(&mut *app.db().await?, project.id).await?;
    if status.plans != *seen && status.is_planned() {
        pass(app, project, made).await?;
        *seen = status.plans;
    }
    Ok(())
}

pub async fn keep_diagnosing(app: Arc<App>, project: Arc<Project>) {
    let (mut made, mut seen) = (Made::new(), -1);
    loop {
        let planned = app.work.notified();
        if let Err(error) = look(&app, &project, &mut made, &mut seen).await {
            tracing::error!("can't look for guilty hunks in {}: {error:#}", project.name());
            idle(tokio::time::sleep(Duration::from_secs(5))).await;
        }
        let _ = idle(tokio::time::timeout(Duration::from_secs(1), planned)).await;
    }
}
