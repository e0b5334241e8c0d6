//! What counts for a case at a commit whose runs disagree.
//!
//! The case is set aside there, and there alone: it counts as unchanged since the commit before.
//! Reruns that were enough to confirm a culprit stand, whatever later runs show.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::reruns::Sample;
use super::{CONFIRM_RUNS, History};
use crate::base::graph::Commit;
use crate::base::ids::JobId;
use crate::results::cell::{CaseId, CaseSet, Cell, CellDiff};

/// A case is no longer called flaky once it has been steady at this many tested commits.
pub const STEADY_COMMITS: usize = 10;

/// What counts for a case whose runs at one commit disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountedCell {
    /// What the runs of the whole suite gave.
    pub ran: Cell,
    pub counts_as: Cell,
    /// It is set aside as flaky, and `counts_as` is only assumed.
    pub aside: bool,
}

/// One commit's.
pub type CountedCells = BTreeMap<CaseId, CountedCell>;

/// The diffs between two commits' runs, as they count under the counted cells at each.
pub fn as_counted(diffs: &[CellDiff], before: &CountedCells, after: &CountedCells) -> Vec<CellDiff> {
    let unmoved = |(&case, counted_cell): (&CaseId, &CountedCell)| {
        (case, CellDiff { case, before: counted_cell.ran, after: counted_cell.ran })
    };
    let mut ruled: BTreeMap<CaseId, CellDiff> = before.iter().chain(after).map(unmoved).collect();
    let mut counted = Vec::with_capacity(diffs.len());
    for &diff in diffs {
        match ruled.get_mut(&diff.case) {
            Some(place) => *place = diff,
            None => counted.push(diff),
        }
    }
    for (case, ran) in ruled {
        let counts = |counted_cells: &CountedCells, cell| {
            counted_cells.get(&case).map_or(cell, |counted_cell| counted_cell.counts_as)
        };
        let diff = CellDiff { case, before: counts(before, ran.before), after: counts(after, ran.after) };
        counted.extend((diff.before != diff.after).then_some(diff));
    }
    counted.sort_by_key(|diff| diff.case);
    counted
}

impl History {
    /// The counted cells of some cases, at every commit. It is called while the cells are still those that ran.
    pub(super) fn rule(&self, cases: &CaseSet) -> BTreeMap<Commit, CountedCells> {
        let evidence = &self.evidence;
        let mut contested: BTreeMap<Commit, CaseSet> =
            evidence.split.iter().map(|(&commit, split)| (commit, split.keys().collect())).collect();
        let mut jobs: HashMap<JobId, BTreeSet<Commit>> = HashMap::new();
        for rerun_result in self.reruns_of(cases).filter(|own| self.is_tested(own.commit)) {
            let disagrees = |&case: &CaseId| {
                rerun_result.mixed.contains_key(&case)
                    || rerun_result.failed.contains(case) != self.cell(rerun_result.commit, case).failing()
            };
            contested
                .entry(rerun_result.commit)
                .or_default()
                .extend((&rerun_result.cases & cases).iter().filter(disagrees));
            jobs.entry(rerun_result.job)
                .or_default()
                .extend((rerun_result.job != JobId::default()).then_some(rerun_result.commit));
        }
        let mut counted_cells: BTreeMap<Commit, CountedCells> = BTreeMap::new();
        for (commit, case) in contested.iter().flat_map(|(&commit, cases)| cases.iter().map(move |case| (commit, case)))
        {
            let ran = self.cell(commit, case);
            let cells = evidence.split.get(&commit).and_then(|split| split.get(&case)).copied().unwrap_or([ran; 2]);
            let samples = self.samples(commit, case);
            let proved = |sample: &Sample| {
                let others = jobs[&sample.job].iter().filter(|&&other| other != commit);
                others.flat_map(|&other| self.samples(other, case)).any(|other| {
                    other.job == sample.job
                        && other.tally.always_failed() == sample.tally.always_failed().map(|own| !own)
                })
            };
            let settles = |sample: &Sample| {
                let stands = proved(sample) || sample.job == JobId::default() && !sample.superseded;
                sample.tally.always_failed().filter(|_| stands && sample.tally.runs + 1 >= CONFIRM_RUNS)
            };
            let settled = samples.iter().find_map(settles);
            // Where both commits of a job do alike, the older one only shows that the machine has changed.
            let varies = |sample: &Sample| match sample.tally.always_failed() {
                _ if sample.superseded => false,
                Some(failed) => failed != ran.failing() && (!sample.older || proved(sample)),
                None => true,
            };
            let counted_cell = match cells.into_iter().find(|cell| Some(cell.failing()) == settled) {
                Some(cell) if cell != ran => CountedCell { ran, counts_as: cell, aside: false },
                None if ran == Cell::FLAKY || ran != Cell::ABSENT && samples.iter().any(varies) => {
                    let earlier = self.neighbour(commit).map_or(Cell::ABSENT, |neighbour| {
                        let ruled = counted_cells.get(&neighbour).and_then(|counted_cells| counted_cells.get(&case));
                        ruled.map_or_else(|| self.cell(neighbour, case), |counted_cell| counted_cell.counts_as)
                    });
                    let earlier = if settled == Some(false) && earlier.failing() { Cell::ABSENT } else { earlier };
                    CountedCell { ran, counts_as: cells[0].assumed_from(earlier), aside: true }
                }
                _ => continue,
            };
            counted_cells.entry(commit).or_default().insert(case, counted_cell);
        }
        counted_cells
    }

    pub fn is_aside(&self, commit: Commit, case: CaseId) -> bool {
        self.counted_cells
            .get(&commit)
            .and_then(|counted_cells| counted_cells.get(&case))
            .is_some_and(|counted_cell| counted_cell.aside)
    }

    /// The cases that are set aside at a commit.
    pub fn aside(&self, commit: Commit) -> CaseSet {
        let counted_cells = self.counted_cells.get(&commit).into_iter().flatten();
        counted_cells.filter(|(_, counted_cell)| counted_cell.aside).map(|(&case, _)| case).collect()
    }

    /// A tested commit and those before it, for as long as flakiness there is remembered.
    pub fn recent(&self, commit: Commit) -> impl Iterator<Item = Commit> {
        std::iter::successors(Some(commit), |&commit| self.neighbour(commit)).take(STEADY_COMMITS)
    }

    /// The cases that are called flaky at a tested commit.
    pub fn flaky_at(&self, commit: Commit) -> CaseSet {
        self.recent(commit).fold(CaseSet::new(), |cases, commit| cases | self.aside(commit))
    }
}
