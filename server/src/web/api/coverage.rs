//! Coverage.

use axum::Json;
use opwatch_model::results::coverage::Row;
use utoipa_axum::routes;

use super::params::{OfVariant, OneVariant, Paged, WhichGaps};
use super::{PAGE, Routes};
use crate::queries;
use crate::queries::Page;
use crate::store::coverage::{CoveragePoint, VariantCoverage};
use crate::web::error::Result;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_coverage)).routes(routes!(list_gaps)).routes(routes!(list_coverage_trend))
}

/// For each variant, how many opcodes, flags and operand forms have which cases.
#[utoipa::path(
    get,
    path = "/projects/{project}/coverage",
    params(OfVariant, Paged),
    responses((status = OK, body = Page<VariantCoverage>))
)]
async fn list_coverage(at: InProject) -> Result<Json<Page<VariantCoverage>>> {
    Ok(Json(queries::coverage::variants(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// One variant's opcodes, flags and operand forms that have no case, or cases of only one direction.
///
/// The variant may be left out where the project has only one.
#[utoipa::path(
    get,
    path = "/projects/{project}/coverage/gaps",
    params(OneVariant, WhichGaps, Paged),
    responses((status = OK, body = Page<Row>))
)]
async fn list_gaps(at: InProject) -> Result<Json<Page<Row>>> {
    Ok(Json(queries::coverage::gaps(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// The totals of one variant, or of all together, each time that they changed. Newest first.
#[utoipa::path(
    get,
    path = "/projects/{project}/coverage/trend",
    params(OneVariant, Paged),
    responses((status = OK, body = Page<CoveragePoint>))
)]
async fn list_coverage_trend(at: InProject) -> Result<Json<Page<CoveragePoint>>> {
    Ok(Json(queries::coverage::trend(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}
