//! Applying the config's `retention`, at the start and then every hour.

use std::sync::Arc;
use std::time::Duration;

use crate::context::app::App;
use crate::context::supervisor;
use crate::error::Result;
use crate::store;

pub async fn keep_sweeping(app: Arc<App>) {
    loop {
        if let Err(error) = sweep(&app).await {
            tracing::warn!("can't delete what is past its retention: {error:#}");
        }
        supervisor::idle(tokio::time::sleep(Duration::from_secs(3600))).await;
    }
}

async fn sweep(app: &App) -> Result<()> {
    let (mut db, kept, mut logs) = (app.db().await?, &app.config.retention, 0);
    while let deleted @ 1.. = store::retention::delete_logs(&mut db, kept.logs).await? {
        logs += deleted;
    }
    let workers = store::retention::delete_workers(&mut db).await?;
    let requests = store::retention::delete_requests(&mut db, kept.requests).await?;
    let gates = store::retention::delete_gates(&mut db, kept.requests).await?;
    if logs + workers + requests + gates > 0 {
        tracing::info!(logs, workers, requests, gates, "deleted what was past its retention");
    }
    Ok(())
}
