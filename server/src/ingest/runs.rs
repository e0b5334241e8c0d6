//! Storing an upload as a run.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};

use anyhow::Context;
use opwatch_model::base::ids::{RunId, SuiteId};
use opwatch_model::plan::Task;
use opwatch_model::protocol::{Ending, Entry, Report};
use opwatch_model::results::history::RerunResult;
use opwatch_model::results::shard::Shard;
use opwatch_model::{CaseId, CaseKey, CaseResult, CaseSet, Cell, Commit};

use crate::context::app::App;
use crate::error::{Result, UploadError};
use crate::store::jobs::Leased;
use crate::store::runs::RunOutput;
use crate::store::{self, Db, Lock, states};

/// The largest upload as sent, and once unpacked.
pub const UPLOAD_BYTES: usize = 256 << 20;
const UNPACKED_BYTES: usize = 4 << 30;
const LINE_BYTES: u64 = 16 << 20;

/// Entries are stored this many at a time, which bounds the memory that an upload takes.
const CHUNK: usize = 5000;
const CHUNK_BYTES: usize = 8 << 20;

/// An upload's lines.
struct Lines<R> {
    reader: R,
    number: usize,
    bytes: usize,
}

impl<R: BufRead> Lines<R> {
    fn next<T: serde::de::DeserializeOwned>(&mut self) -> Result<Option<T>, UploadError> {
        self.number += 1;
        let fault = |cause: String| UploadError::Malformed(self.number, cause);
        let mut line = Vec::new();
        self.bytes += self
            .reader
            .by_ref()
            .take(LINE_BYTES)
            .read_until(b'\n', &mut line)
            .map_err(|error| fault(error.to_string()))?;
        if self.bytes > UNPACKED_BYTES || line.len() as u64 == LINE_BYTES {
            return Err(fault(format!(
                "over the limit of {} MiB a line or {} GiB in all",
                LINE_BYTES >> 20,
                UNPACKED_BYTES >> 30
            )));
        }
        Some(line)
            .filter(|line| !line.is_empty())
            .map(|line| serde_json::from_slice(&line).map_err(|error| fault(error.to_string())))
            .transpose()
    }

    fn chunk(&mut self, most: usize) -> Result<Vec<Entry>, UploadError> {
        let (start, mut entries) = (self.bytes, Vec::new());
        tokio::task::block_in_place(|| {
            while entries.len() < most.min(CHUNK) && self.bytes - start < CHUNK_BYTES {
                let Some(entry) = self.next()? else { break };
                entries.push(entry);
            }
            Ok(entries)
        })
    }
}

/// Stores the run of a job that the transaction holds, and returns its id.
pub async fn ingest(app: &App, db: &mut Db, job: &Leased, suite: SuiteId, body: impl Read) -> Result<RunId> {
    let mut lines = Lines { reader: BufReader::new(zstd::Decoder::new(body)?), number: 0, bytes: 0 };
    let mut report: Report = lines.next()?.ok_or(UploadError::Malformed(1, "it is empty".into()))?;
    let mut output = RunOutput::default();
    match &job.task.0 {
        Task::Analysis { analysis } => {
            super::analyses::take(app, db, job, analysis, &mut report, || Ok(lines.chunk(CHUNK)?)).await?
        }
        Task::Explain { cells } => {
            let mut answers = Vec::new();
            while let Some(Entry::CaseResult(case_result)) = lines.next()?.filter(|_| answers.len() < cells.len()) {
                answers.push(case_result.outcome);
            }
            output.explanations = Some(super::explanations::store(db, suite, cells, answers).await?);
        }
        _ if report.ending != Ending::Done => {}
        Task::Repeat { cases, times, before, .. } => {
            let rerun_result =
                |commit, older| RerunResult { commit, times: *times, job: job.id, older, ..RerunResult::default() };
            let mut older = None;
            if let Some(before) = before {
                let run = report.older.ok_or(UploadError::Malformed(1, "it lacks the older commit's run".into()))?;
                older = Some((
                    before,
                    run,
                    read_rerun_result(db, suite, &mut lines, run.entries, rerun_result(before.commit, true)).await?,
                ));
            }
            let (mut newer, answers) =
                read_rerun_result(db, suite, &mut lines, usize::MAX, rerun_result(job.seq as Commit, false)).await?;
            let mut found = cases.is_subset(&newer.cases);
            if let Some((before, run, (older, earlier_answers))) = older {
                newer.alike = answers.intersection(&earlier_answers).map(|(case, _)| *case).collect();
                found &= cases.is_subset(&older.cases);
                let task = Task::Repeat { cases: cases.clone(), times: *times, from: before.from, before: None };
                let job = Leased { seq: before.commit as i32, task: task.into(), lease: None, ..job.clone() };
                let report =
                    Report { clean: run.clean, built: run.built, ..Report::not_run(Ending::Done, String::new()) };
                store::runs::insert(db, &job, &report, RunOutput { rerun_result: Some(older), ..RunOutput::default() })
                    .await?;
            }
            if !found {
                (report.ending, report.reason) =
                    (Ending::SuiteFailed, "some of the cases to repeat were not found".into());
            }
            output.rerun_result = Some(newer);
        }
        task => {
            store::lock(db, Lock::Suite(suite)).await?;
            let mut cells = match report.base {
                Some(run) => {
                    let base = store::runs::state(db, job.setup_id, run).await?.ok_or(UploadError::UnknownBase)?;
                    app.states.load(db, base).await?.to_vec()
                }
                None => Vec::new(),
            };
            store_cells(db, suite, job.seq as Commit, &mut lines, &mut cells).await?;
            if job.shard() == Shard::WHOLE && cells.iter().all(|cell| *cell == Cell::ABSENT) {
                (report.ending, report.reason) = (Ending::SuiteFailed, "the suite has no cases".into());
            } else {
                // The run that the worker named may be far off in history. The nearest commits' are not.
                let chosen = matches!(task, Task::Borrow { .. });
                let bases = if chosen { Vec::new() } else { store::runs::states_near(db, job).await? };
                output.state = Some(app.states.save(db, suite, &bases, cells).await?);
            }
        }
    }
    store::runs::insert(db, job, &report, output).await
}

