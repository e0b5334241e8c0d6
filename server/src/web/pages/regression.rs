//! One regression.

use askama::Template;
use axum::Form;
use axum::response::{IntoResponse, Redirect, Response};

use super::show_or_export;
use crate::commands::repairs::{self, RepairRequest};
use crate::queries;
use crate::queries::Page;
use crate::queries::regression_detail::RegressionDetail;
use crate::store::cases::CaseRow;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "regression.html")]
struct RegressionPage<'a> {
    links: &'a Links,
    view: &'a RegressionDetail,
    cases: &'a Page<CaseRow>,
    has_forge: bool,
}

pub async fn page(at: InProject) -> Result<Response> {
    let (mut reader, id) = (at.reader().await?, at.number("regression")?);
    let view = queries::regression_detail::view(&mut reader, id).await?;
    if let Some(survivor) = view.regression.merged_into {
        return Ok(Redirect::temporary(&at.links.regression(survivor)).into_response());
    }
    let cases = queries::regression_detail::cases(&mut reader, id, at.window(10)).await?;
    show_or_export(
        &at,
        &cases,
        RegressionPage {
            links: &at.links,
            view: &view,
            cases: &cases,
            has_forge: at.project.integrations.api.is_some(),
        },
    )
}

pub async fn propose(at: InProject, Form(request): Form<RepairRequest>) -> Result<Redirect> {
    let id = at.number("regression")?;
    repairs::propose(&at.app, &at.project, at.actor()?, id, &request).await?;
    Ok(Redirect::to(&format!("{}#repair", at.links.regression(id))))
}
