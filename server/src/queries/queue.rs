//! What runs, what waits and why, and what failed.

use chrono::Utc;
use opwatch_model::base::ids::RunId;
use opwatch_model::base::text;
use serde::Serialize;

use super::{Page, Reader, Window};
use crate::error::{Error, Result};
use crate::store::jobs::Queued;
use crate::store::workers::Worker;
use crate::store::{self, runs};

#[derive(Serialize, utoipa::ToSchema)]
pub struct JobRow {
    #[serde(flatten)]
    pub job: Queued,
    /// Why it is not running. `None` when it is.
    pub waiting: Option<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Queue {
    pub jobs: Page<JobRow>,
    pub workers: Vec<Worker>,
    /// The latest runs that did not happen.
    pub failed: Vec<runs::Listed>,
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
    let jobs = store::jobs::list(&mut reader.db, project).await?.into_iter().filter(|job| !job.done).map(row).collect();
    let failed =
        runs::list(&mut reader.db, project, runs::Filter { only_failed: true, ..Default::default() }, 20).await?;
    Ok(Queue { jobs: reader.app.pager.cut(window, jobs, |row: &JobRow| row.job.id)?, workers, failed })
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct RunView {
    #[serde(flatten)]
    pub run: runs::Listed,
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
    Ok(RunView { run, upload, build_log, tool_log })
}
