//! Giving each error its body: a page for people, and problem+json for programs.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};

use crate::context::app::App;
use crate::web::error::Error;
use crate::web::links::Links;
use crate::web::refusal::Refusal;

/// How long a caller is asked to wait while the server can't answer.
const RETRY_SECONDS: u16 = 5;

/// An error, as RFC 9457 has it.
#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Problem {
    status: u16,
    title: &'static str,
    detail: String,
    /// Opcodes that may have been meant.
    near: Vec<String>,
    /// The field of the body, or the key of the query, that is at fault.
    field: Option<&'static str>,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    links: Links,
    error: Error,
    /// The address can be visited again after signing in.
    repeatable: bool,
}

/// Gives every error its body, those of axum's own extractors included.
pub async fn present(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut links = Links::new(&app, request.uri());
    let caller = crate::web::auth::Credentials::of(&app, request.headers(), request.extensions());
    let repeatable = request.method().is_safe();
    let response = next.run(request).await;
    let failed = response.status().is_client_error() || response.status().is_server_error();
    if !failed || response.extensions().get::<Refusal>().is_some() {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let error = match parts.extensions.remove::<Error>() {
        Some(error) => error,
        None if parts.status == StatusCode::METHOD_NOT_ALLOWED => {
            Error::new(parts.status, "This address doesn't take that kind of request.")
        }
        None => Error::new(
            parts.status,
            String::from_utf8_lossy(&axum::body::to_bytes(body, 4096).await.unwrap_or_default()),
        ),
    };
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.remove(header::CONTENT_TYPE);
    if error.status == StatusCode::UNAUTHORIZED {
        parts.headers.insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
    }
    if error.status == StatusCode::SERVICE_UNAVAILABLE {
        parts.headers.insert(header::RETRY_AFTER, RETRY_SECONDS.into());
    }
    if ["/api/", "/worker/", "/hooks/", "/healthz", "/readyz", "/metrics"]
        .iter()
        .any(|start| links.path.starts_with(start))
    {
        let Error { status, detail, near, field } = error;
        let problem = Problem {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default(),
            detail,
            near,
            field,
        };
        return (parts, [(header::CONTENT_TYPE, "application/problem+json")], axum::Json(problem)).into_response();
    }
    let caller = caller.check(&app).await.unwrap_or_default();
    let named = links.path.strip_prefix("/projects/").and_then(|rest| app.project(rest.split(['/', '@']).next()?));
    links.enter(&caller, named.filter(|project| caller.may_read(project)).map(|project| &**project));
    (parts, Html(ErrorPage { links, error, repeatable }.render().unwrap_or_default())).into_response()
}
