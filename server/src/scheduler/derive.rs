//! From runs to a history: each commit's verdicts, and how they differ from its neighbour's.
//!
//! All of it can be rebuilt from the runs. Only the commits whose runs have changed are read again,
//! and only those whose verdicts may have changed are judged again.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use opwatch_model::base::ids::{SetupId, StateId, TrackId};
use opwatch_model::protocol::NOT_CACHED;
use opwatch_model::results::history::{History, RerunResult, Split, Tested};
use opwatch_model::{CaseSet, Cell, CellDiff, Commit};

use super::fold::Folder;
use super::judge::{Basis, Judge};
use super::sources::{Sources, covered};
use super::{PlanContext, recipes};
use crate::error::Result;
use crate::store::results::{Derived, Totals};
use crate::store::setups::Setup;
use crate::store::states::{self, State};
use crate::store::{self, Db, changes};

/// How far back the expectation of a case is looked for, past commits that have no verdict on it.
const PAST_GAPS: usize = 64;

/// What is known of one tested commit.
#[derive(Clone)]
pub struct Judged {
    pub state: StateId,
    /// A digest of all that `state` was worked out from.
    basis: i64,
    /// The neighbour's state, from which `diffs` lead.
    from: Option<StateId>,
    diffs: Arc<[CellDiff]>,
    split: Arc<Split>,
    /// `None` until they have been counted.
    reruns: Option<Vec<RerunResult>>,
}

/// One track's runs and verdicts, kept from one plan to the next.
#[derive(Default)]
pub struct Ledger {
    pub sources: BTreeMap<Commit, Sources>,
    pub judged: BTreeMap<Commit, Judged>,
    pub judge: Judge,
    /// The untested commits at which some run has failed.
    pub failed: BTreeSet<Commit>,
    /// For each commit whose build has explained cells, how many of them it judged otherwise.
    corrections: BTreeMap<Commit, usize>,
    /// The rows of `results`.
    stored: BTreeMap<Commit, Derived>,
    pub history: History,
    /// The cases whose evidence has changed since the last plan. `None` stands for all.
    pub touched: Option<CaseSet>,
    /// The oldest commit whose cells may have changed since then.
    pub touched_from: Option<Commit>,
    /// How often the suite's cases had been given other opcodes, at the last plan.
    pub regroupings: i32,
    /// Some runs were of commits that the graph did not hold yet.
    unread: Vec<Commit>,
}

/// Which runs make a history.
pub struct Scope<'a> {
    pub id: TrackId,
    pub setup: &'a Setup,
    /// Commits before this are left out.
    pub since: Commit,
    /// The build whose answers are expected of cases that have none.
    pub good_end: Option<Commit>,
}

impl Ledger {
    /// Takes in the runs that have changed.
    pub async fn update(&mut self, context: &PlanContext<'_>, db: &mut Db, scope: &Scope<'_>) -> Result<()> {
        let (setup, mut changed) = (scope.setup, BTreeSet::new());
        if self.judge.basis.setup != setup.id {
            *self = Self::default();
            if scope.id.inquiry.is_none() {
                self.stored = store::results::of_suite(db, setup.suite_id).await?;
            }
            changed = self.read(context, db, scope, None).await?;
        } else if !context.new_runs.is_empty() || !self.unread.is_empty() {
            let commits: Vec<Commit> = context.new_runs.iter().copied().chain(self.unread.drain(..)).collect();
            changed = self.read(context, db, scope, Some(&commits)).await?;
        }
        let (basis, evidence) = (self.basis(context, db, scope).await?, &mut self.history.evidence);
        let adopted = !evidence.explanations.is_empty() && !evidence.proposals.is_subset(&context.proposals);
        changed.extend(
            (&evidence.proposals ^ &context.proposals).into_iter().filter(|commit| self.sources.contains_key(commit)),
        );
        evidence.proposals.clone_from(&context.proposals);
        let is_explained = changed.iter().any(|commit| !self.sources[commit].explanations.is_empty());
        let regroupings = store::cases::regroupings(db, setup.suite_id).await?;
        let is_regrouped = std::mem::replace(&mut self.regroupings, regroupings) != regroupings;
        let all = basis != self.judge.basis || is_explained || adopted || is_regrouped;
        if basis != self.judge.basis {
            self.judge = Judge::new(context.app, db, setup, basis).await?;
            self.judged.values_mut().for_each(|judged| judged.reruns = None);
        }
        if all {
            self.gather_explanations();
        }
        let tools_changed = recipes::sort_commits(context, setup, self, &changed);

        let (mut first, mut touched) = (if all { Some(0) } else { changed.first().copied() }, CaseSet::new());
        if let Some(from) = first {
            let counted_before = self.history.counted_cells.clone();
            self.judge_from(context, db, scope, from).await?;
            touched = tokio::task::block_in_place(|| self.history.settle());
            let counted = &self.history.counted_cells;
            let recounted =
                counted.keys().chain(counted_before.keys()).filter(|at| counted.get(at) != counted_before.get(at));
            first = recounted.copied().chain([from]).min();
        }
        recipes::find_hopeless(context, setup, self);
        if let Some(from) = first.filter(|_| scope.id.inquiry.is_none()) {
            self.store(context, db, setup, from).await?;
        }
        (self.touched, self.touched_from) = (Some(touched).filter(|_| !all && !tools_changed), first);
        Ok(())
    }

