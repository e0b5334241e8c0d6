//! Inquiries: trying an instruction on the cached builds, and bisecting it.

use axum::Json;
use axum::http::StatusCode;
use opwatch_model::base::ids::InquiryId;
use utoipa_axum::routes;

use super::params::Paged;
use super::{PAGE, Routes, Sent, body};
use crate::commands::inquiries;
use crate::commands::inquiries::{InquiryRange, InquiryRequest};
use crate::queries;
use crate::queries::Page;
use crate::queries::inquiry::{InquiryRow, InquiryView};
use crate::web::error::Result;
use crate::web::middleware::errors::Problem;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_inquiries, inquire))
        .routes(routes!(get_inquiry))
        .routes(routes!(bisect_inquiry))
        .routes(routes!(close_inquiry))
}

async fn accepted(at: &InProject, id: InquiryId) -> Result<(StatusCode, Json<InquiryView>)> {
    Ok((StatusCode::ACCEPTED, Json(queries::inquiry::view(&mut at.reader().await?, id).await?)))
}

/// The instructions that people typed or exploration found, newest first.
#[utoipa::path(
    get,
    path = "/projects/{project}/inquiries",
    params(Paged),
    responses((status = OK, body = Page<InquiryRow>))
)]
async fn list_inquiries(at: InProject) -> Result<Json<Page<InquiryRow>>> {
    Ok(Json(queries::inquiry::list(&mut at.reader().await?, at.window(PAGE)).await?))
}

/// Tries an instruction, or its bytes, on the cached builds.
///
/// Needs the scope `triage`. Read the inquiry again until it is no longer `busy`.
#[utoipa::path(
    post,
    path = "/projects/{project}/inquiries",
    request_body = InquiryRequest,
    responses(
        (status = ACCEPTED, body = InquiryView),
        (status = TOO_MANY_REQUESTS, description = "The caller is over the rate limit.", body = Problem, content_type = "application/problem+json")
    )
)]
async fn inquire(at: InProject, request: Sent<InquiryRequest>) -> Result<(StatusCode, Json<InquiryView>)> {
    accepted(&at, inquiries::ask(&at.app, &at.project, at.actor()?, &body(request)?).await?).await
}

/// What each build made of an instruction, and the regressions that it became.
#[utoipa::path(get, path = "/projects/{project}/inquiries/{inquiry}", responses((status = OK, body = InquiryView)))]
async fn get_inquiry(at: InProject) -> Result<Json<InquiryView>> {
    Ok(Json(queries::inquiry::view(&mut at.reader().await?, at.number("inquiry")?).await?))
}

/// Bisects the change between two builds' answers.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/inquiries/{inquiry}/bisect",
    request_body = InquiryRange,
    responses(
        (status = ACCEPTED, description = "The inquiry, or a copy where it has followed another change.", body = InquiryView),
        (status = TOO_MANY_REQUESTS, description = "Too many inquiries are being followed.", body = Problem, content_type = "application/problem+json")
    )
)]
async fn bisect_inquiry(at: InProject, request: Sent<InquiryRange>) -> Result<(StatusCode, Json<InquiryView>)> {
    let actor = at.actor()?;
    accepted(&at, inquiries::bisect(&at.app, &at.project, actor, at.number("inquiry")?, &body(request)?).await?).await
}

/// Stops all work on an inquiry. An open regression that has no other case is withdrawn.
///
/// Needs the scope `triage`.
#[utoipa::path(post, path = "/projects/{project}/inquiries/{inquiry}/close", responses((status = NO_CONTENT)))]
async fn close_inquiry(at: InProject) -> Result<StatusCode> {
    inquiries::close(&at.app, &at.project, at.actor()?, at.number("inquiry")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
