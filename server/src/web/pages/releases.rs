//! Opcodes by release, and release notes.

use askama::Template;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use super::show_or_export;
use crate::queries::Filter;
use crate::queries::releases::{self, Releases};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

/// The most lines of release notes that the page holds.
const LINES: usize = 500;

#[derive(Template)]
#[template(path = "releases.html")]
struct ReleasesPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    view: &'a Releases,
    notes: Option<String>,
}

impl ReleasesPage<'_> {
    /// The ends that were asked for, or else the last two releases, or the only one and the branch.
    fn ends(&self) -> [&str; 2] {
        let first = self.view.tags.saturating_sub(2);
        let usual = |at: usize| self.view.columns.get(first + at).map_or("", String::as_str);
        if self.notes.is_some() { [&self.filter.from, &self.filter.to] } else { [usual(0), usual(1)] }
    }
}

pub async fn page(at: InProject) -> Result<Response> {
    let (mut reader, filter, mut notes) = (at.reader().await?, &at.filter, None);
    if !filter.from.is_empty() && !filter.to.is_empty() {
        notes = Some(releases::notes(&mut reader, filter).await?.markdown);
    }
    let view = releases::table(&mut reader, filter, at.window(if notes.is_some() { 20 } else { 40 })).await?;
    show_or_export(&at, &view.rows, ReleasesPage { links: &at.links, filter, view: &view, notes })
}

pub async fn notes(at: InProject) -> Result<impl IntoResponse> {
    let notes = releases::notes(&mut at.reader().await?, &at.filter).await?;
    Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], notes.markdown))
}
