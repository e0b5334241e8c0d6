//! A branch that grows while its machine stalls, and has its tools changed and put back.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use opwatch_model::findings::gate::{BaseTest, Sides, classify};
use opwatch_model::plan::{Inputs, Plan, Rules, Stage, Task, plan};
use opwatch_model::results::history::{Evidence, History, RerunResult, STEADY_COMMITS};
use opwatch_model::{CaseSet, Cell, Commit, Difference, Status};

use crate::world::{Life, World};

/// A world's first commits, as far as they have been pushed and run.
struct Branch<'a> {
    world: &'a World,
    rng: Rng,
    states: BTreeMap<Commit, Vec<Cell>>,
    evidence: Evidence,
    /// The cases that the machine's tools break, at any commit.
    spoilt: CaseSet,
}

impl<'a> Branch<'a> {
    fn new(world: &'a World, seed: u64) -> Self {
        let (states, evidence, spoilt) = Default::default();
        Self { world, rng: Rng::with_seed(seed), states, evidence, spoilt }
    }

    fn cell(&mut self, commit: Commit, case: u32) -> Cell {
        let spoilt = Cell::new(Status::Fail, Some(Difference::WrongBytes), false, 0, 3);
        if self.spoilt.contains(case) { spoilt } else { self.world.cell(&mut self.rng, commit, case) }
    }

    /// Runs a commit, in which the `stalled` cases time out.
    fn run(&mut self, commit: Commit, stalled: &CaseSet) {
        let timeout = Cell::new(Status::Timeout, Some(Difference::Timeout), false, 0, 9);
        let cases = 0..self.world.cases.len() as u32;
        let cells = cases.map(|case| if stalled.contains(case) { timeout } else { self.cell(commit, case) }).collect();
        self.states.insert(commit, cells);
    }

    fn perform(&mut self, newer: Commit, task: Task) {
        let Task::Repeat { cases, times, before, .. } = task else { return self.run(newer, &CaseSet::new()) };
        let job = self.evidence.rerun_results.len() as i64 + 1;
        for commit in before.iter().map(|before| before.commit).chain([newer]) {
            let failed = cases.iter().filter(|&case| self.cell(commit, case).failing()).collect();
            let (cases, older) = (cases.clone(), commit != newer);
            self.evidence.rerun_results.push(RerunResult {
                commit,
                times,
                cases,
                failed,
                job: job.into(),
                older,
                ..RerunResult::default()
            });
        }
    }

    fn history(&self) -> History {
        self.world.history(&self.states, self.evidence.clone())
    }

    /// Does what the planner wants until it wants nothing.
    fn settle(&mut self, head: Commit) -> Plan {
        let (graph, watched, none) = (&self.world.graph, &(0..=head).collect(), &BTreeSet::new());
        for _ in 0..1000 {
            let (history, rules, heads) = (&self.history(), &Rules::default(), &[head]);
            let plan = plan(&Inputs {
                graph,
                history,
                rules,
                heads,
                watched,
                ranges: &[],
                irrelevant: none,
                running: none,
                slots: 1,
                only: None,
            });
            let Some(want) = plan.wants.first().cloned() else { return plan };
            self.perform(want.commit, want.task);
        }
        panic!("the planner does not end")
    }

    fn push(&mut self, head: Commit) -> Plan {
        self.run(head, &CaseSet::new());
        self.settle(head)
    }
}

fn blamed(plan: &Plan) -> BTreeSet<(u32, Commit)> {
    let found = plan.breaks.iter().map(|found| &found.span).filter(|span| span.stage == Stage::Found);
    found.flat_map(|span| span.cases.iter().map(|case| (case, span.candidates[0]))).collect()
}

