//! Deriving results, and each result's changes. All of it can be rebuilt from the runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use opwatch_model::history::{Evidence, History, Tested, neighbours};
use opwatch_model::{Change, Commit, Shift};

use super::Scene;
use super::fold::Sources;
use crate::store::results::{Derived, Totals};
use crate::store::runs::Run;
use crate::store::setups::Setup;
use crate::store::{self, Db, changes};

/// The shifts between two states.
pub type ShiftCache = HashMap<(Option<i64>, i64), Arc<[Shift]>>;

/// Brings a setup's results and changes up to date with its runs, and returns what they show.
pub async fn history(scene: &Scene<'_>, db: &mut Db, setup: &Setup, cache: &mut ShiftCache) -> Result<History> {
    let mut by_commit: BTreeMap<Commit, Vec<Run>> = BTreeMap::new();
    for run in store::runs::of_setup(db, setup.id).await? {
        by_commit.entry(run.commit).or_default().push(run);
    }
    let stored = store::results::of_setup(db, setup.id).await?;
    let mut evidence = Evidence { proposals: scene.proposals.clone(), ..Evidence::default() };
    let (mut results, mut clean): (BTreeMap<Commit, Derived>, BTreeSet<Commit>) = Default::default();
    for (commit, runs) in by_commit.into_iter().filter(|(commit, _)| *commit < scene.graph.len()) {
        let Some(found) = Sources::of(commit, runs, &mut evidence) else { continue };
        let (sources, near) = (found.ids(), results.values().next_back().map(|earlier| earlier.state));
        let state = match stored.get(&commit).filter(|old| old.sources == sources) {
            Some(old) => old.state,
            None => found.fold(&scene.app.states, db, setup.suite_id, near).await?,
        };
        clean.extend(found.clean.then_some(commit));
        results.insert(commit, Derived { state, sources, ..Derived::default() });
    }
    if setup.spec.suite.is_imported() {
        evidence.not_repeatable.extend(results.keys());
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
    let history = tokio::task::block_in_place(|| History::new(evidence));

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
        // An inquiry's cases are in no corpus, so no list of a commit's changes has them.
        for shift in tested.shifts.iter().filter(|_| store::inquiries::of_suite(&setup.suite).is_none()) {
            if let Some(change) =
                shift.change().filter(|change| !is_flaky(shift) || matches!(change, Change::Added | Change::Removed))
            {
                *counts
                    .entry((catalog.opcode(shift.case), change, history.inherited(&scene.graph, commit, *shift)))
                    .or_default() += 1;
            }
        }
        let mut totals = match tested.neighbour {
            Some(neighbour) => store::results::totals(db, setup.id, neighbour).await?,
            None => Totals::default(),
        };
        tested.shifts.iter().for_each(|shift| totals.recount(shift.before, shift.after));
        store::results::save(db, setup.id, commit, &derived, &tested.shifts, totals, &counts).await?;
    }
    Ok(history)
}
