//! The part of migration 0009 that SQL can't do, since outcomes and sets of cases are packed.
//!
//! Before it, an inquiry ran as a suite named `inquiry:…`. Its cases, runs and regressions move to the suite whose
//! tool it used.

use std::collections::HashMap;

use opwatch_model::base::ids::{InquiryId, ProjectId, SetupId, StateId, SuiteId, TrackId};
use opwatch_model::plan::Task;
use opwatch_model::results::history::RerunResult;
use opwatch_model::results::verdict::Answer;
use opwatch_model::{Case, CaseId, CaseResult, CaseSet, Cell, Difference, Kind, Location, Outcome, Status};
use sqlx::types::Json;

use super::regressions::Part;
use super::states::{self, States};
use super::{Db, Lock, cases, outcomes, regressions};
use crate::error::Result;

/// Moves the cases of one old suite.
struct Move {
    from: SuiteId,
    to: SuiteId,
    kind: Kind,
    numbers: HashMap<CaseId, CaseId>,
    states: States,
}

impl Move {
    async fn cases(&mut self, db: &mut Db) -> Result<()> {
        let ids: Vec<CaseId> =
            cases::series_from(db, self.from, 0).await?.into_iter().flat_map(|own| super::unsigned(own.ids)).collect();
        for old in cases::get(db, self.from, &ids).await? {
            let (case, outcome) = (Case { kind: self.kind, ..old.case() }, Outcome::new(Status::Pass, "", ""));
            let locations = vec![Location { file: old.file.as_str().into(), line: old.line }];
            let new = cases::intern(db, self.to, old.seen_at, &[CaseResult { case, outcome, locations }]).await?;
            self.numbers.insert(old.id, new[0]);
        }
        Ok(())
    }

    fn set(&self, cases: &CaseSet) -> CaseSet {
        cases.iter().filter_map(|case| self.numbers.get(&case)).collect()
    }

    /// A state's cells under their new numbers. Those of a run become what a case with no expected answer gives.
    async fn state(&self, db: &mut Db, state: Option<StateId>, of_run: bool) -> Result<Option<StateId>> {
        let Some(state) = state else { return Ok(None) };
        let old = self.states.load(db, state).await?;
        let known = outcomes::load(db, self.from, &self.numbers.keys().copied().collect::<Vec<_>>()).await?;
        let unexpected = |own: &Outcome| match Answer::of(self.kind, own) {
            _ if !of_run => own.clone(),
            _ if own.status == Status::Pass && own.expected == "error" => {
                Outcome::failed(Difference::Rejected, Outcome::NOT_GIVEN, "error")
            }
            Answer::Given(_) => Outcome::new(Status::Pass, Outcome::NOT_GIVEN, &own.observed),
            _ => Outcome { expected: Outcome::NOT_GIVEN.into(), ..own.clone() },
        };
        let moved = self
            .numbers
            .iter()
            .filter_map(|(&case, &new)| Some((new, unexpected(known.of(case, states::get(&old, case))?))));
        let (moved, mut cells): (Vec<(CaseId, Outcome)>, Vec<Cell>) = (moved.collect(), Vec::new());
        for (&(case, _), cell) in moved.iter().zip(outcomes::intern(db, self.to, moved.clone()).await?) {
            states::set(&mut cells, case, cell);
        }
        Ok(Some(self.states.save(db, self.to, &[], cells).await?))
    }

    /// Moves an old setup's runs. Explanations name old cells, and are asked for again.
    async fn runs(&self, db: &mut Db, old: SetupId, new: SetupId, inquiry: InquiryId) -> Result<()> {
        let query = sqlx::query!(
            r#"SELECT id, task AS "task: Json<Task>", state_id, rerun_result AS "rerun_result: Json<RerunResult>"
               FROM runs WHERE setup_id = $1 AND task->>'do' <> 'explain' ORDER BY id"#,
            old.0
        );
        for row in query.fetch_all(&mut *db).await? {
            let mut task = row.task.0;
            if let Task::Repeat { cases, .. } = &mut task {
                *cases = self.set(cases);
            }
            let state = self.state(db, row.state_id.map(StateId).filter(|_| task.is_whole()), true).await?;
            let rerun_result = row.rerun_result.map(|Json(own)| RerunResult {
                cases: self.set(&own.cases),
                failed: self.set(&own.failed),
                mixed: own
                    .mixed
                    .iter()
                    .filter_map(|(case, &failures)| Some((*self.numbers.get(case)?, failures)))
                    .collect(),
                unsteady: self.set(&own.unsteady),
                alike: self.set(&own.alike),
                hung: self.set(&own.hung),
                ..own
            });
            sqlx::query!(
                "UPDATE runs SET setup_id = $2, inquiry_id = $3, task = $4, state_id = $5, rerun_result = $6 WHERE id = $1",
                row.id,
                new.0,
                inquiry.0,
                serde_json::to_value(task)?,
                state.map(|id| id.0),
                rerun_result.map(serde_json::to_value).transpose()?
            )
            .execute(&mut *db)
            .await?;
        }
        Ok(())
    }

