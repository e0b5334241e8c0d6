//! Counting coverage as results land, so that a page only reads it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use opwatch_corpus::analysis::inventory;
use opwatch_model::base::ids::StateId;
use opwatch_model::config::globs;
use opwatch_model::results::coverage::{Inventory, Tally, Tried};
use opwatch_model::{CaseId, Cell, Kind, Status, digest_hex};

use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor;
use crate::error::Result;
use crate::queries::coverage::sources;
use crate::queries::{Reader, Snapshot};
use crate::store::coverage::{CoverageTotals, VariantCoverage};
use crate::store::{self, Db, states};

/// Cases are read this many at a time.
const CHUNK: usize = 5000;

/// What the last count saw, which saves looking again.
#[derive(Default)]
struct CoverageCache {
    files: HashMap<String, Option<(u64, SystemTime)>>,
    planned: Option<i64>,
    counted: Option<(Vec<StateId>, Vec<store::coverage::Source>)>,
}

/// Looks every second for a new plan or a changed file. A long count is followed by a longer rest.
pub async fn keep_counting(app: Arc<App>, project: Arc<Project>) {
    let mut cache = CoverageCache::default();
    loop {
        let started = Instant::now();
        if let Err(error) = pass(&app, &project, &mut cache).await {
            tracing::error!("can't count the coverage of {}: {error:#}", project.name());
            cache = CoverageCache::default();
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
        let pause = (4 * started.elapsed()).clamp(Duration::from_secs(1), Duration::from_secs(60));
        supervisor::idle(tokio::time::sleep(pause)).await;
    }
}

/// Stores the inventory files that have changed. Returns whether any has.
async fn store_changed_files(app: &App, project: &Project, cache: &mut CoverageCache) -> Result<bool> {
    let mut changed = false;
    for inventory in &project.config.inventories {
        let (Some(file), name, format) = (inventory.file.clone(), inventory.name(), inventory.format) else { continue };
        let stamp = file.metadata().ok().and_then(|stat| Some((stat.len(), stat.modified().ok()?)));
        if cache.files.insert(name.clone(), stamp) == Some(stamp) {
            continue;
        }
        let read = move || inventory::read(&file, &file.file_name().unwrap_or_default().to_string_lossy(), format);
        match tokio::task::spawn_blocking(read).await? {
            Ok(inventory) => {
                store::coverage::save_inventory(&mut *app.db().await?, project.id, &name, &inventory).await?
            }
            Err(fault) => {
                store::coverage::save_fault(&mut *app.db().await?, project.id, &name, &fault.to_string()).await?
            }
        }
        changed = true;
    }
    Ok(changed)
}

async fn pass(app: &App, project: &Project, cache: &mut CoverageCache) -> Result<()> {
    let files_changed = store_changed_files(app, project, cache).await?;
    let planned = store::projects::status(&mut *app.db().await?, project.id).await?.planned;
    if cache.planned.replace(planned) == Some(planned) && !files_changed {
        return Ok(());
    }
    let mut reader = Reader::open(app, project).await?;
    let snapshots = reader.latest("").await?;
    let db: &mut Db = &mut reader.db;
    let stored = store::coverage::sources(db, project.id).await?;
    let now = (snapshots.iter().map(|now| now.result.state).collect(), stored.clone());
    if cache.counted.replace(now.clone()) == Some(now) {
        return Ok(());
    }
    count(db, project, &snapshots, &stored).await
}

/// A variant's cases that cover something.
#[derive(Default)]
struct Cases {
    /// By the index of their snapshot.
    ids: BTreeMap<usize, Vec<CaseId>>,
    /// Changes when a case comes, goes or expects other text, and not with their order.
    sum: u64,
}

fn by_variant(snapshots: &[Snapshot]) -> BTreeMap<&str, Cases> {
    let runs = |cell: Cell| !cell.borrowed() && cell != Cell::ABSENT && cell.status() != Some(Status::Unsupported);
    let mut variants: BTreeMap<&str, Cases> = BTreeMap::new();
    for (at, now) in snapshots.iter().enumerate() {
        for series in now.catalog.series.iter().filter(|series| Tried::counts(series.kind)) {
            let own = variants.entry(&series.variant).or_default();
            let ids = own.ids.entry(at).or_default();
            for (case, cell) in
                series.cases.iter().map(|&case| (case, states::get(&now.cells, case))).filter(|(_, cell)| runs(*cell))
            {
                let text = if series.kind == Kind::Decode { cell.expectation() } else { 0 };
                let word = (now.result.suite.0 as u64) << 40 | u64::from(text) << 32 | u64::from(case);
                let spread = word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
                own.sum = own.sum.wrapping_add((spread ^ spread >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15));
                ids.push(case);
            }
        }
    }
    variants.retain(|_, own| own.ids.values().any(|ids| !ids.is_empty()));
    variants
}

async fn tally(db: &mut Db, snapshots: &[Snapshot], cases: Cases) -> Result<Tally> {
    let mut tally = Tally::default();
    for (at, mut ids) in cases.ids {
        let (now, suite) = (&snapshots[at], snapshots[at].result.suite);
        ids.sort_unstable();
        for chunk in ids.chunks(CHUNK) {
            let cases = store::cases::get(db, suite, chunk).await?;
            let decoded: Vec<CaseId> =
                cases.iter().filter(|case| case.kind == Kind::Decode).map(|case| case.id).collect();
            let outcomes = store::outcomes::load(db, suite, &decoded).await?;
            for case in &cases {
                // A lit test may expect a pattern, or only part of the line.
                let decoding = outcomes.of(case.id, states::get(&now.cells, case.id));
                let text = decoding.map(|own| if own.status == Status::Pass { &own.observed } else { &own.expected });
                tally.add(case.kind, &case.opcode, text.unwrap_or(&case.input));
            }
        }
    }
    Ok(tally)
}

/// Counts again the variants whose cases or inventories have changed.
async fn count(
    db: &mut Db,
    project: &Project,
    snapshots: &[Snapshot],
    stored: &[store::coverage::Source],
) -> Result<()> {
    let Some(commit) = snapshots.iter().map(|now| now.result.commit).max() else { return Ok(()) };
    let (mut variants, mut described) = (by_variant(snapshots), Vec::new());
    for (name, patterns) in sources(&project.config) {
        // A variant that an inventory names exists, even with no case at all.
        for literal in patterns.iter().filter(|pattern| !pattern.contains(['*', '?', '[', '{'])) {
            variants.entry(literal).or_default();
        }
        let patterns = globs(patterns)?;
        described.extend(stored.iter().find(|own| own.source == name).map(|own| (own, patterns)));
    }
    let (mut bases, mut changed) = (store::coverage::bases(db, project.id).await?, false);
    let mut loaded: HashMap<&str, Arc<Inventory>> = HashMap::new();
    for (variant, cases) in variants {
        let own = described.iter().filter(|(_, patterns)| patterns.is_empty() || patterns.is_match(variant));
        let own: Vec<&store::coverage::Source> = own.map(|(source, _)| *source).collect();
        let basis = digest_hex(own.iter().map(|source| source.digest.clone()).chain([cases.sum.to_string()]));
        if bases.remove(variant).is_some_and(|old| old == basis) {
            continue;
        }
        let mut inventories = Vec::new();
        for source in own.iter().map(|source| source.source.as_str()) {
            if !loaded.contains_key(source) {
                loaded.insert(source, store::coverage::inventory(db, project.id, source).await?.into());
            }
            inventories.push(loaded[source].clone());
        }
        let (tally, name) = (tally(db, snapshots, cases).await?, variant.to_owned());
        let rows = move || tally.rows(inventories.iter().flat_map(|inventory| inventory.under(&name)));
        let mut rows = tokio::task::spawn_blocking(rows).await?;
        let counted = VariantCoverage { variant: variant.to_owned(), totals: CoverageTotals::of(&rows) };
        rows.retain(|row| row.tried != Tried::Covered);
        store::coverage::add_point(db, project.id, Some(variant), commit, counted.totals).await?;
        store::coverage::save(db, project.id, &counted, &basis, &rows).await?;
        changed = true;
    }
    for gone in bases.keys() {
        store::coverage::delete(db, project.id, gone).await?;
    }
    if changed || !bases.is_empty() {
        let all = CoverageTotals::sum(&store::coverage::variants(db, project.id).await?);
        store::coverage::add_point(db, project.id, None, commit, all).await?;
    }
    Ok(())
}
