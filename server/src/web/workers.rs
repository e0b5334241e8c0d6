//! The routes that workers use.

use std::io::{Seek, Write};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::Context;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use opwatch_model::protocol::{
    Corpus, Hello, Job, LEASE_HEADER, LogEnds, PROTOCOL, Receipt, Release, Scope, Submodule,
};
use tempfile::SpooledTempFile;
use tokio::io::AsyncWriteExt;

use super::auth::Caller;
use super::error::{Error, Result};
use crate::context::app::App;
use crate::context::project::Project;
use crate::ingest::runs;
use crate::queue::describe::context;
use crate::queue::leases;
use crate::repo::{mirror, other_servers};
use crate::store::jobs::Leased;
use crate::store::setups::{Setups, Spec};
use crate::store::{self, Db};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/lease", post(lease))
        .route("/jobs/{lease}/renew", post(renew))
        .route("/jobs/{lease}/release", post(release))
        .route("/jobs/{lease}/submodules", post(submodules))
        .route("/jobs/{lease}/corpus", post(corpus))
        .route("/jobs/{lease}/result", post(store_result))
        .route("/git/{project}/info/refs", get(advertise))
        .route(
            "/git/{project}/git-upload-pack",
            post(upload_pack).layer(tower_http::decompression::RequestDecompressionLayer::new()),
        )
}

/// A caller with a worker's token. It is checked before any body is read.
struct Worker(Caller);

impl axum::extract::FromRequestParts<Arc<App>> for Worker {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut axum::http::request::Parts, app: &Arc<App>) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let own = app.projects.iter().find(|project| caller.may(Scope::Worker, project));
        caller.require(Scope::Worker, own.or(app.projects.first()).context("there is no project")?)?;
        Ok(Self(caller))
    }
}

/// A worker that names its lease can hand the job back even when the reply never reaches it.
fn lease_name(headers: &HeaderMap) -> Result<String> {
    let Some(name) = headers.get(LEASE_HEADER) else { return Ok(store::tokens::secret()?) };
    let fits = |name: &&str| (32..=64).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_hexdigit());
    let name = name.to_str().ok().filter(fits);
    Ok(name.ok_or_else(|| crate::error::Error::Invalid("a lease's name is 32 to 64 hex digits".into()))?.to_owned())
}

async fn lease(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    headers: HeaderMap,
    Json(hello): Json<serde_json::Value>,
) -> Result<Json<Option<Job>>> {
    // Another version's greeting may have any shape, so the number is read first.
    if hello["protocol"] != PROTOCOL {
        let detail = format!(
            "the worker speaks protocol {} and the server {PROTOCOL}; run the same opwatch release on both",
            hello["protocol"]
        );
        return Err(Error::new(StatusCode::UPGRADE_REQUIRED, detail));
    }
    let hello: Hello =
        serde_json::from_value(hello).map_err(|error| crate::error::Error::Invalid(error.to_string()))?;
    let name = lease_name(&headers)?;
    let mut texts = [&hello.name, &hello.instance, &hello.environment].into_iter().chain(&hello.labels);
    if hello.labels.len() > 100 || texts.any(|text| text.len() > 200 || text.contains(char::is_control)) {
        return Err(Error::new(
            StatusCode::BAD_REQUEST,
            "a worker's name, environment and up to 100 labels are plain text of at most 200 bytes each",
        ));
    }
    let projects: Vec<&Arc<Project>> =
        app.projects.iter().filter(|project| caller.may(Scope::Worker, project)).collect();
    let only = caller.0.as_ref().and_then(|own| own.rights.only_project());
    leases::greet(&app, &projects, &hello, only).await?;
    Ok(Json(leases::wait_for_job(&app, &projects, &hello, &name).await?))
}

/// The job under a lease, which this renews.
async fn renew_lease<'a>(
    app: &'a App,
    db: &mut Db,
    caller: &Caller,
    lease: &str,
) -> Result<(Leased, &'a Project, Setups)> {
    let Some(job) = store::jobs::renew(db, lease).await? else {
        app.live_logs.forget(lease);
        return Err(Error::new(StatusCode::GONE, "the lease ran out, or the job was cancelled"));
    };
    let (project, setups) = context(app, db, &job).await?;
    caller.require(Scope::Worker, project)?;
    Ok((job, project, setups))
}

