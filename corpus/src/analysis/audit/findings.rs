//! From many verdicts to a few findings, each with its smallest example.

use std::collections::{BTreeMap, HashMap};

use opwatch_model::findings::audit::{Agreement, Disagreement};
use opwatch_model::findings::inquiry::{Execution, Question};
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::parts;
use opwatch_model::{CaseResult, Difference, Kind, Location};

use super::bench::Bench;
use super::judge::Judge;
use super::trial::{Proof, Trial, Verdict};
use crate::analysis::probe::ask::Asker;
use crate::analysis::probe::learn::Base;
use crate::base::row::Row;
use crate::evaluate::judge::direction;
use crate::evaluate::values::canonical;
use crate::formats::{reference, table};
use crate::tool::by_hand::{echo, quoted, words};
use crate::tool::driver::Direction;

/// Where every generated case is said to stand.
pub fn location() -> Location {
    Location { file: "reference".into(), line: 1 }
}

/// Smaller examples come first: those with fewer bytes, less text, and fewer bits set.
fn size(trial: &Trial) -> (usize, u32, usize, &[u8]) {
    let inputs = trial.state.iter().flat_map(|row| &row.inputs).flat_map(|own| own.value.elements.iter().flatten());
    (trial.bytes.len(), inputs.map(|own| own.count_ones()).sum(), trial.text.len(), &trial.bytes)
}

pub fn tally(trials: &[Trial]) -> BTreeMap<String, Agreement> {
    let mut opcodes: HashMap<&str, Agreement> = HashMap::new();
    for trial in trials.iter().filter(|own| !own.text.is_empty() && own.verdict != Verdict::Void) {
        let own = opcodes.entry(trial.opcode()).or_default();
        *match trial.verdict {
            Verdict::Agrees => &mut own.agree,
            Verdict::Differs(_) => &mut own.differ,
            Verdict::Lacking => &mut own.lacking,
            _ => &mut own.unproven,
        } += 1;
    }
    opcodes.into_iter().map(|(opcode, own)| (opcode.to_owned(), own)).collect()
}

/// The smallest input of each opcode that is unproven for each reason, and of each opcode that the tool wholly lacks.
pub fn apart(bench: &Bench, trials: &[Trial], opcodes: &BTreeMap<String, Agreement>) -> Vec<CaseResult> {
    let mut smallest: BTreeMap<(&str, &str), &Trial> = BTreeMap::new();
    for trial in trials {
        let why = match &trial.verdict {
            Verdict::Unproven(why) => why,
            Verdict::Lacking if opcodes.get(trial.opcode()).is_some_and(|own| own.lacking == own.inputs()) => "",
            _ => continue,
        };
        let own = smallest.entry((why, trial.opcode())).or_insert(trial);
        *own = std::cmp::min_by_key(*own, trial, |own| size(own));
    }
    smallest.into_values().map(|trial| trial.case_result(bench.kind, &bench.variant, location())).collect()
}

/// The differing trials of each opcode and place, smallest first.
pub fn group(trials: &[Trial]) -> Vec<Vec<&Trial>> {
    let mut groups: BTreeMap<(Difference, &str, &str), Vec<&Trial>> = BTreeMap::new();
    for (trial, proof) in trials.iter().filter_map(|trial| Some((trial, trial.proof()?))) {
        groups.entry((proof.difference, trial.opcode(), &proof.place)).or_default().push(trial);
    }
    groups.values_mut().for_each(|own| own.sort_by_cached_key(|trial| size(trial)));
    groups.into_values().collect()
}

/// The bits that differ, or else those of the operand's field.
fn bits(trial: &Trial, proof: &Proof, bases: &[Base]) -> Option<String> {
    let field = || {
        let own = bases.iter().filter(|base| parts(&base.sample.text).opcode == trial.opcode());
        let base = own.filter_map(|base| Some((base.distance(&trial.bytes)?, base))).min_by_key(|own| own.0)?.1;
        let mut bits: Vec<usize> = base
            .fields
            .iter()
            .filter(|own| Some(own.operand) == proof.operand)
            .flat_map(|own| own.bits.clone())
            .collect();
        bits.sort_unstable();
        (!bits.is_empty()).then(|| opwatch_model::isa::encoding::describe_bits(&bits))
    };
    proof.mask.as_ref().map(Encoding::describe_bits).or_else(field)
}

