//! Cases that are written after their fault, in a corpus that is in the tree.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use opwatch_model::plan::{Follow, Inputs, Plan, Rules, Stage, Task, plan};
use opwatch_model::results::history::{Evidence, RerunResult};
use opwatch_model::{CaseSet, Cell, Commit, Difference, Status};

use crate::world::{Life, World};

/// When a case's test is committed, and whether it expects the faulty answer.
#[derive(Clone, Copy, Debug)]
struct Test {
    written: Commit,
    suspect: bool,
}

struct Tracked {
    plan: Plan,
    /// Commits that were built for the planner, and looks at commits that already were.
    builds: usize,
    looks: usize,
    /// Some case had a break, and later had none.
    flapped: bool,
}

fn cell(world: &World, rng: &mut Rng, tests: &[Test], commit: Commit, case: u32) -> Cell {
    let (true_cell, test) = (world.cell(rng, commit, case), tests[case as usize]);
    let own = world.graph.is_ancestor(test.written, commit);
    let cell = match true_cell.difference() {
        None if test.suspect => Cell::new(Status::Fail, Some(Difference::EquivalentText), true, 0, 7),
        Some(Difference::WrongBytes) if test.suspect => Cell::new(Status::Pass, None, own, 0, 8 + u16::from(own)),
        _ => true_cell,
    };
    if own { cell } else { cell.as_borrowed() }
}

/// Starts with some commits tested, and does any wanted job until none is left.
fn track(world: &World, rng: &mut Rng, tests: &[Test], tested: &[Commit], follow: &[Follow]) -> Tracked {
    let run = |rng: &mut Rng, commit| -> Vec<Cell> {
        let cells = (0..tests.len() as u32).map(|case| cell(world, rng, tests, commit, case));
        cells.map(|cell| if cell.borrowed() { Cell::ABSENT } else { cell }).collect()
    };
    let mut states: BTreeMap<Commit, Vec<Cell>> = tested.iter().map(|&commit| (commit, run(rng, commit))).collect();
    let rules = &Rules { follow: follow.to_vec(), corpus_in_tree: true, can_borrow: true, ..Rules::default() };
    let (graph, watched, none) = (&world.graph, &(0..world.graph.len()).collect(), &BTreeSet::new());
    let (mut evidence, mut broken) = (Evidence::default(), CaseSet::new());
    let (mut builds, mut looks, mut flapped) = (0, 0, false);
    for _ in 0..2000 {
        let (history, heads) = (&world.history(&states, evidence.clone()), &[world.head()]);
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
        let now: CaseSet = plan.breaks.iter().flat_map(|found| &found.span.cases).collect();
        flapped |= !broken.is_subset(&now);
        broken = now;
        let Some(want) = rng.choice(&plan.wants) else { return Tracked { plan, builds, looks, flapped } };
        let has = |source: Commit, case: u32| graph.is_ancestor(tests[case as usize].written, source);
        match &want.task {
            Task::Run if world.unbuildable.contains(&want.commit) => assert!(evidence.not_run.insert(want.commit)),
            Task::Run => assert!(states.insert(want.commit, run(rng, want.commit)).is_none()),
            Task::Borrow { cases, from } => {
                for case in cases {
                    assert!(has(*from, case), "{want:?}");
                    states.get_mut(&want.commit).unwrap()[case as usize] = cell(world, rng, tests, want.commit, case);
                }
                *evidence.borrowed.entry(want.commit).or_default() |= cases;
            }
            Task::Repeat { cases, times, from, before } => {
                let job = evidence.rerun_results.len() as i64 + 1;
                for (commit, from) in before.iter().map(|old| (old.commit, old.from)).chain([(want.commit, *from)]) {
                    assert!(cases.iter().all(|case| has(from.unwrap_or(commit), case)), "{want:?}");
                    let failed = cases.iter().filter(|&case| cell(world, rng, tests, commit, case).failing()).collect();
                    let (older, cases) = (commit != want.commit, cases.clone());
                    evidence.rerun_results.push(RerunResult {
                        commit,
                        times: *times,
                        cases,
                        failed,
                        job: job.into(),
                        older,
                        ..RerunResult::default()
                    });
                }
            }
            other => panic!("nothing here calls for {other:?}"),
        }
        builds += usize::from(want.task == Task::Run);
        looks += usize::from(matches!(want.task, Task::Borrow { .. }));
    }
    panic!("the planner does not end")
}

