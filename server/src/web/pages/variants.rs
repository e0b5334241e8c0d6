//! How two variants differ.

use askama::Template;
use axum::response::Response;

use super::{show, show_or_export};
use crate::queries;
use crate::queries::Filter;
use crate::queries::compare::Comparison;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "variants.html")]
struct VariantsPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    names: &'a [String],
    found: &'a Option<Comparison>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let (mut reader, filter, mut found) = (at.reader().await?, &at.filter, None);
    let names = queries::compare::variant_names(&mut reader).await?;
    if filter.from != filter.to {
        found = Some(queries::compare::variants(&mut reader, filter, at.window(50)).await?);
    }
    let page = VariantsPage { links: &at.links, filter, names: &names, found: &found };
    match &found {
        Some(diff) => show_or_export(&at, &diff.cases, page),
        None => show(page),
    }
}
