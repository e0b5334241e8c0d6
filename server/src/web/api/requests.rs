//! Pull and merge requests, and what is sent to forges, chat and mail.

use axum::Json;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::params::{OfDeliveryState, OpenOrClosed, Paged};
use super::{PAGE, Routes, Sent, body};
use crate::commands::requests::Approval;
use crate::commands::{deliveries, requests};
use crate::queries;
use crate::queries::Page;
use crate::queries::requests::{DeliveryRow, RequestRow};
use crate::web::error::Result;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_requests))
        .routes(routes!(approve_request))
        .routes(routes!(list_deliveries))
        .routes(routes!(retry_delivery))
}

/// Pull and merge requests, and the heads of a merge queue. Open ones come first.
#[utoipa::path(
    get,
    path = "/projects/{project}/requests",
    params(OpenOrClosed, Paged),
    responses((status = OK, body = Page<RequestRow>))
)]
async fn list_requests(at: InProject) -> Result<Json<Page<RequestRow>>> {
    Ok(Json(queries::requests::list(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// Lets one head of a fork's request run.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/requests/{request}/approve",
    params(("request" = i64, Path, description = "The request's number on its forge.")),
    request_body = Approval,
    responses((status = NO_CONTENT))
)]
async fn approve_request(at: InProject, approval: Sent<Approval>) -> Result<StatusCode> {
    let actor = at.actor()?;
    requests::approve(&at.app, &at.project, actor, at.number("request")?, &body(approval)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The outbox: statuses, comments and announcements. Unsent ones come first.
#[utoipa::path(
    get,
    path = "/projects/{project}/deliveries",
    params(OfDeliveryState, Paged),
    responses((status = OK, body = Page<DeliveryRow>))
)]
async fn list_deliveries(at: InProject) -> Result<Json<Page<DeliveryRow>>> {
    Ok(Json(queries::requests::deliveries(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// Tries a waiting or failed delivery again, as soon as its account may send.
///
/// Needs the scope `triage`.
#[utoipa::path(post, path = "/projects/{project}/deliveries/{delivery}/retry", responses((status = NO_CONTENT)))]
async fn retry_delivery(at: InProject) -> Result<StatusCode> {
    at.actor()?;
    deliveries::retry(&at.app, &at.project, at.number("delivery")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
