//! Asking whether a commit breaks anything.

use axum::Json;
use axum::http::StatusCode;
use opwatch_model::protocol::Scope;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Routes, Sent, body};
use crate::commands::gates;
use crate::commands::gates::{NewGate, OverrideRequest};
use crate::queries::gate::{GateView, view};
use crate::web::error::Result;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(open_gate)).routes(routes!(get_gate)).routes(routes!(override_gate))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct GateRequest {
    /// A commit id, a branch, a tag, or a full ref such as `refs/pull/7/merge`.
    commit: String,
    /// The target branch, or any revision. The default is the first watched branch.
    against: Option<String>,
}

/// Has a commit judged against its merge base, or against its parent if the target holds it.
///
/// Needs the scope `ci`. Poll the gate until its `state` is no longer `pending`.
#[utoipa::path(
    post,
    path = "/projects/{project}/gates",
    request_body = GateRequest,
    responses((status = ACCEPTED, body = GateView))
)]
async fn open_gate(at: InProject, request: Sent<GateRequest>) -> Result<(StatusCode, Json<GateView>)> {
    let actor = at.caller.require(Scope::Ci, &at.project)?.to_owned();
    let GateRequest { commit, against } = body(request)?;
    let ask = NewGate { commit, against: against.unwrap_or_default(), topic: None, actor };
    let id = gates::open(&at.app, &at.project, ask).await?;
    Ok((StatusCode::ACCEPTED, Json(view(&mut at.reader().await?, id).await?)))
}

/// A gate's verdict, or what it waits for.
#[utoipa::path(get, path = "/projects/{project}/gates/{gate}", responses((status = OK, body = GateView)))]
async fn get_gate(at: InProject) -> Result<Json<GateView>> {
    Ok(Json(view(&mut at.reader().await?, at.number("gate")?).await?))
}

/// Lets a gate's commit pass whatever its runs show, and records who did so and why.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/gates/{gate}/override",
    request_body = OverrideRequest,
    responses((status = NO_CONTENT))
)]
async fn override_gate(at: InProject, request: Sent<OverrideRequest>) -> Result<StatusCode> {
    gates::override_verdict(&at.app, &at.project, at.actor()?, at.number("gate")?, &body(request)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
