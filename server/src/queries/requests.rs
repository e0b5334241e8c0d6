//! Requests and their verdicts, and what is sent to forges, chat and mail.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{DeliveryId, GateId};
use opwatch_model::findings::gate::GateState;
use opwatch_model::findings::message::{Channel, DeliveryState};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Filter, Page, Reader, Window};
use crate::error::{Error, Result};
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
    pub gate: Option<GateId>,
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
    let requests = store::requests::list(&mut reader.db, reader.project.id, closed).await?;
    let page = reader.app.pager.cut(window, requests, |request| request.id)?;
    let mut rows = Vec::new();
    for request in page.items.iter().cloned() {
        let verdict = request.verdict(&mut reader.db).await?;
        let held = request.head.as_ref().is_some_and(|head| !request.may_run(&reader.project.config.forge, head));
        let state = match verdict.as_ref().map(|verdict| verdict.state) {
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
            headline: verdict.as_ref().map(|verdict| verdict.headline()),
            base: verdict.and_then(|verdict| verdict.base),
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
    pub id: DeliveryId,
    pub channel: Channel,
    pub subject: String,
    pub state: DeliveryState,
    pub attempts: i32,
    /// The earliest time of a waiting delivery's next attempt.
    pub next_attempt: Option<DateTime<Utc>>,
    /// What went wrong last, or why it was dropped.
    pub error: Option<String>,
    pub updated_at: DateTime<Utc>,
}

pub async fn deliveries(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<DeliveryRow>> {
    let state = Some(filter.state.as_str()).filter(|state| !matches!(*state, "" | "all"));
    let unknown = |_| Error::not_found(format!("No delivery can be in the state {:?}.", filter.state));
    let state = state.map(str::parse).transpose().map_err(unknown)?;
    let ids = store::deliveries::ids(&mut reader.db, reader.project.id, state).await?;
    let page = reader.app.pager.cut(window, ids, |&id| id)?;
    let row = |delivery: store::deliveries::Listed| DeliveryRow {
        id: delivery.id,
        channel: delivery.channel,
        subject: delivery.message.describe(),
        next_attempt: (delivery.state == DeliveryState::Waiting).then_some(delivery.not_before),
        state: delivery.state,
        attempts: delivery.attempts,
        error: delivery.error,
        updated_at: delivery.updated_at,
    };
    Ok(page.with(store::deliveries::list(&mut reader.db, &page.items).await?.into_iter().map(row).collect()))
}
