//! Reruns, which keep flaky cases from steering a probe or blaming a commit.

use std::collections::BTreeMap;

use super::rules::Aspect;
use super::{Planner, Stage, Task};
use crate::history::History;
use crate::{CaseId, CaseSet, Commit};

/// A case steers probes once it has run this often, alike, on each side of its change.
pub const SCREEN_RUNS: u32 = 5;
/// Blame needs this many alike on each side.
pub const CONFIRM_RUNS: u32 = 20;
/// A commit made a case flaky when, of this many runs, none fails at its parent...
pub const FLAKY_RUNS: u32 = 200;
/// ...and at least this many fail at the commit.
pub const FLAKY_FAILURES: u32 = 5;

/// What reruns have shown so far, on any commit.
pub(super) struct Screened {
    failing: CaseSet,
    not_failing: CaseSet,
    unsteady: CaseSet,
    flaky: CaseSet,
}

impl Screened {
    pub fn new(history: &History) -> Self {
        let flaky = history.flaky.keys().collect();
        let mut screened =
            Self { failing: CaseSet::new(), not_failing: CaseSet::new(), unsteady: CaseSet::new(), flaky };
        let trials = history.evidence.trials.iter().filter(|trial| !history.evidence.proposals.contains(trial.commit));
        for trial in trials.filter(|trial| trial.times + 1 >= SCREEN_RUNS) {
            screened.failing |= &trial.failed;
            screened.not_failing |= &trial.cases - &trial.failed;
            screened.unsteady |= &trial.unsteady;
        }
        screened
    }
}

impl Planner<'_> {
    /// Leaves out the cases that are known to vary in the way that is being followed, or whose
    /// breaks a plan of their own finds.
    pub(super) fn steady(&self, cases: CaseSet, aspect: Aspect) -> CaseSet {
        let cases = cases - &self.screened.flaky;
        match aspect {
            Aspect::Exact => cases - &self.screened.unsteady,
            Aspect::Break => cases - &self.taken,
            _ => cases,
        }
    }

    /// Returns the cases that have been rerun on each side of their change, and asks for the rest.
    /// Where one commit is already the only candidate, one rerun also serves to confirm it.
    pub(super) fn screen(&mut self, good: Commit, bad: Commit, cases: CaseSet, single: bool) -> CaseSet {
        let history = self.history;
        let mut ready = cases.clone();
        for commit in [good, bad].into_iter().filter(|commit| !history.evidence.not_repeatable.contains(commit)) {
            let unscreened = |&case: &CaseId| {
                let cell = history.cell(commit, case);
                let screened = if cell.failing() { &self.screened.failing } else { &self.screened.not_failing };
                cell.status().is_some() && !screened.contains(case)
            };
            let waiting: CaseSet = cases.iter().filter(unscreened).collect();
            ready -= &waiting;
            let confirms = single && history.evidence.tested[&commit].clean;
            self.repeat(commit, &waiting, if confirms { CONFIRM_RUNS } else { SCREEN_RUNS });
        }
        ready
    }

    /// Asks for what is missing to bring each case to `runs` runs. Returns whether nothing is.
    fn repeat(&mut self, commit: Commit, cases: &CaseSet, runs: u32) -> bool {
        let history = self.history;
        let missing = |case| runs.saturating_sub(history.tally(commit, case).runs);
        let short = |&case: &CaseId| missing(case) > 0 && history.cell(commit, case).status().is_some();
        let cases: CaseSet = cases.iter().filter(short).collect();
        let Some(times) = cases.iter().map(missing).max() else { return true };
        let mut by_source: BTreeMap<Option<Commit>, CaseSet> = BTreeMap::new();
        for case in cases.iter().filter(|_| !history.evidence.not_repeatable.contains(&commit)) {
            // A case that was borrowed from a later commit is repeated only by its own plan.
            if let Some(owner) = history.owner(commit, case) {
                by_source.entry(Some(owner).filter(|&owner| owner != commit)).or_default().insert(case);
            }
        }
        for (from, cases) in by_source {
            self.want(commit, Task::Repeat { cases, times, from });
        }
        false
    }

    /// Checks a change against both its ends, on clean builds.
    pub(super) fn confirm(&mut self, good: Commit, bad: Commit, cases: &CaseSet, candidates: usize) -> Stage {
        let evidence = &self.history.evidence;
        let mut stage = if candidates == 1 { Stage::Found } else { Stage::Hidden };
        for commit in [good, bad] {
            let (clean, stuck) = (evidence.tested[&commit].clean, evidence.not_repeatable.contains(&commit));
            if !clean && !stuck {
                self.want(commit, Task::CleanRun);
            }
            if !clean || !self.repeat(commit, cases, CONFIRM_RUNS) {
                stage = stage.min(if stuck { Stage::Unconfirmed } else { Stage::Confirming });
            }
        }
        if stage == Stage::Confirming && !self.active { Stage::Paused } else { stage }
    }

    /// Where a case first varied at a commit whose parent is tested, finds out whether that commit
    /// is to blame. This uses only builds that were made for other reasons.
    pub(super) fn made_flaky(&mut self) -> BTreeMap<CaseId, Commit> {
        let history = self.history;
        let mut made = BTreeMap::new();
        for (&case, &commit) in &history.flaky {
            let &[parent] = self.graph.parents(commit) else { continue };
            if !history.is_tested(parent) || !history.cell(parent, case).passing() {
                continue;
            }
            self.focus(commit, u8::MAX);
            let cases = CaseSet::from([case]);
            let measured = self.repeat(parent, &cases, FLAKY_RUNS)
                && history.tally(parent, case).failures == 0
                && self.repeat(commit, &cases, FLAKY_RUNS);
            if measured && history.tally(commit, case).failures >= FLAKY_FAILURES {
                made.insert(case, commit);
            }
        }
        made
    }
}