/// Stores the run of a job that was called off.
pub async fn abandon(db: &mut Db, job: &Leased, reason: String) -> Result<()> {
    let mut output = RunOutput::default();
    if let Task::Explain { cells } = &job.task.0 {
        let setups = store::setups::all(db, job.project_id).await?;
        let setup = setups.iter().find(|setup| setup.id == job.setup_id).context("the job's setup is missing")?;
        output.explanations = Some(super::explanations::store(db, setup.suite_id, cells, Vec::new()).await?);
    }
    store::runs::insert(db, job, &Report::not_run(Ending::Cancelled, reason), output).await.map(drop)
}

async fn store_cells(
    db: &mut Db,
    suite: SuiteId,
    commit: Commit,
    lines: &mut Lines<impl BufRead>,
    cells: &mut Vec<Cell>,
) -> Result<()> {
    loop {
        let (mut case_results, mut removed): (Vec<CaseResult>, Vec<CaseKey>) = Default::default();
        for entry in lines.chunk(CHUNK)? {
            match entry {
                Entry::CaseResult(case_result) => case_results.push(case_result),
                Entry::Removed(key) => removed.push(key),
                _ => {
                    return Err(UploadError::Malformed(lines.number, "no outcome, in a run of them".into()).into());
                }
            }
        }
        if case_results.is_empty() && removed.is_empty() {
            return Ok(());
        }
        for case in store::cases::ids(db, suite, &removed).await?.into_values() {
            states::set(cells, case, Cell::ABSENT);
        }
        let ids = store::cases::intern(db, suite, commit, &case_results).await?;
        let outcomes =
            ids.iter().copied().zip(case_results.into_iter().map(|case_result| case_result.outcome)).collect();
        for (case, cell) in ids.into_iter().zip(store::outcomes::intern(db, suite, outcomes).await?) {
            states::set(cells, case, cell);
        }
    }
}

/// Reads up to `entries` tallies into a rerun result. Returns it, and a digest of each case's answer.
async fn read_rerun_result(
    db: &mut Db,
    suite: SuiteId,
    lines: &mut Lines<impl BufRead>,
    mut entries: usize,
    mut rerun_result: RerunResult,
) -> Result<(RerunResult, HashSet<(CaseId, u64)>)> {
    let mut answers = HashSet::new();
    loop {
        let chunk = lines.chunk(entries)?;
        if chunk.is_empty() {
            return Ok((rerun_result, answers));
        }
        entries -= chunk.len();
        let key = |entry: &Entry| if let Entry::Tally { key, .. } = entry { Some(*key) } else { None };
        let ids = store::cases::ids(db, suite, &chunk.iter().filter_map(key).collect::<Vec<_>>()).await?;
        for entry in chunk {
            let Entry::Tally { key, failures, unsteady, answer, hung } = entry else { continue };
            let Some(&case) = ids.get(&key) else { continue };
            let add_if = |set: &mut CaseSet, wanted: bool| set.extend(wanted.then_some(case));
            add_if(&mut rerun_result.cases, true);
            add_if(&mut rerun_result.unsteady, unsteady);
            add_if(&mut rerun_result.hung, hung);
            add_if(&mut rerun_result.failed, failures >= rerun_result.times);
            rerun_result.mixed.extend((1..rerun_result.times).contains(&failures).then_some((case, failures)));
            answers.insert((case, answer));
        }
    }
}
