//! Judging gates from what is stored, and asking for the runs that they lack.

use std::collections::{BTreeMap, HashMap};

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::{StateId, SuiteId};
use opwatch_model::base::text::short;
use opwatch_model::findings::gate::{Assembly, BaseTest, Classified, Described, GateState, Sides, Verdict, classify};
use opwatch_model::findings::regression::Triage;
use opwatch_model::plan::{Purpose, Task, TaskKind};
use opwatch_model::protocol::Ending;
use opwatch_model::{CaseId, CaseSet, Cell, CellDiff, Commit, Location};

use super::PlanContext;
use super::audits::{self, OfGate};
use super::track::{Currency, Track};
use crate::error::Result;
use crate::store::gates::{BySuite, Gate};
use crate::store::jobs::Wanted;
use crate::store::setups::Setup;
use crate::store::states::{self, State};
use crate::store::{self, Db, runs};

/// How many commits before a base that doesn't build are tried in its place.
const STEPS_BACK: usize = 32;

/// What the suites have said of one gate so far.
struct GateEvaluation<'a> {
    context: &'a PlanContext<'a>,
    verdict: Assembly,
    /// The oldest commit that stands for the base.
    base: Commit,
    broke: BySuite,
    states: BTreeMap<SuiteId, StateId>,
    wanted: Vec<Wanted>,
}

/// Brings the gates that are due up to date, and returns the jobs that they wait for.
pub async fn judge(context: &PlanContext<'_>, db: &mut Db, tracks: &[Track<'_>]) -> Result<Vec<Wanted>> {
    let run_at: Vec<Commit> = context.jobs.iter().filter(|job| job.done).map(|job| job.seq as Commit).collect();
    let mut wanted = Vec::new();
    for mut gate in store::gates::due(db, context.project.id, &run_at).await? {
        let (verdict, broke, states, wanted_now) = Default::default();
        let mut evaluation =
            GateEvaluation { context, verdict, base: gate.commits.base, broke, states, wanted: wanted_now };
        let suites = context.project.config.suites.iter().filter(|suite| suite.gate != Some(false));
        for suite in suites.filter(|_| gate.commits.tested != gate.commits.base) {
            match tracks.iter().find(|track| track.setup.suite == suite.name) {
                Some(track) => evaluation.hear(db, &gate, track).await?,
                None => evaluation.verdict.waiting = Some(format!("waiting for the corpus of suite {}", suite.name)),
            }
        }
        let before = gate.verdict.clone();
        wanted.extend(evaluation.conclude(db, &mut gate).await?);
        store::gates::save(db, &gate).await?;
        if gate.verdict != before {
            crate::notify::statuses::post_gate(context.app, db, context.project, gate.id).await?;
            tracing::debug!("{} gate {}: {}", context.project.name(), gate.id, gate.verdict.state);
        }
    }
    Ok(wanted)
}

