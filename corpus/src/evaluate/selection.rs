//! From results by location to results by case, and choosing some cases.

use std::collections::HashSet;

use opwatch_model::isa::instruction::identity;
use opwatch_model::protocol::Selection;
use opwatch_model::{Case, CaseKey, CaseResult};

/// The case as it is known when its input appears with several expectations.
fn as_twin(case: &Case, expected: &str) -> Case {
    Case { twin: opwatch_model::digest_hex([identity(expected)])[..12].to_owned(), ..case.clone() }
}

/// Whether either of the keys that a case can have is in the set.
pub(crate) fn is_among(keys: &HashSet<CaseKey>, case: &Case, expected: &str) -> bool {
    !keys.is_empty() && (keys.contains(&case.key()) || keys.contains(&as_twin(case, expected).key()))
}

/// Takes a result's case out of a set of keys.
pub(crate) fn strike(keys: &mut HashSet<CaseKey>, case_result: &CaseResult) {
    if !keys.is_empty() && !keys.remove(&case_result.case.key()) {
        keys.remove(&as_twin(&case_result.case, &case_result.outcome.expected).key());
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
pub fn fold(mut case_results: Vec<CaseResult>, only: Option<&Selection>) -> Vec<CaseResult> {
    // A suite may have millions of results, so they are sorted by their digests and stay in place.
    let digests = |(case_result, at): (&CaseResult, u32)| {
        (case_result.case.key(), opwatch_model::digest([identity(&case_result.outcome.expected)]), at)
    };
    let mut order: Vec<(CaseKey, [u8; 16], u32)> = case_results.iter().zip(0..).map(digests).collect();
    order.sort_unstable();
    let selector = only.map(Selector::new);
    let chosen = |key: &CaseKey| selector.as_ref().is_none_or(|selector| selector.keys.contains(key));
    let mut kept = vec![false; case_results.len()];
    for same_input in order.chunk_by(|a, b| a.0 == b.0) {
        for repeats in same_input.chunk_by(|a, b| a.1 == b.1) {
            let (mut key, _, first) = repeats[0];
            for &(_, _, at) in &repeats[1..] {
                let (earlier, later) = case_results.split_at_mut(at as usize);
                join(&mut earlier[first as usize], &mut later[0]);
            }
            let case_result = &mut case_results[first as usize];
            if repeats.len() < same_input.len() || !chosen(&key) {
                case_result.case = as_twin(&case_result.case, &case_result.outcome.expected);
                key = case_result.case.key();
            }
            kept[first as usize] = chosen(&key);
        }
    }
    let mut kept = kept.into_iter();
    case_results.retain(|_| kept.next() == Some(true));
    case_results
}

fn join(kept: &mut CaseResult, repeat: &mut CaseResult) {
    let severity = |case_result: &CaseResult| {
        (case_result.outcome.status.failing(), std::cmp::Reverse(case_result.outcome.status))
    };
    if severity(repeat) > severity(kept) {
        std::mem::swap(&mut kept.outcome, &mut repeat.outcome);
    }
    kept.locations.append(&mut repeat.locations);
}

#[cfg(test)]
mod tests {
    use opwatch_model::{Kind, Location, Outcome};

    use super::*;

    fn case_result(input: &str, expected: &str, line: u32) -> CaseResult {
        let (variant, context, twin, opcode) = Default::default();
        CaseResult {
            case: Case { kind: Kind::Encode, input: input.into(), variant, context, twin, opcode },
            outcome: Outcome::passed(expected),
            locations: vec![Location { file: "a".into(), line }],
        }
    }

    #[test]
    fn repeats_join_and_branches_stay_apart_in_any_order() {
        let rows = vec![
            case_result("b 8", "01", 1),
            case_result("nop", "00", 2),
            case_result("b 8", "02", 3),
            case_result("nop ;", "00", 4),
        ];
        let forward = fold(rows.clone(), None);
        assert_eq!(forward.iter().map(|case_result| case_result.locations.len()).collect::<Vec<_>>(), [1, 2, 1]);
        let keys =
            |folded: &[CaseResult]| folded.iter().map(|case_result| case_result.case.key()).collect::<HashSet<_>>();
        assert_eq!(keys(&forward), keys(&fold(rows.iter().rev().cloned().collect(), None)));

        let only = Selection { keys: vec![forward[2].case.key()], files: Vec::new() };
        assert_eq!(keys(&fold(rows[2..].to_vec(), Some(&only))), [forward[2].case.key()].into());
    }
}
