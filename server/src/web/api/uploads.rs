//! Taking the results files of other CI.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Query, Request};
use axum::http::StatusCode;
use opwatch_corpus::FILE_BYTES;
use opwatch_model::protocol::Scope;
use opwatch_model::results::shard::Shard;
use serde::Deserialize;
use tower_http::decompression::RequestDecompressionLayer;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::ingest::uploads;
use crate::ingest::uploads::{Upload, UploadState, Uploaded};
use crate::web::error::{Error, Result};
use crate::web::request::InProject;

pub fn routes() -> Routes {
    // The limit applies to the body once it is unpacked.
    let limit = DefaultBodyLimit::max(FILE_BYTES as usize);
    Routes::default()
        .routes(routes!(upload_results))
        .routes(routes!(withdraw_upload))
        .layer(limit)
        .layer(RequestDecompressionLayer::new())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Part {
    /// A suite of format `report` with no `command`. It may be left out where there is only one.
    #[param(nullable = false)]
    suite: Option<String>,
    /// `K/N`, for the Kth of N files that together make the run.
    #[param(nullable = false, pattern = "^[0-9]+/[0-9]+$")]
    shard: Option<String>,
}

/// Stores a file of lit JSON, JUnit, DejaGnu, TAP, Automake or `opwatch check --json` as a commit's run.
///
/// Needs the scope `ci`. The commit is named by its whole id, and need not be pushed yet. The body may
/// have `Content-Encoding: gzip`. Sending a file again changes nothing.
#[utoipa::path(
    post,
    path = "/projects/{project}/commits/{commit}/results",
    params(Part),
    request_body(content = String, content_type = "text/plain"),
    responses((status = OK, body = Uploaded), (status = ACCEPTED, description = "It waits for its commit.", body = Uploaded))
)]
async fn upload_results(
    at: InProject,
    Query(part): Query<Part>,
    request: Request,
) -> Result<(StatusCode, Json<Uploaded>)> {
    let actor = at.caller.require(Scope::Ci, &at.project)?;
    let shard = part.shard.map_or(Ok(Shard::WHOLE), |text| text.parse()).map_err(crate::error::Error::Invalid)?;
    let file =
        Bytes::from_request(request, &()).await.map_err(|fault| Error::new(fault.status(), fault.body_text()))?;
    let _permit = at.app.permits.uploads.acquire().await?;
    let upload = Upload { suite: &part.suite.unwrap_or_default(), sha: at.param("commit"), shard, actor, file: &file };
    let uploaded = uploads::receive(&at.app, &at.project, upload).await?;
    let waits = matches!(uploaded.state, UploadState::Waiting);
    Ok((if waits { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(uploaded)))
}

/// Takes an upload back, so that it counts for nothing. A commit's `runs` list its uploads.
///
/// Needs the scope `triage`.
#[utoipa::path(post, path = "/projects/{project}/runs/{run}/withdraw", responses((status = NO_CONTENT)))]
async fn withdraw_upload(at: InProject) -> Result<StatusCode> {
    uploads::withdraw(&at.app, &at.project, at.actor()?, at.number("run")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
