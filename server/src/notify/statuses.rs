//! What the forge should show of requests and branches. All of it is queued under the plan's lock.

use opwatch_model::base::ids::GateId;
use opwatch_model::base::text::{count, short, some_of};
use opwatch_model::findings::gate::{GateState, Verdict};
use opwatch_model::findings::message::{Annotation, Channel, Message, Status, StatusState};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::queries::standing;
use crate::queries::standing::Head;
use crate::store::projects::Ref;
use crate::store::requests::Request;
use crate::store::{self, Db, deliveries};

/// Call it when a gate's verdict has changed.
pub async fn post_gate(app: &App, db: &mut Db, project: &Project, gate: GateId) -> Result<()> {
    if project.integrations.sends(Channel::Forge)
        && let Some(of_gate) = store::requests::of_gate(db, project.id, gate).await?
    {
        post_request(app, db, project, &of_gate).await?;
    }
    Ok(())
}

/// The state and the words for a request's head.
fn assess(request: &Request, verdict: Option<&Verdict>) -> (StatusState, String) {
    let closed = request.closed_at.is_some();
    match verdict.map(|verdict| (verdict.state, verdict.headline())) {
        Some((GateState::Pass, headline)) => (StatusState::Success, headline),
        Some((GateState::Fail, headline)) => (StatusState::Failure, headline),
        _ if closed => (StatusState::Cancelled, "Closed before there was a verdict".into()),
        Some((GateState::NoVerdict, headline)) => (StatusState::Error, headline),
        Some((GateState::Pending, _)) => (StatusState::Pending, "Testing".into()),
        None if request.error.is_some() => {
            (StatusState::Error, "Could not be tested; opwatch's Requests page says why".into())
        }
        None => (StatusState::Pending, "Comes from a fork, and waits for a maintainer's approval".into()),
    }
}

pub async fn post_request(app: &App, db: &mut Db, project: &Project, request: &Request) -> Result<()> {
    let Some(head) = request.head.as_ref().filter(|_| project.integrations.sends(Channel::Forge)) else {
        return Ok(());
    };
    let verdict = request.verdict(db).await?;
    let (state, description) = assess(request, verdict.as_ref());
    let put = async |db: &mut Db, message: Message| {
        deliveries::put(db, project.id, Channel::Forge, Some(request.id), &message).await
    };

    // A head that was left behind must not stay pending for ever.
    for earlier in deliveries::pending_statuses(db, request.id).await? {
        let left = earlier.commit != *head || state == StatusState::Cancelled;
        if left && !post_head(app, db, project, &earlier.commit).await? {
            let description =
                if earlier.commit == *head { description.clone() } else { "A newer head replaced it".into() };
            put(db, Message::Status(Status { state: StatusState::Cancelled, description, ..earlier })).await?;
        }
    }
    let decided = matches!(state, StatusState::Success | StatusState::Failure | StatusState::Error);
    if let Some(number) = request.number {
        let verdict = verdict.as_ref().filter(|_| decided).map(Verdict::markdown);
        let is_verdict = verdict.is_some();
        let text = verdict.unwrap_or_else(|| format!("{}: {description}.", short(head)));
        let comment = Message::Comment { number, text: format!("**{}**\n\n{text}", project.config.forge.context) };
        // The first verdict starts the comment, which from then on never shows an older head's.
        if is_verdict || deliveries::exists(db, project.id, Channel::Forge, &comment).await? {
            put(db, comment).await?;
        }
    }
    if !post_head(app, db, project, head).await? && state != StatusState::Cancelled {
        put(db, Message::Status(status(app, project, request, head, verdict.as_ref()))).await?;
    }
    Ok(())
}

fn status(app: &App, project: &Project, request: &Request, head: &str, verdict: Option<&Verdict>) -> Status {
    let (state, description) = assess(request, verdict);
    let url = app.page_url(project, &request.gate_id.map_or("/requests".into(), |gate| format!("/gates/{gate}")));
    // Only an app's check runs have room for the whole verdict.
    let shown = verdict.filter(|verdict| project.config.forge.app.is_some() && verdict.state != GateState::Pending);
    Status {
        requests: request.number.into_iter().collect(),
        held: state == StatusState::Pending && verdict.is_none(),
        summary: shown.map(Verdict::markdown),
        annotations: shown.map(|verdict| Annotation::of_guilty(&verdict.guilty)).unwrap_or_default(),
        ..Status::new(head.into(), project.config.forge.context.clone(), state, description, url)
    }
}

/// A status belongs to a commit, so it shows the worst of the open requests that have this head.
/// Returns whether there is one.
pub async fn post_head(app: &App, db: &mut Db, project: &Project, head: &str) -> Result<bool> {
    let (mut statuses, mut requests) = (Vec::new(), Vec::new());
    for request in store::requests::with_head(db, project.id, head).await? {
        statuses.push((status(app, project, &request, head, request.verdict(db).await?.as_ref()), request.id));
        requests.extend(request.number);
    }
    let order = [StatusState::Failure, StatusState::Error, StatusState::Pending, StatusState::Success];
    let worst = statuses.into_iter().min_by_key(|(status, _)| order.iter().position(|&other| other == status.state));
    let Some((status, request)) = worst.filter(|_| project.integrations.sends(Channel::Forge)) else {
        return Ok(false);
    };
    let message = Message::Status(Status { requests, ..status });
    deliveries::put(db, project.id, Channel::Forge, Some(request), &message).await?;
    Ok(true)
}

/// Call it at the end of a plan. A branch's head gets no pending status, since a head that is soon
/// replaced is never tested.
pub async fn post_branches(app: &App, db: &mut Db, project: &Project, refs: &[Ref]) -> Result<()> {
    store::first_heads::note(db, project.id, refs).await?;
    if !project.integrations.sends(Channel::Forge) {
        return Ok(());
    }
    let mut branches: Vec<&Ref> = refs.iter().filter(|watched| !watched.is_tag).collect();
    branches.sort_by_key(|branch| branch.commit);
    branches.dedup_by_key(|branch| branch.commit);
    let heads: Vec<_> = branches.iter().map(|branch| branch.commit).collect();
    let commits = store::commits::summaries(db, project.id, &heads).await?;
    for (branch, standing) in branches.iter().zip(standing::of(db, project.id, &branches).await?) {
        let (state, description) = match standing.head {
            Head::Untested => continue,
            _ if standing.regressions > 0 => {
                (StatusState::Failure, format!("{}: {}", standing.words(), some_of(&standing.opcodes, 5)))
            }
            Head::NotRun => (StatusState::Error, "A build or a suite did not run".into()),
            Head::Partial => (StatusState::Error, "An upload lacks over a tenth of the tests".into()),
            Head::NonePass => (StatusState::Error, "No case of some suite passes".into()),
            Head::Tested if standing.flaky > 0 => (
                StatusState::Success,
                format!("No regression is open; {} set aside as flaky", count(standing.flaky, "case")),
            ),
            Head::Tested => (StatusState::Success, "No regression is open".into()),
        };
        let commit = commits[&branch.commit].sha.clone();
        let url = app.page_url(project, &format!("/commits/{commit}"));
        let context = format!("{}/branch", project.config.forge.context);
        let status =
            Status { branch: Some(branch.name.clone()), ..Status::new(commit, context, state, description, url) };
        deliveries::put(db, project.id, Channel::Forge, None, &Message::Status(status)).await?;
    }
    Ok(())
}
