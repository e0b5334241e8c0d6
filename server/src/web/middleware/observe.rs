//! The count and the log line of each request.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::context::app::App;

/// A request is known by its route. Its path may name a private project, and its query a token.
pub async fn observe(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("none", MatchedPath::as_str).to_owned();
    let (method, started) = (request.method().clone(), Instant::now());
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), started.elapsed().as_secs_f64());
    tracing::debug!(target: "opwatch::requests", %method, route, status, seconds, "answered a request");
    app.metrics.requests.get_or_create(&vec![("route", route.clone()), ("status", status.to_string())]).inc();
    app.metrics.seconds.get_or_create(&vec![("route", route)]).observe(seconds);
    response
}
