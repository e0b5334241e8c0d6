//! Search, in one project or in all.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;

use super::{links_for, show, show_or_export};
use crate::context::project::Project;
use crate::queries;
use crate::queries::search::Matches;
use crate::queries::{Filter, Reader};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::{InProject, Visit};

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    results: &'a [(Links, Matches)],
}

pub async fn page(visit: Visit) -> Result<Response> {
    search_in(&visit, visit.readable().collect()).await
}

pub async fn in_project(at: InProject) -> Result<Response> {
    search_in(&at, vec![&at.project]).await
}

async fn search_in(visit: &Visit, projects: Vec<&Arc<Project>>) -> Result<Response> {
    let mut results = Vec::new();
    for project in if visit.filter.q.trim().is_empty() { Vec::new() } else { projects } {
        let matches =
            queries::search::view(&mut Reader::open(&visit.app, project).await?, &visit.filter, visit.window(25))
                .await?;
        let mut links = links_for(visit, project);
        links.path = links.to("/search")[links.base.len()..].to_owned();
        results.push((links, matches));
    }
    let page = SearchPage { links: &visit.links, filter: &visit.filter, results: &results };
    match &results[..] {
        [(_, only)] => show_or_export(visit, &only.cases, page),
        _ => show(page),
    }
}
