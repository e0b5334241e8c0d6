//! One gate.

use askama::Template;
use axum::response::Response;

use super::show;
use crate::queries;
use crate::queries::gate::GateView;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "gate.html")]
struct GatePage<'a> {
    links: &'a Links,
    view: &'a GateView,
}

impl GatePage<'_> {
    /// A test's file on the forge.
    fn source(&self, suite: &str, file: &str) -> Option<String> {
        self.links.forge_file(self.view.files_at(suite)?, file)
    }
}

pub async fn page(at: InProject) -> Result<Response> {
    show(GatePage { links: &at.links, view: &queries::gate::view(&mut at.reader().await?, at.number("gate")?).await? })
}