    /// Reads the runs of some commits, or of all. Returns the commits that have any.
    async fn read(
        &mut self,
        context: &PlanContext<'_>,
        db: &mut Db,
        scope: &Scope<'_>,
        commits: Option<&[Commit]>,
    ) -> Result<BTreeSet<Commit>> {
        let mut runs = store::runs::of_track(db, scope.id, commits).await?;
        runs.retain(|run| run.commit >= scope.since && run.reason != NOT_CACHED);
        // `opwatch bisect` answers for the config that it was given, and for no earlier one.
        runs.retain(|run| context.is_watching || run.setup == scope.setup.id);
        self.unread.extend(runs.extract_if(.., |run| run.commit >= context.graph.len()).map(|run| run.commit));
        for own in runs.chunk_by(|a, b| a.commit == b.commit) {
            self.sources.insert(own[0].commit, Sources::of(own, &context.setups, scope.setup.id));
            self.judged.get_mut(&own[0].commit).into_iter().for_each(|judged| judged.reruns = None);
        }
        Ok(runs.iter().map(|run| run.commit).collect())
    }

    async fn basis(&self, context: &PlanContext<'_>, db: &mut Db, scope: &Scope<'_>) -> Result<Basis> {
        let good_end = scope.good_end.and_then(|commit| self.sources.get(&commit));
        let good_end =
            good_end.into_iter().flat_map(|own| own.whole.values()).filter_map(|runs| Some(runs.last()?.0)).collect();
        let is_listed = scope.id.inquiry.is_none() && context.is_watching;
        Ok(Basis {
            setup: scope.setup.id,
            listing: if is_listed { self.listing(context, db, scope.setup).await? } else { None },
            acceptances: store::acceptances::in_force(db, scope.id.suite).await?,
            good_end,
        })
    }

    /// What an outside corpus expects, once it has been edited. Where only a run can tell, the first one does,
    /// and until then the corpus before stands.
    async fn listing(
        &self,
        context: &PlanContext<'_>,
        db: &mut Db,
        today: &Setup,
    ) -> Result<Option<(StateId, String)>> {
        let setups = || context.setups.iter().filter(|setup| setup.suite_id == today.suite_id);
        let listing = |setup: &Setup| Some((setup.listing?, setup.files.clone()));
        if today.listing.is_some() || !today.has_outside_corpus() {
            return Ok(listing(today));
        }
        if setups().all(|setup| setup.files == today.files) {
            return Ok(None);
        }
        let is_today = |setup: SetupId| context.setups[setup].reads_like(today);
        let Some(first) = self.sources.values().rfind(|own| own.setup.is_some_and(is_today)) else {
            return Ok(setups().find_map(listing));
        };
        let mut shards: Vec<_> = first
            .whole
            .iter()
            .filter_map(|(shard, runs)| Some((shard, runs.iter().rfind(|run| is_today(run.1))?.0)))
            .collect();
        let (all, mut cells): (Vec<_>, _) = (shards.iter().map(|own| own.0).collect(), Vec::new());
        shards.retain(|(shard, _)| covered(all.iter().copied(), shard.of));
        for (_, state) in shards {
            states::merge(&mut cells, &context.app.states.load(db, state).await?, Cell::max);
        }
        let bases: Vec<StateId> = first.states().collect();
        let state = context.app.states.save(db, today.suite_id, &bases, cells).await?;
        store::setups::set_listing(db, today.id, state).await?;
        Ok(Some((state, today.files.clone())))
    }

    fn gather_explanations(&mut self) {
        let explanations = &mut self.history.evidence.explanations;
        explanations.clear();
        self.corrections.clear();
        for (&commit, sources) in &self.sources {
            for &(asked, judged) in &sources.explanations {
                explanations.entry(asked).or_default().push((commit, judged));
                *self.corrections.entry(commit).or_default() += usize::from(judged != asked.1);
            }
        }
    }

