//! How two commits, or two variants, differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use opwatch_model::base::ids::{StateId, SuiteId};
use opwatch_model::base::text;
use opwatch_model::isa::instruction::identity;
use opwatch_model::results::history::as_counted;
use opwatch_model::{CaseId, CaseSet, Cell, CellDiff, Change, Commit, Difference};
use serde::Serialize;

use super::commit_state::CommitState;
use super::opcodes::in_scope;
use super::{Filter, Page, Reader, Snapshot, Window, admits};
use crate::error::{Error, Result, ensure};
use crate::store::cases::CaseRow;
use crate::store::results::Shown;
use crate::store::{self, states};

const LISTED_OPCODES: usize = 18;

#[derive(Serialize, utoipa::ToSchema)]
pub struct OpcodeChanges {
    pub opcode: String,
    pub counts: BTreeMap<Change, u32>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Comparison {
    /// Unless it is `done`, the counts and lists may lack changes.
    pub state: CommitState,
    pub counts: BTreeMap<Change, u32>,
    /// The first few of `opcode_count`, those with breaks first. A `limit` over 50 gives that many.
    pub opcodes: Vec<OpcodeChanges>,
    pub opcode_count: usize,
    pub cases: Page<CaseRow>,
    /// What the reader should know about how far the two sides are comparable.
    pub notes: Vec<String>,
}

type PerChange = [u32; Change::ALL.len()];

fn named(counts: PerChange) -> BTreeMap<Change, u32> {
    Change::ALL.iter().copied().zip(counts).filter(|(_, cases)| *cases > 0).collect()
}

/// Collects changes, counting all and keeping those that the filter lets through. Two commits can
/// differ in a million cases, so it works on numbers and loads only what the window shows.
pub struct Collector {
    pub state: CommitState,
    counts: PerChange,
    pub opcodes: BTreeMap<std::sync::Arc<str>, PerChange>,
    /// By change, and then by kind of difference.
    kept: Vec<Vec<(Change, SuiteId, CellDiff)>>,
    pub notes: Vec<String>,
}

impl Collector {
    const DIFFERENCES: usize = Difference::ALL.len() + 1;

    fn new(state: CommitState) -> Self {
        let kept = vec![Vec::new(); Change::ALL.len() * Self::DIFFERENCES];
        Self { state, counts: PerChange::default(), opcodes: BTreeMap::new(), kept, notes: Vec::new() }
    }

    fn add(&mut self, filter: &Filter, snapshot: &Snapshot, changes: impl Iterator<Item = (Change, CellDiff)>) {
        let catalog = &snapshot.catalog;
        let in_scope: Vec<bool> = catalog
            .series
            .iter()
            .map(|series| admits(&filter.opcode, &series.opcode) && in_scope(filter, &snapshot.setup.suite, series))
            .collect();
        let wanted: Vec<bool> = Change::ALL.iter().map(|change| admits(&filter.change, change.name())).collect();
        let mut by_series = vec![PerChange::default(); catalog.series.len()];
        for (change, diff) in changes {
            let series = catalog.series_number(diff.case);
            self.counts[change as usize] += u32::from(in_scope[series]);
            if in_scope[series] && wanted[change as usize] {
                by_series[series][change as usize] += 1;
                let difference = diff.after.difference().map_or(0, |difference| difference as usize);
                self.kept[change as usize * Self::DIFFERENCES + difference].push((change, snapshot.result.suite, diff));
            }
        }
        for (series, counts) in
            catalog.series.iter().zip(by_series).filter(|(_, counts)| *counts != PerChange::default())
        {
            let sums = self.opcodes.entry(series.opcode.clone()).or_default();
            sums.iter_mut().zip(counts).for_each(|(sum, cases)| *sum += cases);
        }
    }

