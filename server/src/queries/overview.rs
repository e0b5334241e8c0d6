//! A project at a glance.

use chrono::{DateTime, Utc};
use opwatch_model::config::Suite;
use opwatch_model::{CaseId, Change};
use serde::Serialize;

use super::case::standing;
use super::commit::{self, CommitRow};
use super::health::{self, Health};
use super::regression::{self, RegressionView};
use super::{Filter, Page, Reader, Window};
use crate::error::Result;
use crate::store;
use crate::store::cases::CaseRow;
use crate::store::results::Totals;

const TREND_POINTS: usize = 120;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Trend {
    pub suite: String,
    #[serde(flatten)]
    pub totals: Totals,
    /// How many cases have varied lately, on any branch.
    pub flaky: usize,
    /// At the branch's newest tested commits, oldest first.
    pub points: Vec<Totals>,
}

/// A time when something other than a commit changed what a suite shows.
#[derive(Serialize, utoipa::ToSchema)]
pub struct SetupChange {
    pub suite: String,
    /// Of `config`, `corpus` and `environment`.
    pub changed: Vec<&'static str>,
    pub at: DateTime<Utc>,
    /// How the newest commit that was run both before and after it differs between those runs.
    pub effect: Option<std::collections::BTreeMap<Change, u32>>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Overview {
    #[serde(flatten)]
    pub health: Health,
    pub branches: Vec<String>,
    /// How many findings of audits count against the tools.
    pub findings: usize,
    pub fixed: Page<RegressionView>,
    /// Commits that edited an expectation.
    pub edited: Page<CommitRow>,
    /// Passing cases whose expectation looks wrong.
    pub suspects: Page<CaseRow>,
    pub recent: Page<CommitRow>,
    pub trends: Vec<Trend>,
    pub setup_changes: Vec<SetupChange>,
}

async fn setup_changes(reader: &mut Reader<'_>) -> Result<Vec<SetupChange>> {
    let setups = reader.setups.clone();
    let mut pairs: Vec<_> = setups.windows(2).filter(|pair| pair[0].suite_id == pair[1].suite_id).collect();
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair[0].activated_at));
    let mut changes = Vec::new();
    for pair in pairs {
        let (new, old) = (&pair[0], &pair[1]);
        let renamed = Suite { name: new.spec.suite.name.clone(), ..old.spec.suite.clone() };
        let parts = [
            ("config", new.config_digest != store::setups::config_digest(&old.spec.recipe, &renamed)),
            ("corpus", new.corpus_digest != old.corpus_digest),
            ("environment", new.environment != old.environment),
        ];
        let changed: Vec<_> = parts.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name).collect();
        if changed.is_empty() || !store::runs::any_under(&mut reader.db, old.id).await? && old.listing.is_none() {
            continue;
        }
        let mut effect = None;
        if let Some([before, after]) = store::runs::under_both(&mut reader.db, [old.id, new.id]).await? {
            let (before, after) = (
                reader.app.states.load(&mut reader.db, before).await?,
                reader.app.states.load(&mut reader.db, after).await?,
            );
            let counts: &mut std::collections::BTreeMap<Change, u32> = effect.get_or_insert_default();
            opwatch_model::CellDiff::between(&before, &after)
                .iter()
                .filter_map(|diff| diff.change())
                .for_each(|change| *counts.entry(change).or_default() += 1);
        }
        changes.push(SetupChange { suite: new.suite.clone(), changed, at: new.activated_at, effect });
        if changes.len() == 5 {
            break;
        }
    }
    Ok(changes)
}

/// The passing cases whose expectation looks wrong.
pub async fn suspects(reader: &mut Reader<'_>, at: &str, window: Window) -> Result<Page<CaseRow>> {
    let mut suspects = Vec::new();
    for now in reader.latest(at).await? {
        suspects.extend(
            now.cells
                .iter()
                .zip(0 as CaseId..)
                .filter(|(cell, _)| cell.suspect())
                .map(|(&cell, case)| (now.result.suite, standing(case, cell))),
        );
    }
    reader.case_page(window, suspects).await
}

pub async fn view(reader: &mut Reader<'_>, at: &str) -> Result<Overview> {
    let (head, graph) = (reader.head(at).await?, reader.project.graph(&mut reader.db).await?);
    let line: Vec<_> = head.into_iter().flat_map(|head| graph.first_parents(head)).collect();
    let (setups, mut results) = (reader.current_setups(), Vec::<store::results::Shown>::new());
    for stretch in line.chunks(10 * TREND_POINTS) {
        results.extend(reader.results(Some(stretch)).await?);
        if setups.iter().all(|setup| results.iter().filter(|own| own.suite == setup.suite_id).count() >= TREND_POINTS) {
            break;
        }
    }
    let mut trends = Vec::new();
    for setup in setups {
        let own = results.iter().filter(|result| result.suite == setup.suite_id);
        let mut points: Vec<Totals> = own.map(|result| result.totals).take(TREND_POINTS).collect();
        points.reverse();
        let flaky = store::flaky::recent(&mut reader.db, setup.suite_id).await?.len();
        trends.extend(points.last().copied().map(|totals| Trend { suite: setup.suite, totals, flaky, points }));
    }
    let changed = |change: &str| Filter { at: at.to_owned(), change: change.to_owned(), ..Filter::default() };
    let name = reader.branch(at).map_or(at, |branch| &branch.name).to_owned();
    let fixed = Filter { at: name, state: "fixed".into(), ..Filter::default() };
    Ok(Overview {
        health: health::view(reader, at, Window::first(10)).await?,
        branches: reader.refs.iter().filter(|watched| !watched.is_tag).map(|branch| branch.name.clone()).collect(),
        findings: super::references::count_open(reader).await?,
        fixed: regression::list(reader, &fixed, Window::first(3)).await?,
        edited: commit::list(reader, &changed(Change::ExpectationChanged.name()), Window::first(5)).await?,
        suspects: suspects(reader, at, Window::first(3)).await?,
        recent: commit::list(reader, &changed("any"), Window::first(8)).await?,
        trends,
        setup_changes: setup_changes(reader).await?,
    })
}
