//! Judging a simulator: both tools run an instruction from one state.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::isa::target::Family;
use opwatch_model::isa::value::{Assignment, Rule, Scalar};
use opwatch_model::results::verdict::compare_values;
use opwatch_model::{Difference, Kind, Status};

use super::cpu::drop_undefined;
use super::judge::Judge;
use super::trial::{Proof, Trial, Verdict};
use crate::analysis::probe::ask::Asker;
use crate::base::row::Row;
use crate::evaluate::values::canonical;
use crate::tool::driver::Answer;

/// How often the inputs of an example are cleared, one at a time.
const SHRINKS: usize = 5;

type Values = BTreeMap<String, Vec<u8>>;

/// Makes the reference's values the row's expected ones.
fn expect(row: &mut Row, values: &Values) -> Option<()> {
    for output in &mut row.outputs {
        let (scalar, bytes) = (output.value.scalar, values.get(&output.name).filter(|own| own.len() == output.size())?);
        let mask = if let Rule::Mask(mask) = output.value.rule { mask } else { u128::MAX };
        let element = |bits: u128| Some(bits & mask).filter(|_| !scalar.is_float() || !scalar.float(bits).is_nan());
        output.value.elements = scalar.elements(bytes).into_iter().map(element).collect();
    }
    Some(())
}

/// Whether two values differ only in which NaN some lanes hold.
fn differs_in_nans(expected: &[u8], observed: &[u8]) -> bool {
    [Scalar::F32, Scalar::F64].into_iter().any(|own| {
        let is_nan = |bits| own.float(bits).is_nan();
        own.elements(expected).into_iter().zip(own.elements(observed)).all(|(a, b)| a == b || is_nan(a) && is_nan(b))
    })
}

fn proof(family: Family, row: &Row, values: &Values, note: String) -> Proof {
    let differs = |own: &&Assignment| values.get(&own.name).is_none_or(|bytes| !own.value.compare("", bytes).passes);
    let is_flag =
        |own: &Assignment| matches!(own.value.rule, Rule::Mask(_)) || own.name.len() == 2 && own.name.ends_with('f');
    let is_nan = |own: &Assignment| {
        (own.count > 1 || own.name.starts_with('f'))
            && values.get(&own.name).is_some_and(|bytes| differs_in_nans(&own.bytes(), bytes))
    };
    let (place, change) = match row.outputs.iter().filter(differs).min_by_key(|own| (is_flag(own), is_nan(own))) {
        Some(own) if is_flag(own) => ("flags", ""),
        // A simulator that takes AVX's prefix for SSE's is wrong in all of them alike.
        Some(_) if family == Family::X86 && row.asm.starts_with('v') => ("result", "AVX"),
        Some(own) if is_nan(own) => ("choice of NaN", "another NaN"),
        _ => ("result", ""),
    };
    Proof { place: place.into(), change: change.into(), ..Proof::new(Difference::WrongValue, note) }
}

pub fn judge(judge: &Judge, trials: &mut [Trial]) -> Result<()> {
    let ask = |asker: &Asker, trials: &[&mut Trial]| {
        asker.ask(&trials.iter().map(|own| own.question(Kind::Execute)).collect::<Vec<_>>())
    };
    let mut trials: Vec<&mut Trial> = trials.iter_mut().collect();
    trials
        .iter_mut()
        .flat_map(|own| &mut own.state)
        .flat_map(|row| &mut row.outputs)
        .for_each(|own| own.value.elements.clear());
    let mut expected = ask(&judge.reference, &trials)?.into_iter();
    // What the reference can't run may be beyond it, or meant to fault. Neither says what the tool should do.
    trials.retain_mut(|trial| match (expected.next().flatten(), &mut trial.state) {
        (Some(Answer::Values(values)), Some(row)) => {
            expect(row, &values).map(|()| drop_undefined(judge.bench.family, row)).is_some() && !row.outputs.is_empty()
        }
        _ => false,
    });
    let answers = ask(&judge.tool, &trials)?;
    for (trial, answer) in trials.into_iter().zip(answers) {
        match (answer, &trial.state) {
            (Some(Answer::Values(values)), Some(row)) => {
                let outcome = compare_values(&row.outputs, &canonical(&row.outputs), &values);
                trial.verdict = match outcome.difference {
                    _ if outcome.status == Status::Pass => Verdict::Agrees,
                    Some(Difference::WrongValue) => proof(judge.bench.family, row, &values, outcome.note).into(),
                    _ => Verdict::Unproven("the tool does not give every output".into()),
                };
                trial.observed = Some(outcome.observed);
            }
            (Some(failure), _) => trial.take_failure(&failure),
            (None, _) => {}
        }
    }
    Ok(())
}

/// Leaves out the inputs that each example's difference does not need, and the outputs that don't differ.
pub fn shrink(judge: &Judge, examples: &mut [&mut Trial]) -> Result<()> {
    let place = |trial: &Trial| trial.proof().map(|own| (own.difference, own.place.clone()));
    let mut open: Vec<&mut Trial> =
        examples.iter_mut().map(|own| &mut **own).filter(|own| own.state.is_some()).collect();
    open.retain(|own| place(own).is_some_and(|own| own.0 == Difference::WrongValue));
    // Only a CPU's registers are known to start at 0.
    for _ in (0..SHRINKS).filter(|_| judge.bench.family != Family::Other) {
        let without = |trial: &Trial, at: usize| {
            let mut less = trial.untried();
            less.state.iter_mut().for_each(|row| drop(row.inputs.remove(at)));
            less
        };
        let count = |trial: &Trial| trial.state.as_ref().map_or(0, |row| row.inputs.len());
        let mut tries: Vec<Trial> = open.iter().flat_map(|own| (0..count(own)).map(|at| without(own, at))).collect();
        self::judge(judge, &mut tries)?;
        let mut tries = tries.into_iter();
        for trial in &mut open {
            let own: Vec<Trial> = tries.by_ref().take(count(trial)).collect();
            if let Some(less) = own.into_iter().find(|less| place(less) == place(trial)) {
                **trial = less;
            }
        }
    }
    let mut narrowed: Vec<Trial> = open.iter().map(|own| own.untried()).collect();
    for (trial, own) in narrowed.iter_mut().zip(&open) {
        let observed = Assignment::parse_all(own.observed()).unwrap_or_default();
        // The flags say whether a result is defined.
        let matters = |output: &Assignment| {
            !observed.contains(output) || own.text.starts_with("bs") && output.name.ends_with("flags")
        };
        trial.state.iter_mut().for_each(|row| row.outputs.retain(matters));
    }
    self::judge(judge, &mut narrowed)?;
    open.into_iter()
        .zip(narrowed)
        .filter(|(own, narrow)| place(own) == place(narrow))
        .for_each(|(own, narrow)| *own = narrow);
    Ok(())
}
