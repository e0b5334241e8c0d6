//! HTTP: pages, the API, webhooks and the workers' routes.

mod api;
mod auth;
mod badges;
mod coverage;
mod error;
mod export;
mod forms;
mod front;
mod hooks;
mod inquiries;
mod links;
mod marks;
pub mod metrics;
mod pages;
mod probes;
mod request;
mod requests;
mod templates;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, StatusCode, header};
use axum::routing::{get, post};
use tower_http::set_header::SetResponseHeaderLayer;

use self::error::Error;
pub use self::front::Front;
use crate::App;

/// No script or style but our own files, and nothing from another host.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/opwatch.css", "text/css; charset=utf-8", include_str!("../../../templates/assets/opwatch.css")),
    ("/assets/opwatch.js", "text/javascript; charset=utf-8", include_str!("../../../templates/assets/opwatch.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../../templates/assets/icon.svg")),
];

fn router(app: Arc<App>) -> Router {
    let mut routes = Router::new()
        .merge(probes::routes())
        .route("/metrics", get(metrics::scrape))
        .route("/hooks/{project}", post(hooks::receive).layer(DefaultBodyLimit::max(hooks::BODY_BYTES)))
        .merge(api::routes())
        .nest("/worker/v1", workers::routes())
        .merge(inquiries::routes())
        .merge(pages::routes())
        .merge(badges::routes())
        .merge(requests::routes())
        .merge(forms::routes());
    for (path, content_type, body) in ASSETS {
        routes = routes.route(
            path,
            get(async move || ([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "max-age=300")], body)),
        );
    }
    // A proxy may pass the prefix on, or strip it.
    let prefix = links::prefix(&app.config);
    if !prefix.is_empty() {
        routes = routes.clone().nest(&prefix, routes).route(&format!("{prefix}/"), get(pages::home));
    }
    let always = |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    routes
        .fallback(async || Error::new(StatusCode::NOT_FOUND, "There is nothing at this address."))
        .layer(axum::middleware::from_fn_with_state(app.clone(), error::present))
        .layer(axum::middleware::from_fn_with_state(app.clone(), metrics::observe))
        .layer(axum::middleware::from_fn_with_state(app.clone(), auth::forbid_storing))
        .layer(always(header::CONTENT_SECURITY_POLICY, POLICY))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::REFERRER_POLICY, "same-origin"))
        .layer(always(header::CACHE_CONTROL, "private, no-cache"))
        .with_state(app)
}
