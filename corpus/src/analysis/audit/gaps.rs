//! Telling an instruction that the tool lacks from one that it wrongly refuses.

use std::collections::{HashMap, HashSet};

use opwatch_model::Difference;
use opwatch_model::isa::instruction::parts;

use super::spelling::{Spelling, Value};
use super::trial::{Proof, Trial, Verdict};
use crate::analysis::probe::words::outline;

/// How many inputs of a form the tool must take, before it is said to have the form.
const TAKEN: usize = 16;

/// The places of the refused trials that are of a form which the tool mostly takes, and that name nothing new to it.
pub fn suspects(trials: &[Trial]) -> Vec<usize> {
    let opcode = |trial: &Trial| parts(&trial.text).opcode.to_owned();
    let mut by_opcode: HashMap<String, Vec<usize>> = trials
        .iter()
        .filter(|trial| trial.verdict == Verdict::Lacking)
        .map(|trial| (opcode(trial), Vec::new()))
        .collect();
    for (at, trial) in
        trials.iter().enumerate().filter(|(_, own)| matches!(own.verdict, Verdict::Agrees | Verdict::Lacking))
    {
        by_opcode.get_mut(parts(&trial.text).opcode).into_iter().for_each(|own| own.push(at));
    }
    let words =
        |trial: &Trial| Spelling::new(&trial.text).values.into_iter().filter(|own| matches!(own, Value::Word(_)));
    let mut suspects = Vec::new();
    for places in by_opcode.values().filter(|own| own.iter().any(|&at| trials[at].verdict == Verdict::Agrees)) {
        let mut forms: HashMap<(String, usize), [Vec<usize>; 2]> = HashMap::new();
        for &at in places {
            let Trial { text, bytes, verdict, .. } = &trials[at];
            forms.entry((outline(text), bytes.len())).or_default()[usize::from(*verdict == Verdict::Lacking)].push(at);
        }
        let mostly_taken = forms.into_values().filter(|[taken, refused]| taken.len() >= TAKEN.max(refused.len()));
        suspects.extend(mostly_taken.flat_map(|[_, refused]| refused));
    }
    let mut unseen: HashSet<Value> = suspects.iter().flat_map(|&at| words(&trials[at])).collect();
    for trial in trials.iter().filter(|trial| trial.verdict == Verdict::Agrees).step_by(trials.len() / 200_000 + 1) {
        if !unseen.is_empty() {
            words(trial).for_each(|word| _ = unseen.remove(&word));
        }
    }
    suspects.retain(|&at| words(&trials[at]).all(|word| !unseen.contains(&word)));
    suspects.sort_unstable();
    suspects
}

pub fn refusal() -> Verdict {
    Proof::new(Difference::Rejected, "the tool takes most instructions of this form").into()
}
