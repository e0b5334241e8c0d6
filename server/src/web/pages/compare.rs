//! How two commits differ.

use askama::Template;
use axum::response::Response;

use super::{show, show_or_export};
use crate::queries;
use crate::queries::Filter;
use crate::queries::compare::Comparison;
use crate::store::commits::Summary;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "compare.html")]
struct ComparePage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    refs: &'a [String],
    found: &'a Option<(Summary, Summary, Comparison)>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let (mut reader, filter, mut found) = (at.reader().await?, &at.filter, None);
    if !filter.from.is_empty() && !filter.to.is_empty() {
        let diff = queries::compare::commits(&mut reader, filter).await?.finish(&mut reader, at.window(50)).await?;
        let (from, to) = (reader.find(&filter.from).await?, reader.find(&filter.to).await?);
        found = Some((reader.commit(from).await?, reader.commit(to).await?, diff));
    }
    let refs: Vec<String> = reader.refs.iter().take(500).map(|watched| watched.name.clone()).collect();
    let page = ComparePage { links: &at.links, filter, refs: &refs, found: &found };
    match &found {
        Some((_, _, diff)) => show_or_export(&at, &diff.cases, page),
        None => show(page),
    }
}
