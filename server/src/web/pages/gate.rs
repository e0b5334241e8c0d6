//! One gate.

use askama::Template;
use axum::response::Response;

use super::show;
use crate::queries::gate::{self, GateView, Suites};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "gate.html")]
struct GatePage<'a> {
    links: &'a Links,
    view: &'a GateView,
    suites: Suites,
}

impl GatePage<'_> {
    /// A test's file on the forge.
    fn source(&self, suite: &str, file: &str) -> Option<String> {
        self.links.forge_file(self.suites.files_at.get(suite)?, file)
    }
}

pub async fn page(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let view = gate::view(&mut reader, at.number("gate")?).await?;
    show(GatePage { links: &at.links, view: &view, suites: gate::suites(&mut reader, &view).await? })
}
