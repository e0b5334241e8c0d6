//! The routes that workers use.

mod source;

use std::io::{Seek, Write};
use std::sync::Arc;

use anyhow::Context;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::StreamExt;
use opwatch_model::config::Sandbox;
use opwatch_model::protocol::{Corpus, Hello, Job, LEASE_HEADER, LogEnds, PROTOCOL, Receipt, Release, Scope};
use tempfile::SpooledTempFile;

use super::auth::Caller;
use super::error::{Error, Result};
use crate::context::app::App;
use crate::context::project::Project;
use crate::ingest::runs;
use crate::queue::describe::context;
use crate::queue::{leases, lost_leases};
use crate::store::jobs::Leased;
use crate::store::setups::{Setups, Spec};
use crate::store::{self, Db};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/lease", post(lease))
        .route("/jobs/{lease}/renew", post(renew))
        .route("/jobs/{lease}/release", post(release))
        .route("/jobs/{lease}/corpus", post(corpus))
        .route("/jobs/{lease}/result", post(store_result))
        .merge(source::routes())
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
    let confined = projects.iter().find(|project| project.config.sandbox != Some(Sandbox::None));
    if let Some(project) = confined.filter(|_| hello.no_sandbox) {
        let detail = format!("this worker's token covers the project {}, which needs a sandbox", project.name());
        return Err(Error::new(StatusCode::PRECONDITION_FAILED, detail));
    }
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
    lost_leases::note_contact(&app, &mut db).await?;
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
    store::jobs::hold(&mut transaction, &lease).await?;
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
