//! The cases whose expectations look wrong.

use askama::Template;
use axum::response::Response;

use super::show_or_export;
use crate::queries;
use crate::queries::Page;
use crate::store::cases::CaseRow;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "suspects.html")]
struct SuspectsPage<'a> {
    links: &'a Links,
    page: &'a Page<CaseRow>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let page = queries::overview::suspects(&mut at.reader().await?, &at.filter.at, at.window(50)).await?;
    show_or_export(&at, &page, SuspectsPage { links: &at.links, page: &page })
}
