//! What counts for a case at a commit whose runs disagree.
//!
//! The case is set aside there, and there alone: it counts as unchanged since the commit before.
//! Reruns that were enough to confirm a culprit stand, whatever later runs show.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::reruns::Sample;
use super::{CONFIRM_RUNS, History};
use crate::base::graph::Commit;
use crate::results::cell::{CaseId, CaseSet, Cell, Shift};

/// A case is no longer called flaky once it has been steady at this many tested commits.
pub const STEADY_COMMITS: usize = 10;

/// What counts for a case whose runs at one commit disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ruling {
    /// What the runs of the whole suite gave.
    pub ran: Cell,
    pub counts_as: Cell,
    /// It is set aside as flaky, and `counts_as` is only assumed.
    pub aside: bool,
}

/// One commit's.
pub type Rulings = BTreeMap<CaseId, Ruling>;

/// The shifts between two commits' runs, as they count under the rulings at each.
pub fn overrule(shifts: &[Shift], before: &Rulings, after: &Rulings) -> Vec<Shift> {
    let unmoved = |(&case, ruling): (&CaseId, &Ruling)| (case, Shift { case, before: ruling.ran, after: ruling.ran });
    let mut ruled: BTreeMap<CaseId, Shift> = before.iter().chain(after).map(unmoved).collect();
    let mut counted = Vec::with_capacity(shifts.len());
    for &shift in shifts {
        match ruled.get_mut(&shift.case) {
            Some(place) => *place = shift,
            None => counted.push(shift),
        }
    }
    for (case, ran) in ruled {
        let counts = |rulings: &Rulings, cell| rulings.get(&case).map_or(cell, |ruling| ruling.counts_as);
        let shift = Shift { case, before: counts(before, ran.before), after: counts(after, ran.after) };
        counted.extend((shift.before != shift.after).then_some(shift));
    }
    counted.sort_by_key(|shift| shift.case);
    counted
}

impl History {
    /// The rulings at every commit. It is called while the cells are still those that ran.
    pub(super) fn rule(&self) -> BTreeMap<Commit, Rulings> {
        let evidence = &self.evidence;
        let mut contested: BTreeMap<Commit, CaseSet> =
            evidence.split.iter().map(|(&commit, split)| (commit, split.keys().collect())).collect();
        let mut jobs: HashMap<i64, BTreeSet<Commit>> = HashMap::new();
        for trial in evidence.trials.iter().filter(|trial| self.is_tested(trial.commit)) {
            let disagrees = |&case: &CaseId| {
                trial.mixed.contains_key(&case)
                    || trial.failed.contains(case) != self.cell(trial.commit, case).failing()
            };
            contested.entry(trial.commit).or_default().extend(trial.cases.iter().filter(disagrees));
            jobs.entry(trial.job).or_default().extend((trial.job != 0).then_some(trial.commit));
        }
        let mut rulings: BTreeMap<Commit, Rulings> = BTreeMap::new();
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
                let stands = proved(sample) || sample.job == 0 && !sample.superseded;
                sample.tally.always_failed().filter(|_| stands && sample.tally.runs + 1 >= CONFIRM_RUNS)
            };
            let settled = samples.iter().find_map(settles);
            // Where both commits of a job do alike, the older one only shows that the machine has changed.
            let varies = |sample: &Sample| match sample.tally.always_failed() {
                _ if sample.superseded => false,
                Some(failed) => failed != ran.failing() && (!sample.older || proved(sample)),
                None => true,
            };
            let ruling = match cells.into_iter().find(|cell| Some(cell.failing()) == settled) {
                Some(cell) if cell != ran => Ruling { ran, counts_as: cell, aside: false },
                None if ran == Cell::FLAKY || ran != Cell::ABSENT && samples.iter().any(varies) => {
                    let earlier = self.neighbour(commit).map_or(Cell::ABSENT, |neighbour| {
                        let ruled = rulings.get(&neighbour).and_then(|rulings| rulings.get(&case));
                        ruled.map_or_else(|| self.cell(neighbour, case), |ruling| ruling.counts_as)
                    });
                    let earlier = if settled == Some(false) && earlier.failing() { Cell::ABSENT } else { earlier };
                    Ruling { ran, counts_as: cells[0].assumed_from(earlier), aside: true }
                }
                _ => continue,
            };
            rulings.entry(commit).or_default().insert(case, ruling);
        }
        rulings
    }

    pub fn is_aside(&self, commit: Commit, case: CaseId) -> bool {
        self.rulings.get(&commit).and_then(|rulings| rulings.get(&case)).is_some_and(|ruling| ruling.aside)
    }

    /// The cases that are set aside at a commit.
    pub fn aside(&self, commit: Commit) -> CaseSet {
        let rulings = self.rulings.get(&commit).into_iter().flatten();
        rulings.filter(|(_, ruling)| ruling.aside).map(|(&case, _)| case).collect()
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
