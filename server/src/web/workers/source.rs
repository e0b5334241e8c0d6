//! The routes through which workers get a commit: its objects, tags, submodules and large files.

use std::process::Stdio;
use std::sync::Arc;

use anyhow::Context;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use opwatch_git::Tag;
use opwatch_model::protocol::{LargeFileRequest, Scope, Submodule};
use tokio::io::AsyncWriteExt;

use super::{Worker, renew_lease};
use crate::context::app::App;
use crate::context::project::Project;
use crate::repo::{mirror, other_servers};
use crate::store::jobs::Leased;
use crate::web::auth::Caller;
use crate::web::error::{Error, Result};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/jobs/{lease}/tags", post(tags))
        .route("/jobs/{lease}/submodules", post(submodules))
        .route("/jobs/{lease}/large-file", post(large_file))
        .route("/git/{project}/info/refs", get(advertise))
        .route(
            "/git/{project}/git-upload-pack",
            post(upload_pack).layer(tower_http::decompression::RequestDecompressionLayer::new()),
        )
}

/// The job under a lease, and its project, whose mirror is given the commit if another server fetched that.
async fn job_with<'a>(app: &'a App, caller: &Caller, lease: &str, commit: &str) -> Result<(Leased, &'a Project)> {
    let (job, project, _) = renew_lease(app, &mut *app.db().await?, caller, lease).await?;
    if !opwatch_git::is_id(commit) {
        return Err(Error::new(StatusCode::BAD_REQUEST, "a commit is named by its whole id"));
    }
    other_servers::supply(app, project, vec![commit.to_owned()]).await?;
    Ok((job, project))
}

/// A first failure to fetch part of a commit may be the network's. One that lasts is the commit's.
fn unfetched(job: &Leased, error: &crate::error::Error) -> Error {
    let status = if job.attempts < 2 { StatusCode::BAD_GATEWAY } else { StatusCode::UNPROCESSABLE_ENTITY };
    Error::new(status, format!("{error:#}"))
}

async fn tags(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    Json(commit): Json<String>,
) -> Result<Json<Vec<Tag>>> {
    let (_, project) = job_with(&app, &caller, &lease, &commit).await?;
    Ok(Json(project.git(move |mirror| mirror.tags_behind(&commit)).await?))
}

async fn submodules(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    Json(commit): Json<String>,
) -> Result<Json<Vec<Submodule>>> {
    let (job, project) = job_with(&app, &caller, &lease, &commit).await?;
    mirror::submodules(&app, project, commit).await.map(Json).map_err(|error| unfetched(&job, &error))
}

async fn large_file(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    Json(wanted): Json<LargeFileRequest>,
) -> Result<Body> {
    let (job, project) = job_with(&app, &caller, &lease, &wanted.commit).await?;
    let file = mirror::large_file(&app, project, wanted).await.map_err(|error| unfetched(&job, &error))?;
    Ok(Body::from_stream(tokio_util::io::ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 16)))
}

/// Serves one exchange of git's HTTP protocol, version 2, from a project's mirror.
fn serve_git(app: &App, caller: &Caller, project: &str, flags: &[&str], request: Bytes) -> Result<Body> {
    let project = app.project(project).filter(|project| caller.may_read(project));
    let project = project.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "no such project"))?;
    caller.require(Scope::Worker, project)?;
    let mut command = tokio::process::Command::from(project.mirror().git());
    command.args(["upload-pack", "--stateless-rpc"]).args(flags).arg(".").env("GIT_PROTOCOL", "version=2");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("git has no pipes")?;
    tokio::spawn(async move {
        let _ = stdin.write_all(&request).await;
        drop(stdin);
        let _ = child.wait().await;
    });
    Ok(Body::from_stream(tokio_util::io::ReaderStream::with_capacity(stdout, 1 << 16)))
}

async fn advertise(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(project): Path<String>,
) -> Result<impl IntoResponse> {
    let body = serve_git(&app, &caller, &project, &["--advertise-refs"], Bytes::new())?;
    Ok(([(header::CONTENT_TYPE, "application/x-git-upload-pack-advertisement")], body))
}

async fn upload_pack(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(project): Path<String>,
    request: Bytes,
) -> Result<impl IntoResponse> {
    if let Some(project) = app.project(&project).filter(|project| caller.may(Scope::Worker, project)) {
        other_servers::supply_wanted(&app, project, &request).await?;
    }
    Ok((
        [(header::CONTENT_TYPE, "application/x-git-upload-pack-result")],
        serve_git(&app, &caller, &project, &[], request)?,
    ))
}
