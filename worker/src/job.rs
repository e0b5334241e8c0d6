//! One job, from its lease to its upload.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use opwatch_corpus::{Exit, Request};
use opwatch_model::config::{CorpusSource, Sandbox};
use opwatch_model::plan::Analysis;
use opwatch_model::protocol::{Beside, BuildMode, Corpus, Ending, Job, LOG_BYTES, LogEnds, OlderRun, Report, Work};
use reqwest::StatusCode;

use crate::builds::{Build, EXCUSED_ATTEMPTS};
use crate::client::ClientError;
use crate::live_logs::JobLogs;
use crate::order::Order;
use crate::process::{Excess, Limits};
use crate::sandbox::{Step, StepSandbox};
use crate::upkeep::remove_tree;
use crate::upload::Baseline;
use crate::{Stop, Worker, suite};

const RENEW_EVERY: Duration = Duration::from_secs(5);

/// How often a lease is renewed while the job's logs grow.
const RENEW_WITH_NEWS: Duration = Duration::from_secs(2);

/// The file in which an inquiry's cases are run.
const TABLE: &str = "inquiry.csv";

/// Does a job while keeping its lease, and hands it back if it can't be finished here.
pub fn perform(worker: &Worker, job: &Job) {
    let _span =
        tracing::info_span!("job", project = job.project, suite = job.suite.name, commit = job.commit).entered();
    let (stop, _occupied) = (Stop::default(), worker.occupy(job));
    let ((finished, waiting), logs) = (channel::<()>(), worker.live_logs.of(job));
    let result = std::thread::scope(|scope| {
        let (stop, logs) = (&stop, &*logs);
        scope.spawn(move || keep_lease(worker, job, logs, &waiting, stop));
        let scratch = worker.options.dir.join("scratch").join(opwatch_model::digest_hex([&job.lease]));
        let result =
            std::fs::create_dir(&scratch).map_err(Into::into).and_then(|()| attempt(worker, job, &scratch, stop));
        drop(finished);
        result.and(remove_tree(&scratch))
    });
    let Err(error) = result else { return };
    let called_off = stop.requested() || worker.stop.requested();
    if !called_off {
        tracing::warn!("the job will be tried again: {error:#}");
    }
    // A fault counts against the job, and makes it wait. These are no reason for that.
    let no_sandbox = || job.recipe.sandbox == Sandbox::Bubblewrap && worker.check_sandbox().is_err();
    let excused = called_off || no_sandbox() || worker.client.is_down();
    worker.hand_back(&job.lease, (!excused).then(|| format!("{error:#}")));
}

/// Renews a job's lease until `waiting` is hung up. Requests `stop` once the job is to be dropped.
fn keep_lease(worker: &Worker, job: &Job, logs: &JobLogs, waiting: &Receiver<()>, stop: &Stop) {
    let (mut renewed, mut sent, mut asked_to_stop) = (Instant::now(), LogEnds::default(), None);
    while waiting.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
        let overdue =
            worker.stop.requested() && asked_to_stop.get_or_insert_with(Instant::now).elapsed() >= worker.options.grace;
        if overdue || worker.stop.insisted() {
            stop.request();
        } else if renewed.elapsed() >= RENEW_EVERY || renewed.elapsed() >= RENEW_WITH_NEWS && logs.ends() != sent {
            sent = logs.ends();
            if let Err(ClientError::Refused { status: StatusCode::GONE, .. }) = worker.client.renew(job, &sent) {
                stop.request();
            }
            renewed = Instant::now();
        }
    }
}

fn attempt(worker: &Worker, job: &Job, scratch: &Path, stop: &Stop) -> Result<()> {
    let (started, baseline) = (Instant::now(), Baseline::load(worker, job));
    let (mut report, entries) = match &job.work {
        Work::Analysis { analysis, .. } => step_by_step(worker, job, analysis, &baseline, scratch, stop)?,
        Work::Repeat { beside: Some(older), .. } => side_by_side(worker, job, older, &baseline, scratch, stop)?,
        _ => build_and_test(worker, job, &baseline, None, scratch, stop)?,
    };
    // A stall may be over in a moment, or another worker may take the job.
    ensure!(report.ending != Ending::CouldNotRun || job.attempt > 0, "{}", report.reason);
    report.seconds = started.elapsed().as_secs_f32();
    // A tool that can't write its files fails its cases, though the suite ends well.
    worker.ensure_room()?;
    let (ending, seconds) = (report.ending.name(), report.seconds);
    worker.upload(job, report, entries.as_deref(), baseline, stop)?;
    tracing::debug!(ending, seconds, "finished a job");
    Ok(())
}

