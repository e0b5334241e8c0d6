//! One commit.

use askama::Template;
use axum::response::Response;

use super::show_or_export;
use crate::queries;
use crate::queries::Filter;
use crate::queries::commit::CommitView;
use crate::queries::compare::Comparison;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "commit.html")]
struct CommitPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    view: &'a CommitView,
    diff: &'a Comparison,
}

pub async fn page(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let commit = reader.find(at.param("commit")).await?;
    let (view, diff) = (
        queries::commit::view(&mut reader, commit).await?,
        queries::commit::changes(&mut reader, commit, &at.filter, at.window(50)).await?,
    );
    show_or_export(&at, &diff.cases, CommitPage { links: &at.links, filter: &at.filter, view: &view, diff: &diff })
}
