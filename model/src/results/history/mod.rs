//! Everything that the runs of one suite have shown.

mod explanations;
mod flaky;
mod reruns;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use self::explanations::Explanations;
pub use self::flaky::{CountedCell, CountedCells, STEADY_COMMITS, as_counted};
pub use self::reruns::{CONFIRM_RUNS, Pair, Proof, RerunResult, Tally};
use super::cell::{CaseId, CaseSet, Cell, CellDiff};
use crate::base::graph::{Commit, Graph};

/// A commit that has outcomes.
#[derive(Clone, Debug)]
pub struct Tested {
    /// The nearest tested first-parent ancestor.
    pub neighbour: Option<Commit>,
    /// The cells that differ from the neighbour's, by case. Without a neighbour, all of them.
    pub diffs: Arc<[CellDiff]>,
    /// Built from a fresh checkout, not incrementally.
    pub clean: bool,
}

/// The cases on which one commit's runs of the whole suite disagree, each with a cell that does not
/// fail and one that does.
pub type Split = BTreeMap<CaseId, [Cell; 2]>;

/// The facts that a [`History`] is made from.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub tested: BTreeMap<Commit, Tested>,
    /// Commits whose run did not happen, mostly because they don't build.
    pub not_run: BTreeSet<Commit>,
    pub rerun_results: Vec<RerunResult>,
    pub split: BTreeMap<Commit, Arc<Split>>,
    pub explanations: Explanations,
    /// Commits on which a rerun, or a clean build, could not be done.
    pub not_repeatable: BTreeSet<Commit>,
    /// Cases already asked for from an earlier commit's corpus.
    pub borrowed: BTreeMap<Commit, CaseSet>,
    /// Commits that only a request holds. What they show says nothing of any branch.
    pub proposals: roaring::RoaringBitmap,
    /// The commits that were built or asked in another way than the config now says, with a number for each way.
    pub earlier_tools: BTreeMap<Commit, usize>,
    /// Those of them that have yet to be tried in today's way.
    pub outdated: BTreeSet<Commit>,
}

impl Evidence {
    /// Whether two commits were built and asked alike.
    pub fn same_tool(&self, old: Commit, new: Commit) -> bool {
        self.earlier_tools.get(&old) == self.earlier_tools.get(&new)
    }
}

/// Each tested commit's neighbour.
pub fn neighbours(graph: &Graph, tested: &BTreeSet<Commit>) -> BTreeMap<Commit, Option<Commit>> {
    let nearest = |commit| graph.first_parents(commit).skip(1).find(|older| tested.contains(older));
    tested.iter().map(|&commit| (commit, nearest(commit))).collect()
}

/// Where a tested commit sits in the forest that neighbours form.
#[derive(Clone, Copy)]
struct Place {
    commit: Commit,
    neighbour: Option<Commit>,
    root: Commit,
    /// Its descendants follow it in a depth-first walk, and take the numbers up to this.
    end: u32,
}

const UNTESTED: u32 = u32::MAX;

/// [`Evidence`], indexed so that any case's cell at any tested commit is quick to find.
pub struct History {
    pub evidence: Evidence,
    /// The tested commits in the order of a depth-first walk, and each commit's number in it.
    places: Vec<Place>,
    numbers: Vec<u32>,
    /// The diffs outside the roots, as a commit's number and its cell, by case and then by number.
    diffs: Vec<(u32, Cell)>,
    /// Where each case's diffs start. They end where the next case's do.
    starts: Vec<u32>,
    rerun_results: HashMap<Commit, Vec<usize>>,
    /// The cells and diffs are those that count under these.
    pub counted_cells: BTreeMap<Commit, CountedCells>,
}

fn walk(tested: &BTreeMap<Commit, Tested>) -> (Vec<Place>, Vec<u32>) {
    let mut children: HashMap<Option<Commit>, Vec<Commit>> = HashMap::new();
    tested.iter().for_each(|(&commit, tested)| children.entry(tested.neighbour).or_default().push(commit));
    let mut numbers = vec![UNTESTED; tested.last_key_value().map_or(0, |(&last, _)| last as usize + 1)];
    let (mut places, mut stack) = (Vec::<Place>::new(), children.remove(&None).unwrap_or_default());
    while let Some(commit) = stack.pop() {
        let neighbour = tested[&commit].neighbour;
        let root = neighbour.map_or(commit, |neighbour| places[numbers[neighbour as usize] as usize].root);
        numbers[commit as usize] = places.len() as u32;
        places.push(Place { commit, neighbour, root, end: places.len() as u32 + 1 });
        stack.extend(children.remove(&Some(commit)).unwrap_or_default());
    }
    for at in (0..places.len()).rev() {
        if let Some(above) = places[at].neighbour.map(|neighbour| numbers[neighbour as usize] as usize) {
            places[above].end = places[above].end.max(places[at].end);
        }
    }
    (places, numbers)
}

