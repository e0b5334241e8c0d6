//! One regression.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};

use super::show_or_export;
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
}

pub async fn page(at: InProject) -> Result<Response> {
    let (mut reader, id) = (at.reader().await?, at.number("regression")?);
    let view = queries::regression_detail::view(&mut reader, id).await?;
    if let Some(survivor) = view.regression.merged_into {
        return Ok(Redirect::temporary(&at.links.regression(survivor)).into_response());
    }
    let cases = queries::regression_detail::cases(&mut reader, id, at.window(10)).await?;
    show_or_export(&at, &cases, RegressionPage { links: &at.links, view: &view, cases: &cases })
}
