//! Following requests: from a webhook's hint to a gate on the head that the repository really has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::commands::gates;
use crate::commands::gates::NewGate;
use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::idle;
use crate::error::Result;
use crate::notify::statuses;
use crate::repo::mirror;
use crate::store::exclusive::ExclusiveLock;
use crate::store::requests::{Followed, Request};
use crate::store::{self, Lock};

/// A forge may announce a head before its ref shows it. After this many looks, with the wait
/// doubling from a second, the rest is left to polling.
const LOOKS: i32 = 6;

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
        let _ = idle(tokio::time::timeout(wait, project.requested.notified())).await;
    }
}

/// Returns false if another server is at it. Taking turns keeps an older head from replacing a newer.
async fn pass(app: &App, project: &Project, poll: bool) -> Result<bool> {
    if store::requests::due(&mut *app.db().await?, project.id, poll).await?.is_empty() {
        return Ok(true);
    }
    let Some(mut lock) = ExclusiveLock::take(&app.pool, &format!("requests {}", project.id)).await? else {
        return Ok(false);
    };
    let (closed, open): (Vec<_>, Vec<_>) = store::requests::due(lock.db(), project.id, poll)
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
            let allowed = head.is_some_and(|head| request.may_run(&project.config.forge, head));
            if settled && head == request.head.as_ref() && allowed == request.gate_id.is_some() {
                continue;
            }
            follow(app, project, request, head, allowed).await?;
            // Catching up may bring hundreds.
            idle(async {}).await;
        }
    }
    lock.end().await?;
    Ok(true)
}

async fn follow(app: &App, project: &Project, request: &Request, head: Option<&String>, allowed: bool) -> Result<()> {
    let (gate, error) = match head {
        Some(head) if allowed => {
            let ask = NewGate {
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
    store::lock(&mut transaction, Lock::Plan(project.id)).await?;
    if let Some(request) = store::requests::mark_followed(&mut transaction, request, followed).await? {
        statuses::post_request(app, &mut transaction, project, &request).await?;
    }
    if let Some(left) = request.head.as_ref().filter(|_| request.head != followed.head) {
        statuses::post_head(app, &mut transaction, project, left).await?;
    }
    Ok(transaction.commit().await?)
}
