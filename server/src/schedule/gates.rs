//! Judging gates from what is stored, and asking for the runs that they lack.

use std::collections::BTreeSet;

use anyhow::Result;
use opwatch_model::gate::{BrokenCase, GateCounts, GateState, Judgement, LISTED_CASES};
use opwatch_model::history::History;
use opwatch_model::plan::{Rules, Task, sift};
use opwatch_model::regression::Triage;
use opwatch_model::text::short;
use opwatch_model::{CaseSet, Commit, Shift};

use super::Scene;
use crate::store::gates::{BySuite, Gate};
use crate::store::jobs::{Purpose, Wanted};
use crate::store::setups::Setup;
use crate::store::{self, Db, runs};
use crate::views::case;

/// What the suites have said of one gate so far.
#[derive(Default)]
struct Hearing {
    waiting: Option<String>,
    missing: Option<String>,
    counts: GateCounts,
    opcodes: BTreeSet<String>,
    broken: Vec<BrokenCase>,
    broke: BySuite,
    wanted: Vec<Wanted>,
}

/// Brings the gates that are due up to date, and returns the jobs that they wait for.
pub async fn judge(scene: &Scene<'_>, db: &mut Db, tracks: &[(&Setup, Rules, History)]) -> Result<Vec<Wanted>> {
    let run_at: Vec<Commit> = scene.jobs.iter().filter(|job| job.done).map(|job| job.seq as Commit).collect();
    let mut wanted = Vec::new();
    for mut gate in store::gates::due(db, scene.project.id, &run_at).await? {
        let mut hearing = Hearing::default();
        let suites = scene.project.config.suites.iter().filter(|suite| suite.gate != Some(false));
        for suite in suites.filter(|_| gate.commits.tested != gate.commits.base) {
            match tracks.iter().find(|(setup, _, _)| setup.suite == suite.name) {
                Some((setup, rules, history)) => hearing.hear(scene, db, &gate, setup, rules, history).await?,
                None => hearing.waiting = Some(format!("waiting for the corpus of suite {}", suite.name)),
            }
        }
        wanted.append(&mut hearing.wanted);
        let before = gate.judgement.clone();
        hearing.conclude(scene, &mut gate);
        store::gates::save(db, &gate).await?;
        if gate.judgement != before {
            crate::forge::report::gate(scene.app, db, scene.project, gate.id).await?;
            tracing::debug!("{} gate {}: {}", scene.project.name(), gate.id, gate.judgement.state);
        }
    }
    Ok(wanted)
}

impl Hearing {
    fn want(&mut self, setup: &Setup, commit: Commit, task: Task) {
        let rank = u16::from(task == Task::Run);
        self.wanted.push(Wanted { setup: setup.id, commit, task, purpose: Purpose::Gate, rank });
    }

    /// Whether the commit has a result. If not, notes why.
    async fn has_result(
        &mut self,
        scene: &Scene<'_>,
        db: &mut Db,
        setup: &Setup,
        history: &History,
        commit: Commit,
    ) -> Result<bool> {
        if history.is_tested(commit) {
            return Ok(true);
        }
        let sha = store::commits::summary(db, scene.project.id, commit).await?.sha;
        let place = format!("suite {} at {}", setup.suite, short(&sha));
        let retried = |job: &store::jobs::Queued| job.setup_id == setup.id && job.seq as Commit == commit && !job.done;
        if history.is_untried(commit) && setup.spec.suite.is_imported() {
            self.waiting = Some(format!("waiting for the results of {place} to be uploaded"));
        } else if history.is_untried(commit) {
            self.waiting = Some(format!("waiting for {place}"));
            self.want(setup, commit, Task::Run);
        } else if scene.jobs.iter().any(retried) {
            self.waiting = Some(format!("waiting for {place}"));
        } else {
            let filter = runs::Filter { commit: Some(commit), only_failed: true, id: None };
            let failed = runs::list(db, scene.project.id, filter, 100).await?;
            let reason = failed.iter().find(|run| run.setup_id == setup.id).map_or("", |run| &run.reason);
            self.missing.get_or_insert(format!("{place} did not run: {reason}"));
        }
        Ok(false)
    }

