//! Running a suite, or repeating some of its cases, inside the sandbox.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use opwatch_corpus::{Host, Request, RunError, Spool};
use opwatch_model::protocol::Entry;
use opwatch_model::{CaseKey, CaseResult, Status};

use crate::Stop;
use crate::machine::Machine;
use crate::order::{Order, storable};

/// The name of the hidden command that calls [`perform`].
pub const COMMAND: &str = "run-suite";

/// How that command ends when the tool can't work at all just now.
pub const COULD_NOT_RUN: u8 = 75;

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

/// What two runs of a case are compared by.
fn answer(case_result: &CaseResult) -> u64 {
    u128::from_le_bytes(opwatch_model::digest([&case_result.outcome.observed])) as u64
}

/// Each case's key, whether it failed, and its answer.
fn sample(request: &Request, machine: &Machine) -> Result<Vec<(CaseKey, bool, u64)>> {
    let mut cases = Vec::new();
    run_once(request, machine, |own| {
        cases.push((own.case.key(), own.outcome.status.failing(), answer(&own)));
        Ok(())
    })?;
    Ok(cases)
}

fn repeat(request: &Request, machine: &mut Machine, times: u32) -> Result<impl Iterator<Item = Entry> + use<>> {
    let mut tallies: HashMap<CaseKey, (u32, bool, CaseResult)> = HashMap::new();
    let mut request = request.clone();
    opwatch_corpus::formats::rows::read_chosen(&mut request)?;
    run_once(&request, machine, |first| {
        tallies.insert(first.case.key(), (first.outcome.status.failing().into(), false, first));
        Ok(())
    })?;
    (machine.verbose, request.explains) = (false, false);
    let with_status = |wanted| tallies.iter().filter(move |(_, own)| own.2.outcome.status == wanted).map(|own| *own.0);
    request.run_alone.extend(with_status(Status::Crash).chain(with_status(Status::Timeout)));
    // Waiting out a hang again and again would take minutes, so hangs are waited for together.
    let at_once = if with_status(Status::Timeout).count() == tallies.len() { 10 } else { 1 };

    for wave in (1..times).collect::<Vec<_>>().chunks(at_once) {
        let runs: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = wave.iter().map(|_| scope.spawn(|| sample(&request, machine))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        for run in runs {
            for (key, failed, again) in run? {
                if let Some((failures, unsteady, first)) = tallies.get_mut(&key) {
                    *failures += u32::from(failed);
                    *unsteady |= again != answer(first);
                }
            }
        }
    }
    Ok(tallies.into_iter().map(|(key, (failures, unsteady, first))| Entry::Tally {
        key,
        failures,
        unsteady,
        answer: answer(&first),
        hung: first.outcome.status == Status::Timeout,
        first: Some(storable(first)),
    }))
}
