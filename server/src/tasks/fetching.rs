//! Following a project's branches and tags, on a webhook's hint or by polling.

use std::sync::Arc;
use std::time::Duration;

use opwatch_model::base::text;
use opwatch_model::config::globs;
use sqlx::{Postgres, Transaction};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::commands::jobs;
use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::{TaskName, idle};
use crate::error::Result;
use crate::repo::mirror;
use crate::repo::mirror::Fetched;
use crate::scheduler::snapshots::Snapshots;
use crate::store;
use crate::store::projects::Ref;

/// How long the start waits for new repositories to answer.
const FIRST_ANSWER: Duration = Duration::from_secs(5);

/// How long the start waits for first fetches. A large clone goes on while pages are served.
const FIRST_FETCH: Duration = Duration::from_secs(10);

/// Where GitHub's merge queue keeps its heads. They are requests, whatever `branches` matches.
const MERGE_QUEUE: &str = "gh-readonly-queue/";

/// A repository that has never been read must not refuse now, since it is probably misspelt. One that
/// is only down, or is slow to answer, is tried again at every poll.
pub async fn check(app: &App) -> Result<()> {
    let mut unread = Vec::new();
    for project in app.projects.iter().filter(|project| !project.mirror_dir.exists()) {
        if store::projects::refs(&mut *app.db().await?, project.id).await?.is_empty() {
            unread.push(project);
        }
    }
    let wait = FIRST_ANSWER.min(opwatch_git::patience() / 2);
    let probes = unread.into_iter().map(|project| tokio::time::timeout(wait, mirror::probe(app, project)));
    futures_util::future::join_all(probes).await.into_iter().flatten().collect()
}

/// The future ends once each project has been fetched, or has had [`FIRST_FETCH`].
pub fn start(app: &Arc<App>, tasks: &mut JoinSet<()>) -> impl Future<Output = ()> + use<> {
    let (first_fetches, count) = (Arc::new(Semaphore::new(0)), app.projects.len() as u32);
    for project in &app.projects {
        let fetched = first_fetches.clone();
        app.spawn(tasks, project, TaskName::Fetching, move |app, project| keep_fetching(app, project, fetched.clone()));
    }
    async move { drop(tokio::time::timeout(FIRST_FETCH, first_fetches.acquire_many(count)).await) }
}

async fn keep_fetching(app: Arc<App>, project: Arc<Project>, first_fetches: Arc<Semaphore>) {
    let (mut snapshots, mut last_error, mut first_fetches) = (Snapshots::default(), None, Some(first_fetches));
    loop {
        let fetched = refresh_refs(&app, &project).await;
        let set_up = snapshots.refresh(&app, &project).await;
        let retried = jobs::retry_unable(&app, &project, false).await;
        let error = fetched.and(set_up).and(retried).err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!(project = project.name(), "{error}");
        }
        let noted = async { store::projects::mark_fetched(&mut *app.db().await?, project.id, error.as_deref()).await };
        let wait = if noted.await.is_ok() && error.is_none() {
            project.config.poll
        } else {
            project.config.poll.min(Duration::from_secs(15))
        };
        last_error = error;
        first_fetches.take().inspect(|done| done.add_permits(1));
        let _ = idle(tokio::time::timeout(wait, project.fetch.notified())).await;
    }
}

/// The refs that the config asks for, as (name, is a tag, commit). Branches keep the config's order.
fn watched<'a>(project: &Project, fetched: &'a Fetched) -> Result<Vec<(&'a str, bool, &'a str)>> {
    let under = |prefix: &'static str| {
        fetched.refs.iter().filter_map(move |(name, sha)| Some((name.strip_prefix(prefix)?, sha.as_str())))
    };
    let mut chosen = Vec::new();
    for pattern in &project.config.branches {
        let glob = globs(std::slice::from_ref(pattern))?;
        let matches = |name: &str| glob.is_match(name) && !name.starts_with(MERGE_QUEUE);
        for branch in under("refs/heads/").filter(|(name, _)| matches(name)).map(|(name, sha)| (name, false, sha)) {
            if !chosen.contains(&branch) {
                chosen.push(branch);
            }
        }
    }
    if project.config.branches.is_empty() {
        let named = |wanted: &str| under("refs/heads/").find(|(name, _)| *name == wanted);
        let default = fetched.default_branch.as_deref().into_iter().chain(["main", "master"]).find_map(named);
        chosen.extend(default.map(|(name, sha)| (name, false, sha)));
    }
    let tags = globs(&project.config.tags)?;
    chosen.extend(under("refs/tags/").filter(|(name, _)| tags.is_match(name)).map(|(name, sha)| (name, true, sha)));
    Ok(chosen)
}

/// Stores where the watched refs are now, and each move of a branch as a push.
pub async fn move_refs(mut transaction: Transaction<'_, Postgres>, project: &Project, refs: &[Ref]) -> Result<()> {
    let before = store::projects::refs(&mut transaction, project.id).await?;
    if refs == before {
        return Ok(());
    }
    for old in before.iter().filter(|old| !old.is_tag) {
        if let Some(new) = refs.iter().find(|new| !new.is_tag && new.name == old.name && new.commit != old.commit) {
            store::pushes::add(&mut transaction, project.id, old.commit, new.commit).await?;
        }
    }
    store::projects::replace_refs(&mut transaction, project.id, refs).await?;
    project.commit(transaction).await
}

async fn refresh_refs(app: &App, project: &Project) -> Result<()> {
    let fetched = mirror::fetch(app, project).await?;
    let chosen = watched(project, &fetched)?;
    let mut transaction = app.pool.begin().await?;
    let numbers =
        mirror::store_commits(&mut transaction, project, chosen.iter().map(|(_, _, sha)| (*sha).to_owned()).collect())
            .await?;
    let refs: Vec<Ref> = chosen
        .iter()
        .filter_map(|&(name, is_tag, sha)| Some(Ref { name: name.to_owned(), is_tag, commit: *numbers.get(sha)? }))
        .collect();
    move_refs(transaction, project, &refs).await?;
    if refs.is_empty() && !fetched.refs.is_empty() {
        let names: Vec<String> =
            fetched.refs.iter().filter_map(|(name, _)| Some(name.strip_prefix("refs/heads/")?.to_owned())).collect();
        let cause = format!("no branch matches `branches`; the repository has {}", text::some_of(&names, 8));
        return Err(app.config_error(project, None, "branches", cause).into());
    }
    Ok(())
}
