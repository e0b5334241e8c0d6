//! Everything that the runs of one suite, under one setup, have shown.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::{CaseId, CaseSet, Cell, Commit, Graph, Shift};

/// A commit that has outcomes.
#[derive(Clone, Debug)]
pub struct Tested {
    /// The nearest tested first-parent ancestor.
    pub neighbour: Option<Commit>,
    /// The cells that differ from the neighbour's, by case. Without a neighbour, all of them.
    pub shifts: Arc<[Shift]>,
    /// Built from a fresh checkout, not incrementally.
    pub clean: bool,
}

/// Some cases, run again and again on one build.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Trial {
    pub commit: Commit,
    pub times: u32,
    pub cases: CaseSet,
    /// The cases that failed every time.
    pub failed: CaseSet,
    /// The cases that failed only some of the time, and how often.
    pub mixed: BTreeMap<CaseId, u32>,
    /// The cases whose output was not the same every time.
    pub unsteady: CaseSet,
}

/// How often a case ran on one commit, and how often it failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub runs: u32,
    pub failures: u32,
}

/// The facts that a [`History`] is made from.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub tested: BTreeMap<Commit, Tested>,
    /// Commits whose run did not happen, mostly because they don't build.
    pub not_run: BTreeSet<Commit>,
    pub trials: Vec<Trial>,
    /// Commits on which a rerun, or a clean build, could not be done.
    pub not_repeatable: BTreeSet<Commit>,
    /// Cases already asked for from an earlier commit's corpus.
    pub borrowed: BTreeMap<Commit, CaseSet>,
}

/// Each tested commit's neighbour.
pub fn neighbours(graph: &Graph, tested: &BTreeSet<Commit>) -> BTreeMap<Commit, Option<Commit>> {
    let nearest = |commit| graph.first_parents(commit).skip(1).find(|older| tested.contains(older));
    tested.iter().map(|&commit| (commit, nearest(commit))).collect()
}

/// Where a tested commit sits in the forest that neighbours form.
#[derive(Clone, Copy)]
struct Place {
    root: Commit,
    /// Its number in a depth-first walk. Its descendants take the numbers up to `end`.
    start: u32,
    end: u32,
}

/// [`Evidence`], indexed so that any case's cell at any tested commit is quick to find.
pub struct History {
    pub evidence: Evidence,
    places: HashMap<Commit, Place>,
    /// Each case's shifts outside the roots, in depth-first order.
    shifts: HashMap<CaseId, Vec<(Place, Cell)>>,
    trials: HashMap<Commit, Vec<usize>>,
    /// The cases that varied on one build, and the oldest commit at which each did.
    pub flaky: BTreeMap<CaseId, Commit>,
}

impl History {
    pub fn new(evidence: Evidence) -> Self {
        let mut sizes: HashMap<Commit, u32> = HashMap::new();
        for (&commit, tested) in evidence.tested.iter().rev() {
            let size = *sizes.entry(commit).and_modify(|size| *size += 1).or_insert(1);
            if let Some(neighbour) = tested.neighbour {
                *sizes.entry(neighbour).or_default() += size;
            }
        }
        let mut places: HashMap<Commit, Place> = HashMap::new();
        let mut next_free: HashMap<Option<Commit>, u32> = HashMap::new();
        let mut shifts: HashMap<CaseId, Vec<(Place, Cell)>> = HashMap::new();
        let mut flaky = BTreeMap::new();
        for (&commit, tested) in &evidence.tested {
            let free = next_free.entry(tested.neighbour).or_default();
            let root = tested.neighbour.map_or(commit, |neighbour| places[&neighbour].root);
            let place = Place { root, start: *free, end: *free + sizes[&commit] };
            *free = place.end;
            next_free.insert(Some(commit), place.start + 1);
            places.insert(commit, place);
            for shift in tested.shifts.iter() {
                if tested.neighbour.is_some() {
                    shifts.entry(shift.case).or_default().push((place, shift.after));
                }
                if shift.after == Cell::FLAKY {
                    flaky.entry(shift.case).or_insert(commit);
                }
            }
        }
        shifts.values_mut().for_each(|list| list.sort_by_key(|(place, _)| place.start));
        let mut trials: HashMap<Commit, Vec<usize>> = HashMap::new();
        for (index, trial) in evidence.trials.iter().enumerate() {
            trials.entry(trial.commit).or_default().push(index);
        }
        let mut history = Self { evidence, places, shifts, trials, flaky: BTreeMap::new() };
        for trial in history.evidence.trials.iter().filter(|trial| history.is_tested(trial.commit)) {
            let disagrees = |&case: &CaseId| {
                trial.mixed.contains_key(&case)
                    || trial.failed.contains(case) != history.cell(trial.commit, case).failing()
            };
            for case in trial.cases.iter().filter(disagrees) {
                let oldest = flaky.entry(case).or_insert(trial.commit);
                *oldest = trial.commit.min(*oldest);
            }
        }
        history.flaky = flaky;
        history
    }

