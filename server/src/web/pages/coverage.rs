//! The coverage page.

use askama::Template;
use axum::response::Response;
use opwatch_model::results::coverage::Level;

use super::show_or_export;
use crate::queries;
use crate::queries::Filter;
use crate::queries::coverage::CoverageView;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "coverage.html")]
struct CoveragePage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    view: &'a CoverageView,
}

pub async fn page(at: InProject) -> Result<Response> {
    let view = queries::coverage::view(&mut at.reader().await?, &at.filter, at.window(100)).await?;
    let page = CoveragePage { links: &at.links, filter: &at.filter, view: &view };
    match &view.chosen {
        Some((_, gaps)) => show_or_export(&at, gaps, page),
        None => show_or_export(&at, &view.variants, page),
    }
}
