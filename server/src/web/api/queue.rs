//! Runs, and the queue of jobs.

use axum::Json;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::params::Paged;
use super::{PAGE, Routes};
use crate::commands::jobs;
use crate::queries;
use crate::queries::queue::{Queue, RunView};
use crate::web::error::Result;
use crate::web::request::InProject;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(get_run))
        .routes(routes!(get_queue))
        .routes(routes!(cancel_job))
        .routes(routes!(retry_job))
}

/// A run, with its logs.
#[utoipa::path(get, path = "/projects/{project}/runs/{run}", responses((status = OK, body = RunView)))]
async fn get_run(at: InProject) -> Result<Json<RunView>> {
    Ok(Json(queries::queue::run(&mut at.reader().await?, at.number("run")?).await?))
}

/// What runs, what waits and why, the workers, and what failed.
///
/// The jobs are paged.
#[utoipa::path(get, path = "/projects/{project}/queue", params(Paged), responses((status = OK, body = Queue)))]
async fn get_queue(at: InProject) -> Result<Json<Queue>> {
    Ok(Json(queries::queue::view(&mut at.reader().await?, at.window(PAGE)).await?))
}

/// Ends a job as a run that did not happen.
///
/// Needs the scope `triage`.
#[utoipa::path(post, path = "/projects/{project}/jobs/{job}/cancel", responses((status = NO_CONTENT)))]
async fn cancel_job(at: InProject) -> Result<StatusCode> {
    jobs::cancel(&at.app, &at.project, at.actor()?, at.number("job")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lets a job that is waiting after a fault run now.
///
/// Needs the scope `triage`.
#[utoipa::path(post, path = "/projects/{project}/jobs/{job}/retry", responses((status = NO_CONTENT)))]
async fn retry_job(at: InProject) -> Result<StatusCode> {
    at.actor()?;
    jobs::retry(&at.app, &at.project, at.number("job")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