    pub fn is_tested(&self, commit: Commit) -> bool {
        self.evidence.tested.contains_key(&commit)
    }

    /// Whether no run of the commit has ended yet, either way.
    pub fn is_untried(&self, commit: Commit) -> bool {
        !self.is_tested(commit) && !self.evidence.not_run.contains(&commit)
    }

    pub fn neighbour(&self, commit: Commit) -> Option<Commit> {
        self.evidence.tested.get(&commit)?.neighbour
    }

    /// A case's cell at a tested commit.
    pub fn cell(&self, commit: Commit, case: CaseId) -> Cell {
        let Some(place) = self.places.get(&commit) else { return Cell::ABSENT };
        let list = self.shifts.get(&case).map_or(&[][..], Vec::as_slice);
        let earlier = &list[..list.partition_point(|(other, _)| other.start <= place.start)];
        if let Some((_, cell)) = earlier.iter().rev().find(|(other, _)| place.start < other.end) {
            return *cell;
        }
        let root = &self.evidence.tested[&place.root].shifts;
        root.binary_search_by_key(&case, |shift| shift.case).map_or(Cell::ABSENT, |at| root[at].after)
    }

    /// The nearest commit, from this one back, whose own corpus has the case.
    pub fn owner(&self, commit: Commit, case: CaseId) -> Option<Commit> {
        let owns = |cell: Cell| cell.status().is_some() && !cell.borrowed();
        std::iter::successors(Some(commit), |&commit| self.neighbour(commit))
            .find(|&commit| owns(self.cell(commit, case)))
    }

    /// The cells that differ between any two tested commits, by case.
    pub fn between(&self, old: Commit, new: Commit) -> Arc<[Shift]> {
        let tested = &self.evidence.tested;
        if tested[&new].neighbour == Some(old) {
            return tested[&new].shifts.clone();
        }
        let mut touched = CaseSet::new();
        let mut front = BTreeSet::from([old]);
        let toggle = |front: &mut BTreeSet<Commit>, commit| front.insert(commit) || front.remove(&commit);
        toggle(&mut front, new);
        while let Some(commit) = front.pop_last() {
            touched.extend(tested[&commit].shifts.iter().map(|shift| shift.case));
            tested[&commit].neighbour.map(|neighbour| toggle(&mut front, neighbour));
        }
        let shift = |case| Shift { case, before: self.cell(old, case), after: self.cell(new, case) };
        touched.iter().map(shift).filter(|shift| shift.before != shift.after).collect()
    }

    /// Whether the commit is a merge, and another of its parents already shows this cell.
    pub fn inherited(&self, graph: &Graph, commit: Commit, shift: Shift) -> bool {
        let mut others = graph.parents(commit).iter().skip(1);
        others.any(|&parent| self.is_tested(parent) && self.cell(parent, shift.case) == shift.after)
    }

    /// All runs of a case on a tested commit, the first included.
    pub fn tally(&self, commit: Commit, case: CaseId) -> Tally {
        let mut tally = Tally { runs: 1, failures: self.cell(commit, case).failing().into() };
        let trials = self.trials.get(&commit).into_iter().flatten().map(|&index| &self.evidence.trials[index]);
        for trial in trials.filter(|trial| trial.cases.contains(case)) {
            tally.runs += trial.times;
            tally.failures += match trial.mixed.get(&case) {
                Some(failures) => *failures,
                None if trial.failed.contains(case) => trial.times,
                None => 0,
            };
        }
        tally
    }
}
