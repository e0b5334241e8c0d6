//! Projects as a whole, and searching them.

use std::sync::Arc;

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::params::{At, Columns, OfSuite, OfVariant, OpcodePart, Paged, Sought, TwoCommits, WhichOpcodes};
use super::{PAGE, Routes};
use crate::context::project::Project;
use crate::queries;
use crate::queries::health::Health;
use crate::queries::heatmap::Heatmap;
use crate::queries::overview::Overview;
use crate::queries::releases::{ReleaseNotes, Releases};
use crate::queries::search::Matches;
use crate::queries::trends::Trends;
use crate::queries::{Page, Reader, Window};
use crate::web::error::Result;
use crate::web::request::{InProject, Visit};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_projects))
        .routes(routes!(get_overview))
        .routes(routes!(get_heatmap))
        .routes(routes!(get_trends))
        .routes(routes!(get_releases))
        .routes(routes!(get_release_notes))
        .routes(routes!(list_refs))
        .routes(routes!(search_project))
        .routes(routes!(search))
}

fn readable_page(visit: &Visit) -> Result<Page<&Arc<Project>>> {
    Ok(visit.app.pager.cut(visit.window(PAGE), visit.readable().collect(), |project| project.id)?)
}

/// The projects that the caller may read.
#[utoipa::path(get, path = "/projects", params(Paged), responses((status = OK, body = Page<Health>)))]
async fn list_projects(visit: Visit) -> Result<Json<Page<Health>>> {
    let (page, mut items) = (readable_page(&visit)?, Vec::new());
    for project in &page.items {
        items.push(queries::health::view(&mut Reader::open(&visit.app, project).await?, "", Window::first(5)).await?);
    }
    Ok(Json(page.with(items)))
}

/// A project at a glance.
///
/// Its lists are cut short. Each has a route of its own.
#[utoipa::path(get, path = "/projects/{project}", params(At), responses((status = OK, body = Overview)))]
async fn get_overview(at: InProject) -> Result<Json<Overview>> {
    Ok(Json(queries::overview::view(&mut at.reader().await?, &at.filter.at).await?))
}

/// Opcodes by commits, along first parents, with quiet stretches folded.
///
/// The rows are paged. For earlier columns, pass `older` as `at`.
#[utoipa::path(
    get,
    path = "/projects/{project}/heatmap",
    params(At, OfSuite, OfVariant, WhichOpcodes, Columns, Paged),
    responses((status = OK, body = Heatmap))
)]
async fn get_heatmap(at: InProject) -> Result<Json<Heatmap>> {
    Ok(Json(queries::heatmap::view(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// A branch over time: passing cases, open regressions, time to find and time to fix.
#[utoipa::path(get, path = "/projects/{project}/trends", params(At), responses((status = OK, body = Trends)))]
async fn get_trends(at: InProject) -> Result<Json<Trends>> {
    Ok(Json(queries::trends::view(&mut at.reader().await?, &at.filter).await?))
}

/// Opcodes by release.
///
/// The rows are paged.
#[utoipa::path(
    get,
    path = "/projects/{project}/releases",
    params(At, OfSuite, OfVariant, OpcodePart, Paged),
    responses((status = OK, body = Releases))
)]
async fn get_releases(at: InProject) -> Result<Json<Releases>> {
    Ok(Json(queries::releases::table(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// The instructions that changed between two releases, as Markdown.
#[utoipa::path(
    get,
    path = "/projects/{project}/releases/notes",
    params(TwoCommits, OfSuite, OfVariant),
    responses((status = OK, body = ReleaseNotes))
)]
async fn get_release_notes(at: InProject) -> Result<Json<ReleaseNotes>> {
    Ok(Json(queries::releases::notes(&mut at.reader().await?, &at.filter).await?))
}

/// A watched branch or tag.
#[derive(Serialize, ToSchema)]
struct WatchedRef {
    name: String,
    is_tag: bool,
    commit: String,
}

/// The watched branches, then the watched tags.
#[utoipa::path(get, path = "/projects/{project}/refs", params(Paged), responses((status = OK, body = Page<WatchedRef>)))]
async fn list_refs(at: InProject) -> Result<Json<Page<WatchedRef>>> {
    let mut reader = at.reader().await?;
    let page =
        at.app.pager.cut(at.window(PAGE), reader.refs.to_vec(), |watched| (watched.name.clone(), watched.is_tag))?;
    let commits = reader.commits(page.items.iter().map(|watched| watched.commit).collect::<Vec<_>>()).await?;
    let items = page.items.iter().map(|watched| WatchedRef {
        name: watched.name.clone(),
        is_tag: watched.is_tag,
        commit: commits[&watched.commit].sha.clone(),
    });
    Ok(Json(page.with(items.collect())))
}

/// Searches a project's opcodes, commits, regressions and cases.
///
/// The cases are paged.
#[utoipa::path(get, path = "/projects/{project}/search", params(Sought, At, Paged), responses((status = OK, body = Matches)))]
async fn search_project(at: InProject) -> Result<Json<Matches>> {
    Ok(Json(queries::search::view(&mut at.reader().await?, &at.filter, at.window(PAGE)).await?))
}

/// Searches every project that the caller may read.
///
/// The projects are paged. Each gives its first 25 cases.
#[utoipa::path(get, path = "/search", params(Sought, Paged), responses((status = OK, body = Page<Matches>)))]
async fn search(visit: Visit) -> Result<Json<Page<Matches>>> {
    let (page, mut items) = (readable_page(&visit)?, Vec::new());
    for project in &page.items {
        let mut reader = Reader::open(&visit.app, project).await?;
        items.push(queries::search::view(&mut reader, &visit.filter, Window::first(25)).await?);
    }
    Ok(Json(page.with(items)))
}
