//! One run, with its logs.

use askama::Template;
use axum::response::Response;

use super::show;
use crate::queries;
use crate::queries::queue::RunView;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'a> {
    links: &'a Links,
    view: &'a RunView,
}

pub async fn page(at: InProject) -> Result<Response> {
    show(RunPage { links: &at.links, view: &queries::queue::run(&mut at.reader().await?, at.number("run")?).await? })
}
