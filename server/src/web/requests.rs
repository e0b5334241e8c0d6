//! The pages of requests and deliveries, and their forms.

use std::sync::Arc;

use askama::Template;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};

use super::error::Result;
use super::links::Links;
use super::pages::show_or_export;
use super::request::InProject;
use crate::App;
use crate::forge::message::Channel;
use crate::forge::requests::Approval;
use crate::views::requests::{DeliveryRow, RequestRow, RequestState};
use crate::views::{self, Filter, Page};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/projects/{project}/requests", get(requests))
        .route("/projects/{project}/requests/{request}/approve", post(approve))
        .route("/projects/{project}/deliveries", get(deliveries))
        .route("/projects/{project}/deliveries/{delivery}/retry", post(retry))
}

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

#[derive(Template)]
#[template(path = "deliveries.html")]
struct DeliveriesPage<'a> {
    links: &'a Links,
    filter: &'a Filter,
    page: &'a Page<DeliveryRow>,
    channels: &'a [&'a str],
}

async fn requests(at: InProject) -> Result<Response> {
    let page = views::requests::list(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    let (home, has_webhook) = (at.links.absolute(&at.links.to("")), at.project.config.webhook.is_some());
    let badge = &format!("[![opwatch]({home}/badge.svg)]({home})");
    show_or_export(&at, &page, RequestsPage { links: &at.links, filter: &at.filter, page: &page, has_webhook, badge })
}

async fn deliveries(at: InProject) -> Result<Response> {
    let page = views::requests::deliveries(&mut at.reader().await?, &at.filter, at.window(50)).await?;
    let used = Channel::ALL.into_iter().filter(|&channel| at.project.outside.sends(channel));
    let channels = &used.map(Channel::name).collect::<Vec<_>>();
    show_or_export(&at, &page, DeliveriesPage { links: &at.links, filter: &at.filter, page: &page, channels })
}

async fn approve(at: InProject, Form(approval): Form<Approval>) -> Result<Redirect> {
    crate::forge::requests::approve(&at.app, &at.project, at.actor()?, at.number("request")?, &approval).await?;
    Ok(Redirect::to(&at.links.to("/requests")))
}

async fn retry(at: InProject) -> Result<Redirect> {
    at.actor()?;
    crate::forge::retry(&at.app, &at.project, at.number("delivery")?).await?;
    Ok(Redirect::to(&at.links.to("/deliveries")))
}
