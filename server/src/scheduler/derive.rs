//! Deriving results, and each result's changes. All of it can be rebuilt from the runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use opwatch_corpus::SuiteExt;
use opwatch_model::results::history::{Evidence, History, Split, Tested, neighbours};
use opwatch_model::{CaseId, Commit, Shift};

use super::Scene;
use super::fold::Sources;
use crate::error::Result;
use crate::store::results::{Derived, Totals};
use crate::store::runs::Run;
use crate::store::setups::Setup;
use crate::store::{self, Db, changes};

/// What one plan works out from a setup's states, for the next.
#[derive(Default)]
pub struct Cache {
    /// Between two states.
    shifts: HashMap<(Option<i64>, i64), Arc<[Shift]>>,
    /// By a commit's sources.
    splits: HashMap<Vec<i64>, Arc<Split>>,
}

/// Brings a setup's results and changes up to date with its runs, and returns what they show.
pub async fn update_history(scene: &Scene<'_>, db: &mut Db, setup: &Setup, cache: &mut Cache) -> Result<History> {
    let mut by_commit: BTreeMap<Commit, Vec<Run>> = BTreeMap::new();
    for run in store::runs::of_setup(db, setup.id, None).await? {
        by_commit.entry(run.commit).or_default().push(run);
    }
    let stored = store::results::of_setup(db, setup.id).await?;
    let mut evidence = Evidence { proposals: scene.proposals.clone(), ..Evidence::default() };
    let (mut results, mut clean): (BTreeMap<Commit, Derived>, BTreeSet<Commit>) = Default::default();
    let known = by_commit.into_iter().filter(|(commit, _)| *commit < scene.graph.len());
    let found: Vec<_> =
        known.filter_map(|(commit, runs)| Some((commit, Sources::of(commit, runs, &mut evidence)?))).collect();
    let mut corrections: BTreeMap<Commit, usize> = BTreeMap::new();
    for ((_, asked), opinions) in &evidence.opinions {
        opinions
            .iter()
            .for_each(|(judge, judged)| *corrections.entry(*judge).or_default() += usize::from(judged != asked));
    }
    let mut kept = Cache::default();
    for (commit, mut found) in found {
        found.corrections =
            corrections.iter().filter(|(judge, _)| evidence.hears(commit, **judge)).map(|(_, cells)| cells).sum();
        let (sources, near) = (found.ids(), results.values().next_back().map(|earlier| earlier.state));
        let judged = |case, cell| evidence.opinion(commit, case, cell);
        let state = match stored.get(&commit).filter(|old| old.sources == sources) {
            Some(old) => old.state,
            None => found.fold(&scene.app.states, db, (setup.suite_id, near), judged).await?,
        };
        if found.may_disagree() {
            let split = match cache.splits.get(&sources) {
                Some(split) => split.clone(),
                None => found.split(&scene.app.states, db, state).await?.into(),
            };
            kept.splits.insert(sources.clone(), split.clone());
            evidence.split.insert(commit, split);
        }
        clean.extend(found.clean.then_some(commit));
        results.insert(commit, Derived { state, sources, ..Derived::default() });
    }
    if setup.spec.suite.is_imported() {
        evidence.not_repeatable.extend(results.keys());
    }
    for &commit in stored.keys().filter(|commit| !results.contains_key(commit)) {
        store::results::delete(db, setup.id, commit).await?;
    }

    for (commit, neighbour) in neighbours(&scene.graph, &results.keys().copied().collect()) {
        let pair = (neighbour.map(|neighbour| results[&neighbour].state), results[&commit].state);
        let stored_pair = stored
            .get(&commit)
            .map(|old| (old.neighbour.and_then(|neighbour| Some(stored.get(&neighbour)?.state)), old.state));
        let shifts = match cache.shifts.get(&pair).or(kept.shifts.get(&pair)) {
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
        kept.shifts.insert(pair, shifts.clone());
        evidence.tested.insert(commit, Tested { neighbour, shifts, clean: clean.contains(&commit) });
    }
    *cache = kept;
    let ran = evidence.tested.clone();
    let history = tokio::task::block_in_place(|| History::new(evidence));

    let catalog = scene.app.catalogs.get(db, setup.suite_id).await?;
    for (&commit, tested) in &history.evidence.tested {
        let state_of = |commit: &Commit| results.get(commit).map(|result| result.state);
        let others: Vec<Option<i64>> =
            tested.neighbour.iter().chain(scene.graph.parents(commit).iter().skip(1)).map(state_of).collect();
        let ran = &ran[&commit].shifts;
        let counted = if Arc::ptr_eq(ran, &tested.shifts) { "0".into() } else { digest(&tested.shifts) };
        let derived =
            Derived { neighbour: tested.neighbour, basis: format!("{others:?} {counted}"), ..results[&commit].clone() };
        if stored.get(&commit) == Some(&derived) {
            continue;
        }
        let mut counts = changes::Counts::new();
        // An inquiry's cases are in no corpus, so no list of a commit's changes has them.
        for shift in tested.shifts.iter().filter(|_| store::inquiries::of_suite(&setup.suite).is_none()) {
            if let Some(change) = shift.change() {
                *counts
                    .entry((catalog.opcode(shift.case), change, history.inherited(&scene.graph, commit, *shift)))
                    .or_default() += 1;
            }
        }
        let mut totals = match tested.neighbour {
            Some(neighbour) => store::results::totals(db, setup.id, neighbour).await?,
            None => Totals::default(),
        };
        ran.iter().for_each(|shift| totals.recount(shift.before, shift.after));
        store::results::save(db, setup.id, commit, &derived, ran, totals, &counts).await?;
    }
    Ok(history)
}

fn digest(shifts: &[Shift]) -> String {
    let words = shifts.iter().flat_map(|shift| [shift.case, shift.before.0, shift.after.0]);
    opwatch_model::digest_hex([words.flat_map(u32::to_le_bytes).collect::<Vec<u8>>()])
}

/// Stores what counts for the cases whose runs disagree, and which of them are still called flaky.
pub async fn update_flaky(
    scene: &Scene<'_>,
    db: &mut Db,
    setup: &Setup,
    history: &History,
    made_by: &BTreeMap<CaseId, Commit>,
) -> Result<()> {
    let newest_tested = |&head: &Commit| scene.graph.first_parents(head).find(|&commit| history.is_tested(commit));
    let heads = scene.heads.iter().filter(|_| !history.rulings.is_empty()).filter_map(newest_tested);
    let recent: BTreeSet<Commit> = heads.flat_map(|head| history.recent(head)).collect();
    let mut rows = Vec::new();
    for (&commit, rulings) in &history.rulings {
        rows.extend(rulings.iter().map(|(&case, &ruling)| {
            let (recent, made_by) = (ruling.aside && recent.contains(&commit), made_by.get(&case).copied());
            store::flaky::Row { commit, case, ruling, recent, made_by }
        }));
    }
    if rows != store::flaky::all(db, setup.id).await? {
        store::flaky::replace(db, setup.id, &rows).await?;
    }
    Ok(())
}
