//! The pages on which an instruction is tried and bisected, and their forms.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};

use super::error::Result;
use super::links::Links;
use super::pages::{show, show_or_export};
use super::request::InProject;
use crate::App;
use crate::inquiries::{self, InquiryRange, InquiryRequest};
use crate::views::inquiry::{InquiryRow, InquiryState, InquiryView};
use crate::views::{self, Page};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/projects/{project}/inquiries", get(list).post(ask))
        .route("/projects/{project}/inquiries/{inquiry}", get(one))
        .route("/projects/{project}/inquiries/{inquiry}/bisect", post(bisect))
        .route("/projects/{project}/inquiries/{inquiry}/close", post(close))
}

#[derive(Template)]
#[template(path = "inquiries.html")]
struct InquiriesPage<'a> {
    links: &'a Links,
    suites: Vec<&'a str>,
    variants: Vec<&'a str>,
    page: &'a Page<InquiryRow>,
}

#[derive(Template)]
#[template(path = "inquiry.html")]
struct InquiryPage<'a> {
    links: &'a Links,
    view: &'a InquiryView,
}

async fn list(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let (offered, page) =
        (views::inquiry::offered(&mut reader).await?, views::inquiry::list(&mut reader, at.window(50)).await?);
    let suites = offered.iter().map(|(suite, _)| suite.name.as_str()).collect();
    let variants: BTreeSet<&str> = offered.iter().flat_map(|(_, variants)| variants).map(String::as_str).collect();
    show_or_export(
        &at,
        &page,
        InquiriesPage { links: &at.links, suites, variants: variants.into_iter().collect(), page: &page },
    )
}

async fn one(at: InProject) -> Result<Response> {
    show(InquiryPage {
        links: &at.links,
        view: &views::inquiry::view(&mut at.reader().await?, at.number("inquiry")?).await?,
    })
}

async fn ask(at: InProject, Form(request): Form<InquiryRequest>) -> Result<Redirect> {
    Ok(Redirect::to(&at.links.inquiry(inquiries::ask(&at.app, &at.project, at.actor()?, &request).await?)))
}

async fn bisect(at: InProject, Form(request): Form<InquiryRange>) -> Result<Redirect> {
    let id = inquiries::bisect(&at.app, &at.project, at.actor()?, at.number("inquiry")?, &request).await?;
    Ok(Redirect::to(&at.links.inquiry(id)))
}

async fn close(at: InProject) -> Result<Redirect> {
    let id = at.number("inquiry")?;
    inquiries::close(&at.app, &at.project, at.actor()?, id).await?;
    Ok(Redirect::to(&at.links.inquiry(id)))
}