    /// Brings the history up to date, from a commit on.
    async fn judge_from(
        &mut self,
        context: &PlanContext<'_>,
        db: &mut Db,
        scope: &Scope<'_>,
        from: Commit,
    ) -> Result<()> {
        let Basis { listing, acceptances, good_end, .. } = &self.judge.basis;
        let expectations = digest([(listing, acceptances, good_end)]);
        for commit in self.sources.range(from..).map(|(&commit, _)| commit).collect::<Vec<_>>() {
            let (sources, evidence) = (&self.sources[&commit], &mut self.history.evidence);
            evidence.borrowed.remove(&commit);
            evidence.borrowed.extend((!sources.asked.is_empty()).then(|| (commit, sources.asked.clone())));
            evidence.not_repeatable.remove(&commit);
            if sources.setup.is_none() {
                if self.judged.remove(&commit).is_some() {
                    self.history.set_tested(commit, None);
                    self.history.set_reruns(commit, &[], Arc::default());
                }
                continue;
            }
            evidence.not_repeatable.extend((sources.not_repeatable || scope.setup.is_imported()).then_some(commit));
            let heard = self.corrections.iter().filter(|(judge, _)| evidence.hears(commit, **judge));
            let (besides, clean) = ([expectations, heard.map(|(_, cells)| *cells as i64).sum()], sources.clean);
            let neighbour = context.graph.parents(commit).first();
            let neighbour = neighbour.and_then(|&parent| self.history.newest_tested(&context.graph, parent));
            let is_new = self.judge_commit(context, db, scope, (commit, neighbour), besides).await?;
            if is_new || neighbour != self.history.neighbour(commit) {
                let Judged { diffs, split, reruns, .. } = &self.judged[&commit];
                self.history.set_tested(commit, Some(Tested { neighbour, diffs: diffs.clone(), clean }));
                self.history.set_reruns(commit, reruns.as_deref().unwrap_or_default(), split.clone());
            }
        }
        Ok(())
    }

    /// Brings a commit's verdicts up to date. They depend on its runs, its neighbour's verdicts, and `besides`.
    /// Returns whether they may have changed.
    async fn judge_commit(
        &mut self,
        context: &PlanContext<'_>,
        db: &mut Db,
        scope: &Scope<'_>,
        (commit, neighbour): (Commit, Option<Commit>),
        besides: [i64; 2],
    ) -> Result<bool> {
        let (app, sources, known) = (context.app, &self.sources[&commit], self.judged.get(&commit));
        let from = neighbour.map(|neighbour| self.judged[&neighbour].state);
        let elder = self.elder(context, commit, neighbour);
        let inherited = elder.map(|elder| self.judged[&elder].state);
        let basis = digest(sources.states().chain(from).chain(inherited).map(|state| state.0).chain(besides));
        if known.is_some_and(|known| known.basis == basis && known.reruns.is_some()) {
            return Ok(false);
        }
        let stored = self.stored.get(&commit);
        let (mut split, state) = match known {
            Some(known) => (known.split.clone(), Some(known.state).filter(|_| known.basis == basis)),
            None => (
                Arc::default(),
                stored.filter(|own| own.sources == [basis] && !sources.may_disagree()).map(|own| own.state),
            ),
        };
        let before =
            if state.is_none() { self.carried_over(context, db, scope.setup, elder).await? } else { State::default() };
        let mut folder = Folder { app, setups: &context.setups, today: scope.setup.id, judge: &mut self.judge };
        let state = if let Some(state) = state {
            state
        } else if self.history.evidence.explanations.is_empty()
            && let Some(state) = folder.as_it_ran(db, sources, &before).await?
        {
            split = Arc::default();
            state
        } else {
            let explained = |case, cell| self.history.evidence.explanation(commit, case, cell);
            let (cells, disagreeing) = folder.fold(db, sources, &before, explained).await?;
            let earlier = known.map(|own| own.state).or(stored.map(|own| own.state));
            let bases: Vec<StateId> = earlier.into_iter().chain(sources.states().take(1)).chain(from).collect();
            split = disagreeing.into();
            app.states.save(db, scope.id.suite, &bases, cells).await?
        };
        let mut reruns = Vec::new();
        if !sources.reruns.is_empty() {
            let cells = app.states.load(db, state).await?;
            reruns = folder.reruns(db, sources, &cells).await?;
        }

        let stored_from = |own: &Derived| own.neighbour.and_then(|neighbour| Some(self.stored.get(&neighbour)?.state));
        let diffs = match known.filter(|known| (known.from, known.state) == (from, state)) {
            Some(known) => known.diffs.clone(),
            None if from == Some(state) => Arc::default(),
            None if stored
                .is_some_and(|own| !own.basis.is_empty() && (stored_from(own), own.state) == (from, state)) =>
            {
                store::results::diffs(db, scope.id.suite, &[commit]).await?.remove(&commit).unwrap_or_default().into()
            }
            None => {
                let before = if let Some(from) = from { app.states.load(db, from).await? } else { State::default() };
                CellDiff::between(&before, &app.states.load(db, state).await?).into()
            }
        };
        self.judged.insert(commit, Judged { state, basis, from, diffs, split, reruns: Some(reruns) });
        Ok(true)
    }

