//! How two commits, or two variants, differ.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use opwatch_model::instruction::identity;
use opwatch_model::{CaseId, Cell, Change, Commit, Shift};
use serde::Serialize;

use super::case::CaseRow;
use super::{Filter, Page, Reader, Snapshot, Window, admits};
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
    pub counts: BTreeMap<Change, u32>,
    /// The first few of `opcode_count`, those with breaks first.
    pub opcodes: Vec<OpcodeChanges>,
    pub opcode_count: usize,
    pub cases: Page<CaseRow>,
    /// What the reader should know about how far the two sides are comparable.
    pub notes: Vec<String>,
}

/// Collects changes, counting all and keeping those that the filter lets through.
#[derive(Default)]
struct Collector {
    counts: BTreeMap<Change, u32>,
    opcodes: BTreeMap<std::sync::Arc<str>, BTreeMap<Change, u32>>,
    kept: Vec<(Change, i32, Shift)>,
    notes: Vec<String>,
}

impl Collector {
    fn add(&mut self, filter: &Filter, snapshot: &Snapshot, change: Change, shift: Shift) -> bool {
        let opcode = &snapshot.catalog.series_of(shift.case).opcode;
        if !admits(&filter.opcode, opcode) || !admits(&filter.suite, &snapshot.setup.suite) {
            return false;
        }
        *self.counts.entry(change).or_default() += 1;
        let wanted = admits(&filter.change, change.name());
        if wanted {
            *self.opcodes.entry(opcode.clone()).or_default().entry(change).or_default() += 1;
            self.kept.push((change, snapshot.setup.id, shift));
        }
        wanted
    }

    async fn finish(mut self, reader: &mut Reader<'_>, window: Window) -> Result<Comparison> {
        self.kept.sort_by_key(|(change, _, shift)| (*change, shift.after.difference()));
        let page = window.cut(self.kept);
        let mut rows =
            reader.rows(&page.items.iter().map(|(_, setup, shift)| (*setup, *shift)).collect::<Vec<_>>()).await?;
        rows.iter_mut().zip(&page.items).for_each(|(row, (change, _, _))| row.change = Some(*change));
        let mut opcodes: Vec<OpcodeChanges> = self
            .opcodes
            .into_iter()
            .map(|(opcode, counts)| OpcodeChanges { opcode: opcode.to_string(), counts })
            .collect();
        opcodes.sort_by_key(|opcode| {
            opcode.counts.iter().next().map(|(change, cases)| (*change, std::cmp::Reverse(*cases)))
        });
        let opcode_count = opcodes.len();
        opcodes.truncate(LISTED_OPCODES);
        Ok(Comparison { counts: self.counts, opcodes, opcode_count, cases: page.with(rows), notes: self.notes })
    }
}

/// Compares each result with an earlier state of its suite.
pub async fn of_results(
    reader: &mut Reader<'_>,
    pairs: Vec<(i64, Shown)>,
    notes: Vec<String>,
    filter: &Filter,
    window: Window,
) -> Result<Comparison> {
    let mut collector = Collector { notes, ..Collector::default() };
    for (earlier, result) in pairs {
        let (before, after) = (reader.app.states.load(&mut reader.db, earlier).await?, reader.snapshot(result).await?);
        let flaky = store::results::flaky(&mut reader.db, after.setup.id).await?;
        let (varying, steady): (Vec<Shift>, Vec<Shift>) =
            Shift::between(&before, &after.cells).into_iter().partition(|shift| flaky.contains_key(&shift.case));
        for (change, shift) in steady.into_iter().filter_map(|shift| Some((shift.change()?, shift))) {
            collector.add(filter, &after, change, shift);
        }
        if !varying.is_empty() {
            collector.notes.push(format!(
                "{} of suite {} also differ, and are left out.",
                opwatch_model::text::count(varying.len(), "flaky case"),
                after.setup.suite
            ));
        }
    }
    collector.finish(reader, window).await
}

pub async fn commits(
    reader: &mut Reader<'_>,
    from: Commit,
    to: Commit,
    filter: &Filter,
    window: Window,
) -> Result<Comparison> {
    let results = reader.results(Some(&[from, to])).await?;
    let (mut pairs, mut notes) = (Vec::new(), Vec::new());
    for setup in reader.current_setups() {
        let at = |commit| results.iter().find(|result| result.commit == commit && result.suite == setup.suite_id);
        let (Some(old), Some(new)) = (at(from), at(to)) else {
            let untested = reader.commit(if at(from).is_none() { from } else { to }).await?;
            notes.push(format!(
                "Suite {} has no result at {}, so it is not compared.",
                setup.suite,
                opwatch_model::text::short(&untested.sha)
            ));
            continue;
        };
        let same_setup = store::results::state(&mut reader.db, new.setup, from).await?;
        if same_setup.is_none() {
            notes.push(format!("The config, corpus or environment of suite {} differs between the two, so a change may be no commit's doing.", setup.suite));
        }
        pairs.push((same_setup.unwrap_or(old.state), new.clone()));
    }
    of_results(reader, pairs, notes, filter, window).await
}

/// The same inputs under the variants `filter.from` and `filter.to`, at one commit.
pub async fn variants(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Comparison> {
    let mut collector = Collector::default();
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
            if collector.add(filter, &now, change, super::case::standing(shown, cell(shown))) && new.is_some() {
                counterparts.insert((now.setup.suite.clone(), shown), outcome(old).cloned());
            }
        }
    }
    let mut comparison = collector.finish(reader, window).await?;
    for row in &mut comparison.cases.items {
        row.before = counterparts.remove(&(row.suite.clone(), row.case.id)).flatten();
    }
    Ok(comparison)
}

/// Every variant that the project's cases have.
pub async fn variant_names(reader: &mut Reader<'_>) -> Result<Vec<String>> {
    let snapshots = reader.latest("").await?;
    let names: std::collections::BTreeSet<&String> =
        snapshots.iter().flat_map(|now| &now.catalog.series).map(|series| &series.variant).collect();
    Ok(names.into_iter().filter(|name| !name.is_empty()).cloned().collect())
}
