//! The list of projects.

use askama::Template;
use axum::response::Response;

use super::{links_for, show};
use crate::queries;
use crate::queries::health::Health;
use crate::queries::{Reader, Window};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::Visit;

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    links: &'a Links,
    projects: &'a [(Links, Health)],
}

pub async fn page(visit: Visit) -> Result<Response> {
    let mut projects = Vec::new();
    for project in &visit.readable().collect::<Vec<_>>() {
        projects.push((
            links_for(&visit, project),
            queries::health::view(&mut Reader::open(&visit.app, project).await?, "", Window::first(5)).await?,
        ));
    }
    show(HomePage { links: &visit.links, projects: &projects })
}
