//! The list of opcodes.

use askama::Template;
use axum::response::Response;

use super::show_or_export;
use crate::queries;
use crate::queries::opcodes::OpcodeRow;
use crate::queries::{Filter, Page};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "opcodes.html")]
struct OpcodesPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    page: &'a Page<OpcodeRow>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let page = queries::opcodes::list(&mut at.reader().await?, &at.filter, at.window(100)).await?;
    show_or_export(&at, &page, OpcodesPage { links: &at.links, filter: &at.filter, page: &page })
}
