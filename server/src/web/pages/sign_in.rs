//! Signing in, with a token or through a provider, and signing out.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::{Cookie, SameSite};
use opwatch_model::base::text::{clip, printable};
use serde::Deserialize;

use super::show;
use crate::commands::sessions;
use crate::context::app::App;
use crate::integrations::identity::{Attempt, CALLBACK, Fault, Provider};
use crate::store::sessions::LIFETIME;
use crate::web::auth::{self, COOKIE};
use crate::web::error::{Error, Result};
use crate::web::links::{self, Links};
use crate::web::request::Visit;

/// Holds an [`Attempt`] and the page to go on to, while the browser is at the provider.
const ATTEMPT_COOKIE: &str = "opwatch_sign_in";
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// The longest address to go on to that is sure to fit in that cookie.
const NEXT_BYTES: usize = 2000;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route(
            "/sign-in",
            get(async |visit, headers, Query(form)| with_token(visit, headers, form).await)
                .post(async |visit, headers, Form(form)| with_token(visit, headers, form).await),
        )
        .route("/sign-in/start", get(to_provider))
        .route(CALLBACK, get(from_provider))
        .route("/sign-out", post(sign_out))
}

#[derive(Deserialize)]
struct SignIn {
    token: Option<String>,
    #[serde(default)]
    next: String,
}

/// What a provider sends a browser back with. Some add keys of their own.
#[derive(Deserialize)]
struct Answer {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    links: Links,
    next: String,
    refused: bool,
    /// The provider's name, and the address that leads to it.
    provider: Option<(String, String)>,
}

fn set_cookie(app: &App, name: &str, value: &str, lifetime: Duration) -> (HeaderName, String) {
    let cookie = Cookie::build((name, value))
        .path(format!("{}/", links::prefix(&app.config)))
        .max_age(lifetime.try_into().unwrap_or_default())
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(app.config.public_url.as_ref().is_some_and(|url| url.starts_with("https:")));
    (header::SET_COOKIE, cookie.to_string())
}

/// Ends the browser's session, gives it the new one if there is one, and sends it on to a page of ours.
async fn replace_session(app: &App, headers: &HeaderMap, new: Option<&str>, next: &str) -> Result<Response> {
    if let Some(old) = auth::cookie(headers, COOKIE) {
        sessions::end(app, &old).await?;
    }
    let cookie = set_cookie(app, COOKIE, new.unwrap_or_default(), new.map_or(Duration::ZERO, |_| LIFETIME));
    let ours = next.starts_with('/')
        && !next.starts_with("//")
        && next.bytes().all(|c| c.is_ascii_graphic() && c != b'\\')
        && !next.contains("/sign-in");
    let home = format!("{}/", links::prefix(&app.config));
    Ok(([cookie], Redirect::to(if ours { next } else { &home })).into_response())
}

async fn with_token(visit: Visit, headers: HeaderMap, form: SignIn) -> Result<Response> {
    if let Some(token) = &form.token
        && let Some(secret) = sessions::start_with_token(&visit.app, token.trim()).await?
    {
        return replace_session(&visit.app, &headers, Some(&secret), &form.next).await;
    }
    // It is a link, since `form-action` lets no form lead to another site. It goes by way of `public_url`,
    // since the attempt's cookie must be set on the host that the provider sends the browser back to.
    let start = visit.links.absolute(&format!("{}/sign-in/start?next={}", visit.links.base, links::escape(&form.next)));
    let provider = visit.app.provider.as_ref().map(|provider| (provider.host.clone(), start));
    show(SignInPage { refused: form.token.is_some(), links: visit.links, next: form.next, provider })
}

fn provider(app: &App) -> Result<&Provider> {
    app.provider.as_deref().ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "This server signs in only with tokens."))
}

/// Whoever asks is a stranger so far, so only the log says what the provider did.
fn failure(provider: &Provider, fault: &Fault) -> Error {
    let host = &provider.host;
    tracing::warn!("a sign-in through {host} failed: {fault}");
    let (status, what) = match fault {
        Fault::Refused(_) => (StatusCode::FORBIDDEN, "did not confirm the sign-in"),
        Fault::Unanswered(_) => (StatusCode::BAD_GATEWAY, "gave no usable answer"),
    };
    Error::new(status, format!("{host} {what}. Try again; if that fails too, the server's log says why."))
}

async fn to_provider(State(app): State<Arc<App>>, Query(form): Query<SignIn>) -> Result<Response> {
    let provider = provider(&app)?;
    let (url, attempt) = provider.begin().await.map_err(|fault| failure(provider, &fault))?;
    let next = if form.next.len() <= NEXT_BYTES { &*form.next } else { "" };
    let kept = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&(attempt, next))?);
    Ok(([set_cookie(&app, ATTEMPT_COOKIE, &kept, ATTEMPT_LIFETIME)], Redirect::to(url.as_str())).into_response())
}

async fn from_provider(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(answer): Query<Answer>,
) -> Result<Response> {
    let provider = provider(&app)?;
    let kept = auth::cookie(&headers, ATTEMPT_COOKIE).and_then(|kept| BASE64_URL_SAFE_NO_PAD.decode(kept).ok());
    let kept = kept.and_then(|kept| serde_json::from_slice::<(Attempt, String)>(&kept).ok());
    let Some((attempt, next)) = kept.filter(|(attempt, _)| answer.state.as_ref() == Some(attempt.state.secret()))
    else {
        let detail = "This sign-in was not begun in this browser, or it took too long. Sign in again.";
        return Err(Error::new(StatusCode::BAD_REQUEST, detail));
    };
    let Some(code) = answer.code else {
        let why = printable(&clip(answer.error.as_deref().unwrap_or("no reason given"), 100));
        return Err(Error::new(StatusCode::FORBIDDEN, format!("{} did not sign you in: {why}.", provider.host)));
    };
    let (tokens, person) = provider.finish(attempt, code).await.map_err(|fault| failure(provider, &fault))?;
    if person.rights.is_empty() {
        let remedy = match provider.config.forge() {
            Some(_) => "They come with write access to a project's repository, or with read access to a private one.",
            None => "Whoever runs this server grants them in its config.",
        };
        let detail = format!("{} has no rights on any project here. {remedy}", person.name);
        return Err(Error::new(StatusCode::FORBIDDEN, detail));
    }
    let secret = sessions::start_as(&app, provider, person, &tokens).await?;
    let onward = replace_session(&app, &headers, Some(&secret), &next).await?;
    Ok((AppendHeaders([set_cookie(&app, ATTEMPT_COOKIE, "", Duration::ZERO)]), onward).into_response())
}

async fn sign_out(visit: Visit, headers: HeaderMap) -> Result<Response> {
    replace_session(&visit.app, &headers, None, "").await
}
