//! Running a suite's tools: inside the sandbox for a job, and directly for `opwatch check`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use opwatch_corpus::{Call, Finished, Host, Request, RunError};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::plan::Analysis;
use opwatch_model::protocol::{Entry, TEXT_BYTES};
use opwatch_model::{CaseKey, CaseResult, Status};
use serde::{Deserialize, Serialize};

use crate::Stop;
use crate::process::{self, Excess, Limits};
use crate::spool::Spool;

/// The name of the hidden command that calls [`perform`].
pub const COMMAND: &str = "run-suite";

/// How that command ends when the tool can't work at all just now.
pub const COULD_NOT_RUN: u8 = 75;

/// The most that one run of a tool may print.
const OUTPUT_BYTES: usize = 512 << 20;

/// Runs tools as child processes of this one.
pub struct Machine {
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    path: OsString,
    pub jobs: usize,
    /// Whether the tool log goes to standard error.
    pub verbose: bool,
    /// Environment variables of this process that tools don't inherit.
    pub secrets: Vec<String>,
    stop: Stop,
}

impl Machine {
    /// Tools run in `cwd`, with `env` added and `tools` first on `PATH`.
    pub fn new(cwd: &Path, tools: Option<&Path>, env: BTreeMap<String, String>, stop: &Stop) -> Result<Self> {
        let inherited = env.get("PATH").map(OsString::from).or(std::env::var_os("PATH")).unwrap_or_default();
        let path = std::env::join_paths(
            tools.map(|tools| cwd.join(tools)).into_iter().chain(std::env::split_paths(&inherited)),
        )?;
        Ok(Self { cwd: cwd.to_owned(), env, path, jobs: 1, verbose: false, secrets: Vec::new(), stop: stop.clone() })
    }
}

impl Host for Machine {
    fn run(&self, call: Call) -> Result<Finished> {
        let (program, arguments) = call.argv.split_first().ok_or_else(|| anyhow::anyhow!("an empty command"))?;
        let mut command = Command::new(self.find(program).unwrap_or(program.into()));
        command.args(arguments).current_dir(call.cwd.as_ref().unwrap_or(&self.cwd));
        for secret in &self.secrets {
            command.env_remove(secret);
        }
        command.envs(&self.env).env("PATH", &self.path).envs(call.env);
        let (timeout, merge_stderr) = (call.timeout, call.merge_stderr);
        process::run(
            command,
            &call.stdin,
            &Limits {
                timeout,
                output: Excess::Stop(OUTPUT_BYTES),
                merge_stderr,
                grace: Duration::ZERO,
                stop: &self.stop,
            },
        )
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let runnable =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if program.contains('/') {
            return Some(self.cwd.join(program)).filter(runnable);
        }
        std::env::split_paths(&self.path).map(|dir| self.cwd.join(dir).join(program)).find(runnable)
    }

    fn log(&self, text: &str) {
        if self.verbose {
            eprintln!("{}", printable(text.trim_end()));
        }
    }

    fn jobs(&self) -> usize {
        self.jobs
    }

    fn checkout(&self) -> &Path {
        &self.cwd
    }
}

/// What the worker tells the copy of itself that runs inside the sandbox.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub request: Request,
    /// Run this many times and count failures, in place of giving outcomes.
    pub times: Option<u32>,
    /// Say how these differ from the right answers, in place of running the suite.
    pub explain: Option<Vec<CaseResult>>,
    /// Do this in place of running the suite.
    pub analysis: Option<Analysis>,
    /// What the first step of an exploration left.
    pub explored: Option<PathBuf>,
    pub jobs: usize,
    /// Where the entries go, one a line.
    pub output: PathBuf,
}

/// Carries out an order in the current folder.
pub fn perform(order: &Order, stop: &Stop) -> Result<(), RunError> {
    Ok(carry_out(order, stop)?)
}