    /// The commit from which another inherits expectations. For a request's, that is the newest tested commit of
    /// a watched branch that it holds, and not an earlier head of the request.
    fn elder(&self, context: &PlanContext<'_>, commit: Commit, neighbour: Option<Commit>) -> Option<Commit> {
        if !context.proposals.contains(commit) {
            return neighbour;
        }
        let mut front = BTreeSet::from([commit]);
        while let Some(newest) = front.pop_last() {
            if !context.proposals.contains(newest) {
                return context.graph.first_parents(newest).find(|older| self.judged.contains_key(older)).or(neighbour);
            }
            front.extend(context.graph.parents(newest));
        }
        neighbour
    }

    /// A commit's verdicts, with older ones where its runs disagree or it was not asked.
    async fn carried_over(
        &self,
        context: &PlanContext<'_>,
        db: &mut Db,
        setup: &Setup,
        elder: Option<Commit>,
    ) -> Result<State> {
        let Some(elder) = elder else { return Ok(State::default()) };
        let mut cells = context.app.states.load(db, self.judged[&elder].state).await?;
        let may_lack = setup.has_outside_corpus() && self.judge.listing.is_some();
        let is_gap = |cell: Cell| cell == Cell::FLAKY || cell == Cell::ABSENT && may_lack;
        let line = std::iter::successors(Some(elder), |&commit| self.history.neighbour(commit));
        let judged = line.take(PAST_GAPS).map(|commit| &self.judged[&commit]).filter(|own| own.from.is_some());
        for diff in judged.filter(|own| may_lack || !own.split.is_empty()).flat_map(|own| own.diffs.iter()) {
            if is_gap(diff.after) && !is_gap(diff.before) && is_gap(states::get(&cells, diff.case)) {
                states::set(State::make_mut(&mut cells), diff.case, diff.before);
            }
        }
        Ok(cells)
    }

    /// Writes the rows of `results` and `change_lists` that differ, from a commit on.
    async fn store(&mut self, context: &PlanContext<'_>, db: &mut Db, setup: &Setup, from: Commit) -> Result<()> {
        let (suite, history) = (setup.suite_id, &self.history);
        for (commit, _) in
            self.stored.extract_if(from.., |commit, _| !self.judged.contains_key(commit)).collect::<Vec<_>>()
        {
            store::results::delete(db, suite, commit).await?;
        }
        let catalog = context.app.catalogs.get(db, suite).await?;
        for (&commit, tested) in history.evidence.tested.range(from..) {
            let diffs = history.diffs(commit);
            let Judged { state, basis, diffs: ran, .. } = &self.judged[&commit];
            let others = tested.neighbour.iter().chain(context.graph.parents(commit).iter().skip(1));
            let others = others.map(|other| self.judged.get(other).map_or(0, |own| own.state.0));
            let counted = diffs.iter().filter(|_| !Arc::ptr_eq(ran, &diffs));
            let counted = counted.flat_map(|diff| [diff.case, diff.before.0, diff.after.0]).map(i64::from);
            let opcodes = digest(diffs.iter().map(|diff| catalog.opcode(diff.case)));
            let derived = Derived {
                setup: self.sources[&commit].setup.unwrap_or_default(),
                state: *state,
                sources: vec![*basis],
                neighbour: tested.neighbour,
                basis: digest(others.chain(counted).chain([opcodes])).to_string(),
            };
            let same_changes =
                |old: &Derived| (old.state, old.neighbour, &old.basis) == (*state, derived.neighbour, &derived.basis);
            match self.stored.get(&commit) {
                Some(old) if *old == derived => continue,
                Some(old) if same_changes(old) => store::results::set_sources(db, suite, commit, &derived).await?,
                _ => {
                    let mut counts = changes::Counts::new();
                    for (diff, change) in diffs.iter().filter_map(|diff| Some((*diff, diff.change()?))) {
                        let inherited = history.inherited(&context.graph, commit, diff);
                        *counts.entry((catalog.opcode(diff.case), change, inherited)).or_default() += 1;
                    }
                    let mut totals = match tested.neighbour {
                        Some(neighbour) => store::results::totals(db, suite, neighbour).await?,
                        None => Totals::default(),
                    };
                    ran.iter().for_each(|diff| totals.recount(diff.before, diff.after));
                    store::results::save(db, suite, commit, &derived, ran, totals, &counts).await?;
                }
            }
            self.stored.insert(commit, derived);
        }
        Ok(())
    }
}

/// A quick digest. If a later build hashes otherwise, the verdicts are only worked out again.
fn digest(parts: impl IntoIterator<Item = impl Hash>) -> i64 {
    let mut hasher = DefaultHasher::new();
    parts.into_iter().for_each(|part| part.hash(&mut hasher));
    hasher.finish() as i64
}
