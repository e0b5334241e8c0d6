//! Reruns, which keep a flaky case or a changed machine from steering a probe or blaming a commit.

use std::collections::BTreeMap;

use super::rules::Aspect;
use super::{Earlier, Planner, Span, Stage, Task};
use crate::base::graph::Commit;
use crate::results::cell::{CaseId, CaseSet};
use crate::results::history::{CONFIRM_RUNS, History, Proof};

/// A case steers probes once it has run this often, alike, on the newer side of its change.
pub const SCREEN_RUNS: u32 = 10;
/// A commit made a case flaky when, of this many runs, none fails at its parent...
pub const FLAKY_RUNS: u32 = 200;
/// ...and at least this many fail at the commit.
pub const FLAKY_FAILURES: u32 = 5;
/// The most cases of one commit for which that is measured.
const FLAKY_CASES: usize = 100;

/// What reruns have shown so far, on any commit.
#[derive(Default)]
pub(super) struct Screened {
    failing: CaseSet,
    not_failing: CaseSet,
    unsteady: CaseSet,
}

impl Screened {
    /// A case that has varied somewhere is left out, and so is screened at each commit anew.
    pub fn new(history: &History, only: Option<&CaseSet>) -> Self {
        let (mut screened, proposals) = (Self::default(), &history.evidence.proposals);
        let rerun_results: Vec<_> = only
            .map_or_else(|| history.evidence.rerun_results.iter().collect(), |only| history.reruns_of(only).collect());
        for rerun_result in
            rerun_results.iter().filter(|own| !proposals.contains(own.commit) && own.times + 1 >= SCREEN_RUNS)
        {
            screened.failing |= &rerun_result.failed;
            screened.not_failing |= &rerun_result.cases - &rerun_result.failed;
            screened.unsteady |= &rerun_result.unsteady;
        }
        for varied in
            history.counted_cells.keys().filter(|&&commit| !proposals.contains(commit)).map(|&at| history.aside(at))
        {
            screened.failing -= &varied;
            screened.not_failing -= &varied;
        }
        screened
    }
}

