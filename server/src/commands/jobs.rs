//! Changes to the queue that people ask for.

use opwatch_model::Commit;
use opwatch_model::base::ids::JobId;
use opwatch_model::plan::{Purpose, Task};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, bail, ensure};
use crate::ingest::runs;
use crate::store;
use crate::store::Db;
use crate::store::jobs::Wanted;

/// A commit behind the heads keeps the recipe that built it.
pub async fn queue_reruns(db: &mut Db, project: &Project, commits: &[Commit]) -> Result<()> {
    let (setups, refs) = (store::setups::all(db, project.id).await?, store::projects::refs(db, project.id).await?);
    let (results, mut jobs) = (store::results::shown(db, project.id, Some(commits)).await?, Vec::new());
    for today in setups.iter().filter(|setup| setup.is_current && !setup.is_imported()) {
        for &commit in commits {
            let is_old = refs.iter().all(|own| own.commit != commit)
                && !store::gates::is_proposal(db, project.id, commit as i32).await?;
            let own = results.iter().find(|result| (result.suite, result.commit) == (today.suite_id, commit));
            let own = own.and_then(|result| setups.get(result.setup)).filter(|own| is_old && own.tool != today.tool);
            let setup = own.unwrap_or(today).id;
            jobs.push(Wanted { setup, inquiry: None, commit, task: Task::Run, purpose: Purpose::Rerun, rank: 0 });
        }
    }
    store::jobs::add(db, project.id, &jobs).await
}

/// Queues the commits that are due another try after a run that could not run.
pub async fn retry_unable(app: &App, project: &Project, at_once: bool) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let job =
        |(setup, commit)| Wanted { setup, inquiry: None, commit, task: Task::Run, purpose: Purpose::Recheck, rank: 0 };
    let jobs: Vec<Wanted> =
        store::runs::to_retry(&mut transaction, project.id, at_once).await?.into_iter().map(job).collect();
    if jobs.is_empty() {
        return Ok(());
    }
    store::jobs::add(&mut transaction, project.id, &jobs).await?;
    project.commit(transaction).await
}

/// Builds a commit afresh and runs every suite on it.
pub async fn rerun(app: &App, project: &Project, commit: Commit) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    queue_reruns(&mut transaction, project, &[commit]).await?;
    project.commit(transaction).await
}

/// Ends a job as a run that did not happen. Bisection then steps around its commit.
pub async fn cancel(app: &App, project: &Project, actor: &str, job: JobId) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let Some(job) = store::jobs::finish(&mut transaction, project.id, job).await? else {
        bail!(Error::not_found("That job has already ended."))
    };
    runs::abandon(&mut transaction, &job, format!("cancelled by {actor}")).await?;
    project.commit(transaction).await
}

/// Lets a job that is waiting after a fault run now.
pub async fn retry(app: &App, project: &Project, job: JobId) -> Result<()> {
    ensure!(
        store::jobs::clear_delay(&mut *app.db().await?, project.id, Some(job)).await?,
        Error::not_found("That job is no longer waiting.")
    );
    app.work.notify_waiters();
    Ok(())
}
