//! How the tools agree with their references, and the form that decides on a finding.

use askama::Template;
use axum::Form;
use axum::response::{Redirect, Response};
use opwatch_model::findings::audit::Decision;

use super::show_or_export;
use crate::commands::findings::{self, DecisionRequest};
use crate::queries::references::{self, AuditedSuite, FindingRow, FindingState, OpcodeAgreement};
use crate::queries::{Filter, Page, Window};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "references.html")]
struct ReferencesPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    suites: &'a [AuditedSuite],
    findings: Option<&'a Page<FindingRow>>,
    opcodes: Option<&'a Page<OpcodeAgreement>>,
}

impl ReferencesPage<'_> {
    fn is_busy(&self) -> bool {
        self.suites.iter().any(|own| own.busy)
    }

    /// Whether some suite's newest audit did not finish, or it has had none.
    fn lacks_audit(&self) -> bool {
        self.suites.iter().any(|own| own.audits.first().is_none_or(|last| last.error.is_some()))
    }
}

pub async fn page(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let suites = &references::suites(&mut reader, &at.filter, Window::ALL).await?.items;
    let list = references::findings(&mut reader, &at.filter, at.window(25)).await?;
    show_or_export(
        &at,
        &list,
        ReferencesPage { links: &at.links, filter: &at.filter, suites, findings: Some(&list), opcodes: None },
    )
}

pub async fn by_opcode(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let suites = &references::suites(&mut reader, &at.filter, Window::ALL).await?.items;
    let list = references::opcodes(&mut reader, &at.filter, at.window(100)).await?;
    show_or_export(
        &at,
        &list,
        ReferencesPage { links: &at.links, filter: &at.filter, suites, findings: None, opcodes: Some(&list) },
    )
}

pub async fn decide(at: InProject, Form(request): Form<DecisionRequest>) -> Result<Redirect> {
    let id = at.number("finding")?;
    findings::decide(&at.app, &at.project, at.actor()?, id, &request).await?;
    Ok(Redirect::to(&at.links.to(&format!("/references#finding-{id}"))))
}