impl Planner<'_> {
    /// Leaves out the cases whose exact output varies, or whose breaks a plan of their own finds.
    pub(super) fn steady(&self, cases: CaseSet, aspect: Aspect) -> CaseSet {
        match aspect {
            Aspect::Exact => cases - &self.screened.unsteady,
            Aspect::Break => cases - &self.taken,
            _ => cases,
        }
    }

    /// Returns the cases that have been rerun, and asks for the rest. A change that is to be blamed
    /// on a commit has its older side rerun later, beside the newer one.
    pub(super) fn screen(&mut self, good: Commit, bad: Commit, cases: CaseSet, aspect: Aspect) -> CaseSet {
        let history = self.history;
        // A change that came with a config that has since been edited may have gone with it.
        if self.active && history.evidence.outdated.contains(&bad) && !history.evidence.same_tool(good, bad) {
            let differs =
                |case| history.pair(good, bad, case, CONFIRM_RUNS - 1).is_some_and(|pair| pair.proof == Proof::Differs);
            if aspect == Aspect::Break && !cases.iter().all(differs) {
                self.want(bad, Task::Run);
                return cases.iter().filter(|&case| differs(case)).collect();
            }
        }
        let mut ready = cases.clone();
        let sides = [bad].into_iter().chain((!aspect.blames()).then_some(good));
        for commit in sides.filter(|commit| !history.evidence.not_repeatable.contains(commit)) {
            let unscreened = |&case: &CaseId| {
                let cell = history.cell(commit, case);
                let screened = if cell.failing() { &self.screened.failing } else { &self.screened.not_failing };
                cell.status().is_some() && !screened.contains(case) && history.reruns(commit, case) + 1 < SCREEN_RUNS
            };
            // Reruns that were enough to confirm the change are never asked for again.
            let settled = |&case: &CaseId| history.pair(good, bad, case, CONFIRM_RUNS - 1).is_some();
            let waiting: CaseSet = cases.iter().filter(unscreened).filter(|case| !settled(case)).collect();
            ready -= &waiting;
            self.repeat(None, commit, &waiting, SCREEN_RUNS - 1);
        }
        ready
    }

    /// Asks for reruns on a commit, beside an older one if that is given.
    pub(super) fn repeat(&mut self, older: Option<Commit>, commit: Commit, cases: &CaseSet, times: u32) {
        let (history, mut by_source) = (self.history, BTreeMap::<_, CaseSet>::new());
        for case in cases.iter().filter(|_| !history.evidence.not_repeatable.contains(&commit)) {
            // A case that was borrowed from a later commit is repeated only by its own plan.
            let source = |commit| history.owner(commit, case).map(|owner| Some(owner).filter(|&owner| owner != commit));
            let before = older.map(|commit| Some(Earlier { commit, from: source(commit)? }));
            if let Some(from) = source(commit).filter(|_| before != Some(None)) {
                by_source.entry((from, before.flatten())).or_default().insert(case);
            }
        }
        for ((from, before), cases) in by_source {
            self.want(commit, Task::Repeat { cases, times, from, before });
        }
    }

    /// Checks a change on clean builds of both its ends, side by side, and sorts its cases by what that shows.
    pub(super) fn confirm(&mut self, span: Span) -> Vec<Span> {
        let (history, evidence, good, bad) = (self.history, &self.history.evidence, span.good, span.bad);
        let unclean: Vec<Commit> = [good, bad].into_iter().filter(|commit| !evidence.tested[commit].clean).collect();
        let stuck = unclean.iter().chain([&bad]).any(|commit| evidence.not_repeatable.contains(commit));
        let sure = if span.candidates.len() == 1 { Stage::Found } else { Stage::Hidden };
        let mut groups: BTreeMap<(Stage, Commit), CaseSet> = BTreeMap::new();
        for case in &span.cases {
            let pair = history.pair(good, bad, case, CONFIRM_RUNS - 1).filter(|_| unclean.is_empty());
            let stage = match pair.map(|pair| pair.proof) {
                Some(Proof::Differs) => sure,
                Some(Proof::Alike) => Stage::Environment,
                None if !stuck => Stage::Confirming,
                _ => Stage::Unconfirmed,
            };
            // Where the case varied, it may already have changed.
            let mut since = good;
            while let Some(earlier) = history.neighbour(since).filter(|_| history.is_aside(since, case))
                && stage == Stage::Unconfirmed
            {
                since = earlier;
            }
            groups.entry((stage, since)).or_default().insert(case);
        }
        if let Some(waiting) = groups.get(&(Stage::Confirming, good)) {
            unclean.iter().for_each(|&commit| self.want(commit, Task::CleanRun));
            if unclean.is_empty() {
                self.repeat(Some(good), bad, waiting, CONFIRM_RUNS - 1);
            }
        }
        // A culprit that some cases have confirmed stays named.
        if groups.contains_key(&(sure, good)) {
            groups.remove(&(Stage::Confirming, good));
            let others = groups.remove(&(Stage::Unconfirmed, good)).unwrap_or_default();
            *groups.entry((sure, good)).or_default() |= others;
        }
        let part = |((stage, since), cases): ((Stage, Commit), CaseSet)| {
            let mut candidates: Vec<Commit> = if since == good { Vec::new() } else { self.graph.range(since, good) };
            candidates.extend(&span.candidates);
            candidates.sort_unstable();
            let stage = if stage == Stage::Confirming && !self.active { Stage::Paused } else { stage };
            Span { good: since, bad, candidates, stage, cases }
        };
        groups.into_iter().map(part).collect()
    }

    /// Where a case began to vary at a commit whose parent is tested, finds out whether that commit
    /// is to blame. This uses only commits that were built for other reasons.
    pub(super) fn made_flaky(&mut self) -> BTreeMap<CaseId, Commit> {
        let history = self.history;
        let mut made = BTreeMap::new();
        for &commit in history.counted_cells.keys().filter(|&&commit| !history.evidence.proposals.contains(commit)) {
            let &[parent] = self.graph.parents(commit) else { continue };
            let began = history.aside(commit) - history.flaky_at(parent);
            let mut unmeasured = CaseSet::new();
            for case in began.iter().filter(|&case| history.cell(parent, case).passing()).take(FLAKY_CASES) {
                match history.pair(parent, commit, case, FLAKY_RUNS) {
                    Some(pair) if pair.older.failures == 0 && pair.newer.failures >= FLAKY_FAILURES => {
                        made.insert(case, commit);
                    }
                    Some(_) => {}
                    None => unmeasured.extend([case]),
                }
            }
            self.focus(commit, u8::MAX);
            self.repeat(Some(parent), commit, &unmeasured, FLAKY_RUNS);
        }
        made
    }
}
