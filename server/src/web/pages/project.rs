//! A project's overview.

use askama::Template;
use axum::response::Response;

use super::show;
use crate::queries;
use crate::queries::heatmap::{Heatmap, Stretch};
use crate::queries::overview::Overview;
use crate::queries::{Filter, Window};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "project.html")]
struct ProjectPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    view: &'a Overview,
    heatmap: &'a Heatmap,
}

pub async fn page(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let heatmap = queries::heatmap::view(&mut reader, &at.filter, Window { size: 20, ..at.window(20) }).await?;
    let view = queries::overview::view(&mut reader, &at.filter.at).await?;
    show(ProjectPage { links: &at.links, filter: &at.filter, view: &view, heatmap: &heatmap })
}
