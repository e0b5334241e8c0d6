//! `/api/v1`, with a module for each group of routes.
//!
//! A handler's `#[utoipa::path]` gives its path, its query's [`params`], its body and its reply.
//! [`document`] adds the rest: the path's parameters, errors, ETags and tokens. After changing a
//! route or a type that one returns, run `UPDATE_EXPECT=1 scripts/test --quick`.

mod acceptances;
mod browser;
mod commits;
mod coverage;
mod document;
mod gates;
mod inquiries;
mod opcodes;
mod params;
mod projects;
mod queue;
mod references;
mod regressions;
mod requests;
mod uploads;

use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::middleware::from_fn;
use axum::{Json, Router};
use utoipa_axum::router::OpenApiRouter;

use super::error::{Error, Result};
use super::middleware::etag;
use crate::context::app::App;

const ROOT: &str = "/api/v1";

/// How many items a list gives, unless asked for another number.
const PAGE: usize = 200;

type Routes = OpenApiRouter<Arc<App>>;

/// Each group's heading in the document, and its routes.
fn groups() -> Vec<(&'static str, Routes)> {
    vec![
        ("Projects", projects::routes()),
        ("Regressions", regressions::routes()),
        ("Opcodes and cases", opcodes::routes()),
        ("Coverage", coverage::routes()),
        ("References", references::routes()),
        ("Inquiries", inquiries::routes()),
        ("Commits", commits::routes()),
        ("Gates", gates::routes()),
        ("Accepted answers", acceptances::routes()),
        ("Results files", uploads::routes()),
        ("Requests and deliveries", requests::routes()),
        ("Runs and jobs", queue::routes()),
    ]
}

pub fn routes() -> Router<Arc<App>> {
    let routes = groups().into_iter().fold(Router::new(), |all, (_, group)| all.merge(group));
    let routes = routes.route_layer(from_fn(params::check)).merge(document::routes()).route_layer(from_fn(etag::tag));
    Router::new().nest(ROOT, routes).merge(browser::routes())
}

/// A JSON body, or what is wrong with it.
type Sent<T> = Result<Json<T>, JsonRejection>;

/// A body's faults are told only to a caller who may send one.
fn body<T>(request: Sent<T>) -> Result<T> {
    request.map(|Json(body)| body).map_err(|fault| Error::new(fault.status(), fault.body_text()))
}
