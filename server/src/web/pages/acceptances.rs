//! The accepted answers, and the forms that accept them and take that back.

use askama::Template;
use axum::Form;
use axum::response::{Redirect, Response};

use super::show_or_export;
use crate::commands::acceptances::{self, AcceptRequest, CaseName};
use crate::error::Error;
use crate::queries::{self, Page};
use crate::store::acceptances::{Acceptance, Subject};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "acceptances.html")]
struct AcceptancesPage<'a> {
    links: &'a Links,
    page: &'a Page<Acceptance>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let page = queries::acceptances::list(&mut at.reader().await?, at.window(50)).await?;
    show_or_export(&at, &page, AcceptancesPage { links: &at.links, page: &page })
}

fn back_to(at: &InProject, subject: Option<Subject>) -> Redirect {
    Redirect::to(&match subject {
        Some(Subject::Gate(id)) => at.links.gate(id),
        Some(Subject::Regression(id)) => at.links.regression(id),
        None => at.links.to("/acceptances"),
    })
}

/// The field `which` is empty for all the answers, `opcode:NAME` for an opcode's, or `case:SUITE/ID` for one.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct AcceptForm {
    which: String,
    reason: String,
}

async fn accept(at: InProject, subject: Subject, AcceptForm { which, reason }: AcceptForm) -> Result<Redirect> {
    let (actor, mut request) = (at.actor()?, AcceptRequest { reason, ..AcceptRequest::default() });
    let case = |name: &str| {
        name.split_once('/').and_then(|(suite, id)| Some(CaseName { suite: suite.into(), id: id.parse().ok()? }))
    };
    if let Some(opcode) = which.strip_prefix("opcode:") {
        request.opcodes.push(opcode.into());
    } else if !which.is_empty() {
        let named = which.strip_prefix("case:").and_then(case);
        request.cases.push(named.ok_or_else(|| Error::Invalid("the form names no opcode and no case".into()))?);
    }
    acceptances::accept(&at.app, &at.project, actor, subject, &request).await?;
    Ok(back_to(&at, Some(subject)))
}

pub async fn on_gate(at: InProject, Form(form): Form<AcceptForm>) -> Result<Redirect> {
    let subject = Subject::Gate(at.number("gate")?);
    accept(at, subject, form).await
}

pub async fn on_regression(at: InProject, Form(form): Form<AcceptForm>) -> Result<Redirect> {
    let subject = Subject::Regression(at.number("regression")?);
    accept(at, subject, form).await
}

pub async fn undo(at: InProject) -> Result<Redirect> {
    Ok(back_to(&at, acceptances::undo(&at.app, &at.project, at.actor()?, at.number("acceptance")?).await?))
}
