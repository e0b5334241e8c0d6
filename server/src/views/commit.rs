//! Commits: where each stands, and what it changed.

use std::collections::BTreeSet;

use anyhow::Result;
use opwatch_model::Commit;
use serde::Serialize;

use super::compare::{self, Comparison};
use super::regression::RegressionView;
use super::{Filter, Page, Reader, Window};
use crate::store::changes::AtCommit;
use crate::store::commits::Summary;
use crate::store::results::Totals;
use crate::store::{self, runs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CommitState {
    Pending,
    Done,
    NotRun,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct SuiteAtCommit {
    pub suite: String,
    pub state: CommitState,
    /// Why it did not run.
    pub reason: Option<String>,
    /// `passing`, `failing` and `other`, where it has a result.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub totals: Option<Totals>,
    /// The commit that its changes are counted from.
    pub neighbour: Option<String>,
    /// The run whose logs say most.
    pub run: Option<i64>,
    /// The result is from before the config, corpus or environment last changed.
    pub earlier_setup: bool,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct CommitView {
    #[serde(flatten)]
    pub commit: Summary,
    pub state: CommitState,
    pub parents: Vec<String>,
    pub refs: Vec<String>,
    pub suites: Vec<SuiteAtCommit>,
    pub changes: Vec<AtCommit>,
    /// Those that it may have caused, or fixed.
    pub regressions: Vec<RegressionView>,
    pub runs: Vec<runs::Listed>,
}

impl CommitView {
    /// Whether some suite has an earlier result to compare it with.
    pub fn is_compared(&self) -> bool {
        self.suites.iter().any(|suite| suite.neighbour.is_some())
    }
}

pub async fn view(reader: &mut Reader<'_>, commit: Commit) -> Result<CommitView> {
    let project = reader.project.id;
    // Read in the order in which a plan makes them stale, so that work in hand never looks absent.
    let status = store::projects::status(&mut reader.db, project).await?;
    let jobs = store::jobs::list(&mut reader.db, project).await?;
    let results = reader.results(Some(&[commit])).await?;
    let runs =
        runs::list(&mut reader.db, project, runs::Filter { commit: Some(commit), ..Default::default() }, 200).await?;
    let parents = reader.project.graph(&mut reader.db).await?.parents(commit).to_vec();
    let named = reader
        .commits(
            results.iter().filter_map(|result| result.neighbour).chain(parents.iter().copied()).collect::<Vec<_>>(),
        )
        .await?;

    let mut suites = Vec::new();
    for setup in reader.current_setups() {
        let result = results.iter().find(|result| result.suite == setup.suite_id);
        let of_setup = result.map_or(setup.id, |result| result.setup);
        let whole = |run: &&runs::Listed| run.setup_id == of_setup && run.task.ends_with("run");
        let run = runs.iter().filter(whole).find(|run| (run.ending == "done") == result.is_some());
        let mut own_jobs = jobs.iter().filter(|job| job.setup_id == setup.id && job.task != "errand");
        let state = if own_jobs.clone().any(|job| job.seq as Commit == commit) {
            CommitState::Pending
        } else if result.is_some() {
            CommitState::Done
        } else if run.is_none() && (status.planned < status.version || own_jobs.next().is_some()) {
            CommitState::Pending
        } else {
            CommitState::NotRun
        };
        let reason = run.map_or("not tested: no head, backfill or bisection has needed it", |run| &run.reason);
        suites.push(SuiteAtCommit {
            suite: setup.suite,
            state,
            reason: (state == CommitState::NotRun).then(|| reason.to_owned()),
            totals: result.map(|result| result.totals),
            neighbour: result.and_then(|result| result.neighbour).map(|neighbour| named[&neighbour].sha.clone()),
            run: run.map(|run| run.id),
            earlier_setup: result.is_some_and(|result| !result.is_current),
        });
    }
    let any = |state| suites.iter().any(|suite| suite.state == state);
    let state = [CommitState::Pending, CommitState::Done, CommitState::NotRun]
        .into_iter()
        .find(|&state| any(state))
        .unwrap_or(CommitState::Pending);
    let mut involved = store::regressions::naming(&mut reader.db, project, commit).await?;
    involved.retain(|regression| {
        regression.found.stands()
            && (regression.found.candidates.contains(&commit) || regression.found.fixed_by() == Some(commit))
    });
    Ok(CommitView {
        commit: reader.commit(commit).await?,
        state,
        parents: parents.iter().map(|parent| named[parent].sha.clone()).collect(),
        refs: ref_names(reader, commit),
        suites,
        changes: store::changes::at_commits(&mut reader.db, project, &[commit]).await?,
        regressions: reader.regression_views(&involved).await?,
        runs,
    })
}

fn ref_names(reader: &Reader, commit: Commit) -> Vec<String> {
    reader.refs.iter().filter(|watched| watched.commit == commit).map(|watched| watched.name.clone()).collect()
}

/// How a commit differs from its neighbour.
pub async fn changes(reader: &mut Reader<'_>, commit: Commit, filter: &Filter, window: Window) -> Result<Comparison> {
    let mut pairs = Vec::new();
    for result in reader.results(Some(&[commit])).await? {
        let Some(neighbour) = result.neighbour else { continue };
        pairs
            .extend(store::results::state(&mut reader.db, result.setup, neighbour).await?.map(|state| (state, result)));
    }
    compare::of_results(reader, pairs, Vec::new(), filter, window).await
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct CommitRow {
    #[serde(flatten)]
    pub commit: Summary,
    pub refs: Vec<String>,
    /// Over all suites. `None` where none has a result.
    pub totals: Option<Totals>,
    /// A build or a suite failed there.
    pub not_run: bool,
    pub changes: Vec<AtCommit>,
}

pub async fn rows(reader: &mut Reader<'_>, commits: &[Commit]) -> Result<Vec<CommitRow>> {
    let (mut summaries, results) = (reader.commits(commits.to_vec()).await?, reader.results(Some(commits)).await?);
    let mut changes = store::changes::at_commits(&mut reader.db, reader.project.id, commits).await?;
    changes.sort_by_key(|change| (change.commit, change.change));
    let not_run: BTreeSet<Commit> = runs::not_run(&mut reader.db, reader.project.id).await?.into_iter().collect();
    let mut totals: std::collections::HashMap<Commit, Totals> = Default::default();
    results.iter().for_each(|result| *totals.entry(result.commit).or_default() += result.totals);
    let row = |&commit: &Commit| {
        let first = changes.partition_point(|change| change.commit < commit);
        let changes = changes[first..].iter().take_while(|change| change.commit == commit).cloned().collect();
        Some(CommitRow {
            commit: summaries.remove(&commit)?,
            refs: ref_names(reader, commit),
            totals: totals.get(&commit).copied(),
            not_run: not_run.contains(&commit),
            changes,
        })
    };
    Ok(commits.iter().filter_map(row).collect())
}

/// The commits that `filter.at` reaches, newest first. With `filter.change`, those that made such
/// a change, or any at all for `any`.
pub async fn list(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<CommitRow>> {
    let head = reader.head(&filter.at).await?;
    let reached = reader.project.graph(&mut reader.db).await?.reachable(head);
    let commits: Vec<Commit> = match filter.change.as_str() {
        "" => reached.iter().rev().collect(),
        change => {
            let changed = store::changes::commits(&mut reader.db, reader.project.id, change.parse().ok()).await?;
            changed.into_iter().filter(|&commit| reached.contains(commit)).collect()
        }
    };
    let page = window.cut(commits);
    Ok(page.with(rows(reader, &page.items).await?))
}
