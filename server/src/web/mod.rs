//! HTTP: pages, the API, webhooks and the workers' routes.

mod api;
mod auth;
mod badges;
mod error;
mod hooks;
mod links;
pub mod listener;
pub mod metrics;
pub mod middleware;
mod pages;
mod probes;
mod refusal;
mod request;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use include_dir::{Dir, include_dir};
use tower_http::compression::{CompressionLayer, CompressionLevel};
use tower_http::set_header::SetResponseHeaderLayer;

use self::error::Error;
pub use self::listener::Listener;
use crate::context::app::App;

/// No script or style but our own files, and nothing from another host.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../templates/assets");

fn not_found() -> Error {
    Error::new(StatusCode::NOT_FOUND, "There is nothing at this address.")
}

async fn asset(Path(name): Path<String>) -> Result<impl IntoResponse, Error> {
    let body = ASSETS.get_file(&name).ok_or_else(not_found)?.contents();
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "max-age=300")], body))
}

pub(crate) fn router(app: Arc<App>) -> Router {
    let mut routes = Router::new()
        .merge(probes::routes())
        .route("/metrics", get(metrics::scrape))
        .route("/hooks/{project}", post(hooks::receive).layer(DefaultBodyLimit::max(hooks::BODY_BYTES)))
        .merge(api::routes())
        .merge(pages::routes())
        .merge(badges::routes())
        .route("/assets/{name}", get(asset))
        .nest("/worker/v1", workers::routes());
    // A proxy may pass the prefix on, or strip it.
    let prefix = links::prefix(&app.config);
    if !prefix.is_empty() {
        routes = routes.clone().nest(&prefix, routes).route(&format!("{prefix}/"), get(pages::home::page));
    }
    let always = |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    let plain = routes.clone().with_state(app.clone());
    routes
        .fallback(async || not_found())
        .layer(axum::middleware::from_fn_with_state((app.clone(), plain), refusal::show_form_again))
        .layer(axum::middleware::from_fn_with_state(app.clone(), middleware::errors::present))
        .layer(axum::middleware::from_fn_with_state(app.clone(), middleware::observe::observe))
        .layer(axum::middleware::from_fn_with_state(app.clone(), middleware::no_store::forbid_storing))
        .layer(always(header::CONTENT_SECURITY_POLICY, POLICY))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::REFERRER_POLICY, "same-origin"))
        .layer(always(header::CACHE_CONTROL, "private, no-cache"))
        // It comes last, since the layers above replace the bodies of errors.
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(app)
}
