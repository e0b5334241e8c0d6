//! Signing in and out.

use askama::Template;
use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect, Response};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use serde::Deserialize;

use crate::web::auth;
use crate::web::auth::COOKIE;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::Visit;

#[derive(Deserialize)]
pub struct SignIn {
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

fn set_cookie(visit: &Visit, value: &str, days: i64, next: &str) -> Response {
    let base = &visit.links.base;
    let cookie = Cookie::build((COOKIE, value))
        .path(format!("{base}/"))
        .max_age(Duration::days(days))
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(visit.links.absolute("").starts_with("https:"))
        .to_string();
    let ours = next.starts_with('/')
        && !next.starts_with("//")
        && next.bytes().all(|c| c.is_ascii_graphic() && c != b'\\')
        && !next.contains("/sign-in");
    ([(header::SET_COOKIE, cookie)], Redirect::to(&if ours { next.to_owned() } else { format!("{base}/") }))
        .into_response()
}

pub async fn sign_in(visit: Visit, form: SignIn) -> Result<Response> {
    let token = form.token.as_deref().map(str::trim);
    if let Some(token) = token
        && auth::find(&visit.app, token).await?.is_some()
    {
        return Ok(set_cookie(&visit, token, 30, &form.next));
    }
    Ok(Html(SignInPage { refused: token.is_some(), links: visit.links, next: form.next }.render()?).into_response())
}

pub async fn sign_out(visit: Visit) -> Response {
    set_cookie(&visit, "", 0, "")
}
