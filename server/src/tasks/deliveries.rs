//! Emptying the outbox.

use std::sync::Arc;
use std::time::Duration;

use opwatch_model::findings::message::Channel;

use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::idle;
use crate::notify::outbox::drain;

/// How often the outbox is looked at, since plans and other servers fill it too.
const LOOK: Duration = Duration::from_millis(500);

pub async fn keep_sending(app: Arc<App>, project: Arc<Project>, channel: Channel) {
    loop {
        if let Err(error) = drain(&app, &project, channel).await {
            tracing::error!("can't send for {}: {error:#}", project.name());
        }
        idle(tokio::time::sleep(LOOK)).await;
    }
}