/// The trial as a question for other builds.
pub fn question(bench: &Bench, trial: &Trial) -> Question {
    let hex = hex::encode(&trial.bytes);
    let execution = trial.state.as_ref().map(|row| {
        let open = row.outputs.iter().cloned().map(|mut own| {
            own.value.elements.clear();
            own
        });
        let outputs = canonical(&open.collect::<Vec<_>>());
        Execution { asm: row.asm.clone(), bytes: hex.clone(), inputs: canonical(&row.inputs), outputs }
    });
    let (input, answer) =
        if bench.kind == Kind::Decode { (hex, trial.text.clone()) } else { (trial.text.clone(), hex) };
    Question { variant: bench.variant.clone(), input, answer: Some(answer), execution }
}

fn commands(judge: &Judge, trial: &Trial, question: &Question) -> String {
    let (bench, row) = (judge.bench, trial.row());
    let (suite, second) = (&bench.build.request.suite, &bench.references[0]);
    if bench.kind == Kind::Execute {
        let record = |own: &opwatch_model::config::Suite| {
            let env: String = own.env.iter().map(|(name, value)| format!("{name}={} ", quoted(value))).collect();
            let flags = own
                .command
                .iter()
                .map(|own| format!("--command={own}"))
                .chain(own.args.iter().map(|own| format!("--arg={own}")));
            let driver = own.driver.as_deref().unwrap_or_default();
            format!("{env}opwatch record --driver {driver}{} case.tsv", words(&flags.collect::<Vec<_>>()))
        };
        let table = echo(&table::of_questions(bench.kind, std::slice::from_ref(question), false));
        return format!(
            "{table} > case.tsv\n{}\n{}",
            record(suite),
            record(&reference::as_suite(suite, &suite.references[0]))
        );
    }
    let on_path = |tools: Option<String>, command: String| match tools {
        Some(tools) => format!("(PATH={}:$PATH; {command})", quoted(&tools)),
        None => command,
    };
    let of_reference = |asker: &Asker, direction, row: &Row| {
        Some(on_path(second.tools.as_ref().map(|own| own.display().to_string()), asker.by_hand(direction, row)?))
    };
    let own = judge.tool.by_hand(direction(bench.kind, &row), &row).map(|own| on_path(suite.tools.clone(), own));
    let given =
        hex::decode(trial.observed()).ok().filter(|_| bench.kind == Kind::Encode).map(|own| Row::of_bytes(&own));
    let others =
        [&row].into_iter().chain(&given).filter_map(|row| of_reference(&judge.reference, Direction::Decode, row));
    own.into_iter().chain(others).collect::<Vec<_>>().join("\n")
}

/// `trial` stands for `inputs` others.
pub fn disagreement(judge: &Judge, trial: &Trial, inputs: usize, bases: &[Base]) -> Option<Disagreement> {
    let (bench, proof) = (judge.bench, trial.proof()?);
    let mut example = trial.case_result(bench.kind, &bench.variant, location());
    example.outcome.note.extend(bits(trial, proof, bases).map(|bits| format!(", {bits}")));
    let shared = if proof.change.is_empty() && !proof.place.is_empty() { &example.case.opcode } else { &proof.change };
    let shared = if proof.difference == Difference::Crash { trial.observed() } else { shared };
    let question = question(bench, trial);
    let (cause, commands) =
        (format!("{} {} {shared}", proof.difference, proof.place), commands(judge, trial, &question));
    Some(Disagreement { place: proof.place.clone(), cause, inputs: inputs as u64, example, question, commands })
}

/// Worst first, with those of one cause together and the smallest of them leading.
pub fn rank(disagreements: &mut [Disagreement]) {
    disagreements.sort_by_cached_key(|Disagreement { example, cause, .. }| {
        (example.outcome.difference, cause.clone(), example.case.input.len(), example.outcome.expected.len())
    });
}
