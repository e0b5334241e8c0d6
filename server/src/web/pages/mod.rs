//! The pages. Each reads a view and hands it to a template, or exports its list.

pub mod acceptances;
pub mod case;
pub mod charts;
pub mod commit;
pub mod commits;
pub mod compare;
pub mod coverage;
pub mod deliveries;
pub mod export;
pub mod feed;
pub mod forms;
pub mod gate;
pub mod home;
pub mod inquiries;
pub mod inquiry;
pub mod logs;
pub mod marks;
pub mod opcode;
pub mod opcodes;
pub mod project;
pub mod queue;
pub mod references;
pub mod regression;
pub mod regressions;
pub mod releases;
pub mod requests;
pub mod run;
pub mod search;
pub mod sign_in;
pub mod suspects;
pub mod trends;
pub mod variants;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use serde::Serialize;

use super::error::Result;
use super::links::Links;
use super::request::Visit;
use crate::context::app::App;
use crate::context::project::Project;
use crate::queries::Page;

pub fn routes() -> Router<Arc<App>> {
    let pages = [
        ("", get(project::page)),
        ("/regressions", get(regressions::page)),
        ("/regressions.atom", get(feed::page)),
        ("/regressions/{regression}", get(regression::page)),
        ("/opcodes", get(opcodes::page)),
        ("/opcodes/{*opcode}", get(opcode::page)),
        ("/suites/{suite}/cases/{case}", get(case::page)),
        ("/suites/{suite}/bundle.tar", get(case::bundle)),
        ("/trends", get(trends::page)),
        ("/releases", get(releases::page)),
        ("/releases/notes.md", get(releases::notes)),
        ("/suspects", get(suspects::page)),
        ("/coverage", get(coverage::page)),
        ("/references", get(references::page)),
        ("/references/opcodes", get(references::by_opcode)),
        ("/findings/{finding}/decide", post(references::decide)),
        ("/commits", get(commits::page)),
        ("/commits/{commit}", get(commit::page)),
        ("/commits/{commit}/logs/{suite}", get(logs::page)),
        ("/compare", get(compare::page)),
        ("/variants", get(variants::page)),
        ("/gates/{gate}", get(gate::page)),
        ("/runs/{run}", get(run::page)),
        ("/queue", get(queue::page)),
        ("/search", get(search::in_project)),
        ("/inquiries", get(inquiries::page).post(inquiries::ask)),
        ("/inquiries/{inquiry}", get(inquiry::page)),
        ("/inquiries/{inquiry}/bisect", post(inquiry::bisect)),
        ("/inquiries/{inquiry}/close", post(inquiry::close)),
        ("/requests", get(requests::page)),
        ("/requests/{request}/approve", post(requests::approve)),
        ("/deliveries", get(deliveries::page)),
        ("/deliveries/{delivery}/retry", post(deliveries::retry)),
        ("/regressions/{regression}/repair", post(regression::propose)),
        ("/regressions/{regression}/triage", post(forms::triage)),
        ("/commits/{commit}/rerun", post(forms::rerun)),
        ("/gates/{gate}/accept", post(acceptances::on_gate)),
        ("/regressions/{regression}/accept", post(acceptances::on_regression)),
        ("/acceptances", get(acceptances::page)),
        ("/acceptances/{acceptance}/undo", post(acceptances::undo)),
        ("/gates/{gate}/override", post(forms::override_verdict)),
        ("/runs/{run}/withdraw", post(forms::withdraw)),
        ("/bisections", post(forms::bisect)),
        ("/jobs/{job}/cancel", post(forms::cancel)),
        ("/jobs/{job}/retry", post(forms::retry)),
    ];
    let routes = Router::new()
        .route("/", get(home::page))
        .route("/projects", get(home::page))
        .route("/search", get(search::page))
        .merge(sign_in::routes());
    pages.into_iter().fold(routes, |routes, (path, page)| routes.route(&format!("/projects/{{project}}{path}"), page))
}

pub fn show(page: impl Template) -> Result<Response> {
    Ok(Html(page.render()?).into_response())
}

/// The page, or its list when the URL asks for a `format`.
pub fn show_or_export<T: Serialize>(visit: &Visit, list: &Page<T>, page: impl Template) -> Result<Response> {
    visit.export().map_or_else(|| show(page), |format| export::respond(format, list))
}

fn links_for(visit: &Visit, project: &Project) -> Links {
    let mut links = visit.links.clone();
    links.enter(&visit.caller, Some(project));
    links
}
