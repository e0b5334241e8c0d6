//! A project at a glance.

use chrono::{DateTime, Utc};
use opwatch_model::config::Suite;
use opwatch_model::findings::regression::State;
use opwatch_model::{CaseId, Change};
use serde::Serialize;

use super::case::standing;
use super::commit::{self, CommitRow};
use super::regression::RegressionView;
use super::{Filter, Page, Reader, Window};
use crate::error::Result;
use crate::store;
use crate::store::cases::CaseRow;
use crate::store::commits::Summary;
use crate::store::results::Totals;

const TREND_POINTS: usize = 120;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Health {
    pub name: String,
    pub head: Option<Summary>,
    /// The head's. Unless it is `done`, the rest may be about an earlier commit.
    pub state: super::commit_state::CommitState,
    #[serde(flatten)]
    pub totals: Totals,
    /// How many cases are set aside because their runs disagree.
    pub flaky: u32,
    pub open: Page<RegressionView>,
    pub jobs: usize,
    /// What stands between the project and its first result.
    pub waiting: Option<String>,
    pub error: Option<String>,
    /// The latest run at the head that did not happen.
    pub failed_run: Option<store::runs::Listed>,
}

pub async fn health(reader: &mut Reader<'_>, at: &str, regressions: Window) -> Result<Health> {
    let project = reader.project.id;
    let (status, jobs) =
        (store::projects::status(&mut reader.db, project).await?, store::jobs::list(&mut reader.db, project).await?);
    let (head, snapshots) = (reader.head(at).await?, reader.latest(at).await?);
    let (mut totals, mut flaky) = (Totals::default(), 0);
    for now in &snapshots {
        totals += now.result.totals;
        flaky += store::flaky::count_aside(&mut reader.db, now.result.suite, now.result.commit).await?;
    }
    let failed = store::runs::list(
        &mut reader.db,
        project,
        store::runs::Filter { commit: head, only_failed: true, id: None },
        20,
    )
    .await?;
    let holds = |now: &super::Snapshot| super::commit_state::holds_today(&reader.setups, &now.result, &failed);
    let lacks_result = |run: &store::runs::Listed| {
        !snapshots.iter().any(|now| now.setup.suite == run.suite && Some(now.result.commit) == head && holds(now))
    };
    let failed_run = failed.iter().find(|run| lacks_result(run)).cloned();
    let workers = store::workers::list(&mut reader.db, reader.project.name()).await?;
    let waiting = match () {
        () if !snapshots.is_empty() => None,
        () if status.fetched_at.is_none() => Some("the first fetch of its repository"),
        () if status.error.is_some() => Some("the fault below to be put right"),
        () if head.is_none() => Some("a first commit on a watched branch"),
        () if !workers.iter().any(|worker| worker.live) => Some("a worker: start one with `opwatch worker`"),
        () if jobs.is_empty() && failed_run.is_some() => Some("a commit that builds and runs"),
        () => Some("its first run to finish"),
    };
    Ok(Health {
        name: reader.project.name().to_owned(),
        head: reader.commits(head).await?.into_values().next(),
        state: super::commit_state::state_at(reader, &Filter { at: at.into(), ..Filter::default() }).await?,
        totals,
        flaky,
        open: reader.regressions_where(regressions, |regression| regression.found.state == State::Open).await?,
        jobs: jobs.len(),
        waiting: waiting.map(str::to_owned),
        error: status.error,
        failed_run,
    })
}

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
    let line: opwatch_model::CaseSet = head.into_iter().flat_map(|head| graph.first_parents(head)).collect();
    let results = reader.results(None).await?;
    let mut trends = Vec::new();
    for setup in reader.current_setups() {
        let own = results.iter().filter(|result| result.suite == setup.suite_id && line.contains(result.commit));
        let mut points: Vec<Totals> = own.map(|result| result.totals).take(TREND_POINTS).collect();
        points.reverse();
        let flaky = store::flaky::recent(&mut reader.db, setup.suite_id).await?.len();
        trends.extend(points.last().copied().map(|totals| Trend { suite: setup.suite, totals, flaky, points }));
    }
    let changed = |change: &str| Filter { at: at.to_owned(), change: change.to_owned(), ..Filter::default() };
    Ok(Overview {
        health: health(reader, at, Window::first(10)).await?,
        branches: reader.refs.iter().filter(|watched| !watched.is_tag).map(|branch| branch.name.clone()).collect(),
        findings: super::references::count_open(reader).await?,
        fixed: reader.regressions_where(Window::first(3), |regression| regression.found.state == State::Fixed).await?,
        edited: commit::list(reader, &changed(Change::ExpectationChanged.name()), Window::first(5)).await?,
        suspects: suspects(reader, at, Window::first(3)).await?,
        recent: commit::list(reader, &changed("any"), Window::first(8)).await?,
        trends,
        setup_changes: setup_changes(reader).await?,
    })
}
