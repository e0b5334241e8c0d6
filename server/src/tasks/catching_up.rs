//! Asking the forge what webhooks may have failed to tell, and whether the token still works.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use opwatch_model::findings::request::{Notice, Phase};
use reqwest::StatusCode;

use crate::commands::requests;
use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::idle;
use crate::integrations::error::{Next, SendError, SendFailure};
use crate::integrations::forge::api::Api;
use crate::store;
use crate::store::requests::Request;

/// How far back a project's first look goes. A big project has thousands of open requests that
/// nobody works on, each of which would be built and commented on.
const FIRST_LOOK: TimeDelta = TimeDelta::days(7);

/// Each look goes this far back into the last, since a forge may list a change later than it dates it.
const OVERLAP: TimeDelta = TimeDelta::minutes(5);

/// The least time between looks that refused deliveries ask for.
const REST: Duration = Duration::from_secs(1);

pub async fn keep_catching_up(app: Arc<App>, project: Arc<Project>) {
    let Some(api) = &project.integrations.api else { return };
    let (every, mut caught_up, mut failures) = (project.config.forge.catch_up, None::<Instant>, 0);
    loop {
        let is_due = caught_up.is_none_or(|last| last.elapsed() >= every);
        let round = async {
            let Some(id) = project.integrations.check_rights(project.name()).await? else { return Ok(()) };
            if is_due && project.config.webhook.is_some() {
                catch_up(&app, &project, api, id).await?;
            }
            Ok::<_, SendError>(())
        };
        let Err(fault) = round.await else {
            (caught_up, failures) = (is_due.then(Instant::now).or(caught_up), 0);
            let wait = every.saturating_sub(caught_up.map_or(every, |last| last.elapsed()));
            let refused = async {
                tokio::time::sleep(REST).await;
                project.integrations.refused.notified().await;
            };
            let _ = idle(tokio::time::timeout(wait, refused)).await;
            continue;
        };
        failures += 1;
        if failures == 1 {
            tracing::warn!(project = project.name(), "can't catch up with the forge: {}", fault.text);
        }
        let wait = match (fault.cause, fault.cause.next(failures)) {
            (SendFailure::Limited(_), Next::Pause(wait)) => wait,
            (_, Next::Pause(wait) | Next::Retry(wait)) => wait.min(every),
            (_, Next::GiveUp) => every,
        };
        idle(tokio::time::sleep(wait)).await;
    }
}

/// Whether a notice changes what opwatch does. Of a request that it never knew to be open, only a
/// merge matters, which says where to announce a culprit.
fn is_news(notice: &Notice, known: Option<&Request>, since: DateTime<Utc>) -> bool {
    let closed = notice.phase == Phase::Closed;
    known.map_or(!closed || notice.merge_commit.is_some() && notice.at > since, |known| {
        (known.closed_at.is_some(), &known.announced, &known.target, &known.title, &known.merge_commit)
            != (closed, &notice.head, &notice.target, &notice.title, &notice.merge_commit)
    })
}

async fn catch_up(app: &App, project: &Project, api: &Api, id: i64) -> Result<(), SendError> {
    let name = project.config.forge_repository().unwrap_or_default();
    let mut db = app.db().await?;
    store::repositories::identify(&mut db, project.id, name, id).await?;
    let marks = store::repositories::get(&mut db, project.id, name).await?;
    let known = store::requests::list(&mut db, project.id, None).await?;
    drop(db);
    let (requests_to, pipelines_to) = marks.map(|marks| (marks.requests_to, marks.pipelines_to)).unwrap_or_default();
    let known: HashMap<&str, &Request> = known.iter().map(|request| (request.topic.as_str(), request)).collect();

    let since = requests_to.unwrap_or_else(|| Utc::now() - FIRST_LOOK);
    let mut changed = api.changed_requests(since - OVERLAP).await?;
    if !changed.is_whole {
        tracing::warn!(
            project = project.name(),
            "too many requests have changed; the oldest wait for their next event"
        );
    }
    // An open request may have been closed at a time that the list does not reach.
    if requests_to.is_none() || !changed.is_whole {
        for number in known.values().filter(|known| known.closed_at.is_none()).filter_map(|known| known.number) {
            if changed.notices.iter().all(|notice| notice.number != Some(number)) {
                match idle(api.request(number)).await {
                    Err(fault) if fault.is(&[StatusCode::NOT_FOUND]) => {}
                    notice => changed.notices.extend(notice?),
                }
            }
        }
    }
    changed.notices.retain(|notice| is_news(notice, known.get(notice.topic().as_str()).copied(), since));
    for notice in &changed.notices {
        requests::note(app, project, notice).await?;
    }
    // A request that is dated in the future must not hide all that changes until then.
    let reached = changed.newest.map_or(since, |newest| newest.min(Utc::now()).max(since));
    store::repositories::advance(&mut *app.db().await?, project.id, Some(reached), None).await?;

    for notice in api.queued().await?.iter().filter(|notice| !known.contains_key(notice.topic().as_str())) {
        requests::note(app, project, notice).await?;
    }
    let pipelines = api.pipelines_after(pipelines_to).await?;
    for (_, rerun) in &pipelines {
        requests::rerun(app, project, rerun).await?;
    }
    let newest = pipelines.iter().map(|&(id, _)| id).max();
    Ok(store::repositories::advance(&mut *app.db().await?, project.id, None, newest).await?)
}
