//! `/api/v1`.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::error::Result;
use super::request::{InProject, Visit};
use crate::actions::{self, TriageRequest};
use crate::views::{self, Reader, Window};
use crate::{App, RangeRequest};

const PAGE: usize = 200;

pub fn routes() -> Router<Arc<App>> {
    let project = Router::new()
        .route("/regressions", get(regressions))
        .route("/regressions/{regression}", get(regression))
        .route("/regressions/{regression}/cases", get(regression_cases))
        .route("/regressions/{regression}/triage", post(triage))
        .route("/opcodes", get(opcodes))
        .route("/opcodes/{opcode}/history", get(history))
        .route("/commits/{commit}", get(commit))
        .route("/commits/{commit}/changes", get(changes))
        .route("/commits/{commit}/rerun", post(rerun))
        .route("/bisections", post(bisect))
        .route("/runs/{run}", get(run))
        .route("/queue", get(queue))
        .route("/jobs/{job}/cancel", post(cancel))
        .route("/jobs/{job}/retry", post(retry));
    Router::new().route("/projects", get(projects)).nest("/projects/{project}", project)
}

async fn projects(visit: Visit) -> Result<impl IntoResponse> {
    let mut items = Vec::new();
    for project in &visit.readable().collect::<Vec<_>>() {
        items.push(views::overview::health(&mut Reader::open(&visit.app, project).await?, "", Window::first(0)).await?);
    }
    Ok(Json(visit.window(PAGE).cut(items)))
}

async fn regressions(at: InProject) -> Result<impl IntoResponse> {
    Ok(Json(views::regression::list(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

async fn regression(at: InProject) -> Result<impl IntoResponse> {
    Ok(Json(views::verdict::view(&mut at.reader().await?, at.number("regression")?).await?))
}

async fn regression_cases(at: InProject) -> Result<impl IntoResponse> {
    Ok(Json(views::verdict::cases(&mut at.reader().await?, at.number("regression")?, at.window(PAGE)).await?))
}

async fn triage(
    at: InProject,
    request: Result<Json<TriageRequest>, axum::extract::rejection::JsonRejection>,
) -> Result<impl IntoResponse> {
    let actor = at.actor()?;
    let id = actions::triage(&at.app, &at.project, actor, at.number("regression")?, body(request)?).await?;
    Ok(Json(views::verdict::view(&mut at.reader().await?, id).await?))
}

/// A body's faults are told only to a caller who may send one.
fn body<T>(request: Result<Json<T>, axum::extract::rejection::JsonRejection>) -> Result<T> {
    request.map(|Json(body)| body).map_err(|fault| super::error::Error::new(fault.status(), fault.body_text()))
}

async fn opcodes(at: InProject) -> Result<impl IntoResponse> {
    Ok(Json(views::opcodes::list(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

async fn history(at: InProject) -> Result<impl IntoResponse> {
    Ok(Json(views::opcode::history(&mut at.reader().await?, at.param("opcode"), &at.filter, at.window(PAGE)).await?))
}

async fn commit(at: InProject) -> Result<impl IntoResponse> {
    let mut reader = at.reader().await?;
    let commit = reader.find(at.param("commit")).await?;
    Ok(Json(views::commit::view(&mut reader, commit).await?))
}

async fn changes(at: InProject) -> Result<impl IntoResponse> {
    let mut reader = at.reader().await?;
    let commit = reader.find(at.param("commit")).await?;
    Ok(Json(views::commit::changes(&mut reader, commit, &at.filter, at.window(PAGE)).await?.cases))
}

async fn rerun(at: InProject) -> Result<impl IntoResponse> {
    at.actor()?;
    let commit = at.reader().await?.find(at.param("commit")).await?;
    actions::rerun(&at.app, &at.project, commit).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({ "state": "pending" }))))
}

async fn bisect(
    at: InProject,
    request: Result<Json<RangeRequest>, axum::extract::rejection::JsonRejection>,
) -> Result<impl IntoResponse> {
    let actor = at.actor()?;
    let [good, bad] = actions::bisect(&at.app, &at.project, actor, &body(request)?).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({ "good": good, "bad": bad }))))
}

async fn run(at: InProject) -> Result<impl IntoResponse> {
    Ok(Json(views::queue::run(&mut at.reader().await?, at.number("run")?).await?))
}

async fn queue(at: InProject) -> Result<impl IntoResponse> {
    Ok(Json(views::queue::view(&mut at.reader().await?, at.window(PAGE)).await?))
}

async fn cancel(at: InProject) -> Result<StatusCode> {
    actions::cancel(&at.app, &at.project, at.actor()?, at.number("job")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn retry(at: InProject) -> Result<StatusCode> {
    at.actor()?;
    actions::retry(&at.app, &at.project, at.number("job")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
