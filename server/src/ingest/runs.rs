//! Storing an upload as a run.

use std::io::{BufRead, BufReader, Read};

use anyhow::Context;
use opwatch_model::base::ids::{ProjectId, RunId, StateId, SuiteId};
use opwatch_model::findings::gate::LISTED_CASES;
use opwatch_model::plan::{Purpose, Task};
use opwatch_model::protocol::{Ending, Entry, Report};
use opwatch_model::results::history::RerunResult;
use opwatch_model::results::shard::Shard;
use opwatch_model::{CaseId, CaseKey, CaseResult, CaseSet, Cell, Commit, Location, Status};

use crate::context::app::App;
use crate::error::{Result, UploadError};
use crate::store::jobs::Leased;
use crate::store::runs::RunOutput;
use crate::store::setups::Setup;
use crate::store::{self, Db, Lock, states};
use crate::sync::locked;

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
    // A trial's build is not its commit's.
    report.clean &= !matches!(job.task.0, Task::Trial { .. });
    match &job.task.0 {
        Task::Analysis { analysis } => {
            output.state =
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
                let job = Leased { seq: before.commit as i32, ..job.clone() };
                let read = read_rerun_result(
                    app,
                    db,
                    (&job, suite),
                    &mut lines,
                    run.entries,
                    rerun_result(before.commit, true),
                );
                older = Some((before, run, read.await?));
            }
            let (mut newer, answers, first) = read_rerun_result(
                app,
                db,
                (job, suite),
                &mut lines,
                usize::MAX,
                rerun_result(job.seq as Commit, false),
            )
            .await?;
            let mut found = cases.is_subset(&newer.cases);
            if let Some((before, run, (older, earlier_answers, state))) = older {
                newer.alike =
                    answers.iter().filter(|own| earlier_answers.binary_search(own).is_ok()).map(|own| own.0).collect();
                found &= cases.is_subset(&older.cases);
                let task = Task::Repeat { cases: cases.clone(), times: *times, from: before.from, before: None };
                let job = Leased { seq: before.commit as i32, task: task.into(), lease: None, ..job.clone() };
                let report =
                    Report { clean: run.clean, built: run.built, ..Report::not_run(Ending::Done, String::new()) };
                store::runs::insert(
                    db,
                    &job,
                    &report,
                    RunOutput { rerun_result: Some(older), state, explanations: None },
                )
                .await?;
            }
            if !found {
                (report.ending, report.reason) =
                    (Ending::SuiteFailed, "some of the cases to repeat were not found".into());
            }
            (output.rerun_result, output.state) = (Some(newer), first);
        }
        task => {
            store::lock(db, Lock::Suite(suite)).await?;
            let mut cells = match report.base {
                Some(run) => {
                    let base = store::runs::state(db, suite, run).await?.ok_or(UploadError::UnknownBase)?;
                    app.states.load(db, base).await?.to_vec()
                }
                None => Vec::new(),
            };
            store_cells(db, suite, job.seq as Commit, &mut lines, &mut cells, false).await?;
            if let Some(digest) = &report.places {
                store::cases::set_places_digest(db, suite, job.shard, digest).await?;
            }
            if job.shard() == Shard::WHOLE && cells.iter().all(|cell| *cell == Cell::ABSENT) {
                (report.ending, report.reason) = (Ending::SuiteFailed, "the suite has no cases".into());
            } else if let Some(reason) = mistyped(app, db, job, suite, &cells).await? {
                (report.ending, report.reason) = (Ending::SuiteFailed, reason);
            } else {
                // The run that the worker named may be far off in history. The nearest commits' are not.
                let chosen = matches!(task, Task::Borrow { .. } | Task::Trial { cases: Some(_), .. });
                let bases = if chosen { Vec::new() } else { store::runs::states_near(db, job).await? };
                output.state = Some(app.states.save(db, suite, &bases, cells).await?);
            }
        }
    }
    store::runs::insert(db, job, &report, output).await
}

/// Why a run is no evidence, if it is the first under an edited config and no case passes any more.
/// Timeouts are left to the reruns, since the machine may have stalled.
async fn mistyped(app: &App, db: &mut Db, job: &Leased, suite: SuiteId, cells: &[Cell]) -> Result<Option<String>> {
    let is_whole = job.task.is_whole() && job.inquiry.is_none() && job.shard() == Shard::WHOLE;
    let watched = app.projects.iter().find(|own| own.id == job.project_id && locked(&own.only_range).is_none());
    let is_doubtful = is_whole && !cells.iter().any(|cell| cell.passing() || cell.status() == Some(Status::Timeout));
    let Some(project) = watched.filter(|_| is_doubtful) else { return Ok(None) };
    let line: Vec<Commit> = project.graph(db).await?.first_parents(job.seq as Commit).collect();
    let (setups, earlier) =
        (store::setups::all(db, job.project_id).await?, store::results::last_working(db, suite, &line).await?);
    let (own, earlier) = (&setups[job.setup_id], earlier.and_then(|earlier| setups.get(earlier)));
    if earlier.is_none_or(|earlier| earlier.tool == own.tool) {
        return Ok(None);
    }
    let case = cells.iter().position(|cell| cell.status().is_some()).unwrap_or_default() as CaseId;
    let (input, outcomes) =
        (store::cases::get(db, suite, &[case]).await?.pop(), store::outcomes::load(db, suite, &[case]).await?);
    let example = input.zip(outcomes.of(case, cells[case as usize]));
    Ok(example.map(|(case, outcome)| {
        format!("no case passes since the config was edited: `{}` gives: {}", case.input, outcome.observed)
    }))
}

