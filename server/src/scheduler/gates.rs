//! Judging gates from what is stored, and asking for the runs that they lack.

use std::collections::{BTreeMap, HashMap};

use opwatch_corpus::SuiteExt;
use opwatch_model::base::text::short;
use opwatch_model::findings::gate::{Assembly, BaseTest, Described, GateState, Sides, Verdict, classify};
use opwatch_model::findings::regression::Triage;
use opwatch_model::plan::{Purpose, Rules, Task, TaskKind};
use opwatch_model::protocol::Ending;
use opwatch_model::results::history::History;
use opwatch_model::{CaseId, CaseSet, Cell, CellDiff, Commit, Location};

use super::PlanContext;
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
    wanted: Vec<Wanted>,
}

/// Brings the gates that are due up to date, and returns the jobs that they wait for.
pub async fn judge(context: &PlanContext<'_>, db: &mut Db, tracks: &[(&Setup, Rules, History)]) -> Result<Vec<Wanted>> {
    let run_at: Vec<Commit> = context.jobs.iter().filter(|job| job.done).map(|job| job.seq as Commit).collect();
    let mut wanted = Vec::new();
    for mut gate in store::gates::due(db, context.project.id, &run_at).await? {
        let (verdict, broke) = Default::default();
        let mut evaluation = GateEvaluation { context, verdict, base: gate.commits.base, broke, wanted: Vec::new() };
        let suites = context.project.config.suites.iter().filter(|suite| suite.gate != Some(false));
        for suite in suites.filter(|_| gate.commits.tested != gate.commits.base) {
            match tracks.iter().find(|(setup, _, _)| setup.suite == suite.name) {
                Some((setup, rules, history)) => evaluation.hear(db, &gate, setup, rules, history).await?,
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
    fn want(&mut self, setup: &Setup, commit: Commit, task: Task) {
        let rank = u16::from(task == Task::Run);
        self.wanted.push(Wanted { setup: setup.id, commit, task, purpose: Purpose::Gate, rank });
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
            run.setup_id == setup.id && matches!(run.task, TaskKind::Run | TaskKind::CleanRun) && wanted(run.ending)
        }))
    }

    /// Other jobs at a commit that did not run, such as its other shards, are about to be dropped.
    fn is_retried(&self, setup: &Setup, commit: Commit) -> bool {
        let mut retries = self
            .context
            .jobs
            .iter()
            .filter(|job| !job.done && matches!(job.purpose, Purpose::Rerun | Purpose::Recheck));
        retries.any(|job| job.setup_id == setup.id && job.seq as Commit == commit)
    }

    /// Whether the commit has a result. If not, notes why.
    async fn has_result(&mut self, db: &mut Db, setup: &Setup, history: &History, commit: Commit) -> Result<bool> {
        if history.is_tested(commit) {
            return Ok(true);
        }
        let place = format!("suite {} at {}", setup.suite, short(&self.sha(db, commit).await?));
        if history.is_untried(commit) && setup.spec.suite.is_imported() {
            self.verdict.waiting = Some(format!("waiting for the results of {place} to be uploaded"));
        } else if history.is_untried(commit) {
            self.verdict.waiting = Some(format!("waiting for {place}"));
            self.want(setup, commit, Task::Run);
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
    async fn choose_base(&mut self, db: &mut Db, gate: &Gate, setup: &Setup, history: &History) -> Result<Commit> {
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

    async fn cells(&self, db: &mut Db, setup: &Setup, commit: Commit) -> Result<State> {
        match store::results::state(db, setup.id, commit).await? {
            Some(state) => self.context.app.states.load(db, state).await,
            None => Ok(State::default()),
        }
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
        for run in runs::of_setup(db, setup.id, Some(commit)).await? {
            let Task::Borrow { cases, from } = run.task else { continue };
            let state = match run.state {
                Some(state) => self.context.app.states.load(db, state).await?,
                None => State::default(),
            };
            cells.extend(cases.iter().filter(|_| from == base).map(|case| (case, states::get(&state, case))));
        }
        Ok(cells)
    }

    async fn hear(&mut self, db: &mut Db, gate: &Gate, setup: &Setup, rules: &Rules, history: &History) -> Result<()> {
        let (base, commit) = (self.choose_base(db, gate, setup, history).await?, gate.commits.tested);
        let ready =
            [self.has_result(db, setup, history, base).await?, self.has_result(db, setup, history, commit).await?];
        if ready.contains(&false) {
            return Ok(());
        }
        if setup.spec.suite.is_imported()
            && let Some(last) = self.latest_run(db, setup, commit, |ending| ending != Ending::Withdrawn).await?
            && last.ending != Ending::Done
        {
            self.verdict.missing.get_or_insert(format!("in the last upload of suite {}, {}", setup.suite, last.reason));
        }
        let (base_cells, cells) = (self.cells(db, setup, base).await?, self.cells(db, setup, commit).await?);
        let base_tests = self.base_tests(db, setup, base, commit).await?;
        let (accepted, meant) = (gate.accepted.get(&setup.suite_id), intended_breaks(self.context, db, setup).await?);
        let doubted = store::regressions::unproven(db, setup.id).await?;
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
                accepted.is_some_and(|cases| cases.contains(diff.case)) || meant.iter().any(as_meant)
            },
        });
        if !classified.wants.is_empty() {
            self.verdict.waiting = Some(format!("running the cases of suite {} that changed again", setup.suite));
            classified.wants.drain(..).for_each(|(commit, task)| self.want(setup, commit, task));
            return Ok(());
        }

        let mut broke: CaseSet = classified.broke.iter().map(|diff| diff.case).collect();
        broke.optimize();
        self.broke.insert(setup.suite_id, broke);
        let listed: Vec<CaseId> = classified.listed().iter().map(|diff| diff.case).collect();
        let stored = store::cases::get(db, setup.suite_id, &listed).await?;
        let stored: BTreeMap<CaseId, _> = stored.iter().map(|case| (case.id, case)).collect();
        let outcomes = store::outcomes::load(db, setup.suite_id, &listed).await?;
        let describe = |diff: CellDiff| {
            let case = stored.get(&diff.case)?;
            let file = setup.spec.corpus.path_in_repo(&case.file).unwrap_or(case.file.clone());
            Some(Described {
                case: case.case(),
                place: Location { file: file.into(), line: case.line },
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
        gate.broke = self.broke;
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
    Ok(parts.into_iter().filter(|part| part.setup == setup.id).map(|part| (part.bad, part.cases)).collect())
}
