//! Storing an upload as a run.

use std::io::{BufRead, BufReader, Read};

use anyhow::Result;
use opwatch_model::history::Trial;
use opwatch_model::plan::Task;
use opwatch_model::wire::{Ending, Entry, Report, Shard};
use opwatch_model::{CaseKey, CaseSet, Cell, Commit, Verdict};

use crate::App;
use crate::store::jobs::Leased;
use crate::store::{self, Db, Lock, states};

/// The largest upload as sent, and once unpacked.
pub const UPLOAD_BYTES: usize = 256 << 20;
const UNPACKED_BYTES: usize = 4 << 30;
const LINE_BYTES: u64 = 16 << 20;

/// Entries are stored this many at a time, which bounds the memory that an upload takes.
const CHUNK: usize = 5000;
const CHUNK_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum UploadError {
    #[error("line {0} of the upload: {1}")]
    Malformed(usize, String),
    #[error("the run that the upload differs from is unknown; send it whole")]
    UnknownBase,
}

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

    fn chunk(&mut self) -> Result<Vec<Entry>, UploadError> {
        let (start, mut entries) = (self.bytes, Vec::new());
        tokio::task::block_in_place(|| {
            while entries.len() < CHUNK && self.bytes - start < CHUNK_BYTES {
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
    let (mut state, mut trial) = (None, None);
    match &job.task.0 {
        Task::Errand { errand } => {
            crate::errands::take(app, db, job, errand, &mut report, || Ok(lines.chunk()?)).await?
        }
        _ if report.ending != Ending::Done => {}
        Task::Repeat { cases, times, .. } => {
            let tallied = read_trial(
                db,
                suite,
                &mut lines,
                Trial { commit: job.seq as Commit, times: *times, ..Trial::default() },
            )
            .await?;
            if !cases.is_subset(&tallied.cases) {
                (report.ending, report.reason) =
                    (Ending::SuiteFailed, "some of the cases to repeat were not found".into());
            }
            trial = Some(tallied);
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
                state = Some(app.states.save(db, suite, &bases, cells).await?);
            }
        }
    }
    store::runs::insert(db, job, &report, state, trial.as_ref()).await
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
        for entry in lines.chunk()? {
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

async fn read_trial(db: &mut Db, suite: i32, lines: &mut Lines<impl BufRead>, mut trial: Trial) -> Result<Trial> {
    loop {
        let chunk = lines.chunk()?;
        if chunk.is_empty() {
            return Ok(trial);
        }
        let tally = |entry| {
            if let Entry::Tally { key, failures, unsteady } = entry { Some((key, failures, unsteady)) } else { None }
        };
        let tallies: Vec<(CaseKey, u32, bool)> = chunk.into_iter().filter_map(tally).collect();
        let ids = store::cases::ids(db, suite, &tallies.iter().map(|(key, _, _)| *key).collect::<Vec<_>>()).await?;
        for (case, failures, unsteady) in
            tallies.into_iter().filter_map(|(key, failures, unsteady)| Some((*ids.get(&key)?, failures, unsteady)))
        {
            let add_if = |set: &mut CaseSet, wanted: bool| set.extend(wanted.then_some(case));
            add_if(&mut trial.cases, true);
            add_if(&mut trial.unsteady, unsteady);
            add_if(&mut trial.failed, failures >= trial.times);
            trial.mixed.extend((1..trial.times).contains(&failures).then_some((case, failures)));
        }
    }
}