    pub async fn finish(self, reader: &mut Reader<'_>, window: Window) -> Result<Comparison> {
        let kept = self.kept.into_iter().flatten().collect();
        let page = reader.app.pager.cut(window, kept, |(_, suite, diff)| (*suite, diff.case))?;
        let mut rows =
            reader.rows(&page.items.iter().map(|(_, suite, diff)| (*suite, *diff)).collect::<Vec<_>>()).await?;
        rows.iter_mut().zip(&page.items).for_each(|(row, (change, _, _))| row.change = Some(*change));
        let mut opcodes: Vec<_> = self.opcodes.into_iter().collect();
        opcodes.sort_by_cached_key(|(_, counts)| {
            counts.iter().position(|&cases| cases > 0).map(|gravest| (gravest, std::cmp::Reverse(counts[gravest])))
        });
        let listed = opcodes.iter().take(if window.size > 50 { window.size } else { LISTED_OPCODES });
        Ok(Comparison {
            state: self.state,
            counts: named(self.counts),
            opcodes: listed
                .map(|(name, counts)| OpcodeChanges { opcode: name.to_string(), counts: named(*counts) })
                .collect(),
            opcode_count: opcodes.len(),
            cases: page.with(rows),
            notes: self.notes,
        })
    }
}

/// The earlier side of a comparison, in one suite.
pub struct Earlier {
    pub commit: Commit,
    pub state: StateId,
}

/// Compares each result with another of its suite. `meaning` says what a case's difference is called.
pub async fn collect(
    reader: &mut Reader<'_>,
    pairs: Vec<(Earlier, Shown)>,
    meaning: fn(CellDiff) -> Option<Change>,
    state: CommitState,
    filter: &Filter,
) -> Result<Collector> {
    reader.check(filter).await?;
    let mut collector = Collector::new(state);
    for (earlier, result) in pairs {
        let (before, after) =
            (reader.app.states.load(&mut reader.db, earlier.state).await?, reader.snapshot(result).await?);
        let then = store::flaky::counted_cells(&mut reader.db, after.result.suite, Some(earlier.commit)).await?;
        let now = store::flaky::counted_cells(&mut reader.db, after.result.suite, Some(after.result.commit)).await?;
        let diffs = as_counted(&CellDiff::between(&before, &after.cells), &then, &now);
        collector.add(filter, &after, diffs.into_iter().filter_map(|diff| Some((meaning(diff)?, diff))));
        let aside = then.iter().chain(&now).filter(|(_, counted_cell)| counted_cell.aside);
        if let aside @ 1.. = aside.map(|(&case, _)| case).collect::<CaseSet>().len() {
            let (cases, suite) = (text::count(aside, "case"), &after.setup.suite);
            collector.notes.push(format!("Set aside as flaky, and counted as unchanged: {cases} of suite {suite}."));
        }
    }
    Ok(collector)
}

/// How the commits `filter.from` and `filter.to` differ.
pub async fn commits(reader: &mut Reader<'_>, filter: &Filter) -> Result<Collector> {
    let (from, to) = (reader.find_for("from", &filter.from).await?, reader.find_for("to", &filter.to).await?);
    let results = reader.results(Some(&[from, to])).await?;
    let (mut pairs, mut notes) = (Vec::new(), Vec::new());
    for setup in reader.current_setups() {
        let at = |commit| results.iter().find(|result| result.commit == commit && result.suite == setup.suite_id);
        let (Some(old), Some(new)) = (at(from), at(to)) else {
            for commit in BTreeSet::from([from, to]).into_iter().filter(|&commit| at(commit).is_none()) {
                let untested = reader.commit(commit).await?;
                let (suite, sha) = (&setup.suite, text::short(&untested.sha));
                notes.push(format!("Suite {suite} has no result at {sha}, so it is not compared."));
            }
            continue;
        };
        if !reader.setups[old.setup].runs_like(&reader.setups[new.setup]) {
            notes.push(format!(
                "The config or environment of suite {} differs between the two, so a change may be no commit's doing.",
                setup.suite
            ));
        }
        pairs.push((Earlier { commit: from, state: old.state }, new.clone()));
    }
    let states = [
        super::commit_state::state(reader, from, &filter.suite).await?,
        super::commit_state::state(reader, to, &filter.suite).await?,
    ];
    let mut collector = collect(reader, pairs, CellDiff::contrast, states[0].min(states[1]), filter).await?;
    collector.notes.splice(0..0, notes);
    Ok(collector)
}

/// The same inputs under the variants `filter.from` and `filter.to`, at one commit.
pub async fn variants(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Comparison> {
    reader.check(filter).await?;
    let names = variant_names(reader).await?;
    for (field, name) in [("from", &filter.from), ("to", &filter.to)] {
        ensure!(names.contains(name), Error::not_found(format!("No case has the variant {name:?}.")).in_field(field));
    }
    let mut collector = Collector::new(super::commit_state::state_at(reader, filter).await?);
    let mut counterparts = HashMap::new();
    for now in reader.latest(&filter.at).await? {
        let cell = |case: CaseId| states::get(&now.cells, case);
        let series =
            now.catalog.series.iter().filter(|series| series.variant == filter.from || series.variant == filter.to);
        let ids: Vec<CaseId> =
            series.flat_map(|series| series.cases.iter().copied()).filter(|&case| cell(case) != Cell::ABSENT).collect();
        let outcomes = store::outcomes::load(&mut reader.db, now.result.suite, &ids).await?;
        let mut sides: BTreeMap<_, [Option<CaseId>; 2]> = BTreeMap::new();
        for case in store::cases::get(&mut reader.db, now.result.suite, &ids).await? {
            sides.entry((identity(&case.input), case.kind, case.context)).or_default()
                [usize::from(case.variant == filter.to)]
            .get_or_insert(case.id);
        }
        let mut changes = Vec::new();
        for [old, new] in sides.into_values() {
            let outcome = |case: Option<CaseId>| case.and_then(|case| outcomes.of(case, cell(case)));
            let change = match (outcome(old), outcome(new)) {
                (None, None) => continue,
                (None, Some(_)) => Change::Added,
                (Some(_), None) => Change::Removed,
                (Some(old), Some(new)) if old.status.failing() != new.status.failing() => {
                    if new.status.failing() {
                        Change::Broke
                    } else {
                        Change::Fixed
                    }
                }
                (Some(old), Some(new)) if old.expected != new.expected => Change::ExpectationChanged,
                (Some(old), Some(new)) if old != new => Change::OutputChanged,
                _ => continue,
            };
            let Some(shown) = new.or(old) else { continue };
            changes.push((change, super::case::standing(shown, cell(shown))));
            if let Some(old) = outcome(old).filter(|_| new.is_some()) {
                counterparts.insert((now.setup.suite.clone(), shown), old.clone());
            }
        }
        collector.add(filter, &now, changes.into_iter());
    }
    let mut comparison = collector.finish(reader, window).await?;
    for row in &mut comparison.cases.items {
        row.before = counterparts.remove(&(row.suite.clone(), row.case.id));
    }
    Ok(comparison)
}

/// Every variant that the project's cases have.
pub async fn variant_names(reader: &mut Reader<'_>) -> Result<Vec<String>> {
    let snapshots = reader.latest("").await?;
    let names: BTreeSet<&String> =
        snapshots.iter().flat_map(|now| &now.catalog.series).map(|series| &series.variant).collect();
    Ok(names.into_iter().filter(|name| !name.is_empty()).cloned().collect())
}
