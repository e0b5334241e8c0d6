//! Audits, and what they find.

use axum::Json;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::params::{Audited, Paged};
use super::{PAGE, Routes, Sent, body};
use crate::commands::findings::{self, DecisionRequest};
use crate::queries::references::{AuditedSuite, FindingRow, OpcodeAgreement};
use crate::queries::{Page, references};
use crate::web::error::Result;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_references))
        .routes(routes!(list_agreement))
        .routes(routes!(list_findings))
        .routes(routes!(decide_finding))
}

/// The suites that have a reference, each with its audits.
#[utoipa::path(get, path = "/projects/{project}/references", params(Paged), responses((status = OK, body = Page<AuditedSuite>)))]
async fn list_references(at: InProject) -> Result<Json<Page<AuditedSuite>>> {
    Ok(Json(references::suites(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// How each opcode came out in its suite's newest audit.
#[utoipa::path(
    get,
    path = "/projects/{project}/references/opcodes",
    params(Audited, Paged),
    responses((status = OK, body = Page<OpcodeAgreement>))
)]
async fn list_agreement(at: InProject) -> Result<Json<Page<OpcodeAgreement>>> {
    Ok(Json(references::opcodes(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// What audits have found. Those that still count against the tool come first.
#[utoipa::path(
    get,
    path = "/projects/{project}/findings",
    params(Audited, Paged),
    responses((status = OK, body = Page<FindingRow>))
)]
async fn list_findings(at: InProject) -> Result<Json<Page<FindingRow>>> {
    Ok(Json(references::findings(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// Acknowledges a finding, accepts the tool's answer, lays the fault on the reference, or takes that back.
///
/// Needs the scope `triage`.
#[utoipa::path(
    post,
    path = "/projects/{project}/findings/{finding}/decide",
    request_body = DecisionRequest,
    responses((status = NO_CONTENT))
)]
async fn decide_finding(at: InProject, request: Sent<DecisionRequest>) -> Result<StatusCode> {
    findings::decide(&at.app, &at.project, at.actor()?, at.number("finding")?, &body(request)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
