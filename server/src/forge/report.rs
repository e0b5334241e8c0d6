//! What the forge should show of requests and branches. All of it is queued under the plan's lock.

use anyhow::Result;
use opwatch_model::gate::{GateState, Judgement};
use opwatch_model::text::{short, some_of};

use super::message::{Channel, Light, Message, Status};
use crate::store::projects::Ref;
use crate::store::requests::Request;
use crate::store::{self, Db, deliveries};
use crate::views::standing::{self, Head};
use crate::{App, Project};

/// Call it when a gate's verdict has changed.
pub async fn gate(app: &App, db: &mut Db, project: &Project, gate: i64) -> Result<()> {
    if project.outside.sends(Channel::Forge)
        && let Some(of_gate) = store::requests::of_gate(db, project.id, gate).await?
    {
        request(app, db, project, &of_gate).await?;
    }
    Ok(())
}

/// The light and the words for a request's head.
fn assess(request: &Request, judgement: Option<&Judgement>) -> (Light, String) {
    let closed = request.closed_at.is_some();
    match judgement.map(|judgement| (judgement.state, judgement.headline())) {
        Some((GateState::Pass, headline)) => (Light::Success, headline),
        Some((GateState::Fail, headline)) => (Light::Failure, headline),
        _ if closed => (Light::Cancelled, "Closed before there was a verdict".into()),
        Some((GateState::NoVerdict, headline)) => (Light::Error, headline),
        Some((GateState::Pending, _)) => (Light::Pending, "Testing".into()),
        None if request.error.is_some() => {
            (Light::Error, "Could not be tested; opwatch's Requests page says why".into())
        }
        None => (Light::Pending, "Comes from a fork, and waits for a maintainer's approval".into()),
    }
}

pub(super) async fn request(app: &App, db: &mut Db, project: &Project, request: &Request) -> Result<()> {
    let Some(head) = request.head.as_ref().filter(|_| project.outside.sends(Channel::Forge)) else { return Ok(()) };
    let judgement = request.judgement(db).await?;
    let (light, description) = assess(request, judgement.as_ref());
    let put = async |db: &mut Db, message: Message| {
        deliveries::put(db, project.id, Channel::Forge, Some(request.id), &message).await
    };

    // A head that was left behind must not stay pending for ever.
    for earlier in deliveries::pending_statuses(db, request.id).await? {
        if earlier.commit != *head || light == Light::Cancelled {
            let description =
                if earlier.commit == *head { description.clone() } else { "A newer head replaced it".into() };
            put(db, Message::Status(Status { light: Light::Cancelled, description, ..earlier })).await?;
        }
    }
    let decided = matches!(light, Light::Success | Light::Failure | Light::Error);
    if let Some(number) = request.number {
        let verdict = judgement.as_ref().filter(|_| decided).map(Judgement::markdown);
        let is_verdict = verdict.is_some();
        let text = verdict.unwrap_or_else(|| format!("{}: {description}.", short(head)));
        let comment = Message::Comment { number, text: format!("**{}**\n\n{text}", project.config.forge.context) };
        // The first verdict starts the comment, which from then on never shows an older head's.
        if is_verdict || deliveries::exists(db, project.id, Channel::Forge, &comment).await? {
            put(db, comment).await?;
        }
    }
    if light == Light::Cancelled {
        return Ok(());
    }
    let page = request.gate_id.map_or("/requests".into(), |gate| format!("/gates/{gate}"));
    let status = Status {
        commit: head.clone(),
        context: project.config.forge.context.clone(),
        light,
        description,
        url: super::page(app, project, &page),
        // A fork's branch may have the name of one of ours.
        branch: Some(if request.fork { &request.head_ref } else { &request.source }.clone()),
    };
    put(db, Message::Status(status)).await
}

/// Call it at the end of a plan. A branch's head gets no pending status, since a head that is soon
/// replaced is never tested.
pub async fn branches(app: &App, db: &mut Db, project: &Project, refs: &[Ref]) -> Result<()> {
    store::first_heads::note(db, project.id, refs).await?;
    if !project.outside.sends(Channel::Forge) {
        return Ok(());
    }
    let mut branches: Vec<&Ref> = refs.iter().filter(|watched| !watched.is_tag).collect();
    branches.sort_by_key(|branch| branch.commit);
    branches.dedup_by_key(|branch| branch.commit);
    let heads: Vec<_> = branches.iter().map(|branch| branch.commit).collect();
    let commits = store::commits::summaries(db, project.id, &heads).await?;
    for (branch, standing) in branches.iter().zip(standing::of(db, project.id, &branches).await?) {
        let (light, description) = match standing.head {
            Head::Untested => continue,
            _ if standing.regressions > 0 => {
                (Light::Failure, format!("{}: {}", standing.words(), some_of(&standing.opcodes, 5)))
            }
            Head::NotRun => (Light::Error, "A build or a suite did not run".into()),
            Head::Tested => (Light::Success, "No regression is open".into()),
        };
        let commit = commits[&branch.commit].sha.clone();
        let status = Status {
            url: super::page(app, project, &format!("/commits/{commit}")),
            context: format!("{}/branch", project.config.forge.context),
            branch: Some(branch.name.clone()),
            commit,
            light,
            description,
        };
        deliveries::put(db, project.id, Channel::Forge, None, &Message::Status(status)).await?;
    }
    Ok(())
}
