//! Keeping private pages out of a browser's cache.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::context::app::App;
use crate::web::auth::Credentials;

/// Keeps a browser from storing what it was shown while signed in, which Back would show again.
pub async fn forbid_storing(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let credentials = Credentials::of(&app, request.headers(), request.extensions());
    let mut response = next.run(request).await;
    if matches!(credentials, Credentials::Cookie(_) | Credentials::Proxy(_)) {
        response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("private, no-store"));
    }
    response
}