/// A counting sort of the diffs outside the roots, by case.
fn index(tested: &BTreeMap<Commit, Tested>, places: &[Place]) -> (Vec<(u32, Cell)>, Vec<u32>) {
    let inner = places.iter().zip(0..places.len() as u32).filter(|(place, _)| place.neighbour.is_some());
    let lists: Vec<(u32, &[CellDiff])> = inner.map(|(place, number)| (number, &*tested[&place.commit].diffs)).collect();
    let cases = lists.iter().filter_map(|(_, diffs)| Some(diffs.last()?.case + 1)).max().unwrap_or(0);
    let mut starts = vec![0; cases as usize + 1];
    lists.iter().flat_map(|(_, diffs)| *diffs).for_each(|diff| starts[diff.case as usize] += 1);
    for case in 1..starts.len() {
        starts[case] += starts[case - 1];
    }
    let mut sorted = vec![(0, Cell::ABSENT); starts[cases as usize] as usize];
    for (number, diffs) in lists.into_iter().rev() {
        for diff in diffs {
            starts[diff.case as usize] -= 1;
            sorted[starts[diff.case as usize] as usize] = (number, diff.after);
        }
    }
    (sorted, starts)
}

impl History {
    pub fn new(evidence: Evidence) -> Self {
        let (places, numbers) = walk(&evidence.tested);
        let (diffs, starts) = index(&evidence.tested, &places);
        let mut rerun_results: HashMap<Commit, Vec<usize>> = HashMap::new();
        for (index, rerun_result) in evidence.rerun_results.iter().enumerate() {
            rerun_results.entry(rerun_result.commit).or_default().push(index);
        }
        let mut history =
            Self { evidence, places, numbers, diffs, starts, rerun_results, counted_cells: BTreeMap::new() };
        history.counted_cells = history.rule();
        if !history.counted_cells.is_empty() {
            let none = CountedCells::new();
            let at =
                |commit: Option<Commit>| commit.and_then(|commit| history.counted_cells.get(&commit)).unwrap_or(&none);
            for (&commit, tested) in &mut history.evidence.tested {
                let (before, after) = (at(tested.neighbour), at(Some(commit)));
                if !before.is_empty() || !after.is_empty() {
                    tested.diffs = as_counted(&tested.diffs, before, after).into();
                }
            }
            (history.diffs, history.starts) = index(&history.evidence.tested, &history.places);
        }
        history
    }

    fn number(&self, commit: Commit) -> Option<u32> {
        self.numbers.get(commit as usize).copied().filter(|&number| number != UNTESTED)
    }

    fn diffs_of(&self, case: CaseId) -> &[(u32, Cell)] {
        let bounds = self.starts.get(case as usize..case as usize + 2);
        bounds.map_or(&[], |bounds| &self.diffs[bounds[0] as usize..bounds[1] as usize])
    }

    /// The commits at which any of the cases differs from the neighbour.
    pub fn shifting(&self, cases: &CaseSet) -> roaring::RoaringBitmap {
        let diffs = cases.iter().flat_map(|case| self.diffs_of(case));
        diffs.map(|(number, _)| self.places[*number as usize].commit).collect()
    }

    pub fn is_tested(&self, commit: Commit) -> bool {
        self.number(commit).is_some()
    }

    /// Whether no run of the commit has ended yet, either way.
    pub fn is_untried(&self, commit: Commit) -> bool {
        !self.is_tested(commit) && !self.evidence.not_run.contains(&commit)
    }

    pub fn neighbour(&self, commit: Commit) -> Option<Commit> {
        self.places[self.number(commit)? as usize].neighbour
    }

    /// A case's cell at a tested commit.
    pub fn cell(&self, commit: Commit, case: CaseId) -> Cell {
        let Some(number) = self.number(commit) else { return Cell::ABSENT };
        let list = self.diffs_of(case);
        let earlier = &list[..list.partition_point(|(other, _)| *other <= number)];
        if let Some((_, cell)) = earlier.iter().rev().find(|(other, _)| number < self.places[*other as usize].end) {
            return *cell;
        }
        let root = &self.evidence.tested[&self.places[number as usize].root].diffs;
        root.binary_search_by_key(&case, |diff| diff.case).map_or(Cell::ABSENT, |at| root[at].after)
    }

    /// The nearest commit, from this one back, whose own corpus has the case.
    pub fn owner(&self, commit: Commit, case: CaseId) -> Option<Commit> {
        let owns = |cell: Cell| cell.status().is_some() && !cell.borrowed();
        std::iter::successors(Some(commit), |&commit| self.neighbour(commit))
            .find(|&commit| owns(self.cell(commit, case)))
    }

    /// The cells that differ between any two tested commits, by case.
    pub fn between(&self, old: Commit, new: Commit) -> Arc<[CellDiff]> {
        let tested = &self.evidence.tested;
        if tested[&new].neighbour == Some(old) {
            return tested[&new].diffs.clone();
        }
        let mut touched = CaseSet::new();
        let mut front = BTreeSet::from([old]);
        let toggle = |front: &mut BTreeSet<Commit>, commit| front.insert(commit) || front.remove(&commit);
        toggle(&mut front, new);
        while let Some(commit) = front.pop_last() {
            touched.extend(tested[&commit].diffs.iter().map(|diff| diff.case));
            tested[&commit].neighbour.map(|neighbour| toggle(&mut front, neighbour));
        }
        let diff = |case| CellDiff { case, before: self.cell(old, case), after: self.cell(new, case) };
        touched.iter().map(diff).filter(|diff| diff.before != diff.after).collect()
    }

    /// Whether the commit is a merge, and another of its parents already shows this cell.
    pub fn inherited(&self, graph: &Graph, commit: Commit, diff: CellDiff) -> bool {
        let mut others = graph.parents(commit).iter().skip(1);
        others.any(|&parent| self.is_tested(parent) && self.cell(parent, diff.case) == diff.after)
    }
}
