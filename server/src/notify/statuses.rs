//! What the forge should show of requests and branches. All of it is queued under the plan's lock.

use opwatch_model::base::text::{count, short, some_of};
use opwatch_model::findings::gate::{GateState, Judgement};
use opwatch_model::findings::message::{Channel, Light, Message, Status};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::queries::standing;
use crate::queries::standing::Head;
use crate::store::projects::Ref;
use crate::store::requests::Request;
use crate::store::{self, Db, deliveries};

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

pub async fn request(app: &App, db: &mut Db, project: &Project, request: &Request) -> Result<()> {
    let Some(head) = request.head.as_ref().filter(|_| project.outside.sends(Channel::Forge)) else { return Ok(()) };
    let judgement = request.judgement(db).await?;
    let (light, description) = assess(request, judgement.as_ref());
    let put = async |db: &mut Db, message: Message| {
        deliveries::put(db, project.id, Channel::Forge, Some(request.id), &message).await
    };

    // A head that was left behind must not stay pending for ever.
    for earlier in deliveries::pending_statuses(db, request.id).await? {
        let left = earlier.commit != *head || light == Light::Cancelled;
        if left && !self::head(app, db, project, &earlier.commit).await? {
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
    if !self::head(app, db, project, head).await? && light != Light::Cancelled {
        put(db, status(app, project, request, head, (light, description))).await?;
    }
    Ok(())
}

fn status(
    app: &App,
    project: &Project,
    request: &Request,
    head: &str,
    (light, description): (Light, String),
) -> Message {
    let page = request.gate_id.map_or("/requests".into(), |gate| format!("/gates/{gate}"));
    Message::Status(Status {
        commit: head.into(),
        context: project.config.forge.context.clone(),
        light,
        description,
        url: app.page_url(project, &page),
        // A fork's branch may have the name of one of ours.
        branch: Some(if request.fork { &request.head_ref } else { &request.source }.clone()),
    })
}

/// A status belongs to a commit, so it shows the worst of the open requests that have this head.
/// Returns whether there is one.
pub async fn head(app: &App, db: &mut Db, project: &Project, head: &str) -> Result<bool> {
    let mut assessed = Vec::new();
    for request in store::requests::with_head(db, project.id, head).await? {
        assessed.push((assess(&request, request.judgement(db).await?.as_ref()), request));
    }
    let order = [Light::Failure, Light::Error, Light::Pending, Light::Success];
    let worst = assessed.into_iter().min_by_key(|((light, _), _)| order.iter().position(|other| other == light));
    let Some((assessment, request)) = worst.filter(|_| project.outside.sends(Channel::Forge)) else { return Ok(false) };
    deliveries::put(
        db,
        project.id,
        Channel::Forge,
        Some(request.id),
        &status(app, project, &request, head, assessment),
    )
    .await?;
    Ok(true)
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
            Head::Partial => (Light::Error, "An upload lacks over a tenth of the tests".into()),
            Head::NonePass => (Light::Error, "No case of some suite passes".into()),
            Head::Tested if standing.flaky > 0 => {
                (Light::Success, format!("No regression is open; {} set aside as flaky", count(standing.flaky, "case")))
            }
            Head::Tested => (Light::Success, "No regression is open".into()),
        };
        let commit = commits[&branch.commit].sha.clone();
        let status = Status {
            url: app.page_url(project, &format!("/commits/{commit}")),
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