fn on_a_line(commits: u32, life: Life, test: Test, tested: &[Commit]) -> Tracked {
    let world = World { cases: vec![life], ..World::line(commits) };
    track(&world, &mut Rng::with_seed(0), &[test], tested, &[Follow::NewCases])
}

fn culprits(tracked: &Tracked) -> Vec<(&[Commit], Stage)> {
    tracked.plan.breaks.iter().map(|found| (&found.span.candidates[..], found.span.stage)).collect()
}

#[test]
fn on_random_graphs_a_late_test_finds_its_old_culprit_and_blames_no_other() {
    for seed in 0..250 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::tangled(&mut rng, 60);
        let mut tests = Vec::new();
        for _ in 0..3 {
            let culprit = rng.u32(1..world.head());
            let later: Vec<Commit> =
                (culprit..=world.head()).filter(|&at| world.graph.is_ancestor(culprit, at)).collect();
            tests.push(Test { written: rng.choice(later).unwrap(), suspect: rng.bool() });
            world.cases.push(Life { faults: vec![(culprit, None)], ..Life::default() });
        }
        if seed % 3 == 0 {
            world.unbuildable = (0..5).map(|_| rng.u32(1..world.head())).collect();
        }
        let some = (0..rng.usize(..30)).map(|_| rng.u32(..world.head())).filter(|at| !world.unbuildable.contains(at));
        let tested: Vec<Commit> = some.chain([0, world.head()]).collect();
        let follow = if seed % 2 == 0 { vec![Follow::NewCases] } else { Rules::default().follow };
        let Tracked { plan, .. } = track(&world, &mut rng, &tests, &tested, &follow);
        for (life, case) in world.cases.iter().zip(0..) {
            let own: Vec<_> = plan.breaks.iter().filter(|found| found.span.cases.contains(case)).collect();
            let settled = |stage| stage == Stage::Found || stage == Stage::Hidden && !world.unbuildable.is_empty();
            let right =
                own.iter().all(|found| settled(found.span.stage) && found.span.candidates.contains(&life.faults[0].0));
            assert!(right && !own.is_empty(), "seed {seed}: {life:?} {:?} in {own:?}", tests[case as usize]);
            assert!(own.iter().all(|found| found.open[0].1.contains(case)), "seed {seed}: {own:?}");
        }
    }
}

#[test]
fn a_case_that_never_worked_costs_a_few_looks_and_no_build() {
    let every: Vec<Commit> = (0..600).collect();
    for (supported, most) in [(0, 6), (300, 16)] {
        let life = Life { supported, faults: vec![(supported, None)], flaky: None };
        let tracked = on_a_line(600, life, Test { written: 599, suspect: false }, &every);
        assert!(
            tracked.plan.breaks.is_empty() && tracked.builds == 0 && tracked.looks <= most,
            "{} looks",
            tracked.looks
        );
    }
}

#[test]
fn builds_that_exist_narrow_first_and_the_regression_never_lapses() {
    let tenths: Vec<Commit> = (0..=500).step_by(10).collect();
    for suspect in [false, true] {
        // No look of the first few lands between the instruction's arrival and its break.
        let life = Life { supported: 100, faults: vec![(133, None)], flaky: None };
        let tracked = on_a_line(501, life, Test { written: 495, suspect }, &tenths);
        assert_eq!((culprits(&tracked), tracked.flapped), (vec![(&[133][..], Stage::Found)], false));
        assert!(tracked.builds <= 4, "{} builds", tracked.builds);
        assert_eq!(tracked.plan.breaks[0].worst, if suspect { Difference::WrongText } else { Difference::WrongBytes });
    }
}

#[test]
fn the_fix_is_found_too_and_a_project_can_decline_it_all() {
    let (life, test) = (Life { faults: vec![(10, Some(70))], ..Life::default() }, Test { written: 50, suspect: false });
    let tracked = on_a_line(100, life.clone(), test, &[0, 60, 99]);
    assert_eq!(culprits(&tracked), [(&[10][..], Stage::Found)]);
    assert_eq!(tracked.plan.breaks[0].fixes[0].candidates, [70]);

    let world = World { cases: vec![life], ..World::line(100) };
    let declined = track(&world, &mut Rng::with_seed(0), &[test], &[0, 60, 99], &[]);
    assert_eq!((declined.plan.breaks.len(), declined.looks), (0, 0));
}
