//! What runs, what waits and why, and what failed.

use chrono::Utc;
use opwatch_model::base::ids::{RunId, TrackId};
use opwatch_model::base::text;
use opwatch_model::plan::TaskKind;
use opwatch_model::protocol::Ending;
use serde::Serialize;

use super::commit_state::is_whole;
use super::{Page, Reader, Window};
use crate::error::{Error, Result};
use crate::store::jobs::Queued;
use crate::store::workers::Worker;
use crate::store::{self, runs};

const FAILURES: usize = 20;

#[derive(Serialize, utoipa::ToSchema)]
pub struct JobRow {
    #[serde(flatten)]
    pub job: Queued,
    /// Why it is not running. `None` when it is.
    pub waiting: Option<String>,
}

impl JobRow {
    pub fn has_logs(&self) -> bool {
        is_whole(self.job.task) && self.job.inquiry.is_none()
    }

    pub fn is_delayed(&self) -> bool {
        self.job.not_before > Utc::now() && self.waiting.is_some()
    }
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Queue {
    pub jobs: Page<JobRow>,
    pub workers: Vec<Worker>,
    /// The latest runs that did not happen. Of several tries at the same work, only the last is given.
    pub failed: Vec<Attempt>,
}

/// A run, with what has come of its work since.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Attempt {
    #[serde(flatten)]
    pub run: runs::Listed,
    /// How often this work has not happened.
    pub tries: usize,
    /// It is in the queue again.
    pub queued: bool,
    /// The newest try, if that is a later one.
    pub later: Option<runs::Listed>,
    /// Running the commit again would do this work again.
    pub can_retry: bool,
}

fn is_same_work(run: &runs::Listed, track: TrackId, task: TaskKind) -> bool {
    run.track() == track && (run.task == task || is_whole(run.task) && is_whole(task))
}

async fn attempt(reader: &mut Reader<'_>, run: runs::Listed, jobs: &[Queued]) -> Result<Attempt> {
    let commit = Some(reader.find(&run.commit).await?);
    let mut tries =
        runs::list(&mut reader.db, reader.project.id, runs::Filter { commit, ..Default::default() }, 200).await?;
    tries.retain(|own| is_same_work(&run, own.track(), own.task));
    let queued = jobs.iter().any(|job| job.commit == run.commit && is_same_work(&run, job.track(), job.task));
    let later = tries.first().filter(|newest| newest.id > run.id).cloned();
    let is_runnable =
        reader.setups.of_suite(run.suite_id).is_some_and(|setup| setup.is_current && !setup.is_imported());
    let is_open = !queued && later.as_ref().unwrap_or(&run).ending != Ending::Done;
    let can_retry = is_open && is_runnable && is_whole(run.task) && run.inquiry.is_none();
    Ok(Attempt { tries: tries.iter().filter(|own| own.ending != Ending::Done).count(), run, queued, later, can_retry })
}

pub async fn view(reader: &mut Reader<'_>, window: Window) -> Result<Queue> {
    let project = reader.project.id;
    let workers = store::workers::list(&mut reader.db, reader.project.name()).await?;
    let mut ahead = 0;
    let row = |job: Queued| {
        let delay = (job.not_before - Utc::now()).num_seconds();
        let waiting = match () {
            () if job.running() => None,
            () if delay > 0 => Some(format!("tried again in {delay} s, after a fault")),
            () if !workers.iter().any(|worker| worker.live) => Some("no worker is connected".into()),
            () if !workers.iter().any(|worker| worker.live && worker.environment == job.environment) => {
                Some(format!("no worker declares the environment {:?}", job.environment))
            }
            () if !workers
                .iter()
                .any(|worker| worker.live && job.labels.iter().all(|label| worker.labels.contains(label))) =>
            {
                Some(format!("no worker has the labels {}", job.labels.join(", ")))
            }
            () if ahead == 0 => Some("next, when a worker is free".into()),
            () => Some(format!("behind {}", text::count(ahead, "job"))),
        };
        ahead += u32::from(waiting.is_some() && delay <= 0);
        JobRow { job, waiting }
    };
    let jobs = store::jobs::list(&mut reader.db, project).await?;
    let mut failed: Vec<Attempt> = Vec::new();
    for run in
        runs::list(&mut reader.db, project, runs::Filter { only_failed: true, ..Default::default() }, 200).await?
    {
        let is_listed = |own: &Attempt| own.run.commit == run.commit && is_same_work(&own.run, run.track(), run.task);
        if failed.len() < FAILURES && !failed.iter().any(is_listed) {
            failed.push(attempt(reader, run, &jobs).await?);
        }
    }
    let jobs = jobs.into_iter().filter(|job| !job.done).map(row).collect();
    Ok(Queue { jobs: reader.app.pager.cut(window, jobs, |row: &JobRow| row.job.id)?, workers, failed })
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct RunView {
    #[serde(flatten)]
    pub work: Attempt,
    /// It is a results file from other CI, which can be withdrawn.
    pub upload: bool,
    pub build_log: String,
    pub tool_log: String,
}

pub async fn run(reader: &mut Reader<'_>, id: RunId) -> Result<RunView> {
    let found = runs::list(&mut reader.db, reader.project.id, runs::Filter { id: Some(id), ..Default::default() }, 1)
        .await?
        .pop();
    let run = found.ok_or_else(|| Error::not_found(format!("There is no run {id}.")))?;
    let (build_log, tool_log) = runs::logs(&mut reader.db, id).await?;
    let upload = reader.setups.get(run.setup_id).is_some_and(|setup| setup.is_imported());
    let jobs = store::jobs::list(&mut reader.db, reader.project.id).await?;
    Ok(RunView { work: attempt(reader, run, &jobs).await?, upload, build_log, tool_log })
}