async fn renew(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    logs: Option<Json<LogEnds>>,
) -> Result<()> {
    let mut db = app.db().await?;
    let (job, _, _) = renew_lease(&app, &mut db, &caller, &lease).await?;
    if let Some(Json(logs)) = logs {
        app.live_logs.put(job.id, &lease, &logs);
    }
    Ok(store::workers::mark_seen(&mut db, &job.worker.unwrap_or_default()).await?)
}

async fn release(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    Json(release): Json<Release>,
) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let (_, project, _) = renew_lease(&app, &mut transaction, &caller, &lease).await?;
    store::jobs::release(&mut transaction, &lease, release.fault.as_deref()).await?;
    app.live_logs.forget(&lease);
    Ok(project.commit(transaction).await?)
}

async fn submodules(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    Json(commit): Json<String>,
) -> Result<Json<Vec<Submodule>>> {
    let mut db = app.db().await?;
    let (job, project, _) = renew_lease(&app, &mut db, &caller, &lease).await?;
    let commit = store::commits::find(&mut db, project.id, &commit).await?;
    let commit = commit.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "the project has no such commit"))?;
    let commit = store::commits::summary(&mut db, project.id, commit).await?;
    drop(db);
    // A first failure may be the network's. One that lasts is the commit's.
    let status = if job.attempts < 2 { StatusCode::BAD_GATEWAY } else { StatusCode::UNPROCESSABLE_ENTITY };
    mirror::submodules(&app, project, commit.sha)
        .await
        .map(Json)
        .map_err(|error| Error::new(status, format!("{error:#}")))
}

async fn corpus(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    Json(wanted): Json<String>,
) -> Result<Vec<u8>> {
    let mut db = app.db().await?;
    let (job, _, setups) = renew_lease(&app, &mut db, &caller, &lease).await?;
    let mut own = setups.iter().filter(|setup| setup.suite_id == setups[job.setup_id].suite_id);
    let is_wanted = |Spec { corpus, recipe, .. }: &Spec| {
        recipe.glue.as_ref() == Some(&wanted) || matches!(corpus, Corpus::Archive { digest, .. } if *digest == wanted)
    };
    if !own.any(|setup| is_wanted(&setup.spec)) {
        return Err(Error::new(StatusCode::NOT_FOUND, "the job's suite has no such corpus"));
    }
    Ok(store::setups::corpus(&mut db, &wanted).await?)
}

/// Holds a body in a temporary file unless it is small, since many workers may upload at once.
async fn spool(body: Body) -> Result<SpooledTempFile> {
    let (mut file, mut chunks, mut size) = (SpooledTempFile::new(64 << 10), body.into_data_stream(), 0);
    let no_room = |error| Error::new(StatusCode::SERVICE_UNAVAILABLE, format!("can't hold the upload: {error}"));
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Error::new(StatusCode::BAD_REQUEST, error.to_string()))?;
        size += chunk.len();
        if size > runs::UPLOAD_BYTES {
            let detail = format!("an upload is at most {} MiB", runs::UPLOAD_BYTES >> 20);
            return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        file.write_all(&chunk).map_err(no_room)?;
    }
    file.rewind().map_err(no_room)?;
    Ok(file)
}

/// Stores a run. Sending it again is harmless.
async fn store_result(
    State(app): State<Arc<App>>,
    Worker(caller): Worker,
    Path(lease): Path<String>,
    body: Body,
) -> Result<Json<Receipt>> {
    let body = spool(body).await?;
    let _permit = app.permits.uploads.acquire().await?;
    let mut transaction = app.pool.begin().await?;
    let holding = renew_lease(&app, &mut transaction, &caller, &lease).await;
    if let Some(run) = store::runs::of_lease(&mut transaction, &lease).await? {
        return Ok(Json(Receipt { run }));
    }
    let (job, project, setups) = holding?;
    let stored = async {
        let run = runs::ingest(&app, &mut transaction, &job, setups[job.setup_id].suite_id, body).await?;
        store::jobs::finish(&mut transaction, project.id, job.id).await?;
        app.live_logs.forget(&lease);
        project.commit(transaction).await.map(|()| run)
    };
    Ok(Json(Receipt { run: stored.await.inspect_err(|_| app.states.forget())? }))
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
