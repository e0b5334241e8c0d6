//! Slow work that is done before a page needs it: reading each release's results, and giving old cases their keys.

use std::sync::Arc;
use std::time::Duration;

use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor;
use crate::error::Result;
use crate::queries::Reader;
use crate::store;

pub async fn keep_preparing(app: Arc<App>, project: Arc<Project>) {
    loop {
        let pause = match prepare(&app, &project).await {
            Ok(true) => Duration::ZERO,
            Ok(false) => Duration::from_secs(15),
            Err(error) => {
                tracing::warn!("can't prepare the pages of {}: {error:#}", project.name());
                Duration::from_secs(60)
            }
        };
        supervisor::idle(tokio::time::sleep(pause)).await;
    }
}

/// Returns whether more may be left.
async fn prepare(app: &App, project: &Project) -> Result<bool> {
    let mut reader = Reader::open(app, project).await?;
    for setup in reader.current_setups() {
        if store::answer_keys::catch_up(&mut reader.db, setup.suite_id).await? {
            return Ok(true);
        }
    }
    reader.releases().await?;
    Ok(false)
}
