//! Everything that the runs of one suite have shown.

mod explanations;
mod flaky;
mod index;
mod reruns;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use self::explanations::Explanations;
pub use self::flaky::{CountedCell, CountedCells, STEADY_COMMITS, as_counted};
use self::index::Index;
pub use self::reruns::{CONFIRM_RUNS, Pair, Proof, RerunResult, Tally};
use super::cell::{CaseId, CaseSet, Cell, CellDiff};
use crate::base::graph::{Commit, Graph};

/// A commit that has outcomes.
#[derive(Clone, Debug)]
pub struct Tested {
    /// The nearest tested first-parent ancestor.
    pub neighbour: Option<Commit>,
    /// The cells of its runs that differ from the neighbour's, by case. Without a neighbour, all of them.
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
    /// The other ways in which a commit gave the same answers, which joins those histories there.
    pub joined: BTreeSet<(Commit, usize)>,
}

impl Evidence {
    /// Whether two commits were built and asked alike, or as good as that.
    pub fn same_tool(&self, old: Commit, new: Commit) -> bool {
        let way = self.earlier_tools.get(&old);
        way == self.earlier_tools.get(&new) || way.is_some_and(|&way| self.joined.contains(&(new, way)))
    }
}

/// Each tested commit's neighbour.
pub fn neighbours(graph: &Graph, tested: &BTreeSet<Commit>) -> BTreeMap<Commit, Option<Commit>> {
    let nearest = |commit| graph.first_parents(commit).skip(1).find(|older| tested.contains(older));
    tested.iter().map(|&commit| (commit, nearest(commit))).collect()
}

/// Where a tested commit sits in the forest that neighbours form.
#[derive(Clone, Copy, Default)]
struct Place {
    neighbour: Option<Commit>,
    root: Commit,
    /// Its number in a depth-first walk. Its descendants take those that follow, up to `end`.
    number: u32,
    end: u32,
}

/// [`Evidence`], indexed so that any case's cell at any tested commit is quick to find.
///
/// It can be changed a commit at a time, and is right again after [`Self::settle`].
#[derive(Default)]
pub struct History {
    pub evidence: Evidence,
    /// By commit.
    places: Vec<Option<Place>>,
    tested: roaring::RoaringBitmap,
    /// Whether the places must be numbered again.
    moved: bool,
    /// The diffs outside the roots.
    index: Index,
    rerun_results: HashMap<Commit, Vec<usize>>,
    /// Every case that has ever been rerun.
    rerun: CaseSet,
    /// The cells and diffs that it gives are those that count under these.
    pub counted_cells: BTreeMap<Commit, CountedCells>,
    /// The cases whose evidence has changed since it was last settled.
    touched: CaseSet,
}

impl History {
    pub fn new(mut evidence: Evidence) -> Self {
        let tested = std::mem::take(&mut evidence.tested);
        let touched = evidence.rerun_results.iter().fold(CaseSet::new(), |cases, own| cases | &own.cases);
        let mut history = Self { evidence, rerun: touched.clone(), touched, ..Self::default() };
        tested.into_iter().for_each(|(commit, tested)| history.set_tested(commit, Some(tested)));
        history.settle();
        history
    }

    /// Gives a commit its outcomes, or takes them away.
    pub fn set_tested(&mut self, commit: Commit, tested: Option<Tested>) {
        self.places.resize(self.places.len().max(commit as usize + 1), None);
        let neighbour = tested.as_ref().map(|own| own.neighbour);
        if self.place(commit).map(|place| place.neighbour) != neighbour {
            self.places[commit as usize] = neighbour.map(|neighbour| Place { neighbour, ..Place::default() });
            self.moved = true;
        }
        if tested.is_some() {
            self.tested.insert(commit)
        } else {
            self.tested.remove(commit)
        };
        let old = self.evidence.tested.remove(&commit);
        let is_same = |(old, new): (&Tested, &Tested)| {
            old.neighbour.is_some() == new.neighbour.is_some() && Arc::ptr_eq(&old.diffs, &new.diffs)
        };
        if !old.as_ref().zip(tested.as_ref()).is_some_and(is_same) {
            old.iter().filter(|old| old.neighbour.is_some()).for_each(|old| self.index.remove(commit, &old.diffs));
            tested.iter().filter(|new| new.neighbour.is_some()).for_each(|new| self.index.add(commit, &new.diffs));
        }
        for own in old.iter().chain(&tested) {
            self.touched.extend(own.diffs.iter().map(|diff| diff.case));
        }
        self.evidence.tested.extend(tested.map(|own| (commit, own)));
    }

    /// Replaces what a commit's reruns, and its runs that disagree, have shown.
    pub fn set_reruns(&mut self, commit: Commit, reruns: &[RerunResult], split: Arc<Split>) {
        let (all, had_any) = (&mut self.evidence.rerun_results, self.rerun_results.contains_key(&commit));
        let old: Vec<RerunResult> =
            if had_any { all.extract_if(.., |own| own.commit == commit).collect() } else { Vec::new() };
        old.iter().chain(reruns).for_each(|own| self.touched |= &own.cases);
        all.extend_from_slice(reruns);
        reruns.iter().for_each(|own| self.rerun |= &own.cases);
        self.touched.extend(split.keys());
        self.evidence.split.remove(&commit);
        self.evidence.split.extend((!split.is_empty()).then_some((commit, split)));
    }

