//! The cases of a suite with no corpus: a sample of every opcode, which is the same at each commit.

use anyhow::{Result, anyhow, ensure};
use opwatch_model::{CaseResult, Kind};

use super::bench::Bench;
use super::findings::location;
use super::judge::Judge;
use super::source::Source;
use super::trial::{Trial, Verdict};
use super::{opinions, require_agreement};
use crate::analysis::probe::Build;
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::request::{Request, Sink, Summary};
use crate::base::row::{LineError, Row};
use crate::evaluate::selection::Selector;
use crate::formats::descriptor::{self, PlacedRows};
use crate::formats::table;

/// With the seed, it decides which cases there are, so changing it starts their histories anew.
const BUDGET: [usize; 2] = [15_000, 150_000];

fn make(bench: &Bench) -> Result<Vec<Trial>> {
    Source::discover(bench, Vec::new(), 0, Some(BUDGET[usize::from(bench.kind != Kind::Execute)]))?.sample()
}

pub fn rows(request: &Request, host: &dyn Host) -> Result<PlacedRows> {
    Ok(make(&Bench::open(Build { request, host })?)?.iter().map(|trial| (location(), trial.row())).collect())
}

/// The rows of a table as trials.
pub fn read(kind: Kind, table: &str) -> Result<Vec<Trial>> {
    let rows = table::read(descriptor::Source::new(table, kind), true)
        .map_err(|LineError(line, cause)| anyhow!("line {line}: {cause}"))?;
    Ok(rows.iter().map(|row| Trial::of_row(kind, row)).collect())
}

/// Judges some inputs after a sample, which shows the tool's dialect. Their places among the trials come first.
pub fn judge_again(judge: &mut Judge, inputs: Vec<Trial>) -> Result<std::ops::Range<usize>> {
    let places = judge.trials.len()..judge.trials.len() + inputs.len();
    if judge.bench.kind != Kind::Decode {
        return judge.add(inputs).map(|()| places);
    }
    // Its neighbours show what a text leaves out, and whether the tool has its form.
    let flips = |trial: &Trial| {
        let own = opwatch_model::isa::encoding::Encoding::from_bytes(trial.bytes.clone());
        (0..8 * own.bytes.len()).map(move |bit| Trial::new(own.flipped(&[bit]).bytes, String::new()))
    };
    let neighbours: Vec<Trial> = inputs.iter().flat_map(flips).collect();
    judge.add_foreign([inputs, neighbours].concat()).map(|()| places)
}

/// Runs the sample. Where the request's root is a table, as an inquiry's is, its rows are the cases.
pub fn run(request: &Request, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let bench = &Bench::open(Build { request, host })?;
    let table =
        request.root.is_file().then(|| File { name: "".into(), path: request.root.clone() }.text()).transpose()?;
    let sample = match &request.chosen_rows {
        _ if table.is_some() && bench.kind == Kind::Execute => Vec::new(),
        Some(rows) => rows.iter().map(|(_, row): &(_, Row)| Trial::of_row(bench.kind, row)).collect(),
        None => make(bench)?,
    };
    let mut judge = Judge::new(bench, 0, &sample)?;
    judge.add(sample)?;
    let mut places = 0..judge.trials.len();
    if let Some(table) = table {
        places = judge_again(&mut judge, read(bench.kind, &table)?)?;
    }
    judge.settle();
    judge.confirm()?;
    let all = judge.trials.len();
    opinions::gather(bench, &mut judge.trials, all)?;
    // A build whose every input crashes has been judged.
    if request.only.is_none() && !request.root.is_file() && judge.trials.iter().all(|own| own.proof().is_none()) {
        require_agreement(bench, &judge.trials)?;
    }
    let selector = request.only.as_ref().map(Selector::new);
    let asked = judge.trials[places].iter().filter(|trial| trial.verdict != Verdict::Void && !trial.text.is_empty());
    let mut results: Vec<CaseResult> =
        asked.map(|own| own.case_result(bench.kind, &bench.variant, location())).collect();
    results.retain(|own| {
        request.shard.holds(&own.case.input)
            && selector.as_ref().is_none_or(|only| only.wants(&own.case, &own.outcome.expected))
    });
    ensure!(!results.is_empty() || request.shard.of > 1, "the reference answers none of the cases");
    sink(results);
    Ok(Summary::default())
}
