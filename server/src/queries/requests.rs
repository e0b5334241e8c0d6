//! Requests and their verdicts, and what is sent to forges, chat and mail.

use chrono::{DateTime, Utc};
use opwatch_model::findings::gate::GateState;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Filter, Page, Reader, Window};
use crate::error::Result;
use crate::store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RequestState {
    NeedsApproval,
    Pending,
    Pass,
    Fail,
    NoVerdict,
}

/// A pull or merge request, or a merge queue's head.
#[derive(Serialize, ToSchema)]
pub struct RequestRow {
    /// Null for a merge queue's head.
    pub number: Option<i64>,
    pub title: String,
    pub author: Option<String>,
    /// Its page on the forge.
    pub url: Option<String>,
    pub target: String,
    pub fork: bool,
    /// The commit that the repository has for it. Null until it is fetched.
    pub head: Option<String>,
    /// The commit that the head is compared with.
    pub base: Option<String>,
    pub state: RequestState,
    /// The verdict in a few words.
    pub headline: Option<String>,
    /// The id of the head's gate.
    pub gate: Option<i64>,
    /// Who approved this head.
    pub approved_by: Option<String>,
    /// Why it could not be tested.
    pub error: Option<String>,
    pub merged: bool,
    pub closed_at: Option<DateTime<Utc>>,
}

/// `filter.state` may be `open` or `closed`.
pub async fn list(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<RequestRow>> {
    let closed = ["open", "closed"].contains(&filter.state.as_str()).then(|| filter.state == "closed");
    let page = window.cut(store::requests::list(&mut reader.db, reader.project.id, closed).await?);
    let mut rows = Vec::new();
    for request in page.items.iter().cloned() {
        let judgement = request.judgement(&mut reader.db).await?;
        let held = request.head.as_ref().is_some_and(|head| !request.may_run(&reader.project.config.forge, head));
        let state = match judgement.as_ref().map(|judgement| judgement.state) {
            Some(GateState::Pass) => RequestState::Pass,
            Some(GateState::Fail) => RequestState::Fail,
            Some(GateState::NoVerdict) => RequestState::NoVerdict,
            _ if request.closed_at.is_some() => RequestState::NoVerdict,
            None if held => RequestState::NeedsApproval,
            None if request.error.is_some() => RequestState::NoVerdict,
            _ => RequestState::Pending,
        };
        rows.push(RequestRow {
            number: request.number,
            title: request.title,
            author: request.author,
            url: request.url,
            target: request.target,
            fork: request.fork,
            approved_by: request.approved_by.filter(|_| request.approved == request.head),
            head: request.head,
            headline: judgement.as_ref().map(|judgement| judgement.headline()),
            base: judgement.and_then(|judgement| judgement.base),
            state,
            gate: request.gate_id,
            error: request.error,
            merged: request.merge_commit.is_some(),
            closed_at: request.closed_at,
        });
    }
    Ok(page.with(rows))
}

/// A status, a comment or an announcement in the outbox.
#[derive(Serialize, ToSchema)]
pub struct DeliveryRow {
    pub id: i64,
    /// `forge`, `slack` or `mail`.
    pub channel: String,
    pub subject: String,
    /// `waiting`, `sent`, `failed` or `dropped`.
    pub state: String,
    pub attempts: i32,
    /// The earliest time of a waiting delivery's next attempt.
    pub next_attempt: Option<DateTime<Utc>>,
    /// What went wrong last, or why it was dropped.
    pub error: Option<String>,
    pub updated_at: DateTime<Utc>,
}

pub async fn deliveries(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<DeliveryRow>> {
    let state = Some(filter.state.replace('\0', " ")).filter(|state| !matches!(state.as_str(), "" | "all"));
    let page = window.cut(store::deliveries::ids(&mut reader.db, reader.project.id, state.as_deref()).await?);
    let row = |delivery: store::deliveries::Listed| DeliveryRow {
        id: delivery.id,
        channel: delivery.channel,
        subject: delivery.message.describe(),
        next_attempt: (delivery.state == "waiting").then_some(delivery.not_before),
        state: delivery.state,
        attempts: delivery.attempts,
        error: delivery.error,
        updated_at: delivery.updated_at,
    };
    Ok(page.with(store::deliveries::list(&mut reader.db, &page.items).await?.into_iter().map(row).collect()))
}
