//! Accepting new answers, and taking that back.

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use utoipa_axum::routes;

use super::params::Paged;
use super::{PAGE, Routes, body};
use crate::commands::acceptances::{self, AcceptRequest};
use crate::queries::{self, Page};
use crate::store::acceptances::{Acceptance, Subject};
use crate::web::error::Result;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(accept_gate))
        .routes(routes!(accept_regression))
        .routes(routes!(list_acceptances))
        .routes(routes!(undo_acceptance))
}

async fn accept(at: InProject, subject: Subject, request: Request) -> Result<StatusCode> {
    let (actor, headers) = (at.actor()?, request.headers());
    let is_empty = !headers.contains_key(header::TRANSFER_ENCODING)
        && headers.get(header::CONTENT_LENGTH).is_none_or(|length| length == "0");
    let request = if is_empty { AcceptRequest::default() } else { body(Json::from_request(request, &()).await)? };
    acceptances::accept(&at.app, &at.project, actor, subject, &request).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Accepts new answers of the cases that fail a gate. With no body, it accepts them all.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/gates/{gate}/accept",
    request_body = Option<AcceptRequest>,
    responses((status = NO_CONTENT))
)]
async fn accept_gate(at: InProject, request: Request) -> Result<StatusCode> {
    let subject = Subject::Gate(at.number("gate")?);
    accept(at, subject, request).await
}

/// Accepts the answers that a regression's cases give at the bad end of its range. With no body, it accepts them all.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/regressions/{regression}/accept",
    request_body = Option<AcceptRequest>,
    responses((status = NO_CONTENT))
)]
async fn accept_regression(at: InProject, request: Request) -> Result<StatusCode> {
    let subject = Subject::Regression(at.number("regression")?);
    accept(at, subject, request).await
}

/// The acceptances, newest first, with those that were undone.
#[utoipa::path(
    get,
    path = "/projects/{project}/acceptances",
    params(Paged),
    responses((status = OK, body = Page<Acceptance>))
)]
async fn list_acceptances(at: InProject) -> Result<Json<Page<Acceptance>>> {
    Ok(Json(queries::acceptances::list(&mut at.reader().await?, at.window(PAGE)).await?))
}

/// Takes an acceptance back, so that its answers fail again.
///
/// Needs the scope `triage`.
#[utoipa::path(post, path = "/projects/{project}/acceptances/{acceptance}/undo", responses((status = NO_CONTENT)))]
async fn undo_acceptance(at: InProject) -> Result<StatusCode> {
    acceptances::undo(&at.app, &at.project, at.actor()?, at.number("acceptance")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
