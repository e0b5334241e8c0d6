//! What running some cases again and again has shown, on one commit or on two side by side.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::History;
use crate::base::graph::Commit;
use crate::base::ids::JobId;
use crate::results::case::Location;
use crate::results::cell::{CaseId, CaseSet, Cell};

/// Some cases, run again and again on one build.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RerunResult {
    pub commit: Commit,
    pub times: u32,
    pub cases: CaseSet,
    /// The cases that failed every time.
    pub failed: CaseSet,
    /// The cases that failed only some of the time, and how often.
    pub mixed: BTreeMap<CaseId, u32>,
    /// The cases whose output was not the same every time.
    pub unsteady: CaseSet,
    /// Reruns of one job ran on one worker, under one toolchain, at one time. Those that were
    /// stored with no job count as one job.
    #[serde(default)]
    pub job: JobId,
    /// It is the older commit of its job's two.
    #[serde(default)]
    pub older: bool,
    /// The cases to which the job's older commit gave the same answer.
    #[serde(default)]
    pub alike: CaseSet,
    /// The cases that timed out at first.
    #[serde(default)]
    pub hung: CaseSet,
    /// For a gate: where the first cases are written at the commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub places: BTreeMap<CaseId, Location>,
    /// The whole suite has been run on the commit again since.
    #[serde(skip)]
    pub superseded: bool,
    /// Its worker has not run the whole suite on the commit.
    #[serde(skip)]
    pub elsewhere: bool,
}

impl RerunResult {
    /// Counts a case's failures again, since its first run, which gave the cell `ran`, is now judged as `now`.
    pub fn recount(&mut self, case: CaseId, ran: Cell, now: Cell) {
        if now.status().is_none() {
            self.cases.remove(case);
            self.failed.remove(case);
            self.mixed.remove(&case);
        } else if self.unsteady.contains(case)
            && (ran.expects_nothing() && !ran.failing() || ran.failing() != now.failing())
        {
            self.failed.remove(case);
            self.mixed.entry(case).or_insert(1);
        } else if self.failed.contains(case) == ran.failing() && ran.failing() != now.failing() {
            self.failed ^= CaseSet::from([case]);
        }
    }
}

/// How often a case ran on one commit, and how often it failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub runs: u32,
    pub failures: u32,
}

impl Tally {
    /// Whether the case failed, if it did the same every time.
    pub fn always_failed(self) -> Option<bool> {
        [0, self.runs].contains(&self.failures).then_some(self.failures > 0)
    }
}

/// One job's reruns of one case on one commit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub job: JobId,
    pub tally: Tally,
    pub older: bool,
    pub alike: bool,
    pub hung: bool,
    pub elsewhere: bool,
    pub superseded: bool,
}

/// One job's reruns of one case on two commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub older: Tally,
    pub newer: Tally,
    pub proof: Proof,
    /// The two gave different answers, or none in time, or the older had its first run on another
    /// worker. If both fail, a break may hide behind that.
    pub masks: bool,
}

/// What a [`Pair`] says of the difference between its commits' first runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// Each commit did every time what it did at first.
    Differs,
    /// Both did the same, so something other than the commits made the difference.
    Alike,
    Varies,
}

impl History {
    /// Oldest first.
    pub(super) fn samples(&self, commit: Commit, case: CaseId) -> Vec<Sample> {
        let rerun_results =
            self.rerun_results.get(&commit).into_iter().flatten().map(|&index| &self.evidence.rerun_results[index]);
        let mut samples: Vec<Sample> = Vec::new();
        for rerun_result in rerun_results.filter(|rerun_result| rerun_result.cases.contains(case)) {
            let all = if rerun_result.failed.contains(case) { rerun_result.times } else { 0 };
            let tally =
                Tally { runs: rerun_result.times, failures: rerun_result.mixed.get(&case).copied().unwrap_or(all) };
            let &RerunResult { job, older, superseded, elsewhere, .. } = rerun_result;
            match samples.last_mut().filter(|last| (last.job, last.superseded) == (job, superseded)) {
                Some(Sample { tally: sum, .. }) => {
                    *sum = Tally { runs: sum.runs + tally.runs, failures: sum.failures + tally.failures }
                }
                None => samples.push(Sample {
                    job,
                    tally,
                    older,
                    alike: rerun_result.alike.contains(case),
                    hung: rerun_result.hung.contains(case),
                    elsewhere,
                    superseded,
                }),
            }
        }
        samples
    }

    /// How often a case has been run again on a commit, since the whole suite last was.
    pub fn reruns(&self, commit: Commit, case: CaseId) -> u32 {
        self.samples(commit, case).iter().filter(|sample| !sample.superseded).map(|sample| sample.tally.runs).sum()
    }

    /// Whether a case passed all of some job's reruns on a commit, before the whole suite was run there again.
    pub fn once_passed(&self, commit: Commit, case: CaseId) -> bool {
        self.samples(commit, case).iter().any(|sample| sample.superseded && sample.tally.failures == 0)
    }

    /// The job that ran a case at least `times` times on both commits: the one that proved them
    /// to differ, or else the latest. One that found them alike no longer counts once the older
    /// commit does again as it did at first.
    pub fn pair(&self, older: Commit, newer: Commit, case: CaseId, times: u32) -> Option<Pair> {
        let at_first = [older, newer].map(|commit| Some(self.cell(commit, case).failing()));
        let [olds, news] = [older, newer].map(|commit| self.samples(commit, case));
        let mut latest = None;
        for ((at, old), new) in olds.iter().enumerate().flat_map(|old| news.iter().map(move |new| (old, new))) {
            if old.job != new.job || old.tally.runs.min(new.tally.runs) < times {
                continue;
            }
            let failed = [old, new].map(|sample| sample.tally.always_failed());
            let proof = match failed {
                _ if failed == at_first && !(new.alike && failed[0] == failed[1]) => Proof::Differs,
                [Some(old), Some(new)] if old == new => Proof::Alike,
                _ => Proof::Varies,
            };
            let (pair, stale) = (
                Pair { older: old.tally, newer: new.tally, proof, masks: !new.alike || new.hung || old.elsewhere },
                old.superseded || new.superseded,
            );
            if proof == Proof::Differs && (new.job != JobId::default() || !stale) {
                return Some(pair);
            }
            let changed_back = |later: &Sample| later.tally.always_failed() == at_first[0] && failed[0] != at_first[0];
            let stands = !stale && (proof != Proof::Alike || !olds[at..].iter().any(changed_back));
            latest = stands.then_some(pair);
        }
        latest
    }
}

/// Blame needs this many alike on each side.
pub const CONFIRM_RUNS: u32 = 20;
