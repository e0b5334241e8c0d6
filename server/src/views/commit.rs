//! Commits: where each stands, and what it changed.

use std::collections::BTreeSet;

use anyhow::Result;
use opwatch_corpus::SuiteExt;
use opwatch_model::Commit;
use opwatch_model::plan::Stage;
use serde::Serialize;

use super::compare::{self, Comparison, Earlier};
use super::regression::RegressionView;
use super::{Filter, Page, Reader, Window, admits};
use crate::store::changes::AtCommit;
use crate::store::commits::Summary;
use crate::store::results::Totals;
use crate::store::{self, runs};

/// How much is known of a commit. Over several suites, the first of these that holds for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CommitState {
    Pending,
    NotRun,
    /// Only of a list of changes: no earlier commit has a result to compare with.
    NotCompared,
    Done,
}

/// A list, and how much is known of the commit that it is about.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Stated<T> {
    /// Unless it is `done`, the list may lack items, or be that of an earlier commit.
    pub state: CommitState,
    pub items: Vec<T>,
    /// The `cursor` of the next page.
    pub next: Option<String>,
    pub total: usize,
}

impl<T> Stated<T> {
    pub fn new(state: CommitState, Page { items, next, total, .. }: Page<T>) -> Self {
        Self { state, items, next, total }
    }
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
    /// How many cases are set aside here because their runs disagree.
    pub flaky: u32,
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
    /// The regressions that first showed here, and that the environment caused.
    pub environment: Vec<i64>,
    pub runs: Vec<runs::Listed>,
}

impl CommitView {
    /// Whether some suite has an earlier result to compare it with.
    pub fn is_compared(&self) -> bool {
        self.suites.iter().any(|suite| suite.neighbour.is_some())
    }
}

/// Where each suite stands at a commit, and the commit's runs.
async fn suites(reader: &mut Reader<'_>, commit: Commit) -> Result<(Vec<SuiteAtCommit>, Vec<runs::Listed>)> {
    let project = reader.project.id;
    // Read in the order in which a plan makes them stale, so that work in hand never looks absent.
    let status = store::projects::status(&mut reader.db, project).await?;
    let jobs = store::jobs::list(&mut reader.db, project).await?;
    let results = reader.results(Some(&[commit])).await?;
    let runs =
        runs::list(&mut reader.db, project, runs::Filter { commit: Some(commit), ..Default::default() }, 200).await?;
    let named = reader.commits(results.iter().filter_map(|result| result.neighbour).collect::<Vec<_>>()).await?;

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
        let untried = match setup.spec.suite.is_imported() {
            true => "no results were uploaded",
            false => "not tested: no head, backfill or bisection has needed it",
        };
        let reason = run.map_or(untried, |run| &run.reason);
        suites.push(SuiteAtCommit {
            suite: setup.suite,
            state,
            reason: (state == CommitState::NotRun).then(|| reason.to_owned()),
            flaky: store::flaky::count_aside(&mut reader.db, of_setup, commit).await?,
            totals: result.map(|result| result.totals),
            neighbour: result.and_then(|result| result.neighbour).map(|neighbour| named[&neighbour].sha.clone()),
            run: run.map(|run| run.id),
            earlier_setup: result.is_some_and(|result| !result.is_current),
        });
    }
    Ok((suites, runs))
}

/// Over every suite, or the one that is named.
fn state_of(suites: &[SuiteAtCommit], only: &str) -> CommitState {
    suites.iter().filter(|own| admits(only, &own.suite)).map(|own| own.state).min().unwrap_or(CommitState::Pending)
}

pub async fn state(reader: &mut Reader<'_>, commit: Commit, suite: &str) -> Result<CommitState> {
    Ok(state_of(&suites(reader, commit).await?.0, suite))
}

/// The state of the commit that a filter names, or else of the first branch's head.
pub async fn state_at(reader: &mut Reader<'_>, filter: &Filter) -> Result<CommitState> {
    match reader.head(&filter.at).await? {
        Some(head) => state(reader, head, &filter.suite).await,
        None => Ok(CommitState::Pending),
    }
}

pub async fn view(reader: &mut Reader<'_>, commit: Commit) -> Result<CommitView> {
    let (project, (suites, runs)) = (reader.project.id, suites(reader, commit).await?);
    let parents = reader.project.graph(&mut reader.db).await?.parents(commit).to_vec();
    let named = reader.commits(parents.clone()).await?;
    let mut involved = store::regressions::naming(&mut reader.db, project, commit).await?;
    involved.retain(|regression| {
        regression.found.stands()
            && (regression.found.candidates.contains(&commit) || regression.found.fixed_by() == Some(commit))
    });
    let blameless =
        involved.extract_if(.., |own| own.found.stage == Stage::Environment && own.found.fixed_by() != Some(commit));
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
        let setup = result.setup;
        match result.neighbour {
            Some(commit) => {
                let state = store::results::state(&mut reader.db, setup, commit).await?;
                pairs.extend(state.map(|state| (Earlier { setup, commit, state }, result)));
            }
            None if admits(&filter.suite, &reader.setup(setup)?.suite) => known = known.min(CommitState::NotCompared),
            None => {}
        }
    }
    compare::of_results(reader, pairs, (known, Vec::new()), filter, window).await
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
    let page = window.cut(commits);
    Ok(page.with(rows(reader, &page.items).await?))
}
