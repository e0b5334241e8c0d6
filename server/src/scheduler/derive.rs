//! Deriving results, and each result's changes. All of it can be rebuilt from the runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::StateId;
use opwatch_model::results::history::{Evidence, History, Split, Tested, neighbours};
use opwatch_model::{CaseId, CellDiff, Commit};

use super::PlanContext;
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
    diffs: HashMap<(Option<StateId>, StateId), Arc<[CellDiff]>>,
    /// By a commit's sources.
    splits: HashMap<Vec<StateId>, Arc<Split>>,
}

/// Brings a setup's results and changes up to date with its runs, and returns what they show.
pub async fn update_history(
    context: &PlanContext<'_>,
    db: &mut Db,
    setup: &Setup,
    cache: &mut Cache,
) -> Result<History> {
    let mut by_commit: BTreeMap<Commit, Vec<Run>> = BTreeMap::new();
    for run in store::runs::of_setup(db, setup.id, None).await? {
        by_commit.entry(run.commit).or_default().push(run);
    }
    let stored = store::results::of_setup(db, setup.id).await?;
    let mut evidence = Evidence { proposals: context.proposals.clone(), ..Evidence::default() };
    let (mut results, mut clean): (BTreeMap<Commit, Derived>, BTreeSet<Commit>) = Default::default();
    let known = by_commit.into_iter().filter(|(commit, _)| *commit < context.graph.len());
    let found: Vec<_> =
        known.filter_map(|(commit, runs)| Some((commit, Sources::of(commit, runs, &mut evidence)?))).collect();
    let mut corrections: BTreeMap<Commit, usize> = BTreeMap::new();
    for ((_, asked), explanations) in &evidence.explanations {
        explanations
            .iter()
            .for_each(|(judge, judged)| *corrections.entry(*judge).or_default() += usize::from(judged != asked));
    }
    let mut kept = Cache::default();
    for (commit, mut found) in found {
        found.corrections =
            corrections.iter().filter(|(judge, _)| evidence.hears(commit, **judge)).map(|(_, cells)| cells).sum();
        let (sources, near) = (found.ids(), results.values().next_back().map(|earlier| earlier.state));
        let judged = |case, cell| evidence.explanation(commit, case, cell);
        let state = match stored.get(&commit).filter(|old| old.sources == sources) {
            Some(old) => old.state,
            None => found.fold(&context.app.states, db, (setup.suite_id, near), judged).await?,
        };
        if found.may_disagree() {
            let split = match cache.splits.get(&sources) {
                Some(split) => split.clone(),
                None => found.split(&context.app.states, db, state).await?.into(),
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

    for (commit, neighbour) in neighbours(&context.graph, &results.keys().copied().collect()) {
        let pair = (neighbour.map(|neighbour| results[&neighbour].state), results[&commit].state);
        let stored_pair = stored
            .get(&commit)
            .map(|old| (old.neighbour.and_then(|neighbour| Some(stored.get(&neighbour)?.state)), old.state));
        let diffs = match cache.diffs.get(&pair).or(kept.diffs.get(&pair)) {
            Some(diffs) => diffs.clone(),
            None if pair.0 == Some(pair.1) => Arc::default(),
            None if stored_pair == Some(pair) => {
                store::results::diffs(db, setup.id, &[commit]).await?.remove(&commit).unwrap_or_default().into()
            }
            None => {
                let before = match pair.0 {
                    Some(state) => context.app.states.load(db, state).await?,
                    None => Arc::default(),
                };
                CellDiff::between(&before, &context.app.states.load(db, pair.1).await?).into()
            }
        };
        kept.diffs.insert(pair, diffs.clone());
        evidence.tested.insert(commit, Tested { neighbour, diffs, clean: clean.contains(&commit) });
    }
    *cache = kept;
    let ran = evidence.tested.clone();
    let history = tokio::task::block_in_place(|| History::new(evidence));

    let catalog = context.app.catalogs.get(db, setup.suite_id).await?;
    for (&commit, tested) in &history.evidence.tested {
        let state_of = |commit: &Commit| results.get(commit).map(|result| result.state.0);
        let others: Vec<Option<i64>> =
            tested.neighbour.iter().chain(context.graph.parents(commit).iter().skip(1)).map(state_of).collect();
        let ran = &ran[&commit].diffs;
        let counted = if Arc::ptr_eq(ran, &tested.diffs) { "0".into() } else { digest(&tested.diffs) };
        let derived =
            Derived { neighbour: tested.neighbour, basis: format!("{others:?} {counted}"), ..results[&commit].clone() };
        if stored.get(&commit) == Some(&derived) {
            continue;
        }
        let mut counts = changes::Counts::new();
        // An inquiry's cases are in no corpus, so no list of a commit's changes has them.
        for diff in tested.diffs.iter().filter(|_| store::inquiries::of_suite(&setup.suite).is_none()) {
            if let Some(change) = diff.change() {
                *counts
                    .entry((catalog.opcode(diff.case), change, history.inherited(&context.graph, commit, *diff)))
                    .or_default() += 1;
            }
        }
        let mut totals = match tested.neighbour {
            Some(neighbour) => store::results::totals(db, setup.id, neighbour).await?,
            None => Totals::default(),
        };
        ran.iter().for_each(|diff| totals.recount(diff.before, diff.after));
        store::results::save(db, setup.id, commit, &derived, ran, totals, &counts).await?;
    }
    Ok(history)
}

fn digest(diffs: &[CellDiff]) -> String {
    let words = diffs.iter().flat_map(|diff| [diff.case, diff.before.0, diff.after.0]);
    opwatch_model::digest_hex([words.flat_map(u32::to_le_bytes).collect::<Vec<u8>>()])
}

/// Stores what counts for the cases whose runs disagree, and which of them are still called flaky.
pub async fn update_flaky(
    context: &PlanContext<'_>,
    db: &mut Db,
    setup: &Setup,
    history: &History,
    made_by: &BTreeMap<CaseId, Commit>,
) -> Result<()> {
    let newest_tested = |&head: &Commit| context.graph.first_parents(head).find(|&commit| history.is_tested(commit));
    let heads = context.heads.iter().filter(|_| !history.counted_cells.is_empty()).filter_map(newest_tested);
    let recent: BTreeSet<Commit> = heads.flat_map(|head| history.recent(head)).collect();
    let mut rows = Vec::new();
    for (&commit, counted_cells) in &history.counted_cells {
        rows.extend(counted_cells.iter().map(|(&case, &counted_cell)| {
            let (recent, made_by) = (counted_cell.aside && recent.contains(&commit), made_by.get(&case).copied());
            store::flaky::Row { commit, case, counted_cell, recent, made_by }
        }));
    }
    if rows != store::flaky::all(db, setup.id).await? {
        store::flaky::replace(db, setup.id, &rows).await?;
    }
    Ok(())
}
