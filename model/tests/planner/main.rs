//! The planner, on histories whose answers are known.

mod machines;
mod new_cases;
mod world;

use fastrand::Rng;
use opwatch_model::Commit;
use opwatch_model::plan::Stage;

use self::world::{Bisected, Life, World};

fn broken_at(culprit: Commit) -> Life {
    Life { faults: vec![(culprit, None)], ..Life::default() }
}

fn candidates(bisected: &Bisected) -> Vec<Vec<Commit>> {
    bisected.plan.breaks.iter().map(|found| found.span.candidates.clone()).collect()
}

/// A case that is supported at `good`, and that later breaks, or heals, or does both and breaks again.
fn random_life(rng: &mut Rng, world: &World, good: Commit) -> Life {
    let graph = &world.graph;
    let supported = rng.choice(graph.reachable([good]).iter().collect::<Vec<_>>()).unwrap();
    let (mut steps, mut last) = (Vec::new(), supported);
    for _ in 0..rng.usize(1..=3) {
        let later: Vec<Commit> = (last + 1..graph.len())
            .filter(|&commit| graph.is_ancestor(last, commit) && !graph.is_ancestor(commit, good))
            .collect();
        let Some(next) = rng.choice(later) else { break };
        steps.push(next);
        last = next;
    }
    Life { supported, faults: steps.chunks(2).map(|step| (step[0], step.get(1).copied())).collect(), flaky: None }
}

#[test]
fn on_random_graphs_it_ends_finds_each_culprit_and_blames_no_other() {
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::tangled(&mut rng, 70);
        let good = rng.u32(..25);
        world.cases = (0..5).map(|_| random_life(&mut rng, &world, good)).collect();
        if seed % 2 == 1 {
            let start = rng.u32(..60);
            world.unbuildable = (start..start + rng.u32(1..8))
                .chain([rng.u32(..70)])
                .filter(|&commit| commit != good && commit != world.head())
                .collect();
        }
        let bisected = world.bisect(&mut rng, good, 1 + seed as usize % 3);
        let settled =
            || bisected.plan.breaks.iter().filter(|found| matches!(found.span.stage, Stage::Found | Stage::Hidden));
        for (found, case) in settled().flat_map(|found| found.span.cases.iter().map(move |case| (found, case))) {
            let (life, span) = (&world.cases[case as usize], &found.span);
            assert!(
                life.faults.iter().any(|(culprit, _)| span.candidates.contains(culprit)),
                "seed {seed}: {span:?} for {life:?}"
            );
            assert!(span.stage == Stage::Found || !world.unbuildable.is_empty(), "seed {seed}: {span:?}");
            for fix in found.fixes.iter().filter(|fix| fix.stage == Stage::Found && fix.cases.contains(case)) {
                assert!(
                    life.faults.iter().any(|(_, fixer)| *fixer == Some(fix.candidates[0])),
                    "seed {seed}: {fix:?} for {life:?}"
                );
            }
        }
        for (life, case) in world.cases.iter().zip(0..) {
            let Some(&(culprit, None)) = life.faults.last() else { continue };
            let named =
                settled().any(|found| found.span.cases.contains(case) && found.span.candidates.contains(&culprit));
            // A case that fails at every tested commit since an earlier culprit shows no sign of having healed between.
            let masked = life.faults.len() > 1 && settled().any(|found| found.span.cases.contains(case));
            assert!(named || masked, "seed {seed}: {life:?} not in {:?}", bisected.plan.breaks);
        }
    }
}

#[test]
fn a_case_that_broke_healed_and_broke_again_has_two_regressions() {
    let mut world = World::line(100);
    world.cases = vec![Life { faults: vec![(40, Some(60)), (80, None)], ..Life::default() }];
    let bisected = world.bisect(&mut Rng::with_seed(0), 0, 1);
    assert_eq!(candidates(&bisected), [[40], [80]]);
    assert_eq!(bisected.plan.breaks[0].fixes[0].candidates, [60]);
}

