//! Swagger UI, from files inside the binary.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

use crate::context::app::App;
use crate::web::error::{Error, Result};

/// As for the pages, but its style sheet holds its icons.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

/// Every address here is relative, so that it holds under any prefix.
pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/docs", get(async || Redirect::to("docs/")))
        .route("/api/docs/", get(async || file("index.html")))
        .route("/api/docs/{file}", get(async |Path(name): Path<String>| file(&name)))
}

fn file(name: &str) -> Result<Response> {
    let config = utoipa_swagger_ui::Config::from("../v1/openapi.json").use_base_layout().validator_url("none");
    let found = utoipa_swagger_ui::serve(name, Arc::new(config)).ok().flatten();
    let file = found.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "There is nothing at this address."))?;
    let headers = [(header::CONTENT_TYPE, file.content_type), (header::CONTENT_SECURITY_POLICY, POLICY.into())];
    Ok((headers, file.gzpipped.then_some([(header::CONTENT_ENCODING, "gzip")]), file.bytes.into_owned())
        .into_response())
}