    async fn parts(
        &self,
        db: &mut Db,
        project: ProjectId,
        old: SetupId,
        new: SetupId,
        inquiry: InquiryId,
    ) -> Result<()> {
        let all = regressions::parts(db, project, None).await?;
        for parts in all.chunk_by(|a, b| a.regression == b.regression) {
            let Some(at) = parts.iter().position(|part| part.setup == old) else { continue };
            let (mut parts, own) = (parts.to_vec(), &parts[at]);
            parts[at] = Part {
                track: TrackId { suite: self.to, inquiry: Some(inquiry) },
                setup: new,
                state: self.state(db, own.state, false).await?,
                cases: self.set(&own.cases),
                still_failing: self.set(&own.still_failing),
                ..own.clone()
            };
            let Some(mut found) =
                regressions::list(db, project, Some(own.regression)).await?.pop().map(|own| own.found)
            else {
                continue;
            };
            let name = super::setups::all(db, project).await?[new].suite.clone();
            for row in found
                .causes
                .iter_mut()
                .map(|cause| &mut cause.example)
                .filter(|row| row.suite == format!("inquiry:{inquiry}"))
            {
                (row.suite, row.inquiry) = (name.clone(), Some(inquiry));
                row.case.id = self.numbers.get(&row.case.id).copied().unwrap_or_default();
            }
            let causes = serde_json::to_value(&found.causes)?;
            sqlx::query!("UPDATE regressions SET causes = $2 WHERE id = $1", own.regression.0, causes)
                .execute(&mut *db)
                .await?;
            regressions::replace_parts(db, own.regression, &parts).await?;
        }
        Ok(())
    }
}

/// It does nothing once there are no such suites. It needs a transaction.
pub async fn convert(db: &mut Db) -> Result<()> {
    let query = sqlx::query!(
        r#"SELECT DISTINCT ON (u.id) u.id AS old, u.suite_id AS "from", i.id AS inquiry, i.project_id, i.kind, n.id AS new, n.suite_id AS "to"
           FROM setups u JOIN suites s ON s.id = u.suite_id AND s.name LIKE 'inquiry:%'
           JOIN inquiries i ON s.name = 'inquiry:' || i.id OR (i.id, u.id) IN (SELECT inquiry_id, setup_id FROM old_surveys)
           JOIN suites p ON (p.project_id, p.name) = (i.project_id, i.suite) JOIN setups n ON n.suite_id = p.id
           ORDER BY u.id, i.id, n.is_current DESC, n.activated_at DESC"#
    );
    for row in query.fetch_all(&mut *db).await? {
        let (old, new, inquiry) = (SetupId(row.old), SetupId(row.new), InquiryId(row.inquiry));
        let (from, to, kind) = (SuiteId(row.from), SuiteId(row.to), row.kind.parse()?);
        super::lock(db, Lock::Suite(to)).await?;
        let mut one = Move { from, to, kind, numbers: HashMap::new(), states: States::default() };
        one.cases(db).await?;
        one.runs(db, old, new, inquiry).await?;
        one.parts(db, row.project_id.into(), old, new, inquiry).await?;
    }
    sqlx::raw_sql(
        "CREATE TEMPORARY TABLE gone ON COMMIT DROP AS
             SELECT u.id, suite_id FROM setups u JOIN suites s ON s.id = suite_id WHERE name LIKE 'inquiry:%';
         -- A copy of an inquiry shared its survey.
         INSERT INTO runs (setup_id, seq, task, shard, shards, ending, reason, state_id, clean, built, seconds, worker, created_at, inquiry_id)
         SELECT r.setup_id, seq, task, shard, shards, ending, reason, state_id, clean, built, seconds, worker, r.created_at, copy.inquiry_id
         FROM old_surveys copy JOIN inquiries i ON i.id = copy.inquiry_id
         JOIN runs r ON r.inquiry_id = (SELECT min(inquiry_id) FROM old_surveys WHERE setup_id = copy.setup_id)
         WHERE r.inquiry_id <> copy.inquiry_id AND r.seq = ANY(i.surveyed) AND task->>'do' = 'run';
         DELETE FROM old_surveys;
         DELETE FROM logs USING runs r WHERE r.id = run_id AND setup_id IN (SELECT id FROM gone);
         DELETE FROM runs WHERE setup_id IN (SELECT id FROM gone);
         DELETE FROM jobs WHERE setup_id IN (SELECT id FROM gone);
         DELETE FROM results WHERE suite_id IN (SELECT suite_id FROM gone);
         DELETE FROM first_heads WHERE suite_id IN (SELECT suite_id FROM gone);
         DELETE FROM setups WHERE id IN (SELECT id FROM gone);
         DELETE FROM states WHERE suite_id IN (SELECT suite_id FROM gone);
         DELETE FROM outcome_packs WHERE suite_id IN (SELECT suite_id FROM gone);
         DELETE FROM cases WHERE suite_id IN (SELECT suite_id FROM gone);
         DELETE FROM suites WHERE id IN (SELECT suite_id FROM gone)",
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Whether [`convert`] has anything to do. If so, this holds other servers off until the transaction ends.
pub async fn remain(db: &mut Db) -> Result<bool> {
    let query = sqlx::query_scalar!("SELECT id FROM suites WHERE name LIKE 'inquiry:%' ORDER BY id FOR UPDATE");
    Ok(!query.fetch_all(db).await?.is_empty())
}
