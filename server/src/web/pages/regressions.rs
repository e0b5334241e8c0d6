//! The list of regressions.

use askama::Template;
use axum::response::Response;

use super::show_or_export;
use crate::queries;
use crate::queries::regression::RegressionView;
use crate::queries::{Filter, Page};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "regressions.html")]
struct RegressionsPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    page: &'a Page<RegressionView>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let page = queries::regression::list(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    show_or_export(&at, &page, RegressionsPage { links: &at.links, filter: &at.filter, page: &page })
}
