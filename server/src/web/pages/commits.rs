//! The list of commits.

use askama::Template;
use axum::response::Response;

use super::show_or_export;
use crate::queries;
use crate::queries::commit::CommitRow;
use crate::queries::{Filter, Page};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "commits.html")]
struct CommitsPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    page: &'a Page<CommitRow>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let page = queries::commit::list(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    show_or_export(&at, &page, CommitsPage { links: &at.links, filter: &at.filter, page: &page })
}
