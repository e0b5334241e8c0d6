//! What people can ask of the server: triage, reruns, bisections and changes to the queue.

use anyhow::{Result, bail, ensure};
use opwatch_model::Commit;
use opwatch_model::plan::Task;
use opwatch_model::regression::Triage;
use opwatch_model::text::short;
use opwatch_model::wire::{Ending, Report};
use serde::Deserialize;

use crate::store::jobs::{Purpose, Wanted};
use crate::store::{self, Db, Lock, triage};
use crate::views::Missing;
use crate::{App, Project, RangeRequest, ranges};

const COMMENT_BYTES: usize = 10_000;

/// A request that makes no sense as it stands.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Any of the things that can be done to a regression. Those left out stay as they are.
#[derive(Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TriageRequest {
    pub triage: Option<Triage>,
    /// A URL or `#123`. Empty removes the link.
    pub bug: Option<String>,
    pub comment: Option<String>,
    /// Builds and runs both ends of its range again.
    #[serde(default)]
    pub rerun: bool,
}

/// Returns the regression that was changed: the one asked for, or the one that it became part of.
pub async fn triage(app: &App, project: &Project, actor: &str, mut id: i64, request: TriageRequest) -> Result<i64> {
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    // Under the plan's lock, a split copies either all of this or none of it.
    store::lock(db, Lock::Plan, project.id).await?;
    let regression = loop {
        let found = store::regressions::list(db, project.id, Some(id))
            .await?
            .pop()
            .ok_or_else(|| Missing::new(format!("There is no regression #{id}.")))?;
        match found.merged_into {
            Some(survivor) => id = survivor,
            None => break found,
        }
    };
    if let Some(state) = request.triage.filter(|state| *state != regression.triage) {
        triage::set(db, id, state).await?;
        store::gates::review_failing(db, project.id).await?;
        triage::log(db, id, actor, "marked", state.name()).await?;
    }
    if let Some(bug) =
        request.bug.as_deref().map(str::trim).filter(|bug| *bug != regression.bug.as_deref().unwrap_or_default())
    {
        let is_number = bug.strip_prefix('#').is_some_and(|number| number.parse::<u64>().is_ok());
        let is_url = (bug.starts_with("https://") || bug.starts_with("http://"))
            && bug.len() <= 500
            && !bug.contains(|c: char| c.is_whitespace() || c.is_control());
        ensure!(
            bug.is_empty() || is_number || is_url,
            Invalid("a bug is an http(s) URL of at most 500 bytes, or a number such as #123".into())
        );
        triage::link_bug(db, id, Some(bug).filter(|bug| !bug.is_empty())).await?;
        triage::log(db, id, actor, if bug.is_empty() { "unlinked the bug" } else { "linked" }, bug).await?;
    }
    if let Some(comment) = request.comment.as_deref().map(str::trim).filter(|comment| !comment.is_empty()) {
        ensure!(comment.len() <= COMMENT_BYTES, Invalid(format!("a comment is at most {COMMENT_BYTES} bytes")));
        triage::log(db, id, actor, "commented", comment).await?;
    }
    if request.rerun {
        let ends: Vec<Commit> = store::regressions::parts(db, project.id, Some(id))
            .await?
            .iter()
            .flat_map(|part| [part.good, part.bad])
            .collect();
        queue_reruns(db, project, &ends).await?;
        triage::log(db, id, actor, "asked for a rerun", "").await?;
    }
    project.commit(transaction).await?;
    Ok(id)
}

pub async fn queue_reruns(db: &mut Db, project: &Project, commits: &[Commit]) -> Result<()> {
    let setups = store::setups::current(db, project.id).await?;
    let job = |setup, commit| Wanted { setup, commit, task: Task::Run, purpose: Purpose::Rerun, rank: 0 };
    let jobs: Vec<Wanted> = setups
        .iter()
        .filter(|setup| !setup.spec.suite.is_imported())
        .flat_map(|setup| commits.iter().map(|&commit| job(setup.id, commit)))
        .collect();
    store::jobs::add(db, project.id, &jobs).await
}

/// Builds a commit afresh and runs every suite on it.
pub async fn rerun(app: &App, project: &Project, commit: Commit) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    queue_reruns(&mut transaction, project, &[commit]).await?;
    project.commit(transaction).await
}

/// Adds a range to those that are bisected. Returns its ends.
pub async fn bisect(app: &App, project: &Project, actor: &str, request: &RangeRequest) -> Result<[String; 2]> {
    let range = ranges::prepare(app, project, request, false).await?;
    ensure!(
        range.good != range.bad,
        Invalid("the good and bad revisions are the same commit, so the range holds no change".into())
    );
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan, project.id).await?;
    store::projects::add_range(db, project.id, &range, actor).await?;
    let ends = [
        store::commits::summary(db, project.id, range.good).await?.sha,
        store::commits::summary(db, project.id, range.bad).await?.sha,
    ];
    let within = project.graph(db).await?.range(range.good, range.bad);
    for regression in store::regressions::list(db, project.id, None).await? {
        if regression.found.stands()
            && regression.found.candidates.iter().any(|commit| within.binary_search(commit).is_ok())
        {
            triage::log(
                db,
                regression.id,
                actor,
                "asked to bisect",
                &format!("{}..{}", short(&ends[0]), short(&ends[1])),
            )
            .await?;
        }
    }
    project.commit(transaction).await?;
    Ok(ends)
}

/// Ends a job as a run that did not happen. Bisection then steps around its commit.
pub async fn cancel(app: &App, project: &Project, actor: &str, job: i64) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let Some(job) = store::jobs::finish(&mut transaction, project.id, job).await? else {
        bail!(Missing::new("That job has already ended."))
    };
    let report = Report::not_run(Ending::Cancelled, format!("cancelled by {actor}"));
    store::runs::insert(&mut transaction, &job, &report, None, None).await?;
    project.commit(transaction).await
}

/// Lets a job that is waiting after a fault run now.
pub async fn retry(app: &App, project: &Project, job: i64) -> Result<()> {
    ensure!(
        store::jobs::hurry(&mut *app.db().await?, project.id, Some(job)).await?,
        Missing::new("That job is no longer waiting.")
    );
    app.work.notify_waiters();
    Ok(())
}
