//! The list of a project's opcodes.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::Cell;
use opwatch_model::isa::instruction;
use serde::Serialize;

use super::{Filter, Page, Reader, Snapshot, Window, admits};
use crate::context::catalog::Series;
use crate::error::Result;
use crate::store::results::Totals;
use crate::store::states;

#[derive(Serialize, utoipa::ToSchema)]
pub struct OpcodeRow {
    pub opcode: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub targets: Vec<String>,
    /// Its page also shows its other encodings.
    #[serde(skip)]
    pub has_family: bool,
}

/// The part of a variant that names its instruction set: `aarch64` of `aarch64-linux +sve`.
pub fn target(variant: &str) -> &str {
    variant.split([' ', '-']).next().unwrap_or_default()
}

pub fn totals(series: &Series, cells: &[Cell]) -> Totals {
    Totals::of(series.cases.iter().map(|&case| states::get(cells, case)))
}

/// Whether a series passes the filters on suite and variant. A target stands for all its variants.
pub fn in_scope(filter: &Filter, suite: &str, series: &Series) -> bool {
    admits(&filter.suite, suite)
        && (admits(&filter.variant, &series.variant) || filter.variant == target(&series.variant))
}

/// Every opcode that has cases, failing ones first.
pub fn rows(snapshots: &[Snapshot], filter: &Filter) -> Vec<OpcodeRow> {
    let part = filter.q.trim().to_lowercase();
    let mut opcodes: BTreeMap<&str, (Totals, BTreeSet<&str>)> = BTreeMap::new();
    for now in snapshots {
        for (opcode, indices) in
            now.catalog.opcodes.iter().filter(|(opcode, _)| part.is_empty() || opcode.to_lowercase().contains(&part))
        {
            let entry = opcodes.entry(opcode).or_default();
            for series in indices
                .iter()
                .map(|&index| &now.catalog.series[index])
                .filter(|series| in_scope(filter, &now.setup.suite, series))
            {
                let totals = totals(series, &now.cells);
                entry.0 += totals;
                entry.1.extend(Some(target(&series.variant)).filter(|target| totals.all() > 0 && !target.is_empty()));
            }
        }
    }
    let wanted = |totals: &Totals| match filter.status.as_str() {
        "fail" => totals.failing > 0,
        "pass" => totals.failing == 0 && totals.passing > 0,
        _ => totals.all() > 0,
    };
    let names = || snapshots.iter().flat_map(|now| now.catalog.opcodes.keys());
    let families: BTreeSet<&str> = names()
        .map(|name| (name, instruction::family(name)))
        .filter(|(name, family)| name.len() != family.len())
        .map(|(_, family)| family)
        .collect();
    let row = |(opcode, (totals, targets)): (&str, (Totals, BTreeSet<&str>))| OpcodeRow {
        opcode: opcode.to_owned(),
        totals,
        has_family: families.contains(instruction::family(opcode)),
        targets: targets.into_iter().map(str::to_owned).collect(),
    };
    let mut rows: Vec<OpcodeRow> = opcodes.into_iter().filter(|(_, (totals, _))| wanted(totals)).map(row).collect();
    rows.sort_by_key(|row| {
        (!row.opcode.eq_ignore_ascii_case(&part), row.totals.failing == 0, !row.opcode.starts_with(char::is_alphabetic))
    });
    rows
}

pub async fn list(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<OpcodeRow>> {
    reader.check(filter).await?;
    let rows = rows(&reader.latest(&filter.at).await?, filter);
    reader.app.pager.cut(window, rows, |row| row.opcode.clone())
}

/// The names most like one that doesn't exist.
pub fn near<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let wanted = instruction::opcode(wanted).to_lowercase();
    let score = |name: &'a str| (strsim::jaro_winkler(&wanted, &name.to_lowercase()), name);
    let mut scored: Vec<(f64, &str)> = names.map(score).filter(|(score, _)| *score > 0.75).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(8).map(|(_, name)| name.to_owned()).collect()
}