#[test]
fn whatever_the_machine_does_only_culprits_are_blamed_and_each_is_in_the_end() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::line(30);
        let life = |_| Life { faults: Vec::from_iter(rng.bool().then(|| (rng.u32(1..29), None))), ..Life::default() };
        world.cases = (0..4).map(life).collect();
        let culprits = world.cases.iter().zip(0..).filter_map(|(life, case)| Some((case, life.faults.first()?.0)));
        let (culprits, mut branch): (BTreeSet<_>, _) = (culprits.collect(), Branch::new(&world, seed));
        let (mut head, mut named) = (0, blamed(&branch.push(0)));
        while head < 26 {
            head += rng.u32(1..=3);
            let mut some = |chance| (0..4).filter(|_| rng.u8(..chance) == 0).collect::<CaseSet>();
            branch.spoilt ^= some(8);
            branch.run(head, &some(6));
            branch.spoilt ^= some(16);
            let now = blamed(&branch.settle(head));
            assert!(now.is_subset(&culprits) && named.is_subset(&now), "seed {seed}: {named:?}, then {now:?}");
            named = now;
        }
        branch.spoilt.clear();
        let plan = branch.push(29);
        assert_eq!(blamed(&plan), culprits, "seed {seed}: {:?}", plan.breaks);
        let open: CaseSet = plan.breaks.iter().flat_map(|found| &found.open).flat_map(|(_, failing)| failing).collect();
        assert_eq!(open, culprits.iter().map(|(case, _)| *case).collect(), "seed {seed}");
    }
}

#[test]
fn a_break_that_both_ends_show_is_the_environments_and_so_is_its_end() {
    let world = World { cases: vec![Life::default()], ..World::line(3) };
    let mut branch = Branch::new(&world, 0);
    branch.push(0);
    branch.spoilt.insert(0);
    let found = branch.push(1).breaks.remove(0);
    assert_eq!((found.span.stage, found.open[0].1.len()), (Stage::Environment, 1));
    branch.spoilt.clear();
    let found = branch.push(2).breaks.remove(0);
    assert_eq!((found.fixes[0].stage, found.open[0].1.len()), (Stage::Environment, 0));
}

#[test]
fn a_case_is_set_aside_only_where_it_varied_and_is_called_flaky_for_a_while() {
    let world = World { cases: vec![Life::default()], ..World::line(20) };
    let mut branch = Branch::new(&world, 0);
    for head in 0..20 {
        branch.run(head, &(head == 2).then_some(0).into_iter().collect());
        assert_eq!(branch.settle(head).breaks, []);
    }
    let history = branch.history();
    assert!((0..20).filter(|&at| history.is_aside(at, 0)).eq([2]));
    assert!((0..20).filter(|&at| history.flaky_at(at).contains(0)).eq(2..2 + STEADY_COMMITS as u32));
}

#[test]
fn a_later_run_that_disagrees_withdraws_no_confirmed_regression() {
    let world = World { cases: vec![Life { faults: vec![(1, None)], ..Life::default() }], ..World::line(2) };
    let mut branch = Branch::new(&world, 0);
    branch.push(0);
    let confirmed = branch.push(1).breaks;
    let cells = [branch.states[&0][0], branch.states[&1][0]];
    for commit in 0..2 {
        branch.states.insert(commit, vec![Cell::FLAKY]);
        branch.evidence.split.insert(commit, BTreeMap::from([(0, cells)]).into());
    }
    branch.evidence.rerun_results.iter_mut().for_each(|rerun_result| rerun_result.superseded = true);
    assert_eq!((confirmed[0].span.stage, &branch.settle(1).breaks), (Stage::Found, &confirmed));
}

#[test]
fn a_gate_trusts_no_failure_of_its_base_that_was_seen_only_once() {
    let world = World { cases: vec![Life { faults: vec![(2, None)], ..Life::default() }], ..World::line(3) };
    let mut branch = Branch::new(&world, 0);
    for commit in 0..3 {
        branch.spoilt = (commit == 1).then_some(0).into_iter().collect();
        branch.run(commit, &CaseSet::new());
    }
    let counts = loop {
        let (history, rules, doubted) = (&branch.history(), &Rules::default(), &CaseSet::new());
        let (base_cells, cells) = (&branch.states[&1], &branch.states[&2]);
        let (base_test, intended) = (&|_| BaseTest::Unavailable, &|_| false);
        let sides = Sides {
            history,
            rules,
            base: 1,
            commit: 2,
            reported: false,
            base_cells,
            cells,
            base_test,
            doubted,
            intended,
        };
        let mut classified = classify(&sides);
        let Some((commit, task)) = classified.wants.pop() else { break classified.counts };
        branch.perform(commit, task);
    };
    assert_eq!((counts.broke, counts.known), (1, 0));
}
