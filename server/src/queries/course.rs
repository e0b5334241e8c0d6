//! The course of some cases over the commits, and since when they fail or work on a branch.

use std::collections::{BTreeMap, HashMap, HashSet};

use opwatch_model::base::ids::SuiteId;
use opwatch_model::results::history::{CountedCells, as_counted};
use opwatch_model::{CaseId, CaseSet, Cell, CellDiff, Change, Commit, Graph};

use crate::error::Result;
use crate::store::changes::Counted;
use crate::store::{self, Db};

/// How a case differs between a tested commit and its neighbour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub commit: Commit,
    pub neighbour: Option<Commit>,
    pub diff: CellDiff,
}

impl Step {
    /// Whether this very commit took the step, and not perhaps one before it.
    pub fn is_exact(&self, graph: &Graph) -> bool {
        let is_known = self.diff.before != Cell::ABSENT && self.diff.before.failing() != self.diff.after.failing();
        (is_known || self.diff.change() == Some(Change::Fixed))
            && self.neighbour == graph.parents(self.commit).first().copied()
    }
}

/// Each case's steps as they count, newest first. `changes` are those of the cases' opcodes.
pub async fn steps(
    db: &mut Db,
    suite: SuiteId,
    changes: &[Counted],
    cases: &CaseSet,
) -> Result<HashMap<CaseId, Vec<Step>>> {
    let own = changes.iter().filter(|change| change.suite == suite);
    let neighbours: BTreeMap<Commit, Option<Commit>> = own.map(|change| (change.commit, change.neighbour)).collect();
    let commits: Vec<Commit> = neighbours.keys().copied().collect();
    let (ran, counted) = (
        store::results::diffs_of(db, suite, &commits, Some(cases)).await?,
        store::flaky::of_cases(db, suite, cases).await?,
    );
    let (none, mut steps) = (CountedCells::new(), HashMap::<CaseId, Vec<Step>>::new());
    let counted = |commit: Option<Commit>| commit.and_then(|commit| counted.get(&commit)).unwrap_or(&none);
    for (commit, diffs) in ran.into_iter().rev() {
        let neighbour = neighbours[&commit];
        for diff in as_counted(&diffs, counted(neighbour), counted(Some(commit))) {
            steps.entry(diff.case).or_default().push(Step { commit, neighbour, diff });
        }
    }
    Ok(steps)
}

/// Leaves out the changes that a merge only inherited. One whose own commit is untested has only the merge to stand for it.
pub fn without_inherited(mut changes: Vec<Counted>) -> Vec<Counted> {
    let mut seen = HashSet::new();
    changes.reverse();
    changes.retain(|own| {
        let key = (own.suite, own.opcode.clone(), own.change);
        let stays = !own.inherited || !seen.contains(&key);
        seen.extend((!own.inherited).then_some(key));
        stays
    });
    changes.reverse();
    changes
}

/// Chooses among a case's steps along one line of commits, newest first.
type Choice = fn(&[Step]) -> Option<Step>;

/// The step since which a case has failed. A commit that lacks the case says nothing either way.
fn break_that_stands(steps: &[Step]) -> Option<Step> {
    let may_fail = |cell: Cell| cell.failing() || cell == Cell::ABSENT;
    let mut oldest = None;
    for step in steps.iter().take_while(|step| may_fail(step.diff.after)) {
        oldest = Some(*step).filter(|_| step.diff.after.failing()).or(oldest);
        if !may_fail(step.diff.before) {
            break;
        }
    }
    oldest
}

fn last_fix(steps: &[Step]) -> Option<Step> {
    let ends_failure =
        |diff: CellDiff| diff.before.failing() && !diff.after.failing() || diff.change() == Some(Change::Fixed);
    steps.iter().copied().find(|step| ends_failure(step.diff))
}

/// The history of one commit.
pub struct Branch<'a> {
    graph: &'a Graph,
    line: CaseSet,
    /// For each merge, the first parents of each branch that it brought.
    merged: HashMap<Commit, Vec<CaseSet>>,
}

impl<'a> Branch<'a> {
    pub fn new(graph: &'a Graph, head: Commit) -> Self {
        Self { graph, line: graph.first_parents(head).collect(), merged: HashMap::new() }
    }

    fn along(line: &CaseSet, steps: &[Step]) -> Vec<Step> {
        steps.iter().copied().filter(|step| line.contains(step.commit)).collect()
    }

