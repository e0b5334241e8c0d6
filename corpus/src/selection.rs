//! From verdicts by location to verdicts by case, and choosing some cases.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use opwatch_model::instruction::identity;
use opwatch_model::wire::Selection;
use opwatch_model::{Case, CaseKey, Verdict};

/// The case as it is known when its input appears with several expectations.
fn as_twin(case: &Case, expected: &str) -> Case {
    Case { twin: opwatch_model::digest_hex([identity(expected)])[..12].to_owned(), ..case.clone() }
}

/// Whether either of the keys that a case can have is in the set.
pub(crate) fn is_among(keys: &HashSet<CaseKey>, case: &Case, expected: &str) -> bool {
    !keys.is_empty() && (keys.contains(&case.key()) || keys.contains(&as_twin(case, expected).key()))
}

/// Takes a verdict's case out of a set of keys.
pub(crate) fn strike(keys: &mut HashSet<CaseKey>, verdict: &Verdict) {
    if !keys.is_empty() && !keys.remove(&verdict.case.key()) {
        keys.remove(&as_twin(&verdict.case, &verdict.outcome.expected).key());
    }
}

pub(crate) struct Selector {
    keys: HashSet<CaseKey>,
}

impl Selector {
    pub fn new(selection: &Selection) -> Self {
        Self { keys: selection.keys.iter().copied().collect() }
    }

    pub fn wants(&self, case: &Case, expected: &str) -> bool {
        is_among(&self.keys, case, expected)
    }
}

/// Makes repeats with one expectation one case, with its worst outcome and several locations, and
/// keeps apart those with different expectations. With a selection, returns only its cases.
pub fn fold(verdicts: Vec<Verdict>, only: Option<&Selection>) -> Vec<(CaseKey, Verdict)> {
    let mut folded: Vec<(CaseKey, Verdict)> = Vec::new();
    let mut places: HashMap<(CaseKey, [u8; 16]), usize> = HashMap::new();
    let mut expectations: HashMap<CaseKey, u32> = HashMap::new();
    for verdict in verdicts {
        let key = verdict.case.key();
        match places.entry((key, opwatch_model::digest([identity(&verdict.outcome.expected)]))) {
            Entry::Vacant(place) => {
                place.insert(folded.len());
                *expectations.entry(key).or_default() += 1;
                folded.push((key, verdict));
            }
            Entry::Occupied(place) => {
                let kept = &mut folded[*place.get()].1;
                let severity =
                    |verdict: &Verdict| (verdict.outcome.status.failing(), std::cmp::Reverse(verdict.outcome.status));
                if severity(&verdict) > severity(kept) {
                    kept.outcome = verdict.outcome;
                }
                kept.locations.extend(verdict.locations);
            }
        }
    }
    let selector = only.map(Selector::new);
    folded.retain_mut(|(key, verdict)| {
        let chosen = |key: &CaseKey| selector.as_ref().map(|selector| selector.keys.contains(key));
        if expectations[key] > 1 || chosen(key) == Some(false) {
            verdict.case = as_twin(&verdict.case, &verdict.outcome.expected);
            *key = verdict.case.key();
        }
        chosen(key) != Some(false)
    });
    folded
}

#[cfg(test)]
mod tests {
    use opwatch_model::{Kind, Location, Outcome, Status};

    use super::*;

    fn verdict(input: &str, expected: &str, line: u32) -> Verdict {
        let (variant, context, twin, opcode) = Default::default();
        Verdict {
            case: Case { kind: Kind::Encode, input: input.into(), variant, context, twin, opcode },
            outcome: Outcome::new(Status::Pass, expected, expected),
            locations: vec![Location { file: "a".into(), line }],
        }
    }

    #[test]
    fn repeats_join_and_branches_stay_apart_in_any_order() {
        let rows =
            vec![verdict("b 8", "01", 1), verdict("nop", "00", 2), verdict("b 8", "02", 3), verdict("nop ;", "00", 4)];
        let forward = fold(rows.clone(), None);
        assert_eq!(forward.iter().map(|(_, verdict)| verdict.locations.len()).collect::<Vec<_>>(), [1, 2, 1]);
        let keys = |folded: &[(CaseKey, Verdict)]| folded.iter().map(|(key, _)| *key).collect::<HashSet<_>>();
        assert_eq!(keys(&forward), keys(&fold(rows.iter().rev().cloned().collect(), None)));

        let only = Selection { keys: vec![forward[2].0], files: Vec::new() };
        assert_eq!(keys(&fold(rows[2..].to_vec(), Some(&only))), [forward[2].0].into());
    }
}
