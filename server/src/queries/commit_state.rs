//! How much is known of a commit.

use opwatch_model::Commit;
use opwatch_model::base::ids::RunId;
use opwatch_model::plan::TaskKind;
use opwatch_model::protocol::Ending;
use serde::Serialize;

use super::{Filter, Page, Reader, admits};
use crate::error::Result;
use crate::store;
use crate::store::results::{Shown, Totals};
use crate::store::runs;
use crate::store::setups::Setups;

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
    pub run: Option<RunId>,
    /// The commit was built or asked in another way than the config now says, or in another environment.
    pub earlier_setup: bool,
    /// A run of all of it is waiting or running.
    #[serde(skip)]
    pub is_queued: bool,
}

/// Whether a head's result holds under today's config and corpus. `runs` holds its runs that did not happen.
pub(super) fn holds_today(setups: &Setups, result: &Shown, runs: &[runs::Listed]) -> bool {
    let own = &setups[result.setup];
    let today = setups.of_suite(result.suite).unwrap_or(own);
    let failed = |run: &runs::Listed| {
        run.setup_id == today.id && run.inquiry.is_none() && run.task == TaskKind::Run && run.ending != Ending::Done
    };
    own.runs_like(today) && (own.files == today.files || !runs.iter().any(failed))
}

/// Whether a task runs all of a suite.
pub(super) fn is_whole(task: TaskKind) -> bool {
    matches!(task, TaskKind::Run | TaskKind::CleanRun)
}

/// Where each suite stands at a commit, and the commit's runs.
pub(super) async fn suites(reader: &mut Reader<'_>, commit: Commit) -> Result<(Vec<SuiteAtCommit>, Vec<runs::Listed>)> {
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
        let is_head = reader.refs.iter().any(|watched| !watched.is_tag && watched.commit == commit);
        let holds = result.is_some_and(|result| !is_head || holds_today(&reader.setups, result, &runs));
        let whole = |run: &&runs::Listed| run.track() == setup.suite_id.into() && is_whole(run.task);
        let run = runs.iter().filter(whole).find(|run| (run.ending == Ending::Done) == holds);
        let mut own_jobs = jobs.iter().filter(|job| {
            job.track() == setup.suite_id.into() && !matches!(job.task, TaskKind::Analysis | TaskKind::Trial)
        });
        let is_queued = own_jobs.clone().any(|job| job.seq as Commit == commit && is_whole(job.task) && !job.done);
        let state = if own_jobs.clone().any(|job| job.seq as Commit == commit) {
            CommitState::Pending
        } else if holds {
            CommitState::Done
        } else if (run.is_none() || result.is_some() && status.planned < status.version)
            && (status.planned < status.version || own_jobs.next().is_some())
        {
            CommitState::Pending
        } else {
            CommitState::NotRun
        };
        let untried = match setup.is_imported() {
            true => "no results were uploaded",
            false => "not tested: no head, backfill or bisection has needed it",
        };
        let reason = run.map_or(untried, |run| &run.reason);
        suites.push(SuiteAtCommit {
            suite: setup.suite.clone(),
            state,
            is_queued,
            reason: (state == CommitState::NotRun).then(|| reason.to_owned()),
            flaky: store::flaky::count_aside(&mut reader.db, setup.suite_id, commit).await?,
            totals: result.map(|result| result.totals),
            neighbour: result.and_then(|result| result.neighbour).map(|neighbour| named[&neighbour].sha.clone()),
            run: run.map(|run| run.id),
            earlier_setup: result.is_some_and(|result| !reader.setups[result.setup].runs_like(&setup)),
        });
    }
    Ok((suites, runs))
}

/// Over every suite, or the one that is named.
pub(super) fn state_of(suites: &[SuiteAtCommit], only: &str) -> CommitState {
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
