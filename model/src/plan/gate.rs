//! Sorting a commit's differences from its base into those that fail a gate and those that don't.

use std::collections::BTreeMap;

use super::rules::Aspect;
use super::{Rules, SCREEN_RUNS, Task};
use crate::gate::GateCounts;
use crate::history::History;
use crate::{CaseId, CaseSet, Cell, Change, Commit, Shift};

/// One suite's part in a verdict. It is final once nothing is wanted.
#[derive(Debug, Default)]
pub struct Sifted {
    pub wants: Vec<(Commit, Task)>,
    pub broke: Vec<Shift>,
    /// All but `cases` and `known`, which need the whole state.
    pub counts: GateCounts,
    /// How many cases fail at the commit and not at the base, for whatever reason.
    pub newly_failing: u64,
}

/// Compares two tested commits. `intended` says whether someone has accepted a break.
pub fn sift(
    history: &History,
    rules: &Rules,
    base: Commit,
    commit: Commit,
    intended: impl Fn(Shift) -> bool,
) -> Sifted {
    let mut sifted = Sifted::default();
    let (mut deleted, mut reruns) = (CaseSet::new(), BTreeMap::<(Commit, Option<Commit>), CaseSet>::new());
    for &shift in history.between(base, commit).iter() {
        let (counts, case) = (&mut sifted.counts, shift.case);
        let newly_failing = shift.after.failing() && !shift.before.failing();
        sifted.newly_failing += u64::from(newly_failing);
        let change = shift.change();
        if change == Some(Change::Removed) && shift.after == Cell::ABSENT && shift.before.passing() {
            deleted.insert(case);
        } else if varies(history, [base, commit], case) {
            counts.flaky += 1;
        } else if rules.follows(Aspect::Break, shift) && !intended(shift) {
            for side in [base, commit].into_iter().filter(|&side| needs_reruns(history, side, case)) {
                let from = history.cell(side, case).borrowed().then(|| history.owner(base, case)).flatten();
                reruns.entry((side, from)).or_default().insert(case);
            }
            sifted.broke.push(shift);
        } else {
            match change {
                Some(Change::Broke) => counts.intended += 1,
                Some(Change::Fixed) => counts.fixed += 1,
                Some(Change::ExpectationChanged) => counts.expectation_changed += 1,
                _ => counts.added_failing += u64::from(newly_failing),
            }
        }
    }
    sifted.counts.broke = sifted.broke.len() as u64;
    let repeat = |((side, from), cases)| (side, Task::Repeat { cases, times: SCREEN_RUNS - 1, from });
    sifted.wants.extend(reruns.into_iter().map(repeat));
    // A test is sometimes deleted because it fails.
    history.evidence.borrowed.get(&commit).into_iter().for_each(|asked| deleted -= asked);
    if rules.corpus_in_tree && !deleted.is_empty() {
        sifted.wants.push((commit, Task::Borrow { cases: deleted, from: base }));
    }
    sifted
}

fn varies(history: &History, sides: [Commit; 2], case: CaseId) -> bool {
    let unsteady = |side| {
        let tally = history.tally(side, case);
        history.cell(side, case) == Cell::FLAKY || (1..tally.runs).contains(&tally.failures)
    };
    history.flaky.contains_key(&case) || sides.into_iter().any(unsteady)
}

fn needs_reruns(history: &History, commit: Commit, case: CaseId) -> bool {
    history.tally(commit, case).runs < SCREEN_RUNS && !history.evidence.not_repeatable.contains(&commit)
}