/// Does each step of an analysis on its own build, and hands it the file that the step before left.
fn step_by_step(
    worker: &Worker,
    job: &Job,
    analysis: &Analysis,
    baseline: &Baseline,
    scratch: &Path,
    stop: &Stop,
) -> Result<(Report, Option<PathBuf>)> {
    let mut last = (Report::not_run(Ending::SuiteFailed, String::new()), None);
    for (step, commit) in analysis.steps(&job.commit).into_iter().enumerate() {
        let own = scratch.join(format!("step-{step}"));
        std::fs::create_dir(&own)?;
        last = build_and_test(worker, &Job { commit: commit.to_owned(), ..job.clone() }, baseline, last.1, &own, stop)?;
        if last.1.is_none() {
            last.0.reason =
                if commit == job.commit { last.0.reason } else { format!("at {commit}, {}", last.0.reason) };
            break;
        }
    }
    Ok(last)
}

/// Builds two commits under one toolchain, and then runs one straight after the other.
fn side_by_side(
    worker: &Worker,
    job: &Job,
    older: &Beside,
    baseline: &Baseline,
    scratch: &Path,
    stop: &Stop,
) -> Result<(Report, Option<PathBuf>)> {
    let commands: Vec<&str> = job.suite.commands().collect();
    let (toolchain, first) = (worker.toolchain(job, &commands), scratch.join("older"));
    std::fs::create_dir(&first)?;
    let earlier = Job { commit: older.commit.clone(), corpus: older.corpus.clone(), ..job.clone() };
    let builds = [worker.build(&earlier, &first, stop)?, worker.build(job, scratch, stop)?];
    let mut ran = test_build(worker, &earlier, &builds[0], (baseline, None), &first, stop)?;
    if let Some((recipe, suite)) = older.own_way.as_deref().cloned().filter(|_| ran.1.is_none()) {
        let again = scratch.join("as-before");
        std::fs::create_dir(&again)?;
        let as_before = Job { recipe, suite, ..earlier };
        // The same build may be in use above, and could then not be replaced.
        let own =
            (as_before.recipe.key() != job.recipe.key()).then(|| worker.build(&as_before, &again, stop)).transpose()?;
        ran = test_build(worker, &as_before, own.as_ref().unwrap_or(&builds[0]), (baseline, None), &again, stop)?;
    }
    let (old, old_entries) = match ran {
        (report, Some(entries)) => (report, entries),
        (report, None) => {
            let (reason, clean) = (format!("at {}, {}", older.commit, report.reason), builds[1].record.clean);
            return Ok((Report { reason, clean, ..report }, None));
        }
    };
    let (report, entries) = test_build(worker, job, &builds[1], (baseline, None), scratch, stop)?;
    let Some(entries) = entries else { return Ok((report, None)) };
    let unchanged = || worker.toolchain(job, &commands) == toolchain;
    ensure!(job.attempt >= EXCUSED_ATTEMPTS || unchanged(), "the toolchain changed between the two commits' runs");

    let (path, mut count) = (scratch.join("both"), 0);
    let mut both = std::io::BufWriter::new(File::create(&path)?);
    for line in BufReader::new(File::open(old_entries)?).lines() {
        writeln!(both, "{}", line?)?;
        count += 1;
    }
    std::io::copy(&mut File::open(entries)?, &mut both)?;
    both.flush()?;
    Ok((Report { older: Some(OlderRun { clean: old.clean, built: old.built, entries: count }), ..report }, Some(path)))
}

fn build_and_test(
    worker: &Worker,
    job: &Job,
    baseline: &Baseline,
    explored: Option<PathBuf>,
    scratch: &Path,
    stop: &Stop,
) -> Result<(Report, Option<PathBuf>)> {
    test_build(worker, job, &worker.build(job, scratch, stop)?, (baseline, explored), scratch, stop)
}

fn test_build(
    worker: &Worker,
    job: &Job,
    build: &Build,
    earlier: (&Baseline, Option<PathBuf>),
    scratch: &Path,
    stop: &Stop,
) -> Result<(Report, Option<PathBuf>)> {
    let mut report = Report {
        clean: build.record.clean,
        built: build.built,
        build_log: if matches!(job.work, Work::All | Work::Trial { .. }) && job.build != BuildMode::Cached {
            build.record.log.clone()
        } else {
            String::new()
        },
        ..Report::not_run(Ending::BuildFailed, build.record.failure.clone().unwrap_or_default())
    };
    let entries = match build.record.failure {
        Some(_) => None,
        None => test(worker, job, build, earlier, scratch, &mut report, stop)?,
    };
    Ok((report, entries))
}

