//! What a supervisor or a load balancer asks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use super::error::{Error, Result};
use crate::context::app::App;
use crate::store;

/// How long the database gets to answer.
pub const PATIENCE: Duration = Duration::from_secs(3);

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/livez", get(async || "ok\n")).route("/healthz", get(health)).route("/readyz", get(ready))
}

async fn ping(app: &App) -> Result<&'static str> {
    let ping = async { store::ping(&mut *app.db().await?).await };
    match tokio::time::timeout(PATIENCE, ping).await {
        Ok(Ok(())) => Ok("ok\n"),
        _ => Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "The database does not answer.")),
    }
}

async fn health(State(app): State<Arc<App>>) -> Result<&'static str> {
    app.check_tasks().map_err(|fault| Error::new(StatusCode::SERVICE_UNAVAILABLE, fault.to_string()))?;
    ping(&app).await
}

/// Pages are served whatever becomes of the background tasks.
async fn ready(State(app): State<Arc<App>>) -> Result<&'static str> {
    if app.stopping.load(Ordering::Relaxed) {
        return Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "The server is stopping."));
    }
    ping(&app).await
}
