//! The pages. Each reads a view and hands it to a template, or exports its list.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use serde::Serialize;

use super::error::Result;
use super::export;
use super::links::Links;
use super::request::{InProject, Visit};
use super::templates::{
    CasePage, CommitPage, CommitsPage, ComparePage, Feed, GatePage, HomePage, OpcodePage, OpcodesPage, ProjectPage,
    QueuePage, RegressionPage, RegressionsPage, RunPage, SearchPage, SuspectsPage, VariantsPage,
};
use crate::App;
use crate::views::{self, Page, Reader, Window};

pub fn routes() -> Router<Arc<App>> {
    let pages = [
        ("", get(project)),
        ("/regressions", get(regressions)),
        ("/regressions.atom", get(feed)),
        ("/regressions/{regression}", get(regression)),
        ("/opcodes", get(opcodes)),
        ("/opcodes/{*opcode}", get(opcode)),
        ("/suites/{suite}/cases/{case}", get(case)),
        ("/suspects", get(suspects)),
        ("/coverage", get(super::coverage::page)),
        ("/commits", get(commits)),
        ("/commits/{commit}", get(commit)),
        ("/compare", get(compare)),
        ("/variants", get(variants)),
        ("/gates/{gate}", get(gate)),
        ("/runs/{run}", get(run)),
        ("/queue", get(queue)),
        ("/search", get(search_project)),
    ];
    let routes = Router::new().route("/", get(home)).route("/projects", get(home)).route("/search", get(search));
    pages.into_iter().fold(routes, |routes, (path, page)| routes.route(&format!("/projects/{{project}}{path}"), page))
}

pub fn show(page: impl Template) -> Result<Response> {
    Ok(Html(page.render()?).into_response())
}

/// The page, or its list when the URL asks for a `format`.
pub fn show_or_export<T: Serialize>(visit: &Visit, list: &Page<T>, page: impl Template) -> Result<Response> {
    visit.export().map_or_else(|| show(page), |format| export::respond(format, list))
}

fn links_for(visit: &Visit, project: &crate::Project) -> Links {
    let mut links = visit.links.clone();
    links.enter(&visit.caller, Some(project));
    links
}

pub async fn home(visit: Visit) -> Result<Response> {
    let mut projects = Vec::new();
    for project in &visit.readable().collect::<Vec<_>>() {
        projects.push((
            links_for(&visit, project),
            views::overview::health(&mut Reader::open(&visit.app, project).await?, "", Window::first(5)).await?,
        ));
    }
    show(HomePage { links: &visit.links, projects: &projects })
}

async fn project(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let heatmap = views::heatmap::view(&mut reader, &at.filter, Window { size: 20, ..at.window(20) }).await?;
    let view = views::overview::view(&mut reader, &at.filter.at).await?;
    show(ProjectPage { links: &at.links, filter: &at.filter, view: &view, heatmap: &heatmap })
}

