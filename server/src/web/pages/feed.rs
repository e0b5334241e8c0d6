//! The Atom feed of regressions.

use askama::Template;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use crate::queries;
use crate::queries::Window;
use crate::queries::regression::RegressionView;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "regressions.xml")]
struct Feed<'a> {
    links: &'a Links,
    items: &'a [RegressionView],
    updated: &'a str,
}

pub async fn page(at: InProject) -> Result<Response> {
    let mut items = queries::regression::list(&mut at.reader().await?, &at.filter, Window::ALL).await?.items;
    items.sort_by_key(|item| std::cmp::Reverse(item.updated_at));
    items.truncate(50);
    let updated = items.first().map(|item| item.updated_at).unwrap_or_default().to_rfc3339();
    let xml = Feed { links: &at.links, items: &items, updated: &updated }.render()?;
    Ok(([(header::CONTENT_TYPE, "application/atom+xml; charset=utf-8")], xml).into_response())
}