    async fn hear(
        &mut self,
        scene: &Scene<'_>,
        db: &mut Db,
        gate: &Gate,
        setup: &Setup,
        rules: &Rules,
        history: &History,
    ) -> Result<()> {
        let (base, commit) = (gate.commits.base, gate.commits.tested);
        let ready = [
            self.has_result(scene, db, setup, history, base).await?,
            self.has_result(scene, db, setup, history, commit).await?,
        ];
        if ready.contains(&false) {
            return Ok(());
        }
        let accepted = gate.accepted.get(&setup.suite_id);
        let meant = intended_breaks(scene, db, setup).await?;
        let intended = |shift: Shift| {
            let as_meant = |(at, cases): &(Commit, CaseSet)| {
                cases.contains(shift.case) && history.cell(*at, shift.case) == shift.after
            };
            accepted.is_some_and(|cases| cases.contains(shift.case)) || meant.iter().any(as_meant)
        };
        let mut sifted = sift(history, rules, base, commit, intended);
        if !sifted.wants.is_empty() {
            self.waiting = Some(format!("running the cases of suite {} that changed again", setup.suite));
            sifted.wants.into_iter().for_each(|(commit, task)| self.want(setup, commit, task));
            return Ok(());
        }

        let totals = store::results::totals(db, setup.id, commit).await?;
        let (sum, own) = (&mut self.counts, sifted.counts);
        sum.cases += u64::from(totals.all());
        sum.known += u64::from(totals.failing).saturating_sub(sifted.newly_failing);
        sum.broke += own.broke;
        sum.fixed += own.fixed;
        sum.flaky += own.flaky;
        sum.intended += own.intended;
        sum.added_failing += own.added_failing;
        sum.expectation_changed += own.expectation_changed;

        let catalog = scene.app.catalogs.get(db, setup.suite_id).await?;
        let opcodes: BTreeSet<&str> = sifted.broke.iter().map(|shift| catalog.opcode(shift.case)).collect();
        self.opcodes.extend(opcodes.into_iter().map(str::to_owned));
        let mut cases: CaseSet = sifted.broke.iter().map(|shift| shift.case).collect();
        cases.optimize();
        self.broke.insert(setup.suite_id, cases);
        sifted.broke.sort_by_key(|shift| shift.after.difference());
        sifted.broke.truncate(LISTED_CASES);
        let rows = case::rows(db, setup, &sifted.broke).await?;
        self.broken.extend(rows.into_iter().filter_map(|row| broken_case(setup, row)));
        Ok(())
    }

    fn conclude(mut self, scene: &Scene, gate: &mut Gate) {
        let page =
            |url: &str| format!("{}/projects/{}/gates/{}", url.trim_end_matches('/'), scene.project.name(), gate.id);
        gate.judgement.url = scene.app.config.public_url.as_deref().map(page);
        let (state, reason) = match (self.waiting, self.missing) {
            (Some(reason), _) => (GateState::Pending, reason),
            (None, reason) if self.counts.broke > 0 => (GateState::Fail, reason.unwrap_or_default()),
            (None, Some(reason)) => (GateState::NoVerdict, reason),
            (None, None) => (GateState::Pass, String::new()),
        };
        self.broken.sort_by_key(|case| case.difference);
        self.broken.truncate(LISTED_CASES);
        let (counts, opcodes, broken) = (self.counts, self.opcodes.into_iter().collect(), self.broken);
        gate.judgement = Judgement { state, reason, counts, opcodes, broken, ..gate.judgement.clone() };
        gate.broke = self.broke;
    }
}

/// The cases of the regressions that are marked as intended, each with a commit that shows them.
async fn intended_breaks(scene: &Scene<'_>, db: &mut Db, setup: &Setup) -> Result<Vec<(Commit, CaseSet)>> {
    let parts = store::regressions::parts_marked(db, scene.project.id, Triage::Intended).await?;
    Ok(parts.into_iter().filter(|part| part.setup == setup.id).map(|part| (part.bad, part.cases)).collect())
}

fn broken_case(setup: &Setup, row: case::CaseRow) -> Option<BrokenCase> {
    let (case, outcome) = (row.case, row.outcome?);
    Some(BrokenCase {
        suite: row.suite,
        file: setup.spec.corpus.path_in_repo(&case.file).unwrap_or(case.file),
        line: case.line,
        kind: case.kind,
        variant: case.variant,
        opcode: case.opcode,
        input: case.input,
        expected: outcome.expected,
        observed: outcome.observed,
        status: outcome.status,
        difference: outcome.difference,
        wrong_bits: row.wrong_bits,
    })
}