#[test]
fn a_merge_of_two_good_parents_is_the_culprit_and_an_early_fork_is_not() {
    let mut world = World::line(6);
    let side = world.graph.push(&[1]);
    let merge = world.graph.push(&[5, side]);
    world.cases = vec![broken_at(merge), Life { supported: 3, ..broken_at(merge) }];
    let bisected = world.bisect(&mut Rng::with_seed(0), 4, 1);
    assert_eq!((candidates(&bisected), bisected.plan.breaks[0].span.cases.len()), (vec![vec![merge]], 2));
}

#[test]
fn commits_that_do_not_build_are_stepped_around_or_named_exactly() {
    let mut world = World::line(400);
    world.unbuildable = (170..230).collect();
    world.cases = vec![broken_at(300)];
    let around = world.bisect(&mut Rng::with_seed(0), 0, 1);
    assert!(candidates(&around) == [[300]] && around.builds <= 16, "{} builds", around.builds);

    world.cases = vec![broken_at(200)];
    let hidden = world.bisect(&mut Rng::with_seed(0), 0, 1);
    assert_eq!((candidates(&hidden), hidden.plan.breaks[0].span.stage), (vec![(170..=230).collect()], Stage::Hidden));
    assert!(hidden.builds <= 30, "{} builds", hidden.builds);
}

#[test]
fn paths_save_builds_and_a_wrong_hint_still_finds_the_culprit() {
    let mut world = World::line(500);
    world.irrelevant = (0..500).filter(|commit| commit % 100 != 50).collect();
    world.cases = vec![broken_at(250)];
    let hinted = world.bisect(&mut Rng::with_seed(0), 0, 1);
    assert!(candidates(&hinted) == [[250]] && hinted.builds <= 6, "{} builds", hinted.builds);
    world.cases = vec![broken_at(277)];
    assert_eq!(candidates(&world.bisect(&mut Rng::with_seed(0), 0, 1)), [[277]]);
}

#[test]
fn a_limit_on_builds_leaves_the_range_paused() {
    let world = World { cases: vec![broken_at(77)], max_builds: Some(5), ..World::line(200) };
    let bisected = world.bisect(&mut Rng::with_seed(0), 0, 2);
    assert_eq!((bisected.builds, bisected.plan.breaks[0].span.stage), (5, Stage::Paused));
    assert!(candidates(&bisected)[0].contains(&77));
}

#[test]
fn of_10000_flaky_cases_fewer_than_10_are_blamed_on_a_commit() {
    let mut blamed = 0;
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::line(24);
        let culprit = rng.u32(1..24);
        world.cases = (0..50)
            .map(|_| Life { flaky: Some((0, 0.05 + 0.45 * rng.f64())), ..Life::default() })
            .chain([broken_at(culprit)])
            .collect();
        let Bisected { plan, .. } = world.bisect(&mut rng, 0, 1);
        assert!(
            plan.breaks.iter().any(|found| found.span.cases.contains(50) && found.span.candidates == [culprit]),
            "seed {seed}"
        );
        blamed += plan.made_flaky.len()
            + plan.breaks.iter().flat_map(|found| &found.span.cases).filter(|&case| case < 50).count();
    }
    println!("{blamed} of 10000 flaky cases were blamed");
    assert!(blamed < 10, "{blamed}");
}

#[test]
fn the_commit_that_made_a_case_flaky_is_named_once_it_and_its_parent_are_built() {
    let mut world = World::line(2);
    world.cases = vec![Life { flaky: Some((1, 0.6)), ..Life::default() }];
    let outcomes: Vec<_> = (0..10).map(|seed| world.bisect(&mut Rng::with_seed(seed), 0, 1).plan).collect();
    assert!(outcomes.iter().all(|plan| plan.breaks.is_empty()));
    assert!(outcomes.iter().any(|plan| plan.made_flaky == [(0, 1)].into()));
}