/// Stores the cases of an outside corpus, each as it is when it passes, as the listing of a setup.
pub async fn ingest_listing(
    app: &App,
    db: &mut Db,
    project: ProjectId,
    setup: &Setup,
    entries: impl Read,
) -> Result<()> {
    let (mut lines, mut cells) = (Lines { reader: BufReader::new(entries), number: 0, bytes: 0 }, Vec::new());
    let setups = store::setups::all(db, project).await?;
    let earlier = setups.iter().filter(|own| own.suite_id == setup.suite_id).find_map(|own| own.listing);
    store::lock(db, Lock::Suite(setup.suite_id)).await?;
    store_cells(db, setup.suite_id, 0, &mut lines, &mut cells, true).await?;
    let listing = app.states.save(db, setup.suite_id, earlier.as_slice(), cells).await?;
    store::setups::set_listing(db, setup.id, listing).await
}

/// Stores the run of a job that was called off.
pub async fn abandon(db: &mut Db, job: &Leased, reason: String) -> Result<()> {
    let mut output = RunOutput::default();
    if let Task::Explain { cells } = &job.task.0 {
        let setups = store::setups::all(db, job.project_id).await?;
        let setup = setups.get(job.setup_id).context("the job's setup is missing")?;
        output.explanations = Some(super::explanations::store(db, setup.suite_id, cells, Vec::new()).await?);
    }
    store::runs::insert(db, job, &Report::not_run(Ending::Cancelled, reason), output).await.map(drop)
}

/// With `in_place`, the cases are where they are written today.
async fn store_cells(
    db: &mut Db,
    suite: SuiteId,
    commit: Commit,
    lines: &mut Lines<impl BufRead>,
    cells: &mut Vec<Cell>,
    in_place: bool,
) -> Result<()> {
    loop {
        let (mut case_results, mut removed): (Vec<CaseResult>, Vec<CaseKey>) = Default::default();
        let (entries, mut places) = (lines.chunk(CHUNK)?, Vec::new());
        if entries.is_empty() {
            return Ok(());
        }
        for entry in entries {
            match entry {
                Entry::CaseResult(own) => {
                    places.extend(
                        own.locations.first().filter(|_| in_place).map(|place| (own.case.key(), place.clone())),
                    );
                    case_results.push(own);
                }
                Entry::Places { file, lines } => {
                    let file: std::sync::Arc<str> = file.into();
                    places.extend(lines.into_iter().map(|(key, line)| (key, Location { file: file.clone(), line })));
                }
                Entry::Removed(key) => removed.push(key),
                _ => {
                    return Err(UploadError::Malformed(lines.number, "no outcome, in a run of them".into()).into());
                }
            }
        }
        for places in places.chunks(CHUNK) {
            store::cases::relocate(db, suite, commit, places).await?;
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

/// Reads up to `entries` tallies into a rerun result. Returns it, a digest of each case's answer, and a
/// state that holds each case's first outcome.
async fn read_rerun_result(
    app: &App,
    db: &mut Db,
    (job, suite): (&Leased, SuiteId),
    lines: &mut Lines<impl BufRead>,
    mut entries: usize,
    mut rerun_result: RerunResult,
) -> Result<(RerunResult, Vec<(CaseId, u32)>, Option<StateId>)> {
    // The first outcomes are nearly always those of the commit's own run, whose state then serves.
    let (near, mut answers) = (store::runs::states_near(db, job).await?, Vec::new());
    let mut cells: Option<Vec<Cell>> = None;
    loop {
        let chunk = lines.chunk(entries)?;
        if chunk.is_empty() {
            answers.sort_unstable();
            let Some(cells) = cells else { return Ok((rerun_result, answers, None)) };
            return Ok((rerun_result, answers, Some(app.states.save(db, suite, &near, cells).await?)));
        }
        entries -= chunk.len();
        let key = |entry: &Entry| if let Entry::Tally { key, .. } = entry { Some(*key) } else { None };
        let ids = store::cases::ids(db, suite, &chunk.iter().filter_map(key).collect::<Vec<_>>()).await?;
        let mut outcomes = Vec::new();
        for entry in chunk {
            let Entry::Tally { key, failures, unsteady, answer, hung, first } = entry else { continue };
            let Some(&case) = ids.get(&key) else { continue };
            if let Some(CaseResult { outcome, locations, .. }) = first {
                let is_listed =
                    job.purpose == Purpose::Gate && !rerun_result.older && rerun_result.places.len() < LISTED_CASES;
                rerun_result.places.extend(locations.into_iter().take(is_listed.into()).map(|place| (case, place)));
                outcomes.push((case, outcome));
            }
            let add_if = |set: &mut CaseSet, wanted: bool| set.extend(wanted.then_some(case));
            add_if(&mut rerun_result.cases, true);
            add_if(&mut rerun_result.unsteady, unsteady);
            add_if(&mut rerun_result.hung, hung);
            add_if(&mut rerun_result.failed, failures >= rerun_result.times);
            rerun_result.mixed.extend((1..rerun_result.times).contains(&failures).then_some((case, failures)));
            answers.push((case, answer as u32));
        }
        if outcomes.is_empty() {
            continue;
        }
        if let Some(&base) = near.first().filter(|_| cells.is_none()) {
            cells = Some(app.states.load(db, base).await?.to_vec());
        }
        store::lock(db, Lock::Suite(suite)).await?;
        let cases: Vec<CaseId> = outcomes.iter().map(|(case, _)| *case).collect();
        for (case, cell) in cases.into_iter().zip(store::outcomes::intern(db, suite, outcomes).await?) {
            states::set(cells.get_or_insert_default(), case, cell);
        }
    }
}
