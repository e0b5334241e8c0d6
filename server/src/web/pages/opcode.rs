//! One opcode.

use askama::Template;
use axum::response::Response;

use super::show_or_export;
use crate::queries;
use crate::queries::Filter;
use crate::queries::opcode::OpcodeView;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "opcode.html")]
struct OpcodePage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    view: &'a OpcodeView,
}

pub async fn page(at: InProject) -> Result<Response> {
    let view = queries::opcode::view(&mut at.reader().await?, at.param("opcode"), &at.filter, at.window(25)).await?;
    show_or_export(&at, &view.cases, OpcodePage { links: &at.links, filter: &at.filter, view: &view })
}
