//! Pull and merge requests, and approving one.

use askama::Template;
use axum::Form;
use axum::response::{Redirect, Response};

use super::show_or_export;
use crate::commands::requests::Approval;
use crate::queries;
use crate::queries::requests::{RequestRow, RequestState};
use crate::queries::{Filter, Page};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "requests.html")]
struct RequestsPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    page: &'a Page<RequestRow>,
    has_webhook: bool,
    /// Markdown that shows the badge.
    badge: &'a str,
}

pub async fn page(at: InProject) -> Result<Response> {
    let page = queries::requests::list(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    let (home, has_webhook) = (at.links.absolute(&at.links.to("")), at.project.config.webhook.is_some());
    let badge = &format!("[![opwatch]({home}/badge.svg)]({home})");
    show_or_export(&at, &page, RequestsPage { links: &at.links, filter: &at.filter, page: &page, has_webhook, badge })
}

pub async fn approve(at: InProject, Form(approval): Form<Approval>) -> Result<Redirect> {
    crate::commands::requests::approve(&at.app, &at.project, at.actor()?, at.number("request")?, &approval).await?;
    Ok(Redirect::to(&at.links.to("/requests")))
}
