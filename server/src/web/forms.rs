//! What the pages' forms send: signing in and out, triage, and changes to the queue.

use std::sync::Arc;

use askama::Template;
use axum::extract::Query;
use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use opwatch_model::findings::regression::Triage;
use serde::Deserialize;

use super::auth::{self, COOKIE};
use super::error::Result;
use super::links::Links;
use super::request::{InProject, Visit};
use crate::actions::{self, Shown, TriageRequest};
use crate::gates::OverrideRequest;
use crate::{App, RangeRequest};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route(
            "/sign-in",
            get(async |visit, Query(form)| sign_in(visit, form).await)
                .post(async |visit, Form(form)| sign_in(visit, form).await),
        )
        .route("/sign-out", post(sign_out))
        .route("/projects/{project}/regressions/{regression}/triage", post(triage))
        .route("/projects/{project}/commits/{commit}/rerun", post(rerun))
        .route("/projects/{project}/gates/{gate}/accept", post(accept))
        .route("/projects/{project}/gates/{gate}/override", post(overrule))
        .route("/projects/{project}/runs/{run}/withdraw", post(withdraw))
        .route("/projects/{project}/bisections", post(bisect))
        .route("/projects/{project}/jobs/{job}/cancel", post(cancel))
        .route("/projects/{project}/jobs/{job}/retry", post(retry))
}

#[derive(Deserialize)]
struct SignIn {
    token: Option<String>,
    #[serde(default)]
    next: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    links: Links,
    next: String,
    refused: bool,
}

fn set_cookie(visit: &Visit, value: &str, seconds: u32, next: &str) -> Response {
    let base = &visit.links.base;
    let secure = if visit.links.absolute("").starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={value}; Path={base}/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    let ours = next.starts_with('/')
        && !next.starts_with("//")
        && next.bytes().all(|c| c.is_ascii_graphic() && c != b'\\')
        && !next.contains("/sign-in");
    ([(header::SET_COOKIE, cookie)], Redirect::to(&if ours { next.to_owned() } else { format!("{base}/") }))
        .into_response()
}

async fn sign_in(visit: Visit, form: SignIn) -> Result<Response> {
    let token = form.token.as_deref().map(str::trim);
    if let Some(token) = token
        && auth::find(&visit.app, token).await?.is_some()
    {
        return Ok(set_cookie(&visit, token, 30 * 86_400, &form.next));
    }
    Ok(Html(SignInPage { refused: token.is_some(), links: visit.links, next: form.next }.render()?).into_response())
}

async fn sign_out(visit: Visit) -> Response {
    set_cookie(&visit, "", 0, "")
}

#[derive(Deserialize)]
struct TriageForm {
    triage: Option<Triage>,
    bug: Option<String>,
    comment: Option<String>,
    rerun: Option<String>,
    shown_triage: Option<Triage>,
    #[serde(default)]
    shown_bug: String,
    #[serde(default)]
    shown_event: i64,
}

async fn triage(at: InProject, Form(form): Form<TriageForm>) -> Result<Redirect> {
    let shown = form.shown_triage.map(|triage| Shown { triage, bug: form.shown_bug, event: form.shown_event });
    let request =
        TriageRequest { triage: form.triage, bug: form.bug, comment: form.comment, rerun: form.rerun.is_some(), shown };
    let id = actions::triage(&at.app, &at.project, at.actor()?, at.number("regression")?, request).await?;
    Ok(Redirect::to(&format!("{}#triage", at.links.regression(id))))
}

async fn rerun(at: InProject) -> Result<Redirect> {
    at.actor()?;
    let commit = at.reader().await?.find(at.param("commit")).await?;
    actions::rerun(&at.app, &at.project, commit).await?;
    Ok(Redirect::to(&at.links.to("/queue")))
}

async fn accept(at: InProject) -> Result<Redirect> {
    crate::gates::accept(&at.app, &at.project, at.actor()?, at.number("gate")?).await?;
    Ok(Redirect::to(&at.links.gate(at.param("gate"))))
}

async fn overrule(at: InProject, Form(request): Form<OverrideRequest>) -> Result<Redirect> {
    crate::gates::overrule(&at.app, &at.project, at.actor()?, at.number("gate")?, &request).await?;
    Ok(Redirect::to(&at.links.gate(at.param("gate"))))
}

async fn withdraw(at: InProject) -> Result<Redirect> {
    let run = at.number("run")?;
    crate::uploads::withdraw(&at.app, &at.project, at.actor()?, run).await?;
    Ok(Redirect::to(&at.links.run(run)))
}

async fn bisect(at: InProject, Form(request): Form<RangeRequest>) -> Result<Redirect> {
    actions::bisect(&at.app, &at.project, at.actor()?, &request).await?;
    Ok(Redirect::to(&at.links.to("/queue")))
}

async fn cancel(at: InProject) -> Result<Redirect> {
    actions::cancel(&at.app, &at.project, at.actor()?, at.number("job")?).await?;
    Ok(Redirect::to(&at.links.to("/queue")))
}

async fn retry(at: InProject) -> Result<Redirect> {
    at.actor()?;
    actions::retry(&at.app, &at.project, at.number("job")?).await?;
    Ok(Redirect::to(&at.links.to("/queue")))
}