async fn regressions(at: InProject) -> Result<Response> {
    let page = views::regression::list(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    show_or_export(&at, &page, RegressionsPage { links: &at.links, filter: &at.filter, page: &page })
}

async fn feed(at: InProject) -> Result<Response> {
    let mut items = views::regression::list(&mut at.reader().await?, &at.filter, Window::ALL).await?.items;
    items.sort_by_key(|item| std::cmp::Reverse(item.updated_at));
    items.truncate(50);
    let updated = items.first().map(|item| item.updated_at).unwrap_or_default().to_rfc3339();
    let xml = Feed { links: &at.links, items: &items, updated: &updated }.render()?;
    Ok(([(header::CONTENT_TYPE, "application/atom+xml; charset=utf-8")], xml).into_response())
}

async fn regression(at: InProject) -> Result<Response> {
    let (mut reader, id) = (at.reader().await?, at.number("regression")?);
    let view = views::verdict::view(&mut reader, id).await?;
    if let Some(survivor) = view.regression.merged_into {
        return Ok(Redirect::temporary(&at.links.regression(survivor)).into_response());
    }
    let cases = views::verdict::cases(&mut reader, id, at.window(10)).await?;
    show_or_export(&at, &cases, RegressionPage { links: &at.links, view: &view, cases: &cases })
}

async fn opcodes(at: InProject) -> Result<Response> {
    let page = views::opcodes::list(&mut at.reader().await?, &at.filter, at.window(100)).await?;
    show_or_export(&at, &page, OpcodesPage { links: &at.links, filter: &at.filter, page: &page })
}

async fn opcode(at: InProject) -> Result<Response> {
    let view = views::opcode::view(&mut at.reader().await?, at.param("opcode"), &at.filter, at.window(25)).await?;
    show_or_export(&at, &view.cases, OpcodePage { links: &at.links, filter: &at.filter, view: &view })
}

async fn case(at: InProject) -> Result<Response> {
    let view = views::case::view(&mut at.reader().await?, at.param("suite"), at.number("case")?, &at.filter.at).await?;
    show(CasePage { links: &at.links, view: &view })
}

async fn suspects(at: InProject) -> Result<Response> {
    let page = views::overview::suspects(&mut at.reader().await?, &at.filter.at, at.window(50)).await?;
    show_or_export(&at, &page, SuspectsPage { links: &at.links, page: &page })
}

async fn commits(at: InProject) -> Result<Response> {
    let page = views::commit::list(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    show_or_export(&at, &page, CommitsPage { links: &at.links, filter: &at.filter, page: &page })
}

async fn commit(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let commit = reader.find(at.param("commit")).await?;
    let (view, diff) = (
        views::commit::view(&mut reader, commit).await?,
        views::commit::changes(&mut reader, commit, &at.filter, at.window(50)).await?,
    );
    show_or_export(&at, &diff.cases, CommitPage { links: &at.links, filter: &at.filter, view: &view, diff: &diff })
}

async fn compare(at: InProject) -> Result<Response> {
    let (mut reader, filter, mut found) = (at.reader().await?, &at.filter, None);
    if !filter.from.is_empty() && !filter.to.is_empty() {
        let (from, to) = (reader.find(&filter.from).await?, reader.find(&filter.to).await?);
        let diff = views::compare::commits(&mut reader, from, to, filter, at.window(50)).await?;
        found = Some((reader.commit(from).await?, reader.commit(to).await?, diff));
    }
    let refs: Vec<String> = reader.refs.iter().take(500).map(|watched| watched.name.clone()).collect();
    let page = ComparePage { links: &at.links, filter, refs: &refs, found: &found };
    match &found {
        Some((_, _, diff)) => show_or_export(&at, &diff.cases, page),
        None => show(page),
    }
}

async fn variants(at: InProject) -> Result<Response> {
    let (mut reader, filter, mut found) = (at.reader().await?, &at.filter, None);
    let names = views::compare::variant_names(&mut reader).await?;
    if filter.from != filter.to {
        if let Some(unknown) = [&filter.from, &filter.to].into_iter().find(|name| !names.contains(name)) {
            return Err(views::Missing::new(format!("No case has the variant {unknown:?}.")).into());
        }
        found = Some(views::compare::variants(&mut reader, filter, at.window(50)).await?);
    }
    let page = VariantsPage { links: &at.links, filter, names: &names, found: &found };
    match &found {
        Some(diff) => show_or_export(&at, &diff.cases, page),
        None => show(page),
    }
}

async fn gate(at: InProject) -> Result<Response> {
    show(GatePage { links: &at.links, view: &views::gate::view(&mut at.reader().await?, at.number("gate")?).await? })
}

async fn run(at: InProject) -> Result<Response> {
    show(RunPage { links: &at.links, view: &views::queue::run(&mut at.reader().await?, at.number("run")?).await? })
}

async fn queue(at: InProject) -> Result<Response> {
    let view = views::queue::view(&mut at.reader().await?, at.window(50)).await?;
    show_or_export(&at, &view.jobs, QueuePage { links: &at.links, view: &view })
}

async fn search(visit: Visit) -> Result<Response> {
    search_in(&visit, visit.readable().collect()).await
}

async fn search_project(at: InProject) -> Result<Response> {
    search_in(&at, vec![&at.project]).await
}

async fn search_in(visit: &Visit, projects: Vec<&Arc<crate::Project>>) -> Result<Response> {
    let mut results = Vec::new();
    for project in if visit.filter.q.trim().is_empty() { Vec::new() } else { projects } {
        let matches =
            views::search::view(&mut Reader::open(&visit.app, project).await?, &visit.filter.q, visit.window(25))
                .await?;
        let mut links = links_for(visit, project);
        links.path = format!("/projects/{}/search", project.name());
        results.push((links, matches));
    }
    let page = SearchPage { links: &visit.links, filter: &visit.filter, results: &results };
    match &results[..] {
        [(_, only)] => show_or_export(visit, &only.cases, page),
        _ => show(page),
    }
}
