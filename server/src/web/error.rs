//! One error type, shown as a page to people and as problem+json to programs.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use opwatch_model::config::ConfigError;

use super::links::Links;
use crate::actions::Invalid;
use crate::ingest::UploadError;
use crate::views::Missing;
use crate::{App, RangeError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    status: StatusCode,
    detail: String,
    near: Vec<String>,
}

impl Error {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), near: Vec::new() }
    }
}

/// An error, as RFC 9457 has it.
#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Problem {
    status: u16,
    title: &'static str,
    detail: String,
    /// Opcodes that may have been meant.
    near: Vec<String>,
}

/// The database's errors that are no bug of ours. PostgreSQL's manual lists the codes.
fn of_database(error: &sqlx::Error) -> Option<Error> {
    let code = match error {
        sqlx::Error::Database(error) => error.code()?,
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => "08000".into(),
        _ => return None,
    };
    if matches!(&*code, "22021" | "22P05") {
        return Some(Error::new(StatusCode::BAD_REQUEST, "Text can't hold a NUL character."));
    }
    ["08", "40", "53", "57"].iter().any(|class| code.starts_with(class)).then(|| {
        tracing::warn!("the database can't serve a request: {error}");
        Error::new(StatusCode::SERVICE_UNAVAILABLE, "The database is down, busy or full. Try again in a moment.")
    })
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        if let Some(known) = error.downcast_ref().and_then(of_database) {
            return known;
        }
        let status = match error.downcast_ref() {
            Some(UploadError::UnknownBase) => StatusCode::CONFLICT,
            Some(UploadError::Malformed(..)) => StatusCode::BAD_REQUEST,
            None if error.is::<crate::inquiries::TooMany>() => StatusCode::TOO_MANY_REQUESTS,
            None if error.is::<crate::actions::Conflict>() => StatusCode::CONFLICT,
            None if error.is::<Missing>() => StatusCode::NOT_FOUND,
            None if error.is::<Invalid>() || error.is::<RangeError>() => StatusCode::UNPROCESSABLE_ENTITY,
            None if error.is::<ConfigError>() => StatusCode::SERVICE_UNAVAILABLE,
            None => {
                tracing::error!("a request failed: {error:#}");
                return Self::new(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "Something went wrong on the server, and its log says what. Try again in a moment.",
                );
            }
        };
        Self {
            status,
            detail: error.to_string(),
            near: error.downcast::<Missing>().map(|missing| missing.near).unwrap_or_default(),
        }
    }
}

impl IntoResponse for Error {
    /// The body is written by [`present`], which knows who is asking.
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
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
    let caller = super::auth::Credentials::of(&app, request.headers(), request.extensions());
    let repeatable = request.method().is_safe();
    let response = next.run(request).await;
    if !response.status().is_client_error() && !response.status().is_server_error() {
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
    if ["/api/", "/worker/", "/hooks/", "/healthz", "/readyz", "/metrics"]
        .iter()
        .any(|start| links.path.starts_with(start))
    {
        let Error { status, detail, near } = error;
        let problem =
            Problem { status: status.as_u16(), title: status.canonical_reason().unwrap_or_default(), detail, near };
        return (parts, [(header::CONTENT_TYPE, "application/problem+json")], axum::Json(problem)).into_response();
    }
    let caller = caller.check(&app).await.unwrap_or_default();
    let named = links.path.strip_prefix("/projects/").and_then(|rest| app.project(rest.split('/').next()?));
    links.enter(&caller, named.filter(|project| caller.may_read(project)).map(|project| &**project));
    (parts, Html(ErrorPage { links, error, repeatable }.render().unwrap_or_default())).into_response()
}
