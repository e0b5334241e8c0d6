//! Commits, and how two of them differ.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::params::{At, Changing, OfChange, OfOpcode, OfSuite, Paged, TwoCommits};
use super::{PAGE, Routes};
use crate::commands::jobs;
use crate::queries;
use crate::queries::commit::{CommitRow, CommitView};
use crate::queries::commit_state::{CommitState, Stated, state_at};
use crate::queries::compare::Comparison;
use crate::store::cases::CaseRow;
use crate::web::error::Result;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_commits))
        .routes(routes!(get_commit))
        .routes(routes!(list_commit_changes))
        .routes(routes!(rerun_commit))
        .routes(routes!(compare_commits))
}

/// The commits that `at` reaches, newest first.
#[utoipa::path(
    get,
    path = "/projects/{project}/commits",
    params(At, Changing, Paged),
    responses((status = OK, body = Stated<CommitRow>))
)]
async fn list_commits(at: InProject) -> Result<Json<Stated<CommitRow>>> {
    let mut reader = at.reader().await?;
    let state = state_at(&mut reader, &at.filter).await?;
    Ok(Json(Stated::new(state, queries::commit::list(&mut reader, &at.filter, at.window(PAGE)).await?)))
}

/// A commit: whether it is tested, what it changed, and its runs.
#[utoipa::path(get, path = "/projects/{project}/commits/{commit}", responses((status = OK, body = CommitView)))]
async fn get_commit(at: InProject) -> Result<Json<CommitView>> {
    let mut reader = at.reader().await?;
    let commit = reader.find(at.param("commit")).await?;
    Ok(Json(queries::commit::view(&mut reader, commit).await?))
}

/// The cases that differ from the commit's nearest tested ancestor.
#[utoipa::path(
    get,
    path = "/projects/{project}/commits/{commit}/changes",
    params(OfSuite, OfOpcode, OfChange, Paged),
    responses((status = OK, body = Stated<CaseRow>))
)]
async fn list_commit_changes(at: InProject) -> Result<Json<Stated<CaseRow>>> {
    let mut reader = at.reader().await?;
    let commit = reader.find(at.param("commit")).await?;
    let changes = queries::commit::changes(&mut reader, commit, &at.filter, at.window(PAGE)).await?;
    Ok(Json(Stated::new(changes.state, changes.cases)))
}

#[derive(Serialize, ToSchema)]
struct Rerun {
    state: CommitState,
}

/// Builds a commit afresh and runs every suite on it.
///
/// Needs the scope `triage`.
#[utoipa::path(post, path = "/projects/{project}/commits/{commit}/rerun", responses((status = ACCEPTED, body = Rerun)))]
async fn rerun_commit(at: InProject) -> Result<(StatusCode, Json<Rerun>)> {
    at.actor()?;
    let commit = at.reader().await?.find(at.param("commit")).await?;
    jobs::rerun(&at.app, &at.project, commit).await?;
    Ok((StatusCode::ACCEPTED, Json(Rerun { state: CommitState::Pending })))
}

/// How any two commits differ.
///
/// Swapping the two gives the mirror. The cases are paged.
#[utoipa::path(
    get,
    path = "/projects/{project}/compare",
    params(TwoCommits, OfSuite, OfOpcode, OfChange, Paged),
    responses((status = OK, body = Comparison))
)]
async fn compare_commits(at: InProject) -> Result<Json<Comparison>> {
    let mut reader = at.reader().await?;
    Ok(Json(queries::compare::commits(&mut reader, &at.filter).await?.finish(&mut reader, at.window(PAGE)).await?))
}
