//! Making one verdict of what each suite showed.

use std::collections::BTreeSet;

use super::{AnswerChange, BrokenCase, Classified, GateCounts, GateState, LISTED_CASES, Verdict};
use crate::isa::encoding::wrong_bits;
use crate::isa::instruction::identity;
use crate::results::case::{Case, Location, Outcome};
use crate::results::cell::{CaseId, CellDiff};

/// What a verdict says of one diff.
pub struct Described {
    pub id: Option<CaseId>,
    pub case: Case,
    pub place: Location,
    pub before: Option<Outcome>,
    pub after: Outcome,
}

impl Classified {
    /// The diffs that a verdict spells out.
    pub fn listed(&self) -> Vec<CellDiff> {
        [&self.broke, &self.changed].into_iter().flat_map(|list| list.iter().take(LISTED_CASES)).copied().collect()
    }
}

/// What the suites have said of one commit so far.
#[derive(Default)]
pub struct Assembly {
    /// What is still to happen.
    pub waiting: Option<String>,
    /// Why a part of the work could not be done.
    pub missing: Option<String>,
    suites: usize,
    counts: GateCounts,
    opcodes: BTreeSet<String>,
    broken: Vec<BrokenCase>,
    changed: Vec<AnswerChange>,
}

impl Assembly {
    /// Adds a suite that wants no more runs. `opcode` names any broken case's, and `describe`
    /// knows those that are [`Classified::listed`].
    pub fn add<'a>(
        &mut self,
        suite: &str,
        classified: &Classified,
        opcode: impl Fn(CellDiff) -> &'a str,
        describe: impl Fn(CellDiff) -> Option<Described>,
    ) {
        self.suites += 1;
        self.counts += classified.counts;
        self.missing =
            self.missing.take().or(classified.unknown.as_ref().map(|why| format!("in suite {suite}, {why}")));
        let opcodes: BTreeSet<&str> = classified.broke.iter().map(|&diff| opcode(diff)).collect();
        self.opcodes.extend(opcodes.into_iter().map(str::to_owned));
        for Described { id, case, place, after, .. } in
            classified.broke.iter().take(LISTED_CASES).filter_map(|&at| describe(at))
        {
            self.broken.push(BrokenCase {
                suite: suite.into(),
                id,
                file: place.file.to_string(),
                line: place.line,
                kind: case.kind,
                variant: case.variant,
                opcode: case.opcode,
                input: case.input,
                wrong_bits: wrong_bits(&after.expected, &after.observed).map(|mask| mask.to_string()),
                expected: after.expected,
                observed: after.observed,
                status: after.status,
                difference: after.difference,
            });
        }
        self.counts.answers_changed += classified.changed.len().saturating_sub(LISTED_CASES) as u64;
        for Described { id, case, place, before, after, .. } in
            classified.changed.iter().take(LISTED_CASES).filter_map(|&at| describe(at))
        {
            let Some(before) = before.filter(|before| identity(&before.observed) != identity(&after.observed)) else {
                continue;
            };
            self.counts.answers_changed += 1;
            let Case { kind, variant, opcode, input, .. } = case;
            let (suite, old, new) = (suite.into(), before.observed, after.observed);
            let (file, line) = (place.file.to_string(), place.line);
            self.changed.push(AnswerChange { suite, id, file, line, kind, variant, opcode, input, old, new });
        }
    }

    /// The verdict, with the commits and the link of `about`.
    pub fn conclude(mut self, about: Verdict) -> Verdict {
        let (state, reason) = match (self.waiting, self.missing) {
            (Some(reason), _) => (GateState::Pending, reason),
            (None, reason) if self.counts.broke > 0 => (GateState::Fail, reason.unwrap_or_default()),
            (None, Some(reason)) => (GateState::NoVerdict, reason),
            (None, None) if self.suites == 0 => (GateState::NoVerdict, "no suite takes part in gates".into()),
            (None, None) => (GateState::Pass, String::new()),
        };
        self.broken.sort_by_cached_key(|case| (case.difference, case.file.clone(), case.line, case.variant.clone()));
        self.broken.truncate(LISTED_CASES);
        self.changed.truncate(LISTED_CASES);
        let Self { counts, broken, changed, .. } = self;
        Verdict { state, reason, counts, opcodes: self.opcodes.into_iter().collect(), broken, changed, ..about }
    }
}
