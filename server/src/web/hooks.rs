//! Webhooks. One is only a hint to fetch, and is answered before the work is done.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::error::{Error, Result};
use crate::context::app::App;
use crate::integrations::forge;
use crate::integrations::forge::event::{Event, Hook};

/// GitHub and GitLab send nothing larger.
pub const BODY_BYTES: usize = 25 << 20;

pub async fn receive(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>)> {
    let unknown = || Error::new(StatusCode::NOT_FOUND, "no such project, or it is private and the signature is wrong");
    let project = app.project(&name).ok_or_else(unknown)?;
    // To a sender who lacks its secret, a private project looks like none at all.
    let refuse = |detail: String| {
        tracing::debug!(project = project.name(), "refused a webhook: {detail}");
        if project.config.is_private() { unknown() } else { Error::new(StatusCode::UNAUTHORIZED, detail) }
    };
    let Some((webhook, secret)) = project.config.webhook.as_ref().zip(project.integrations.webhook_secret.as_ref())
    else {
        return Err(refuse("the project has no `webhook` in its config, so no signature can be checked".into()));
    };
    let dialect = forge::dialect(webhook.forge);
    let hook = Hook { headers: &headers, body: &body, received_at: chrono::Utc::now() };
    if !dialect.verify(secret.expose_secret(), &hook) {
        return Err(refuse(format!("the signature or token is missing or wrong for a {} webhook", webhook.forge)));
    }
    let malformed = |error| Error::new(StatusCode::BAD_REQUEST, format!("the event is malformed: {error:#}"));
    let ignored = |why: &str| Ok((StatusCode::OK, Json(json!({ "fetching": false, "reason": why }))));
    match dialect.read(&hook).map_err(malformed)? {
        // Nothing need be stored, since a server that starts fetches anyway.
        Event::Refs => project.fetch.notify_one(),
        Event::Request(notice) if crate::commands::requests::notice(&app, project, &notice).await? => {}
        Event::Request(_) => return ignored("it is about another repository than `repo` or `forge.repository` names"),
        Event::Pipeline(rerun) => crate::commands::requests::rerun(&app, project, &rerun).await?,
        Event::Other => return ignored("opwatch has no use for this event"),
    }
    Ok((StatusCode::ACCEPTED, Json(json!({ "fetching": true }))))
}
