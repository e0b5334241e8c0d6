//! Commits: where each stands, and what it changed.

use std::collections::BTreeSet;

use opwatch_model::base::ids::RegressionId;
use opwatch_model::plan::Stage;
use opwatch_model::{CellDiff, Commit};
use serde::Serialize;

use super::commit_state::{CommitState, SuiteAtCommit, state, state_of, suites};
use super::compare::{self, Comparison, Earlier};
use super::regression::RegressionView;
use super::{Filter, Page, Reader, Window, admits};
use crate::error::Result;
use crate::store::changes::AtCommit;
use crate::store::commits::Summary;
use crate::store::results::Totals;
use crate::store::{self, runs};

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
    /// The regressions that first showed here, and that the environment caused.
    pub environment: Vec<RegressionId>,
    pub runs: Vec<runs::Listed>,
}

impl CommitView {
    /// Whether some suite has an earlier result to compare it with.
    pub fn is_compared(&self) -> bool {
        self.suites.iter().any(|suite| suite.neighbour.is_some())
    }
}

pub async fn view(reader: &mut Reader<'_>, commit: Commit) -> Result<CommitView> {
    let (project, (suites, runs)) = (reader.project.id, suites(reader, commit).await?);
    let parents = reader.project.graph(&mut reader.db).await?.parents(commit).to_vec();
    let named = reader.commits(parents.clone()).await?;
    let mut involved = store::regressions::naming(&mut reader.db, project, commit).await?;
    involved.retain(|regression| {
        regression.found.stands()
            && (regression.found.candidates.contains(&commit)
                || regression.found.altered_by.contains(&commit)
                || regression.found.ended_by() == Some(commit))
    });
    let blameless =
        involved.extract_if(.., |own| own.found.stage == Stage::Environment && own.found.candidates.contains(&commit));
    let environment = blameless.map(|regression| regression.id).collect();
    Ok(CommitView {
        commit: reader.commit(commit).await?,
        environment,
        state: state_of(&suites, ""),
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
    let (mut pairs, mut known) = (Vec::new(), state(reader, commit, &filter.suite).await?);
    for result in reader.results(Some(&[commit])).await? {
        let suite = result.suite;
        match result.neighbour {
            Some(commit) => {
                let state = store::results::state(&mut reader.db, suite, commit).await?;
                pairs.extend(state.map(|state| (Earlier { commit, state }, result)));
            }
            None if admits(&filter.suite, &reader.setup(suite)?.suite) => known = known.min(CommitState::NotCompared),
            None => {}
        }
    }
    compare::collect(reader, pairs, CellDiff::change, known, filter).await?.finish(reader, window).await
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
    reader.check(filter).await?;
    let head = reader.head(&filter.at).await?;
    let reached = reader.project.graph(&mut reader.db).await?.reachable(head);
    let commits: Vec<Commit> = match filter.change.as_str() {
        "" => reached.iter().rev().collect(),
        change => {
            let changed = store::changes::commits(&mut reader.db, reader.project.id, change.parse().ok()).await?;
            changed.into_iter().filter(|&commit| reached.contains(commit)).collect()
        }
    };
    let page = reader.app.pager.cut(window, commits, |&commit| commit)?;
    Ok(page.with(rows(reader, &page.items).await?))
}
