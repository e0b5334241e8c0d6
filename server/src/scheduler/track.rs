//! One history as a plan sees it: a suite's, or that of an inquiry's cases.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::{StateId, TrackId};
use opwatch_model::plan::{Inputs, Plan, Purpose, Range, Replanner, Rules, Task, TaskKind, Want};
use opwatch_model::results::history::History;
use opwatch_model::{CaseId, CaseSet, Cell, Commit};

use super::PlanContext;
use super::derive::Ledger;
use super::git_facts::GitFacts;
use super::recipes::Recipes;
use crate::error::Result;
use crate::store::jobs::Wanted;
use crate::store::setups::Setup;
use crate::store::states::{self, State};
use crate::store::{self, Db};

/// With more new cases than this, the whole suite is run in their place.
const RUN_ALONE: u64 = 10_000;

pub struct Track<'a> {
    pub context: &'a PlanContext<'a>,
    pub id: TrackId,
    /// The suite's current one.
    pub setup: &'a Setup,
    pub rules: Rules,
    /// The ranges that somebody asked to have bisected.
    pub ranges: Vec<Range>,
    /// What its probes and reruns are for.
    pub purpose: Purpose,
    pub history: &'a History,
    pub ledger: &'a Ledger,
}

/// Whether a tested commit's result holds under today's config and corpus.
pub enum Currency {
    Holds,
    Needs(Task),
    /// The run that it needs did not happen.
    Lacks,
}

impl Track<'_> {
    fn recipes(&self) -> Recipes<'_> {
        Recipes::new(self.context, self.setup, self.ledger)
    }

    pub fn job(&self, commit: Commit, task: Task, purpose: Purpose, rank: u16) -> Wanted {
        Wanted { setup: self.recipes().choose(commit, &task), inquiry: self.id.inquiry, commit, task, purpose, rank }
    }

    /// A run of the whole track that leaves a tested commit with the tool that it has.
    pub fn job_on_build(&self, commit: Commit, purpose: Purpose, rank: u16) -> Wanted {
        let job = self.job(commit, Task::Run, purpose, rank);
        Wanted { setup: self.recipes().own(commit).map_or(job.setup, |own| own.id), ..job }
    }

    pub fn state(&self, commit: Commit) -> Option<StateId> {
        self.ledger.judged.get(&commit).map(|judged| judged.state)
    }

    /// The cells that a commit's runs gave. None, if it is untested.
    pub async fn cells(&self, db: &mut Db, commit: Commit) -> Result<State> {
        let Some(state) = self.state(commit) else { return Ok(State::default()) };
        self.context.app.states.load(db, state).await
    }

    /// Whether a case has left an outside corpus.
    pub fn has_dropped(&self, case: CaseId) -> bool {
        self.ledger.judge.listing.as_ref().is_some_and(|listing| states::get(listing, case) == Cell::ABSENT)
    }

    pub async fn currency(&self, db: &mut Db, commit: Commit) -> Result<Currency> {
        let (recipes, today) = (self.recipes(), self.setup);
        let Some(own) = recipes.own(commit) else { return Ok(Currency::Holds) };
        let run = if recipes.has_failed(commit, today) { Currency::Lacks } else { Currency::Needs(Task::Run) };
        if !own.runs_like(today) {
            return Ok(run);
        } else if own.files == today.files || self.id.inquiry.is_some() {
            return Ok(Currency::Holds);
        }
        let Some(listing) = self.ledger.judge.listing.as_ref().filter(|_| today.listing.is_some()) else {
            return Ok(run);
        };
        let cells = self.cells(db, commit).await?;
        let lacks = |&case: &CaseId| listing[case as usize] != Cell::ABSENT && !states::get(&cells, case).listed();
        let missing: CaseSet = (0..listing.len() as CaseId).filter(lacks).collect();
        let cases = &missing - &self.ledger.sources[&commit].asked;
        Ok(match cases.len() {
            _ if missing.is_empty() => Currency::Holds,
            1..=RUN_ALONE => Currency::Needs(Task::Borrow { cases, from: commit }),
            _ => run,
        })
    }

    /// What a head needs, to be known as it is today.
    pub async fn catch_up(&self, db: &mut Db, commit: Commit) -> Result<Option<Task>> {
        Ok(match self.currency(db, commit).await? {
            Currency::Needs(task) => Some(task),
            _ => self.history.is_untried(commit).then_some(Task::Run),
        })
    }

    /// Also returns whether any of the breaks, which `replanner` holds, may have changed.
    pub fn plan(&self, replanner: &mut Replanner, slots: usize, git: &mut GitFacts) -> (Plan, bool) {
        let context = self.context;
        let runs_now =
            context.jobs.iter().filter(|job| job.track() == self.id && job.running() && job.task == TaskKind::Run);
        let running = &runs_now.map(|job| job.seq as Commit).collect();
        // No worker runs an imported suite, so nothing in it is worth any work.
        let nothing = CaseSet::new();
        let watched = if self.setup.is_imported() { &nothing } else { &context.watched };
        let (graph, history, rules, heads) = (&*context.graph, self.history, &self.rules, &context.heads[..]);
        let (ranges, irrelevant) = (&self.ranges[..], git.irrelevant());
        let inputs = Inputs { graph, history, rules, heads, watched, ranges, irrelevant, running, slots, only: None };
        let (plan, changed) = tokio::task::block_in_place(|| replanner.plan(&inputs, self.ledger.touched.clone()));
        git.want_relevance(context.project, plan.considered.iter().copied());
        let judged_again = |from| replanner.breaks.iter().any(|found| found.span.bad >= from);
        (plan, changed || self.ledger.touched_from.is_some_and(judged_again))
    }

    pub fn jobs(&self, wants: Vec<Want>) -> impl Iterator<Item = Wanted> {
        wants.into_iter().map(|Want { commit, task, rank }| {
            // A rerun is cheap, and may save a probe, so it goes first.
            let rank = 2 * u16::from(rank) + u16::from(task == Task::Run);
            self.job(commit, task, self.purpose, rank)
        })
    }

    /// Stores what counts for the cases whose runs disagree, and which of them are still called flaky.
    pub async fn store_flaky(&self, db: &mut Db, made_by: &BTreeMap<CaseId, Commit>) -> Result<()> {
        let (context, history) = (self.context, &self.history);
        let newest_tested = |&head: &Commit| history.newest_tested(&context.graph, head);
        let heads = context.heads.iter().filter(|_| !history.counted_cells.is_empty()).filter_map(newest_tested);
        let recent: BTreeSet<Commit> = heads.flat_map(|head| history.recent(head)).collect();
        let mut rows = Vec::new();
        for (&commit, counted_cells) in &history.counted_cells {
            rows.extend(counted_cells.iter().map(|(&case, &counted_cell)| {
                let (recent, made_by) = (counted_cell.aside && recent.contains(&commit), made_by.get(&case).copied());
                store::flaky::Row { commit, case, counted_cell, recent, made_by }
            }));
        }
        if rows != store::flaky::all(db, self.id.suite).await? {
            store::flaky::replace(db, self.id.suite, &rows).await?;
        }
        Ok(())
    }
}
