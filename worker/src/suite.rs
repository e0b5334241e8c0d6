//! Running a suite, or repeating some of its cases, inside the sandbox.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use opwatch_corpus::{Host, Request, RunError, Sink, Spool, SuiteExt};
use opwatch_model::protocol::Entry;
use opwatch_model::{CaseKey, CaseResult, Status};

use crate::Stop;
use crate::machine::Machine;
use crate::order::Order;

/// The name of the hidden command that calls [`perform`].
pub const COMMAND: &str = "run-suite";

/// How that command ends when the tool can't work at all just now.
pub const COULD_NOT_RUN: u8 = 75;

/// Carries out an order in the current folder.
pub fn perform(order: Order, stop: &Stop) -> Result<(), RunError> {
    Ok(carry_out(order, stop)?)
}

fn carry_out(mut order: Order, stop: &Stop) -> Result<()> {
    let suite = &order.request.suite;
    let mut machine =
        Machine::new(&std::env::current_dir()?, suite.tools.as_deref().map(Path::new), suite.env.clone(), stop)?;
    (machine.jobs, machine.verbose) = (order.jobs, true);
    let printed = tempfile::tempdir()?;
    if order.explain.is_none() {
        opwatch_corpus::generate(&mut order.request, &machine, printed.path())?;
    }
    if let Some(analysis) = &order.analysis {
        return crate::analysis::perform(analysis, &order, &machine);
    }
    let mut output = BufWriter::new(std::fs::File::create(&order.output)?);
    match (order.times, order.explain.take()) {
        (Some(times), _) => repeat(&order.request, &mut machine, times)?.try_for_each(|own| own.write(&mut output))?,
        (None, Some(mut case_results)) => {
            opwatch_corpus::explain_again(&order.request, &machine, &mut case_results)?;
            case_results.into_iter().try_for_each(|own| Entry::CaseResult(own.storable()).write(&mut output))?
        }
        (None, None) => {
            let mut spool = Spool::new(machine.jobs)?;
            run(&order.request, &machine, &mut |case_results| spool.add(&case_results))?;
            spool.fold(order.request.only.as_ref(), &mut output)?
        }
    }
    Ok(output.flush()?)
}

fn run(request: &Request, machine: &Machine, sink: Sink) -> Result<()> {
    let summary = opwatch_corpus::run(request, machine, sink)?;
    summary.problems.iter().chain(&summary.notes).for_each(|line| machine.log(line));
    Ok(())
}

/// Runs the chosen cases once.
fn sample(request: &Request, machine: &Machine) -> Result<Vec<CaseResult>> {
    let mut all = Vec::new();
    run(request, machine, &mut |case_results| all.extend(case_results))?;
    Ok(opwatch_corpus::fold(all, request.only.as_ref()))
}

/// What two runs of a case are compared by.
fn answer(case_result: &CaseResult) -> u64 {
    u128::from_le_bytes(opwatch_model::digest([&case_result.outcome.observed])) as u64
}

fn repeat(request: &Request, machine: &mut Machine, times: u32) -> Result<impl Iterator<Item = Entry> + use<>> {
    let mut request = request.clone();
    opwatch_corpus::read_chosen(&mut request, machine)?;
    let tally = |first: CaseResult| (first.case.key(), (first.outcome.status.failing().into(), false, first));
    let mut tallies: HashMap<CaseKey, (u32, bool, CaseResult)> =
        sample(&request, machine)?.into_iter().map(tally).collect();
    (machine.verbose, request.explains) = (false, false);
    let with_status = |wanted| tallies.iter().filter(move |(_, own)| own.2.outcome.status == wanted).map(|own| *own.0);
    request.run_alone.extend(with_status(Status::Crash).chain(with_status(Status::Timeout)));
    // Waiting out a hang again and again would take minutes, so hangs are waited for together.
    let at_once = match with_status(Status::Timeout).count() {
        hung if hung == tallies.len() => 10,
        0 if request.suite.is_concurrent() => machine.jobs,
        _ => 1,
    };

    let again = |_: &u32| {
        let summary = |own: CaseResult| (own.case.key(), own.outcome.status.failing(), answer(&own));
        anyhow::Ok(sample(&request, machine)?.into_iter().map(summary).collect::<Vec<_>>())
    };
    for wave in (1..times).collect::<Vec<_>>().chunks(2 * at_once) {
        for run in opwatch_corpus::until_error(at_once, wave, again)? {
            for (key, failed, again) in run {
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
        first: Some(first.storable()),
    }))
}