    /// Takes in the changes, and returns the cases that they bear on.
    pub fn settle(&mut self) -> CaseSet {
        if std::mem::take(&mut self.moved) {
            self.number_places();
        }
        self.rerun_results.clear();
        for (index, rerun_result) in self.evidence.rerun_results.iter().enumerate() {
            self.rerun_results.entry(rerun_result.commit).or_default().push(index);
        }
        let mut touched = std::mem::take(&mut self.touched);
        touched.extend(self.counted_cells.values().flat_map(CountedCells::keys));
        touched.extend(self.evidence.split.values().flat_map(|split| split.keys()));
        self.counted_cells.clear();
        self.counted_cells = self.rule(&touched);
        touched
    }

    /// A neighbour comes before the commits that follow it, so two passes number the whole forest.
    fn number_places(&mut self) {
        let mut sizes = vec![1; self.places.len()];
        for (commit, place) in self.places.iter().enumerate().rev() {
            if let Some(neighbour) = place.and_then(|place| place.neighbour) {
                sizes[neighbour as usize] += sizes[commit];
            }
        }
        // From here on, `sizes` holds the next number that is free below each commit that has been passed.
        let mut next_root = 0;
        for commit in 0..self.places.len() {
            let Some(Place { neighbour, .. }) = self.places[commit] else { continue };
            let (size, above) = (sizes[commit], neighbour.and_then(|neighbour| self.place(neighbour)));
            let free = neighbour.map_or(&mut next_root, |neighbour| &mut sizes[neighbour as usize]);
            let number = std::mem::replace(free, *free + size);
            let root = above.map_or(commit as Commit, |above| above.root);
            (self.places[commit], sizes[commit]) =
                (Some(Place { neighbour, root, number, end: number + size }), number + 1);
        }
    }

    fn place(&self, commit: Commit) -> Option<Place> {
        *self.places.get(commit as usize)?
    }

    /// Whether a tested commit is another, or follows it from neighbour to neighbour.
    pub fn follows(&self, new: Commit, old: Commit) -> bool {
        self.place(new).zip(self.place(old)).is_some_and(|(new, old)| (old.number..old.end).contains(&new.number))
    }

    /// The commits at which any of the cases may differ from the neighbour.
    pub fn shifting(&self, cases: &CaseSet) -> roaring::RoaringBitmap {
        let mut commits: CaseSet =
            cases.iter().flat_map(|case| self.index.of(case)).map(|(commit, _)| commit).collect();
        let counted = self.counted_cells.iter().filter(|(_, cells)| cells.keys().any(|&case| cases.contains(case)));
        let counted: CaseSet = counted.map(|(&commit, _)| commit).collect();
        let later = counted.min().into_iter().flat_map(|first| first..self.places.len() as Commit);
        commits.extend(
            later.filter(|&commit| self.neighbour(commit).is_some_and(|neighbour| counted.contains(neighbour))),
        );
        commits | counted
    }

    /// The reruns of any of these cases.
    pub fn reruns_of(&self, cases: &CaseSet) -> impl Iterator<Item = &RerunResult> {
        // Few cases have been rerun, and a smaller set is far quicker to hold against each result.
        let cases = cases & &self.rerun;
        let all = if cases.is_empty() { &[][..] } else { &self.evidence.rerun_results };
        all.iter().filter(move |own| !cases.is_disjoint(&own.cases))
    }

    pub fn tested(&self) -> &roaring::RoaringBitmap {
        &self.tested
    }

    pub fn is_tested(&self, commit: Commit) -> bool {
        self.place(commit).is_some()
    }

    /// The commit if it is tested, or else the nearest of its first parents that is.
    pub fn newest_tested(&self, graph: &Graph, commit: Commit) -> Option<Commit> {
        graph.first_parents(commit).find(|&commit| self.is_tested(commit))
    }

    /// Whether no run of the commit has ended yet, either way.
    pub fn is_untried(&self, commit: Commit) -> bool {
        !self.is_tested(commit) && !self.evidence.not_run.contains(&commit)
    }

    pub fn neighbour(&self, commit: Commit) -> Option<Commit> {
        self.place(commit)?.neighbour
    }

    /// A case's cell at a tested commit.
    pub fn cell(&self, commit: Commit, case: CaseId) -> Cell {
        let Some(place) = self.place(commit) else { return Cell::ABSENT };
        if let Some(counted) = self.counted_cells.get(&commit).and_then(|cells| cells.get(&case)) {
            return counted.counts_as;
        }
        if let Some((_, cell)) = self.index.of(case).find(|&(other, _)| other <= commit && self.follows(commit, other))
        {
            return cell;
        }
        let root = &self.evidence.tested[&place.root].diffs;
        root.binary_search_by_key(&case, |diff| diff.case).map_or(Cell::ABSENT, |at| root[at].after)
    }

    /// The cells that differ from the neighbour's, by case. An untested commit has none.
    pub fn diffs(&self, commit: Commit) -> Arc<[CellDiff]> {
        let Some(tested) = self.evidence.tested.get(&commit) else { return Arc::default() };
        let none = CountedCells::new();
        match [tested.neighbour, Some(commit)].map(|commit| self.counted_cells.get(&commit?)) {
            [None, None] => tested.diffs.clone(),
            [before, after] => as_counted(&tested.diffs, before.unwrap_or(&none), after.unwrap_or(&none)).into(),
        }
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
        if self.neighbour(new) == Some(old) {
            return self.diffs(new);
        }
        let mut touched = CaseSet::new();
        let mut front = BTreeSet::from([old]);
        let toggle = |front: &mut BTreeSet<Commit>, commit| front.insert(commit) || front.remove(&commit);
        toggle(&mut front, new);
        while let Some(commit) = front.pop_last() {
            touched.extend(self.diffs(commit).iter().map(|diff| diff.case));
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
