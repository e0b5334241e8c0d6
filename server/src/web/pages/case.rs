//! One case.

use askama::Template;
use axum::response::Response;

use super::show;
use crate::queries;
use crate::queries::case::CaseView;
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
