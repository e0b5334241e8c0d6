//! Storing an upload as a run.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};

use anyhow::Context;
use opwatch_model::plan::Task;
use opwatch_model::protocol::{Ending, Entry, Report};
use opwatch_model::results::history::Trial;
use opwatch_model::results::shard::Shard;
use opwatch_model::{CaseId, CaseKey, CaseSet, Cell, Commit, Verdict};

use crate::context::app::App;
use crate::error::{Result, UploadError};
use crate::store::jobs::Leased;
use crate::store::runs::Yield;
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
pub async fn ingest(app: &App, db: &mut Db, job: &Leased, suite: i32, body: impl Read) -> Result<i64> {
    let mut lines = Lines { reader: BufReader::new(zstd::Decoder::new(body)?), number: 0, bytes: 0 };
    let mut report: Report = lines.next()?.ok_or(UploadError::Malformed(1, "it is empty".into()))?;
    let mut brought = Yield::default();
    match &job.task.0 {
        Task::Errand { errand } => {
            super::analyses::take(app, db, job, errand, &mut report, || Ok(lines.chunk(CHUNK)?)).await?
        }
        Task::Explain { cells } => {
            let mut answers = Vec::new();
            while let Some(Entry::Verdict(verdict)) = lines.next()?.filter(|_| answers.len() < cells.len()) {
                answers.push(verdict.outcome);
            }
            brought.opinions = Some(super::explanations::store(db, suite, cells, answers).await?);
        }
        _ if report.ending != Ending::Done => {}
        Task::Repeat { cases, times, before, .. } => {
            let trial = |commit, older| Trial { commit, times: *times, job: job.id, older, ..Trial::default() };
            let mut older = None;
            if let Some(before) = before {
                let run = report.older.ok_or(UploadError::Malformed(1, "it lacks the older commit's run".into()))?;
                older = Some((
                    before,
                    run,
                    read_trial(db, suite, &mut lines, run.entries, trial(before.commit, true)).await?,
                ));
            }
            let (mut newer, answers) =
                read_trial(db, suite, &mut lines, usize::MAX, trial(job.seq as Commit, false)).await?;
            let mut found = cases.is_subset(&newer.cases);
            if let Some((before, run, (older, earlier_answers))) = older {
                newer.alike = answers.intersection(&earlier_answers).map(|(case, _)| *case).collect();
                found &= cases.is_subset(&older.cases);
                let task = Task::Repeat { cases: cases.clone(), times: *times, from: before.from, before: None };
                let job = Leased { seq: before.commit as i32, task: task.into(), lease: None, ..job.clone() };
                let report =
                    Report { clean: run.clean, built: run.built, ..Report::not_run(Ending::Done, String::new()) };
                store::runs::insert(db, &job, &report, Yield { trial: Some(older), ..Yield::default() }).await?;
            }
            if !found {
                (report.ending, report.reason) =
                    (Ending::SuiteFailed, "some of the cases to repeat were not found".into());
            }
            brought.trial = Some(newer);
        }
        task => {
            store::lock(db, Lock::Suite, suite).await?;
            let mut cells = match report.base {
                Some(run) => {
                    let base = store::runs::state(db, job.setup_id, run).await?.ok_or(UploadError::UnknownBase)?;
                    app.states.load(db, base).await?.to_vec()
                }
                None => Vec::new(),
            };
            read_cells(db, suite, job.seq as Commit, &mut lines, &mut cells).await?;
            if job.shard() == Shard::WHOLE && cells.iter().all(|cell| *cell == Cell::ABSENT) {
                (report.ending, report.reason) = (Ending::SuiteFailed, "the suite has no cases".into());
            } else {
                // The run that the worker named may be far off in history. The nearest commits' are not.
                let chosen = matches!(task, Task::Borrow { .. });
                let bases = if chosen { Vec::new() } else { store::runs::states_near(db, job).await? };
                brought.state = Some(app.states.save(db, suite, &bases, cells).await?);
            }
        }
    }
    store::runs::insert(db, job, &report, brought).await
}

/// Stores the run of a job that was called off.
pub async fn abandon(db: &mut Db, job: &Leased, reason: String) -> Result<()> {
    let mut brought = Yield::default();
    if let Task::Explain { cells } = &job.task.0 {
        let setups = store::setups::all(db, job.project_id).await?;
        let setup = setups.iter().find(|setup| setup.id == job.setup_id).context("the job's setup is missing")?;
        brought.opinions = Some(super::explanations::store(db, setup.suite_id, cells, Vec::new()).await?);
    }
    store::runs::insert(db, job, &Report::not_run(Ending::Cancelled, reason), brought).await.map(drop)
}

async fn read_cells(
    db: &mut Db,
    suite: i32,
    commit: Commit,
    lines: &mut Lines<impl BufRead>,
    cells: &mut Vec<Cell>,
) -> Result<()> {
    loop {
        let (mut verdicts, mut removed): (Vec<Verdict>, Vec<CaseKey>) = Default::default();
        for entry in lines.chunk(CHUNK)? {
            match entry {
                Entry::Verdict(verdict) => verdicts.push(verdict),
                Entry::Removed(key) => removed.push(key),
                _ => {
                    return Err(UploadError::Malformed(lines.number, "no outcome, in a run of them".into()).into());
                }
            }
        }
        if verdicts.is_empty() && removed.is_empty() {
            return Ok(());
        }
        for case in store::cases::ids(db, suite, &removed).await?.into_values() {
            states::set(cells, case, Cell::ABSENT);
        }
        let ids = store::cases::intern(db, suite, commit, &verdicts).await?;
        let outcomes = ids.iter().copied().zip(verdicts.into_iter().map(|verdict| verdict.outcome)).collect();
        for (case, cell) in ids.into_iter().zip(store::outcomes::intern(db, suite, outcomes).await?) {
            states::set(cells, case, cell);
        }
    }
}

/// Reads up to `entries` tallies into a trial. Returns it, and a digest of each case's answer.
async fn read_trial(
    db: &mut Db,
    suite: i32,
    lines: &mut Lines<impl BufRead>,
    mut entries: usize,
    mut trial: Trial,
) -> Result<(Trial, HashSet<(CaseId, u64)>)> {
    let mut answers = HashSet::new();
    loop {
        let chunk = lines.chunk(entries)?;
        if chunk.is_empty() {
            return Ok((trial, answers));
        }
        entries -= chunk.len();
        let key = |entry: &Entry| if let Entry::Tally { key, .. } = entry { Some(*key) } else { None };
        let ids = store::cases::ids(db, suite, &chunk.iter().filter_map(key).collect::<Vec<_>>()).await?;
        for entry in chunk {
            let Entry::Tally { key, failures, unsteady, answer, hung } = entry else { continue };
            let Some(&case) = ids.get(&key) else { continue };
            let add_if = |set: &mut CaseSet, wanted: bool| set.extend(wanted.then_some(case));
            add_if(&mut trial.cases, true);
            add_if(&mut trial.unsteady, unsteady);
            add_if(&mut trial.hung, hung);
            add_if(&mut trial.failed, failures >= trial.times);
            trial.mixed.extend((1..trial.times).contains(&failures).then_some((case, failures)));
            answers.insert((case, answer));
        }
    }
}
