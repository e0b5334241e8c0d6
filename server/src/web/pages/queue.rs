//! The queue.

use askama::Template;
use axum::response::Response;

use super::show_or_export;
use crate::queries;
use crate::queries::queue::Queue;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "queue.html")]
struct QueuePage<'a> {
    links: &'a Links,
    view: &'a Queue,
}

pub async fn page(at: InProject) -> Result<Response> {
    let view = queries::queue::view(&mut at.reader().await?, at.window(50)).await?;
    show_or_export(&at, &view.jobs, QueuePage { links: &at.links, view: &view })
}
