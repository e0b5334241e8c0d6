//! A made-up repository whose faults are known, and a loop that runs what the planner asks for.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use opwatch_model::plan::{Inputs, Plan, Range, Rules, Task, plan};
use opwatch_model::results::history::{Evidence, History, RerunResult, Tested, neighbours};
use opwatch_model::{CaseSet, Cell, CellDiff, Commit, Difference, Graph, Status};

#[derive(Clone, Debug, Default)]
pub struct Life {
    /// The case is rejected until this commit.
    pub supported: Commit,
    /// Each fault's culprit, and its fix.
    pub faults: Vec<(Commit, Option<Commit>)>,
    /// From this commit on, it fails with this chance.
    pub flaky: Option<(Commit, f64)>,
}

#[derive(Default)]
pub struct World {
    pub graph: Graph,
    pub cases: Vec<Life>,
    pub unbuildable: BTreeSet<Commit>,
    pub irrelevant: BTreeSet<Commit>,
    pub max_builds: Option<u32>,
}

pub struct Bisected {
    pub plan: Plan,
    pub builds: usize,
}

impl World {
    pub fn line(commits: u32) -> Self {
        let mut world = Self::default();
        for commit in 0..commits {
            world.graph.push(commit.checked_sub(1).as_slice());
        }
        world
    }

    /// Several branches that fork from, and merge into, each other. The last commit holds them all.
    pub fn tangled(rng: &mut Rng, commits: u32) -> Self {
        let mut world = Self::line(1);
        let mut tips = vec![0];
        while world.graph.len() < commits {
            let (at, other) = (rng.usize(..tips.len()), rng.usize(..tips.len()));
            match rng.u8(..10) {
                0 if tips.len() < 4 => tips.push(world.graph.push(&[rng.u32(..world.graph.len())])),
                1 | 2 if !world.graph.is_ancestor(tips[other], tips[at]) => {
                    tips[at] = world.graph.push(&[tips[at], tips[other]]);
                    if other > 0 && rng.bool() {
                        tips.remove(other);
                    }
                }
                _ => tips[at] = world.graph.push(&[tips[at]]),
            }
        }
        let head = tips[1..].iter().fold(tips[0], |head, &tip| world.graph.push(&[head, tip]));
        world.graph.push(&[head]);
        world
    }

    pub fn head(&self) -> Commit {
        self.graph.len() - 1
    }

    pub fn cell(&self, rng: &mut Rng, commit: Commit, case: u32) -> Cell {
        let (life, has) = (&self.cases[case as usize], |old| self.graph.is_ancestor(old, commit));
        let failing = |difference, outcome| Cell::new(Status::Fail, Some(difference), false, 0, outcome);
        match life.faults.iter().position(|&(culprit, fix)| has(culprit) && !fix.is_some_and(has)) {
            _ if !has(life.supported) => failing(Difference::Rejected, 1),
            Some(fault) => failing(Difference::WrongBytes, 3 + fault as u16),
            None if life.flaky.is_some_and(|(since, chance)| has(since) && rng.f64() < chance) => {
                failing(Difference::WrongBytes, 2)
            }
            None => Cell::new(Status::Pass, None, false, 0, 0),
        }
    }

    pub fn history(&self, states: &BTreeMap<Commit, Vec<Cell>>, mut evidence: Evidence) -> History {
        for (commit, neighbour) in neighbours(&self.graph, &states.keys().copied().collect()) {
            let diffs = CellDiff::between(neighbour.map_or(&[], |neighbour| &states[&neighbour]), &states[&commit]);
            evidence.tested.insert(commit, Tested { neighbour, diffs: diffs.into(), clean: true });
        }
        History::new(evidence)
    }

    /// Does one of the first `slots` wanted jobs at a time, chosen at random, until none is wanted.
    pub fn bisect(&self, rng: &mut Rng, good: Commit, slots: usize) -> Bisected {
        let (mut states, mut evidence) = (BTreeMap::new(), Evidence::default());
        let ranges = [Range { good, bad: self.head(), only: None, max_builds: self.max_builds }];
        let rules = Rules { follow: Vec::new(), ..Rules::default() };
        for _ in 0..2000 {
            let history = self.history(&states, evidence.clone());
            let (graph, watched, running) = (&self.graph, &CaseSet::new(), &BTreeSet::new());
            let plan = plan(&Inputs {
                graph,
                history: &history,
                rules: &rules,
                heads: &[self.head()],
                watched,
                ranges: &ranges,
                irrelevant: &self.irrelevant,
                running,
                slots,
                only: None,
            });
            if plan.wants.is_empty() {
                return Bisected { plan, builds: states.len() + evidence.not_run.len() };
            }
            let want = &plan.wants[rng.usize(..plan.wants.len().min(slots))];
            match &want.task {
                Task::Run if self.unbuildable.contains(&want.commit) => assert!(evidence.not_run.insert(want.commit)),
                Task::Run => assert!(
                    states
                        .insert(
                            want.commit,
                            (0..self.cases.len() as u32).map(|case| self.cell(rng, want.commit, case)).collect()
                        )
                        .is_none()
                ),
                Task::Repeat { cases, times, before, .. } => {
                    let job = evidence.rerun_results.len() as i64 + 1;
                    for commit in before.iter().map(|before| before.commit).chain([want.commit]) {
                        let (older, cases) = (commit != want.commit, cases.clone());
                        let mut rerun_result = RerunResult {
                            commit,
                            times: *times,
                            cases,
                            job: job.into(),
                            older,
                            ..RerunResult::default()
                        };
                        for case in &rerun_result.cases {
                            let runs = if self.cases[case as usize].flaky.is_some() { *times } else { 1 };
                            let failures = (0..runs).filter(|_| self.cell(rng, commit, case).failing()).count() as u32;
                            rerun_result.failed.extend((failures == runs).then_some(case));
                            rerun_result.mixed.extend((1..runs).contains(&failures).then_some((case, failures)));
                        }
                        evidence.rerun_results.push(rerun_result);
                    }
                }
                other => panic!("nothing here calls for {other:?}"),
            }
        }
        panic!("the planner does not end")
    }
}
