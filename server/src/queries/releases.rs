//! Opcodes by release, and what changed between two releases.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use opwatch_model::base::ids::SuiteId;
use opwatch_model::base::text::{count, fenced};
use opwatch_model::{CaseSet, Change};
use serde::Serialize;

use super::commit_state::CommitState;
use super::opcodes::in_scope;
use super::{Filter, Page, Reader, Window, compare};
use crate::error::Result;
use crate::store::results::Totals;

#[derive(Serialize, utoipa::ToSchema)]
pub struct ReleaseRow {
    pub opcode: String,
    /// By the column's name. An untested one is left out.
    #[schema(value_type = HashMap<String, Totals>)]
    #[serde(serialize_with = "as_map")]
    pub releases: Vec<(String, Option<Totals>)>,
}

fn as_map<S: serde::Serializer>(pairs: &[(String, Option<Totals>)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().filter_map(|(name, totals)| Some((name, totals.as_ref()?))))
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Releases {
    /// The newest watched tags, oldest first, and then the branch.
    pub columns: Vec<String>,
    /// How many of the columns are tags.
    pub tags: usize,
    /// First the opcodes whose failures differ between the columns, and then those that fail alike.
    pub rows: Page<ReleaseRow>,
}

pub async fn table(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Releases> {
    reader.check(filter).await?;
    let mut columns = reader.releases().await?;
    let (tags, name) = (columns.len(), reader.branch(&filter.at).map_or(&filter.at, |branch| &branch.name).clone());
    if let Some(head) = reader.head(&filter.at).await?.filter(|_| columns.iter().all(|(tag, _)| *tag != name)) {
        columns.push((name, reader.place(head).await?));
    }
    let mut catalogs = Vec::new();
    for setup in reader.current_setups() {
        catalogs.push((reader.app.catalogs.get(&mut reader.db, setup.suite_id).await?, setup));
    }
    let part = filter.q.trim().to_lowercase();
    let mut opcodes: BTreeMap<&str, Vec<(SuiteId, &[u32])>> = BTreeMap::new();
    // Whether some case of an opcode fails in only some of the columns, and whether one fails at all.
    let mut failing: HashMap<&str, [bool; 2]> = HashMap::new();
    for (catalog, setup) in &catalogs {
        let tested = columns
            .iter()
            .filter_map(|(_, place)| place.result(setup.suite_id).filter(|own| own.0.commit == place.commit));
        let outlines: Vec<_> = tested.map(|(_, outline)| outline).collect();
        let [counted, somewhere] = [false, true].map(|fails| {
            outlines.iter().fold(CaseSet::new(), |all, own| all | if fails { &own.failing } else { &own.counted })
        });
        let everywhere = outlines.iter().fold(somewhere.clone(), |all, own| all & &own.failing);
        for series in catalog.series.iter().filter(|series| in_scope(filter, &setup.suite, series)) {
            let is_named = part.is_empty() || series.opcode.to_lowercase().contains(&part);
            if is_named && series.cases.iter().any(|&case| counted.contains(case)) {
                opcodes.entry(&series.opcode).or_default().push((setup.suite_id, &series.cases));
            }
        }
        for case in &somewhere {
            let [differs, fails] = failing.entry(catalog.opcode(case)).or_default();
            (*differs, *fails) = (*differs || !everywhere.contains(case), true);
        }
    }
    let mut opcodes: Vec<_> = opcodes.into_iter().collect();
    opcodes.sort_by_cached_key(|(opcode, _)| std::cmp::Reverse(failing.get(opcode).copied()));
    let page = reader.app.pager.cut(window, opcodes, |(opcode, _)| *opcode)?;
    let row = |(opcode, series): &(&str, Vec<(SuiteId, &[u32])>)| {
        let cases: Vec<(SuiteId, CaseSet)> =
            series.iter().map(|(suite, cases)| (*suite, cases.iter().collect())).collect();
        let releases = columns.iter().map(|(name, place)| (name.clone(), place.totals(&cases))).collect();
        ReleaseRow { opcode: (*opcode).to_owned(), releases }
    };
    let rows = page.with(page.items.iter().map(row).collect());
    Ok(Releases { columns: columns.into_iter().map(|(name, _)| name).collect(), tags, rows })
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct ReleaseNotes {
    /// Unless it is `done`, the notes may lack changes, and say so.
    pub state: CommitState,
    pub markdown: String,
}

/// The instructions that changed from `filter.from` to `filter.to`.
pub async fn notes(reader: &mut Reader<'_>, filter: &Filter) -> Result<ReleaseNotes> {
    let found = compare::commits(reader, filter).await?;
    let [from, to] = [&filter.from, &filter.to].map(|name| fenced(name.trim(), None));
    let mut markdown = format!("## Instructions that changed from {from} to {to}\n");
    if found.state != CommitState::Done {
        markdown += "\nSome results are missing, so this list may be incomplete.\n";
    } else if found.opcodes.is_empty() {
        markdown += "\nNo tested instruction changed.\n";
    }
    for (change, heading) in [
        (Change::Fixed, "Fixed"),
        (Change::Broke, "Broken"),
        (Change::LostSupport, "No longer supported"),
        (Change::ExpectationChanged, "Expected to give another answer"),
        (Change::OutputChanged, "Giving another answer"),
        (Change::Added, "With new cases"),
        (Change::Removed, "With cases removed"),
    ] {
        let changed = found.opcodes.iter().filter(|(_, counts)| counts[change as usize] > 0);
        for (at, (opcode, counts)) in changed.enumerate() {
            if at == 0 {
                writeln!(markdown, "\n### {heading}\n")?;
            }
            writeln!(markdown, "- {} ({})", fenced(opcode, None), count(counts[change as usize], "case"))?;
        }
    }
    Ok(ReleaseNotes { state: found.state, markdown })
}