fn carry_out(order: &Order, stop: &Stop) -> Result<()> {
    let suite = &order.request.suite;
    let mut machine =
        Machine::new(&std::env::current_dir()?, suite.tools.as_deref().map(Path::new), suite.env.clone(), stop)?;
    (machine.jobs, machine.verbose) = (order.jobs, true);
    if let Some(analysis) = &order.analysis {
        return crate::analysis::perform(analysis, order, &machine);
    }
    let mut output = BufWriter::new(std::fs::File::create(&order.output)?);
    let mut write = |entry: Entry| {
        serde_json::to_writer(&mut output, &entry)?;
        Ok(output.write_all(b"\n")?)
    };
    match (order.times, order.explain.clone()) {
        (Some(times), _) => repeat(&order.request, &mut machine, times)?.try_for_each(write)?,
        (None, Some(mut case_results)) => {
            opwatch_corpus::explain_again(&order.request, &machine, &mut case_results)?;
            case_results.into_iter().map(storable).map(Entry::CaseResult).try_for_each(write)?
        }
        (None, None) => {
            run_once(&order.request, &machine, |case_result| write(Entry::CaseResult(storable(case_result))))?
        }
    }
    Ok(output.flush()?)
}

fn run_once(request: &Request, machine: &Machine, each: impl FnMut(CaseResult) -> Result<()>) -> Result<()> {
    let (mut spool, mut fault) = (Spool::new()?, None);
    let summary = opwatch_corpus::run(request, machine, &mut |case_results| {
        fault = fault.take().or_else(|| spool.add(&case_results).err());
    })?;
    summary.problems.iter().chain(&summary.notes).for_each(|line| machine.log(line));
    fault.map_or_else(|| spool.fold(request.only.as_ref(), each), Err)
}

/// Cuts an outcome's texts to the size that is stored.
pub(crate) fn storable(mut case_result: CaseResult) -> CaseResult {
    for text in [&mut case_result.outcome.expected, &mut case_result.outcome.observed, &mut case_result.outcome.note] {
        *text = printable(&clip(text, TEXT_BYTES));
    }
    case_result.locations.truncate(20);
    case_result
}

/// A case's key, its status, and a digest of its answer.
fn sample(request: &Request, machine: &Machine) -> Result<Vec<(CaseKey, Status, [u8; 16])>> {
    let mut cases = Vec::new();
    run_once(request, machine, |case_result| {
        cases.push((
            case_result.case.key(),
            case_result.outcome.status,
            opwatch_model::digest([&case_result.outcome.observed]),
        ));
        Ok(())
    })?;
    Ok(cases)
}

fn repeat(request: &Request, machine: &mut Machine, times: u32) -> Result<impl Iterator<Item = Entry> + use<>> {
    let first = sample(request, machine)?;
    machine.verbose = false;
    let mut request = request.clone();
    let with_status = |wanted: Status| first.iter().filter(move |(_, status, _)| *status == wanted).map(|case| case.0);
    request.run_alone.extend(with_status(Status::Crash).chain(with_status(Status::Timeout)));
    // Waiting out a hang again and again would take minutes, so hangs are waited for together.
    let at_once = if with_status(Status::Timeout).count() == first.len() { 10 } else { 1 };

    let hung: HashSet<CaseKey> = with_status(Status::Timeout).collect();
    let mut tallies: HashMap<CaseKey, (u32, bool, [u8; 16])> =
        first.into_iter().map(|(key, status, answer)| (key, (status.failing().into(), false, answer))).collect();
    for wave in (1..times).collect::<Vec<_>>().chunks(at_once) {
        let runs: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = wave.iter().map(|_| scope.spawn(|| sample(&request, machine))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        for run in runs {
            for (key, status, answer) in run? {
                if let Some((failures, unsteady, first_answer)) = tallies.get_mut(&key) {
                    *failures += u32::from(status.failing());
                    *unsteady |= answer != *first_answer;
                }
            }
        }
    }
    Ok(tallies.into_iter().map(move |(key, (failures, unsteady, answer))| Entry::Tally {
        key,
        failures,
        unsteady,
        answer: u128::from_le_bytes(answer) as u64,
        hung: hung.contains(&key),
    }))
}
