//! What a good build said of answers that may be equivalent to the right ones.

use std::collections::BTreeMap;

use super::{Evidence, History};
use crate::base::graph::Commit;
use crate::results::cell::{CaseId, Cell, CellDiff};

/// How many tested commits back a build is looked for at which a case passed.
const FURTHEST: usize = 64;

/// By case and cell: each commit whose build judged it again, and the cell that it gave.
pub type Explanations = BTreeMap<(CaseId, Cell), Vec<(Commit, Cell)>>;

impl Evidence {
    /// Whether a build has a say on a commit's answers. A request's build has none on a branch.
    pub fn hears(&self, commit: Commit, judge: Commit) -> bool {
        judge < commit && (!self.proposals.contains(judge) || self.proposals.contains(commit))
    }

    /// A cell at a commit, as an earlier build judged it.
    pub fn explanation(&self, commit: Commit, case: CaseId, cell: Cell) -> Option<Cell> {
        let mut explanations = self.explanations.get(&(case, cell.as_own()))?.iter();
        let &(_, judged) = explanations.find(|(judge, _)| self.hears(commit, *judge))?;
        Some(judged.lent_like(cell))
    }
}

impl History {
    /// The commit whose build has yet to say whether the newer side of a diff is equivalent.
    pub fn judge_for(&self, old: Commit, new: Commit, diff: CellDiff) -> Option<Commit> {
        diff.after
            .difference()
            .filter(|own| (own.equivalent() || diff.after.is_unexplained()) && diff.after.failing())?;
        let judged = |cell| self.evidence.explanation(new, diff.case, cell);
        let mut asked = self.evidence.explanations.range((diff.case, Cell(0))..=(diff.case, Cell(u32::MAX)));
        // The cell may be a good build's own word, which differs from the first only in its note.
        let heard = asked
            .any(|(&(_, cell), _)| judged(cell).is_some_and(|judged| [cell, judged].contains(&diff.after.as_own())));
        if diff.before.status().is_none() || heard {
            return None;
        }
        let line = std::iter::successors(Some(old), |&commit| self.neighbour(commit));
        line.take(FURTHEST).find(|&judge| self.evidence.hears(new, judge) && self.cell(judge, diff.case).passing())
    }
}
