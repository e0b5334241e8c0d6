//! One case, and what it takes to run it elsewhere.

use askama::Template;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use opwatch_model::protocol::Scope;

use super::show;
use crate::queries;
use crate::queries::case::CaseView;
use crate::queries::reproduce;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "case.html")]
struct CasePage<'a> {
    links: &'a Links,
    view: &'a CaseView,
}

pub async fn page(at: InProject) -> Result<Response> {
    let view =
        queries::case::view(&mut at.reader().await?, at.param("suite"), at.number("case")?, &at.filter.at).await?;
    show(CasePage { links: &at.links, view: &view })
}

pub async fn bundle(at: InProject) -> Result<impl IntoResponse> {
    let mut reader = at.reader().await?;
    let setup = reproduce::setup(&mut reader, at.param("suite"), &at.filter.at).await?;
    if reproduce::needs_token(&at.project, &setup) {
        at.caller.require(Scope::Read, &at.project)?;
    }
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], reproduce::bundle(&mut reader, setup).await?))
}
