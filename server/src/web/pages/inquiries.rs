//! Trying an instruction, and the list of those that were tried.

use std::collections::BTreeSet;

use askama::Template;
use axum::Form;
use axum::response::{Redirect, Response};
use opwatch_corpus::SuiteExt;
use opwatch_model::Kind;
use opwatch_model::isa::search::Sought;

use super::show_or_export;
use crate::commands::inquiries;
use crate::commands::inquiries::InquiryRequest;
use crate::queries;
use crate::queries::Page;
use crate::queries::inquiry::InquiryRow;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "inquiries.html")]
struct InquiriesPage<'a> {
    links: &'a Links,
    suites: Vec<&'a str>,
    variants: Vec<&'a str>,
    simulates: bool,
    /// What a search that found nothing was for: text, or else bytes.
    sought: [&'a str; 2],
    page: &'a Page<InquiryRow>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let (offered, page) =
        (queries::inquiry::offered(&mut reader).await?, queries::inquiry::list(&mut reader, at.window(50)).await?);
    let suites = offered.iter().map(|(suite, _)| suite.name.as_str()).collect();
    let variants: BTreeSet<&str> = offered.iter().flat_map(|(_, variants)| variants).map(String::as_str).collect();
    let simulates = offered.iter().any(|(suite, _)| suite.kind() == Kind::Execute);
    let Sought { text, bytes, .. } = &Sought::read(&at.filter.q);
    let sought = [text.as_str(), bytes.first().filter(|_| text.is_empty()).map_or("", String::as_str)];
    show_or_export(
        &at,
        &page,
        InquiriesPage {
            links: &at.links,
            suites,
            variants: variants.into_iter().collect(),
            simulates,
            sought,
            page: &page,
        },
    )
}

pub async fn ask(at: InProject, Form(request): Form<InquiryRequest>) -> Result<Redirect> {
    Ok(Redirect::to(&at.links.inquiry(inquiries::ask(&at.app, &at.project, at.actor()?, &request).await?)))
}