/// Runs the suite in the sandbox. Returns the file of its entries, or says in the report why there is none.
fn test(
    worker: &Worker,
    job: &Job,
    build: &Build,
    (baseline, explored): (&Baseline, Option<PathBuf>),
    scratch: &Path,
    report: &mut Report,
    stop: &Stop,
) -> Result<Option<PathBuf>> {
    let tmp = scratch.join("tmp");
    std::fs::create_dir(&tmp)?;
    let readable = vec![build.place.join("git"), worker.mirror_dir(job).join("objects")];
    let mut sandbox = StepSandbox {
        job,
        own_program: &worker.own_program()?,
        worker_dir: &worker.options.dir,
        hidden: &worker.options.hidden,
        tree: &build.place.join("tree"),
        scratch: &tmp,
        caches: &worker.caches(job, scratch),
        readable,
        glue: worker.glue(job, &tmp)?,
        network: false,
        gpus: opwatch_corpus::drivers::needs_gpu(&job.suite),
    };
    let (folder, path) = match &job.corpus {
        Corpus::Checkout { path } => (sandbox.checkout(), path.as_str()),
        Corpus::Commit { commit, path } => (worker.corpus_of_commit(job, commit, path, scratch)?, path.as_str()),
        Corpus::Archive { digest, path } => (worker.corpus_of_archive(job, digest)?, path.as_str()),
        Corpus::Table { text } => {
            let folder = scratch.join("corpus");
            std::fs::create_dir(&folder)?;
            std::fs::write(folder.join(TABLE), text)?;
            (folder, TABLE)
        }
    };
    if matches!((&job.corpus, &job.suite.corpus), (Corpus::Commit { .. }, CorpusSource::Tree { pin: None, .. })) {
        Worker::surround(&folder, path, sandbox.tree, &sandbox.checkout())?;
    }
    if !matches!(job.corpus, Corpus::Checkout { .. }) {
        sandbox.readable.push(folder.clone());
    }
    sandbox.readable.extend(explored.clone());
    sandbox.readable.extend(job.suite.references.iter().flat_map(|own| own.tools.clone()).filter(|dir| dir.is_dir()));
    let (only, times) = match &job.work {
        Work::All | Work::Explain { .. } | Work::Analysis { .. } => (None, None),
        Work::Trial { only } => (only.clone(), None),
        Work::Only(selection) => (Some(selection.clone()), None),
        Work::Repeat { selection, times, .. } => (Some(selection.clone()), Some(*times)),
    };
    let root = folder.join(path).components().collect();
    let built_in = job.recipe.makes_tool_of(&job.suite).then(|| sandbox.checkout());
    let request = Request {
        only,
        shard: job.shard,
        run_alone: baseline.run_alone.clone(),
        for_history: true,
        built_in,
        ..Request::new(job.suite.clone(), root)
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let order = Order {
        request,
        times,
        explain: if let Work::Explain { case_results } = &job.work { Some(case_results.clone()) } else { None },
        analysis: if let Work::Analysis { analysis, .. } = &job.work { Some(analysis.clone()) } else { None },
        again: if let Work::Analysis { again, .. } = &job.work { again.clone() } else { Vec::new() },
        explored,
        jobs: cores.div_ceil(worker.options.slots as usize),
        output: sandbox.tmp().join("entries"),
    };

    let (timeout, output) = (job.suite.suite_timeout(), Excess::DropMiddle(LOG_BYTES));
    let logs = worker.live_logs.of(job);
    let limits =
        Limits { timeout, output, merge_stderr: false, grace: Duration::from_secs(1), stop, live: Some(&logs.tool) };
    let Step { finished, overrun } = sandbox.run_own(suite::COMMAND, &serde_json::to_vec(&order)?, &limits)?;
    report.tool_log = finished.err().into_owned();
    let entries = crate::source::inside(&tmp, "entries").ok().filter(|entries| entries.is_file());
    if finished.exit == Exit::Code(0) && entries.is_some() {
        report.ending = Ending::Done;
        return Ok(entries);
    }
    let unable = finished.exit == Exit::Code(suite::COULD_NOT_RUN.into());
    report.ending = if unable { Ending::CouldNotRun } else { Ending::SuiteFailed };
    if let Some(overrun) = overrun {
        report.reason = format!("the suite {overrun}");
        return Ok(None);
    }
    worker.rule_out_own_fault(job, finished.exit, &(finished.err() + finished.out()))?;
    report.reason = match finished.exit {
        Exit::Code(0) => "a tool replaced the suite's file of results".into(),
        Exit::TimedOut => format!("the suite took over its `suite_timeout` of {} s", timeout.as_secs()),
        exit if finished.stdout.is_empty() => format!("the suite ended with {exit}"),
        _ => finished.out().trim().replace(&format!("{}/", folder.display()), ""),
    };
    Ok(None)
}
