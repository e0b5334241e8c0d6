//! Results files from other CI, which become runs of suites that no worker runs.

use std::io::Write;

use opwatch_corpus::formats::report;
use opwatch_model::Commit;
use opwatch_model::base::ids::{RunId, UploadId};
use opwatch_model::base::text;
use opwatch_model::base::text::{count, some_of};
use opwatch_model::protocol::{Ending, Entry, LOG_BYTES, Report};
use opwatch_model::results::shard::Shard;
use serde::Serialize;

use super::runs;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::store::{self, Db};

/// The most uploads of one suite that wait for their commits.
const WAITING: i64 = 1000;

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UploadState {
    Stored,
    /// Its commit is not known yet. It is stored once a push or a gate brings that.
    Waiting,
    /// The same file was sent before.
    Duplicate,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Uploaded {
    pub state: UploadState,
    /// The run that it became, by which it can be withdrawn.
    pub run: Option<RunId>,
    pub cases: usize,
    /// Why the file may lack tests. Such a file counts as a run that did not happen.
    pub incomplete: Option<String>,
}

/// Reads a file, and writes what it says as a worker's upload.
fn translate(file: &[u8]) -> Result<(Vec<u8>, Uploaded)> {
    let mut results = report::read(file, "the upload").map_err(|error| Error::Invalid(format!("{error:#}")))?;
    let (format, incomplete, notes) = (results.format, results.incomplete.take(), std::mem::take(&mut results.notes));
    let case_results = results.case_results();
    let failing = case_results.iter().filter(|case_result| case_result.outcome.status.failing());
    let lines = [format!("{} from a file of {format}", count(case_results.len(), "case"))].into_iter().chain(notes);
    let lines = lines.chain(failing.take(5000).map(|one| format!("{}: {}", one.case.input, one.outcome.observed)));
    let tool_log = text::clip(&lines.collect::<Vec<_>>().join("\n"), LOG_BYTES);
    // What it lacks would look removed, and a break in it would go unseen.
    let report = match &incomplete {
        Some(cause) => Report::not_run(Ending::SuiteFailed, format!("the results are incomplete: {cause}")),
        None => Report::not_run(Ending::Done, String::new()),
    };
    let uploaded = Uploaded { state: UploadState::Waiting, run: None, cases: case_results.len(), incomplete };
    let mut body = std::io::BufWriter::new(zstd::Encoder::new(Vec::new(), 3)?);
    writeln!(body, "{}", serde_json::to_string(&Report { clean: true, tool_log, ..report })?)?;
    for case_result in case_results {
        writeln!(body, "{}", serde_json::to_string(&Entry::CaseResult(case_result))?)?;
    }
    Ok((body.into_inner().map_err(std::io::IntoInnerError::into_error)?.finish()?, uploaded))
}

pub struct Upload<'a> {
    pub suite: &'a str,
    /// A whole commit id.
    pub sha: &'a str,
    pub shard: Shard,
    pub actor: &'a str,
    pub file: &'a [u8],
}

pub async fn receive(app: &App, project: &Project, upload: Upload<'_>) -> Result<Uploaded> {
    ensure!(opwatch_git::is_id(upload.sha), Error::Invalid("results are uploaded for a commit's whole id".into()));
    let mut setups = store::setups::current(&mut *app.db().await?, project.id).await?;
    setups.retain(|setup| setup.is_imported());
    let only = upload.suite.is_empty() && setups.len() == 1;
    let suite = setups.iter().find(|setup| only || setup.suite == upload.suite).ok_or_else(|| {
        let names: Vec<String> = setups.iter().map(|setup| setup.suite.clone()).collect();
        Error::not_found(format!(
            "No suite {:?} takes uploads. Those of format `report` with no `command` do: {}.",
            upload.suite,
            if names.is_empty() { "the project has none".into() } else { some_of(&names, 20) }
        ))
    })?;
    let (body, mut uploaded) = tokio::task::block_in_place(|| translate(upload.file))?;

    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    let (sha, digest) = (&upload.sha.to_lowercase(), opwatch_model::digest([upload.file]));
    let new = store::uploads::New {
        suite: suite.suite_id,
        sha,
        shard: upload.shard,
        digest,
        actor: upload.actor,
        body: &body,
    };
    match store::uploads::insert(db, &new).await? {
        None => uploaded.state = UploadState::Duplicate,
        Some(id) if let Some(run) = make_run(app, db, project, Some(id)).await? => {
            (uploaded.state, uploaded.run) = (UploadState::Stored, Some(run))
        }
        Some(_) => {
            let room = store::uploads::drop_stale(db, suite.suite_id).await? <= WAITING;
            ensure!(room, Error::Invalid(format!("{WAITING} uploads of the suite already wait for their commits")));
            project.fetch.notify_one();
        }
    }
    project.commit(transaction).await?;
    Ok(uploaded)
}

/// Takes an upload back, so that it counts for nothing.
pub async fn withdraw(app: &App, project: &Project, actor: &str, id: RunId) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, store::Lock::Plan(project.id)).await?;
    let run =
        store::runs::list(db, project.id, store::runs::Filter { id: Some(id), ..Default::default() }, 1).await?.pop();
    let run = run.ok_or_else(|| Error::not_found(format!("There is no run {id}.")))?;
    let setups = store::setups::all(db, project.id).await?;
    let uploaded = setups.iter().any(|setup| setup.id == run.setup_id && setup.is_imported());
    ensure!(uploaded, Error::Invalid(format!("run {id} is no upload; a worker's run can be done again instead")));
    if run.ending != Ending::Withdrawn {
        let commit = store::runs::withdraw(db, id, &format!("its upload was withdrawn by {actor}")).await?;
        store::gates::review_at(db, project.id, commit).await?;
    }
    project.commit(transaction).await
}

/// Returns the run, if there was an upload to make one of.
async fn make_run(app: &App, db: &mut Db, project: &Project, id: Option<UploadId>) -> Result<Option<RunId>> {
    let Some(ready) = store::uploads::take(db, project.id, id).await? else { return Ok(None) };
    let run = runs::ingest(app, db, &ready.job, ready.suite, &ready.body[..]).await?;
    store::gates::review_at(db, project.id, ready.job.seq as Commit).await?;
    Ok(Some(run))
}

/// Makes runs of the uploads whose commits have arrived.
pub async fn catch_up(app: &App, project: &Project) -> Result<()> {
    loop {
        let mut transaction = app.pool.begin().await?;
        if make_run(app, &mut transaction, project, None).await?.is_none() {
            return Ok(());
        }
        project.commit(transaction).await?;
    }
}