    /// The step that a merge has from its branch, or else the step itself.
    fn origin(&mut self, steps: &[Step], step: Step, choose: Choice) -> Step {
        let graph = self.graph;
        let [first, others @ ..] = graph.parents(step.commit) else { return step };
        let brought = |&tip: &Commit| {
            let range = graph.range(*first, tip);
            graph.first_parents(tip).take_while(|commit| range.binary_search(commit).is_ok()).collect()
        };
        let lines = self.merged.entry(step.commit).or_insert_with(|| others.iter().map(brought).collect());
        let is_same = |inner: &Step| {
            let turns = inner.diff.before.failing() != inner.diff.after.failing();
            turns && inner.diff.after.failing() == step.diff.after.failing()
        };
        let inner = lines.iter().filter_map(|line| choose(&Self::along(line, steps))).find(is_same);
        inner.map_or(step, |inner| self.origin(steps, inner, choose))
    }

    /// Where a case that fails began to. The commit is that at which the branch got the step.
    pub fn fails_since(&mut self, steps: &[Step]) -> Option<(Commit, Step)> {
        let step = break_that_stands(&Self::along(&self.line, steps))?;
        Some((step.commit, self.origin(steps, step, break_that_stands)))
    }

    /// Where the last failure among some cases ended, or else where the first of them was first tested.
    pub fn works_since(&mut self, cases: &[&[Step]]) -> Option<Step> {
        let fixes = cases.iter().filter_map(|steps| Some((steps, last_fix(&Self::along(&self.line, steps))?)));
        let fixes: Vec<_> = fixes.collect();
        let newest = fixes.iter().map(|(_, step)| step.commit).max();
        let last = fixes.into_iter().filter(|(_, step)| Some(step.commit) == newest);
        let last = last.map(|(steps, step)| self.origin(steps, step, last_fix)).max_by_key(|step| step.commit);
        let all = cases.iter().flat_map(|steps| steps.iter().copied());
        last.or_else(|| all.filter(|step| self.line.contains(step.commit)).min_by_key(|step| step.commit))
    }
}

#[cfg(test)]
mod tests {
    use opwatch_model::Status;

    use super::*;

    /// 0 to 4 are `main`, 5 and 6 fork from 1, and 7 merges them into `main`.
    fn graph() -> Graph {
        let mut graph = Graph::default();
        for parents in [&[][..], &[0], &[1], &[2], &[3], &[1], &[5], &[4, 6]] {
            graph.push(parents);
        }
        graph
    }

    /// Each step is its commit, with `p` for a pass, `f` for a failure or `-` for no case on each side.
    fn steps(written: &[(Commit, &str)]) -> Vec<Step> {
        let cell = |letter| match letter {
            b'-' => Cell::ABSENT,
            _ => Cell::new(if letter == b'p' { Status::Pass } else { Status::Fail }, None, false, 0, letter.into()),
        };
        let step = |&(commit, sides): &(Commit, &str)| Step {
            commit,
            neighbour: graph().parents(commit).first().copied(),
            diff: CellDiff { case: 0, before: cell(sides.as_bytes()[0]), after: cell(sides.as_bytes()[1]) },
        };
        written.iter().rev().map(step).collect()
    }

    #[test]
    fn a_case_fails_since_the_break_that_stands_on_its_branch() {
        let graph = graph();
        let since = |head, written: &[(Commit, &str)]| {
            let (_, step) = Branch::new(&graph, head).fails_since(&steps(written))?;
            Some((step.commit, step.is_exact(&graph)))
        };
        assert_eq!(since(4, &[(0, "-p"), (1, "pf"), (3, "fg")]), Some((1, true)));
        assert_eq!(since(4, &[(0, "-p"), (1, "pf"), (2, "fp"), (3, "pf")]), Some((3, true)));
        assert_eq!(since(6, &[(0, "-p"), (1, "pf"), (2, "fp"), (3, "pf")]), Some((1, true)));
        assert_eq!(since(4, &[(0, "-p"), (1, "pf"), (2, "f-"), (3, "-f")]), Some((1, true)));
        assert_eq!(since(4, &[(0, "-p"), (1, "p-"), (3, "-f")]), Some((3, false)));
        assert_eq!(since(7, &[(0, "-p"), (5, "pf"), (7, "pf")]), Some((5, true)));
        assert_eq!(since(7, &[(0, "-p"), (5, "pf"), (6, "fp"), (7, "pf")]), Some((7, true)));
    }

    #[test]
    fn an_opcode_works_since_a_fix_on_its_own_branch() {
        let graph = graph();
        let since = |head, written: &[(Commit, &str)]| {
            Branch::new(&graph, head).works_since(&[&steps(written)]).unwrap().commit
        };
        assert_eq!(since(4, &[(0, "-p"), (5, "pf"), (6, "fp")]), 0);
        assert_eq!(since(4, &[(0, "-f"), (2, "fp"), (6, "fp")]), 2);
        assert_eq!(since(7, &[(0, "-f"), (5, "fp"), (7, "fp")]), 5);
    }
}
