//! Opcodes, cases and variants.

use axum::Json;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::params::{
    At, OfChange, OfEncoding, OfOpcode, OfSuite, OfVariant, Paged, Reaching, TwoVariants, WhichCases, WhichOpcodes,
};
use super::{PAGE, Routes};
use crate::queries;
use crate::queries::Page;
use crate::queries::case::CaseView;
use crate::queries::commit_state::{Stated, state_at};
use crate::queries::compare::Comparison;
use crate::queries::opcode::{HistoryItem, OpcodeView};
use crate::queries::opcodes::OpcodeRow;
use crate::store::cases::CaseRow;
use crate::web::error::{Error, Result};
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_opcodes))
        .routes(routes!(get_opcode))
        .routes(routes!(list_opcode_history))
        .routes(routes!(get_case))
        .routes(routes!(list_suspects))
        .routes(routes!(list_variants))
        .routes(routes!(compare_variants))
}

/// Opcodes with their totals, failing ones first.
#[utoipa::path(
    get,
    path = "/projects/{project}/opcodes",
    params(At, OfSuite, OfVariant, WhichOpcodes, Paged),
    responses((status = OK, body = Stated<OpcodeRow>))
)]
async fn list_opcodes(at: InProject) -> Result<Json<Stated<OpcodeRow>>> {
    let mut reader = at.reader().await?;
    let state = state_at(&mut reader, &at.filter).await?;
    Ok(Json(Stated::new(state, queries::opcodes::list(&mut reader, &at.filter, at.window(PAGE)).await?)))
}

/// An opcode and its other encodings, under each variant and at each release.
///
/// The cases are paged.
#[utoipa::path(
    get,
    path = "/projects/{project}/opcodes/{opcode}",
    params(At, OfSuite, OfVariant, OfEncoding, WhichCases, Paged),
    responses((status = OK, body = OpcodeView))
)]
async fn get_opcode(at: InProject) -> Result<Json<OpcodeView>> {
    Ok(Json(queries::opcode::view(&mut at.reader().await?, at.param("opcode"), &at.filter, at.window(PAGE)).await?))
}

/// An opcode's changes, newest first.
#[utoipa::path(
    get,
    path = "/projects/{project}/opcodes/{opcode}/history",
    params(Reaching, OfSuite, OfChange, Paged),
    responses((status = OK, body = Stated<HistoryItem>))
)]
async fn list_opcode_history(at: InProject) -> Result<Json<Stated<HistoryItem>>> {
    let mut reader = at.reader().await?;
    let state = state_at(&mut reader, &at.filter).await?;
    Ok(Json(Stated::new(
        state,
        queries::opcode::history(&mut reader, at.param("opcode"), &at.filter, at.window(PAGE)).await?,
    )))
}

/// A case with its history.
#[utoipa::path(
    get,
    path = "/projects/{project}/suites/{suite}/cases/{case}",
    params(At),
    responses((status = OK, body = CaseView))
)]
async fn get_case(at: InProject) -> Result<Json<CaseView>> {
    Ok(Json(queries::case::view(&mut at.reader().await?, at.param("suite"), at.number("case")?, &at.filter.at).await?))
}

/// The passing cases whose expectation looks wrong.
#[utoipa::path(get, path = "/projects/{project}/suspects", params(At, Paged), responses((status = OK, body = Stated<CaseRow>)))]
async fn list_suspects(at: InProject) -> Result<Json<Stated<CaseRow>>> {
    let mut reader = at.reader().await?;
    let state = state_at(&mut reader, &at.filter).await?;
    Ok(Json(Stated::new(state, queries::overview::suspects(&mut reader, &at.filter.at, at.window(PAGE)).await?)))
}

/// Every variant that the project's cases have.
#[utoipa::path(get, path = "/projects/{project}/variants", params(Paged), responses((status = OK, body = Page<String>)))]
async fn list_variants(at: InProject) -> Result<Json<Page<String>>> {
    let names = queries::compare::variant_names(&mut at.reader().await?).await?;
    Ok(Json(at.app.pager.cut(at.window(PAGE), names, String::clone)?))
}

/// How the same inputs differ under two variants, at one commit.
///
/// The cases are paged.
#[utoipa::path(
    get,
    path = "/projects/{project}/variants/compare",
    params(TwoVariants, At, OfSuite, OfOpcode, OfChange, Paged),
    responses((status = OK, body = Comparison))
)]
async fn compare_variants(at: InProject) -> Result<Json<Comparison>> {
    let (mut reader, filter) = (at.reader().await?, &at.filter);
    if filter.from == filter.to {
        return Err(Error::new(StatusCode::BAD_REQUEST, "`from` and `to` are the same variant."));
    }
    Ok(Json(queries::compare::variants(&mut reader, filter, at.window(PAGE)).await?))
}
