//! Regressions, their triage, and asking for a bisection.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::params::{OfOpcode, OfState, Paged, Reaching};
use super::{PAGE, Routes, Sent, body};
use crate::commands::repairs::{OpenedRequest, RepairRequest};
use crate::commands::triage::TriageRequest;
use crate::commands::{ranges, repairs, triage};
use crate::queries::Page;
use crate::queries::commit_state::{Stated, state_at};
use crate::queries::regression::RegressionView;
use crate::queries::regression_detail::RegressionDetail;
use crate::repo::ranges::RangeRequest;
use crate::store::cases::CaseRow;
use crate::web::error::Result;
use crate::web::request::InProject;
use crate::{queries, store};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_regressions))
        .routes(routes!(get_regression))
        .routes(routes!(list_regression_cases))
        .routes(routes!(get_bug_report))
        .routes(routes!(get_repair))
        .routes(routes!(propose_repair))
        .routes(routes!(triage))
        .routes(routes!(bisect))
}

/// Regressions: the open ones, worst first, then the others, newest first.
///
/// With `at`, the filter `state` goes by how each stands there, so one that is open only elsewhere counts as fixed.
#[utoipa::path(
    get,
    path = "/projects/{project}/regressions",
    params(Reaching, OfState, OfOpcode, Paged),
    responses((status = OK, body = Stated<RegressionView>))
)]
async fn list_regressions(at: InProject) -> Result<Json<Stated<RegressionView>>> {
    let mut reader = at.reader().await?;
    let state = state_at(&mut reader, &at.filter).await?;
    Ok(Json(Stated::new(state, queries::regression::list(&mut reader, &at.filter, at.window(PAGE)).await?)))
}

/// A regression in full, with its culprit's diff and its triage log.
#[utoipa::path(get, path = "/projects/{project}/regressions/{regression}", responses((status = OK, body = RegressionDetail)))]
async fn get_regression(at: InProject) -> Result<Json<RegressionDetail>> {
    Ok(Json(queries::regression_detail::view(&mut at.reader().await?, at.number("regression")?).await?))
}

/// A regression's cases, as they are at the bad end of its range.
#[utoipa::path(
    get,
    path = "/projects/{project}/regressions/{regression}/cases",
    params(Paged),
    responses((status = OK, body = Page<CaseRow>))
)]
async fn list_regression_cases(at: InProject) -> Result<Json<Page<CaseRow>>> {
    let (mut reader, id) = (at.reader().await?, at.number("regression")?);
    if store::regressions::list(&mut reader.db, at.project.id, Some(id)).await?.is_empty() {
        return Err(crate::error::Error::not_found(format!("There is no regression #{id}.")).into());
    }
    Ok(Json(queries::regression_detail::cases(&mut reader, id, at.window(PAGE)).await?))
}

/// A regression as a bug report.
#[utoipa::path(
    get,
    path = "/projects/{project}/regressions/{regression}/report",
    responses((status = OK, body = String, content_type = "text/markdown"))
)]
async fn get_bug_report(at: InProject) -> Result<impl IntoResponse> {
    let detail = queries::regression_detail::view(&mut at.reader().await?, at.number("regression")?).await?;
    Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], detail.markdown()))
}

/// A regression's repair, as a patch for its branch's head.
#[utoipa::path(
    get,
    path = "/projects/{project}/regressions/{regression}/repair.patch",
    responses((status = OK, body = String, content_type = "text/plain"))
)]
async fn get_repair(at: InProject) -> Result<impl IntoResponse> {
    let id = at.number("regression")?;
    let repair = queries::diagnosis::repair(&mut at.reader().await?, id).await?;
    let name = format!("attachment; filename=\"repair-{id}.patch\"");
    Ok((
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8".into()), (header::CONTENT_DISPOSITION, name)],
        repair.patch,
    ))
}

/// Pushes a regression's repair to a new branch, and opens a request for it.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/regressions/{regression}/repair",
    request_body = RepairRequest,
    responses((status = OK, body = OpenedRequest))
)]
async fn propose_repair(at: InProject, request: Sent<RepairRequest>) -> Result<Json<OpenedRequest>> {
    Ok(Json(repairs::propose(&at.app, &at.project, at.actor()?, at.number("regression")?, &body(request)?).await?))
}

/// Marks, links, comments on or reruns a regression.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/regressions/{regression}/triage",
    request_body = TriageRequest,
    responses((status = OK, description = "The regression, or the one that it has become part of.", body = RegressionDetail))
)]
async fn triage(at: InProject, request: Sent<TriageRequest>) -> Result<Json<RegressionDetail>> {
    let actor = at.actor()?;
    let id = triage::triage(&at.app, &at.project, actor, at.number("regression")?, body(request)?).await?;
    Ok(Json(queries::regression_detail::view(&mut at.reader().await?, id).await?))
}

/// The full ids of a range's ends.
#[derive(Serialize, ToSchema)]
struct RangeEnds {
    good: String,
    bad: String,
}

/// Has a range bisected. What that finds appears among the regressions.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/bisections",
    request_body = RangeRequest,
    responses((status = ACCEPTED, body = RangeEnds))
)]
async fn bisect(at: InProject, request: Sent<RangeRequest>) -> Result<(StatusCode, Json<RangeEnds>)> {
    let actor = at.actor()?;
    let [good, bad] = ranges::bisect(&at.app, &at.project, actor, &body(request)?).await?;
    Ok((StatusCode::ACCEPTED, Json(RangeEnds { good, bad })))
}
