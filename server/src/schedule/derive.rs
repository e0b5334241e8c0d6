//! Folding runs into results, and deriving each result's changes. All of it can be rebuilt from the runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use opwatch_model::history::{Evidence, History, Tested, neighbours};
use opwatch_model::plan::Task;
use opwatch_model::wire::Ending;
use opwatch_model::{Cell, Change, Commit, Shift};

use super::Scene;
use crate::store::results::{Derived, Totals};
use crate::store::runs::Run;
use crate::store::setups::Setup;
use crate::store::{self, Db, changes, states};

/// The shifts between two states.
pub type ShiftCache = HashMap<(Option<i64>, i64), Arc<[Shift]>>;

/// The states that make up a commit's result.
struct Sources {
    whole: BTreeSet<i64>,
    borrowed: BTreeSet<i64>,
    clean: bool,
}

/// Sorts a commit's runs into the evidence. A clean build overrules incremental ones, even by failing.
fn sort_runs(commit: Commit, runs: Vec<Run>, evidence: &mut Evidence) -> Option<Sources> {
    let is_whole = |run: &Run| matches!(run.task, Task::Run | Task::CleanRun);
    let clean =
        runs.iter().any(|run| is_whole(run) && run.clean && (run.state.is_some() || run.task == Task::CleanRun));
    let mut sources = Sources { whole: BTreeSet::new(), borrowed: BTreeSet::new(), clean };
    let mut repeatable = true;
    for run in runs {
        let counts = run.clean || !clean;
        match run.task {
            Task::Run => {
                sources.whole.extend(run.state.filter(|_| counts));
                // A person's rerun gives the commit another chance.
                repeatable |= run.state.is_some();
            }
            Task::CleanRun => {
                sources.whole.extend(run.state);
                repeatable &= run.ending != Ending::Cancelled;
            }
            Task::Borrow { cases, .. } if counts => {
                sources.borrowed.extend(run.state);
                *evidence.borrowed.entry(commit).or_default() |= cases;
            }
            Task::Repeat { .. } => {
                evidence.trials.extend(run.trial.filter(|_| counts));
                repeatable &= run.ending == Ending::Done;
            }
            Task::Borrow { cases, .. } => {
                evidence.borrowed.entry(commit).or_default().extend(cases.iter().filter(|_| run.ending != Ending::Done))
            }
        }
    }
    if sources.whole.is_empty() {
        evidence.not_run.insert(commit);
        return None;
    }
    evidence.not_repeatable.extend((!repeatable).then_some(commit));
    Some(sources)
}

async fn fold(scene: &Scene<'_>, db: &mut Db, suite: i32, sources: &Sources) -> Result<i64> {
    let base = sources.whole.first().copied();
    if let Some(only) = base.filter(|_| sources.whole.len() == 1 && sources.borrowed.is_empty()) {
        return Ok(only);
    }
    let mut cells = Vec::new();
    for (id, borrowed) in sources.whole.iter().map(|id| (id, false)).chain(sources.borrowed.iter().map(|id| (id, true)))
    {
        for (&cell, case) in
            scene.app.states.load(db, *id).await?.iter().zip(0..).filter(|(cell, _)| **cell != Cell::ABSENT)
        {
            let so_far = states::get(&cells, case);
            if !borrowed {
                states::set(&mut cells, case, so_far.fold(cell));
            } else if so_far == Cell::ABSENT || so_far.borrowed() {
                states::set(&mut cells, case, so_far.fold(cell.as_borrowed()));
            }
        }
    }
    scene.app.states.save(db, suite, base, cells).await
}

/// Brings a setup's results and changes up to date with its runs, and returns what they show.
pub async fn history(scene: &Scene<'_>, db: &mut Db, setup: &Setup, cache: &mut ShiftCache) -> Result<History> {
    let mut by_commit: BTreeMap<Commit, Vec<Run>> = BTreeMap::new();
    for run in store::runs::of_setup(db, setup.id).await? {
        by_commit.entry(run.commit).or_default().push(run);
    }
    let stored = store::results::of_setup(db, setup.id).await?;
    let mut evidence = Evidence::default();
    let (mut results, mut clean): (BTreeMap<Commit, Derived>, BTreeSet<Commit>) = Default::default();
    for (commit, runs) in by_commit.into_iter().filter(|(commit, _)| *commit < scene.graph.len()) {
        let Some(found) = sort_runs(commit, runs, &mut evidence) else { continue };
        let sources: Vec<i64> = found.whole.iter().chain(&found.borrowed).copied().collect();
        let state = match stored.get(&commit).filter(|old| old.sources == sources) {
            Some(old) => old.state,
            None => fold(scene, db, setup.suite_id, &found).await?,
        };
        clean.extend(found.clean.then_some(commit));
        results.insert(commit, Derived { state, sources, ..Derived::default() });
    }
    for &commit in stored.keys().filter(|commit| !results.contains_key(commit)) {
        store::results::delete(db, setup.id, commit).await?;
    }

    let mut kept = ShiftCache::new();
    for (commit, neighbour) in neighbours(&scene.graph, &results.keys().copied().collect()) {
        let pair = (neighbour.map(|neighbour| results[&neighbour].state), results[&commit].state);
        let stored_pair = stored
            .get(&commit)
            .map(|old| (old.neighbour.and_then(|neighbour| Some(stored.get(&neighbour)?.state)), old.state));
        let shifts = match cache.get(&pair).or(kept.get(&pair)) {
            Some(shifts) => shifts.clone(),
            None if pair.0 == Some(pair.1) => Arc::default(),
            None if stored_pair == Some(pair) => {
                store::results::shifts(db, setup.id, &[commit]).await?.remove(&commit).unwrap_or_default().into()
            }
            None => {
                let before = match pair.0 {
                    Some(state) => scene.app.states.load(db, state).await?,
                    None => Arc::default(),
                };
                Shift::between(&before, &scene.app.states.load(db, pair.1).await?).into()
            }
        };
        kept.insert(pair, shifts.clone());
        evidence.tested.insert(commit, Tested { neighbour, shifts, clean: clean.contains(&commit) });
    }
    *cache = kept;
    let history = History::new(evidence);

    let catalog = scene.app.catalogs.get(db, setup.suite_id).await?;
    for (&commit, tested) in &history.evidence.tested {
        let state_of = |commit: &Commit| results.get(commit).map(|result| result.state);
        let others: Vec<Option<i64>> =
            tested.neighbour.iter().chain(scene.graph.parents(commit).iter().skip(1)).map(state_of).collect();
        let is_flaky = |shift: &Shift| tested.neighbour.is_some() && history.flaky.contains_key(&shift.case);
        let flaky =
            if history.flaky.is_empty() { 0 } else { tested.shifts.iter().filter(|shift| is_flaky(shift)).count() };
        let derived =
            Derived { neighbour: tested.neighbour, basis: format!("{others:?} {flaky}"), ..results[&commit].clone() };
        if stored.get(&commit) == Some(&derived) {
            continue;
        }
        let mut counts = changes::Counts::new();
        for shift in tested.shifts.iter() {
            if let Some(change) =
                shift.change().filter(|change| !is_flaky(shift) || matches!(change, Change::Added | Change::Removed))
            {
                *counts
                    .entry((catalog.opcode(shift.case), change, history.inherited(&scene.graph, commit, *shift)))
                    .or_default() += 1;
            }
        }
        let totals = Totals::of(scene.app.states.load(db, derived.state).await?.iter().copied());
        store::results::save(db, setup.id, commit, &derived, &tested.shifts, totals).await?;
        changes::replace(db, setup.id, commit, &counts).await?;
    }
    Ok(history)
}
