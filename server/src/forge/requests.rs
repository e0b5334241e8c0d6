//! Following requests: from a webhook's hint to a gate on the head that the repository really has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use opwatch_model::base::text::short;
use opwatch_model::config::{ForgeSettings, Forks};

use super::event::Notice;
use super::report;
use crate::actions::Invalid;
use crate::gates::{self, Ask};
use crate::store::requests::{Followed, Request};
use crate::store::turn::Turn;
use crate::store::{self, Lock};
use crate::supervisor::rest;
use crate::views::Missing;
use crate::{App, Project, mirror};

/// A forge may announce a head before its ref shows it. After this many looks, with the wait
/// doubling from a second, the rest is left to polling.
const LOOKS: i32 = 6;

/// Stores a webhook's notice. Returns false if it is about another repository, as some of an
/// organisation's webhooks are.
pub async fn notice(app: &App, project: &Project, notice: &Notice) -> Result<bool> {
    let names = notice.repository.as_deref().zip(project.config.forge_repository());
    if names.is_some_and(|(theirs, ours)| !theirs.eq_ignore_ascii_case(ours)) {
        return Ok(false);
    }
    store::requests::note(&mut *app.db().await?, project.id, notice).await?;
    project.outside.requested.notify_one();
    Ok(true)
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// The full id of the commit that was reviewed.
    pub head: String,
}

/// Lets a request's present head run, and no later one.
pub async fn approve(app: &App, project: &Project, actor: &str, number: i64, approval: &Approval) -> Result<()> {
    let (mut db, head) = (app.db().await?, approval.head.trim());
    let request = store::requests::numbered(&mut db, project.id, number).await?;
    let request = request.ok_or_else(|| Missing::new(format!("There is no request #{number}.")))?;
    ensure!(request.closed_at.is_none(), Invalid(format!("Request #{number} is closed.")));
    let now = request.head.as_deref().unwrap_or("not fetched yet");
    ensure!(
        request.head.as_deref() == Some(head),
        Invalid(format!("The head of request #{number} is {now}. Review that commit, and approve it by its full id."))
    );
    store::requests::approve(&mut db, request.id, head, actor).await?;
    tracing::info!("{}: {actor} approved {} of request #{number}", project.name(), short(head));
    project.outside.requested.notify_one();
    Ok(())
}

pub fn may_run(settings: &ForgeSettings, request: &Request, head: &str) -> bool {
    let trusted = |author: &String| settings.trusted.iter().any(|user| user.eq_ignore_ascii_case(author));
    !request.fork
        || settings.forks == Forks::All
        || request.author.as_ref().is_some_and(trusted)
        || request.approved.as_deref() == Some(head)
}

/// Follows the requests that have news, and at every poll all the open ones.
pub async fn keep_following(app: Arc<App>, project: Arc<Project>) {
    let (mut polled, mut last_error) = (None::<Instant>, None);
    loop {
        let poll = polled.is_none_or(|last| last.elapsed() >= project.config.poll);
        let error = match pass(&app, &project, poll).await {
            Ok(done) => {
                polled = (poll && done).then(Instant::now).or(polled);
                None
            }
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!("can't follow the requests of {}: {error}", project.name());
        }
        let wait = Duration::from_secs(if error.is_some() { 5 } else { 1 });
        last_error = error;
        let _ = rest(tokio::time::timeout(wait, project.outside.requested.notified())).await;
    }
}

/// Returns false if another server is at it. Taking turns keeps an older head from replacing a newer.
async fn pass(app: &App, project: &Project, poll: bool) -> Result<bool> {
    if store::requests::due(&mut *app.db().await?, project.id, poll).await?.is_empty() {
        return Ok(true);
    }
    let Some(mut turn) = Turn::take(&app.pool, &format!("requests {}", project.id)).await? else { return Ok(false) };
    let (closed, open): (Vec<_>, Vec<_>) = store::requests::due(turn.db(), project.id, poll)
        .await?
        .into_iter()
        .partition(|request| request.closed_at.is_some());
    for request in &closed {
        gates::close(app, project, &request.topic).await?;
        let followed = Followed { head: request.head.clone(), gate: request.gate_id, error: None, again: None };
        record(app, project, request, &followed).await?;
    }
    if !open.is_empty() {
        let heads =
            mirror::fetch_heads(app, project, open.iter().map(|request| request.head_ref.clone()).collect()).await?;
        for request in &open {
            let head = heads.get(&request.head_ref);
            let settled = request.followed == request.version && request.error.is_none();
            let allowed = head.is_some_and(|head| may_run(&project.config.forge, request, head));
            if settled && head == request.head.as_ref() && allowed == request.gate_id.is_some() {
                continue;
            }
            follow(app, project, request, head, allowed).await?;
        }
    }
    turn.end().await?;
    Ok(true)
}

async fn follow(app: &App, project: &Project, request: &Request, head: Option<&String>, allowed: bool) -> Result<()> {
    let (gate, error) = match head {
        Some(head) if allowed => {
            let ask = Ask {
                commit: head.clone(),
                against: format!("refs/heads/{}", request.target),
                topic: Some(request.topic.clone()),
                actor: request.author.clone().unwrap_or("the forge".into()),
            };
            match gates::open(app, project, ask).await {
                Ok(gate) => (Some(gate), None),
                // A passing fault must not cost a head the gate that it has.
                Err(error) => {
                    (request.gate_id.filter(|_| request.head.as_ref() == Some(head)), Some(format!("{error:#}")))
                }
            }
        }
        Some(_) => (None, None),
        None => (request.gate_id, Some(format!("the repository has no {}", request.head_ref))),
    };
    if gate.is_none() && request.gate_id.is_some() {
        gates::close(app, project, &request.topic).await?;
    }
    let lagging = error.is_some() || head != Some(&request.announced);
    let again = (lagging && request.attempts < LOOKS).then(|| Duration::from_secs(1 << request.attempts));
    record(app, project, request, &Followed { head: head.or(request.head.as_ref()).cloned(), gate, error, again })
        .await?;
    // A merge queue deletes the branch of a head that it is done with.
    if head.is_none() && again.is_none() && request.number.is_none() {
        store::requests::close(&mut *app.db().await?, request.id).await?;
    }
    Ok(())
}

async fn record(app: &App, project: &Project, request: &Request, followed: &Followed) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    // A plan that judges the gate then comes either before this report, or after the gate is noted.
    store::lock(&mut transaction, Lock::Plan, project.id).await?;
    if let Some(request) = store::requests::mark_followed(&mut transaction, request, followed).await? {
        report::request(app, &mut transaction, project, &request).await?;
    }
    if let Some(left) = request.head.as_ref().filter(|_| request.head != followed.head) {
        report::head(app, &mut transaction, project, left).await?;
    }
    Ok(transaction.commit().await?)
}
