//! What is sent to forges, chat and mail.

use askama::Template;
use axum::response::{Redirect, Response};
use opwatch_model::findings::message::Channel;

use super::show_or_export;
use crate::commands::deliveries;
use crate::queries;
use crate::queries::requests::DeliveryRow;
use crate::queries::{Filter, Page};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "deliveries.html")]
struct DeliveriesPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    page: &'a Page<DeliveryRow>,
    channels: &'a [&'a str],
    trouble: Option<String>,
}

pub async fn page(at: InProject) -> Result<Response> {
    let page = queries::requests::deliveries(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    let used = Channel::ALL.iter().copied().filter(|&channel| at.project.integrations.sends(channel));
    let channels = &used.map(Channel::name).collect::<Vec<_>>();
    let trouble = at.project.integrations.trouble();
    show_or_export(&at, &page, DeliveriesPage { links: &at.links, filter: &at.filter, page: &page, channels, trouble })
}

pub async fn retry(at: InProject) -> Result<Redirect> {
    at.actor()?;
    deliveries::retry(&at.app, &at.project, at.number("delivery")?).await?;
    Ok(Redirect::to(&at.links.to("/deliveries")))
}