impl GateEvaluation<'_> {
    fn want(&mut self, track: &Track, commit: Commit, task: Task) {
        let rank = u16::from(task == Task::Run);
        self.wanted.push(track.job(commit, task, Purpose::Gate, rank));
    }

    async fn sha(&self, db: &mut Db, commit: Commit) -> Result<String> {
        Ok(store::commits::summary(db, self.context.project.id, commit).await?.sha)
    }

    /// The latest run of the whole suite at a commit, of those that `wanted` picks.
    async fn latest_run(
        &self,
        db: &mut Db,
        setup: &Setup,
        commit: Commit,
        wanted: impl Fn(Ending) -> bool,
    ) -> Result<Option<runs::Listed>> {
        let filter = runs::Filter { commit: Some(commit), ..Default::default() };
        let mut listed = runs::list(db, self.context.project.id, filter, 1000).await?.into_iter();
        Ok(listed.find(|run| {
            run.track() == setup.suite_id.into()
                && matches!(run.task, TaskKind::Run | TaskKind::CleanRun)
                && wanted(run.ending)
        }))
    }

    /// Other jobs at a commit that did not run, such as its other shards, are about to be dropped.
    fn is_retried(&self, setup: &Setup, commit: Commit) -> bool {
        let mut retries = self
            .context
            .jobs
            .iter()
            .filter(|job| !job.done && matches!(job.purpose, Purpose::Rerun | Purpose::Recheck));
        retries.any(|job| job.track() == setup.suite_id.into() && job.seq as Commit == commit)
    }

    /// Whether the commit has a result that holds today. If not, notes why. A base that today's recipe
    /// can't build keeps the result that it has.
    async fn has_result(&mut self, db: &mut Db, track: &Track<'_>, commit: Commit, is_base: bool) -> Result<bool> {
        let (setup, history) = (track.setup, &track.history);
        let needed = track.catch_up(db, commit).await?;
        let holds = matches!(track.currency(db, commit).await?, Currency::Holds);
        let is_older = is_base && history.evidence.earlier_tools.contains_key(&commit);
        if history.is_tested(commit) && needed.is_none() && (holds || is_older) {
            return Ok(true);
        }
        let place = format!("suite {} at {}", setup.suite, short(&self.sha(db, commit).await?));
        if history.is_untried(commit) && setup.spec.suite.is_imported() {
            self.verdict.waiting = Some(format!("waiting for the results of {place} to be uploaded"));
        } else if let Some(task) = needed {
            self.verdict.waiting = Some(format!("waiting for {place}"));
            self.want(track, commit, task);
        } else if self.is_retried(setup, commit) {
            self.verdict.waiting = Some(format!("waiting for {place}"));
        } else {
            let failed = self.latest_run(db, setup, commit, |ending| ending != Ending::Done).await?;
            let reason = failed.map(|run| run.reason).unwrap_or_default();
            self.verdict.missing.get_or_insert(format!("{place} did not run: {reason}"));
        }
        Ok(false)
    }

    /// The base, or where that doesn't build and the commit does, the last commit before it that may.
    async fn choose_base(&mut self, db: &mut Db, gate: &Gate, track: &Track<'_>) -> Result<Commit> {
        let (setup, history) = (track.setup, &track.history);
        let (base, unbuilt) = (gate.commits.base, &history.evidence.not_run);
        if !unbuilt.contains(&base) || !history.is_tested(gate.commits.tested) || setup.spec.suite.is_imported() {
            return Ok(base);
        }
        let own_fault = |ending| matches!(ending, Ending::BuildFailed | Ending::SuiteFailed);
        let failed = self.latest_run(db, setup, base, |ending| ending != Ending::Done).await?;
        let mut earlier = self.context.graph.first_parents(base).take(1 + STEPS_BACK);
        let Some(older) = earlier.find(|commit| !unbuilt.contains(commit)) else { return Ok(base) };
        if !failed.is_some_and(|run| own_fault(run.ending)) || self.is_retried(setup, base) {
            return Ok(base);
        }
        store::gates::add_proposals(db, self.context.project.id, &(CaseSet::from([older]) - &self.context.watched))
            .await?;
        self.base = self.base.min(older);
        Ok(older)
    }

    /// What the base's tests have given with the commit's build.
    async fn base_tests(
        &self,
        db: &mut Db,
        setup: &Setup,
        base: Commit,
        commit: Commit,
    ) -> Result<HashMap<CaseId, Cell>> {
        let mut cells = HashMap::new();
        for run in runs::of_track(db, setup.suite_id.into(), Some(&[commit])).await? {
            let Task::Borrow { cases, from } = run.task else { continue };
            let state = match run.state {
                Some(state) => self.context.app.states.load(db, state).await?,
                None => State::default(),
            };
            cells.extend(cases.iter().filter(|_| from == base).map(|case| (case, states::get(&state, case))));
        }
        Ok(cells)
    }

    /// Adds what the commit gets wrong by the suite's references, in inputs that no run has. Says whether that is known.
    async fn hear_audit(
        &mut self,
        db: &mut Db,
        track: &Track<'_>,
        [base, commit]: [Commit; 2],
        classified: &mut Classified,
    ) -> Result<bool> {
        let suite = &track.setup.suite;
        match audits::of_gate(track, db, base, commit).await? {
            OfGate::Needless => {}
            OfGate::Wanted(task) => {
                self.verdict.waiting = Some(format!("comparing suite {suite} with its reference"));
                self.want(track, commit, task);
                return Ok(false);
            }
            OfGate::Failed(reason) => {
                self.verdict
                    .missing
                    .get_or_insert(format!("suite {suite} could not be compared with its reference: {reason}"));
            }
            OfGate::Done(state) => {
                let cells = self.context.app.states.load(db, state).await?;
                for (&after, case) in cells.iter().zip(0..).filter(|(cell, _)| track.rules.is_bad(**cell)) {
                    let mut accepted = track.ledger.judge.accepted.get(&case).into_iter().flatten();
                    if accepted.any(|cell| cell.outcome() == after.outcome()) {
                        classified.counts.intended += 1;
                    } else {
                        classified.counts.broke += 1;
                        classified.broke.push(CellDiff { case, before: Cell::ABSENT, after });
                    }
                }
            }
        }
        Ok(true)
    }

    async fn hear(&mut self, db: &mut Db, gate: &Gate, track: &Track<'_>) -> Result<()> {
        let (setup, rules, history) = (track.setup, &track.rules, track.history);
        let (base, commit) = (self.choose_base(db, gate, track).await?, gate.commits.tested);
        let ready = [self.has_result(db, track, base, true).await?, self.has_result(db, track, commit, false).await?];
        if ready.contains(&false) {
            return Ok(());
        }
        if setup.spec.suite.is_imported()
            && let Some(last) = self.latest_run(db, setup, commit, |ending| ending != Ending::Withdrawn).await?
            && last.ending != Ending::Done
        {
            self.verdict.missing.get_or_insert(format!("in the last upload of suite {}, {}", setup.suite, last.reason));
        }
        let (base_cells, cells) = (track.cells(db, base).await?, track.cells(db, commit).await?);
        let base_tests = self.base_tests(db, setup, base, commit).await?;
        let (accepted, meant) = (gate.accepted.get(&setup.suite_id), intended_breaks(self.context, db, setup).await?);
        let doubted = store::regressions::unproven(db, setup.suite_id).await?;
        let mut classified = classify(&Sides {
            history,
            rules,
            base,
            commit,
            reported: setup.spec.suite.is_report(),
            base_cells: &base_cells,
            cells: &cells,
            base_test: &|case| match base_tests.get(&case) {
                _ if !rules.corpus_in_tree => BaseTest::Unavailable,
                Some(&cell) => BaseTest::Ran(cell),
                None => BaseTest::Unasked,
            },
            doubted: &doubted,
            intended: &|diff| {
                let as_meant = |(at, cases): &(Commit, CaseSet)| {
                    cases.contains(diff.case) && history.cell(*at, diff.case) == diff.after
                };
                let mut taken = track.ledger.judge.accepted.get(&diff.case).into_iter().flatten();
                taken.any(|&cell| diff.after.passing() || cell.outcome() == diff.after.outcome())
                    || accepted.is_some_and(|cases| cases.contains(diff.case))
                    || meant.iter().any(as_meant)
            },
        });
        if !classified.wants.is_empty() {
            self.verdict.waiting = Some(format!("running the cases of suite {} that changed again", setup.suite));
            classified.wants.drain(..).for_each(|(commit, task)| self.want(track, commit, task));
            return Ok(());
        }

        if classified.broke.is_empty() && !self.hear_audit(db, track, [base, commit], &mut classified).await? {
            return Ok(());
        }

        let mut broke: CaseSet = classified.broke.iter().map(|diff| diff.case).collect();
        broke.optimize();
        self.broke.insert(setup.suite_id, broke);
        if !classified.broke.is_empty() {
            let (mut broken, bases) = (cells.to_vec(), track.state(commit));
            classified.broke.iter().for_each(|diff| states::set(&mut broken, diff.case, diff.after));
            self.states.insert(
                setup.suite_id,
                self.context.app.states.save(db, setup.suite_id, bases.as_slice(), broken).await?,
            );
        }
        let reruns = || history.evidence.rerun_results.iter().rev().filter(|own| own.commit == commit);
        let listed: Vec<CaseId> = classified.listed().iter().map(|diff| diff.case).collect();
        let stored = store::cases::get(db, setup.suite_id, &listed).await?;
        let stored: BTreeMap<CaseId, _> = stored.iter().map(|case| (case.id, case)).collect();
        let outcomes = store::outcomes::load(db, setup.suite_id, &listed).await?;
        let describe = |diff: CellDiff| {
            let case = stored.get(&diff.case)?;
            let moved = reruns().find_map(|own| own.places.get(&diff.case));
            let (file, line) = moved.map_or((&*case.file, case.line), |place| (&*place.file, place.line));
            let file = setup.spec.corpus.path_in_repo(file).unwrap_or(file.to_owned());
            Some(Described {
                id: Some(diff.case),
                case: case.case(),
                place: Location { file: file.into(), line },
                before: outcomes.of(diff.case, diff.before).cloned(),
                after: outcomes.of(diff.case, diff.after)?.clone(),
            })
        };
        let catalog = self.context.app.catalogs.get(db, setup.suite_id).await?;
        self.verdict.add(&setup.suite, &classified, |diff| catalog.opcode(diff.case), describe);
        Ok(())
    }

    /// Gives the gate its verdict, and returns the jobs that it still waits for.
    async fn conclude(self, db: &mut Db, gate: &mut Gate) -> Result<Vec<Wanted>> {
        let (context, commits) = (self.context, gate.commits);
        let about = Verdict {
            url: context.app.page_url(context.project, &format!("/gates/{}", gate.id)),
            base: Some(self.sha(db, self.base).await?),
            unbuilt_base: Some(self.sha(db, commits.base).await?).filter(|_| self.base != commits.base),
            ..gate.verdict.clone()
        };
        gate.verdict = if commits.tested == commits.base {
            Verdict { state: GateState::Pass, reason: String::new(), ..about }
        } else {
            self.verdict.conclude(about)
        };
        (gate.broke, gate.broken_states) = (self.broke, self.states);
        gate.verdict.guilty.clear();
        if gate.verdict.state == GateState::Fail {
            gate.verdict.guilty = store::diagnoses::of_gate(db, context.project.id, gate.id).await?;
        }
        if gate.verdict.overridden.is_some() {
            if std::mem::replace(&mut gate.verdict.state, GateState::Pass) == GateState::Pending {
                gate.verdict.reason.clear();
            }
            return Ok(Vec::new());
        }
        Ok(self.wanted)
    }
}

/// The cases of the regressions that are marked as intended, each with a commit that shows them.
async fn intended_breaks(context: &PlanContext<'_>, db: &mut Db, setup: &Setup) -> Result<Vec<(Commit, CaseSet)>> {
    let parts = store::regressions::parts_marked(db, context.project.id, Triage::Intended).await?;
    Ok(parts
        .into_iter()
        .filter(|part| part.track == setup.suite_id.into())
        .map(|part| (part.bad, part.cases))
        .collect())
}
