//! Runs and their logs.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{ProjectId, RunId, SetupId, StateId};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::plan::{Task, TaskKind};
use opwatch_model::protocol::{Ending, LOG_BYTES, Report};
use opwatch_model::results::history::RerunResult;
use opwatch_model::results::shard::Shard;
use opwatch_model::{Cell, Commit};
use serde::Serialize;
use sqlx::types::Json;

use super::Db;
use super::jobs::Leased;
use crate::error::Result;

/// What a plan needs to know of a run.
#[derive(Clone, Debug)]
pub struct Run {
    pub commit: Commit,
    pub task: Task,
    pub shard: Shard,
    pub ending: Ending,
    pub state: Option<StateId>,
    pub rerun_result: Option<RerunResult>,
    pub explanations: Option<Vec<Cell>>,
    pub clean: bool,
    pub worker: String,
}

/// What a run brought, by its task.
#[derive(Default)]
pub struct RunOutput {
    pub state: Option<StateId>,
    pub rerun_result: Option<RerunResult>,
    pub explanations: Option<Vec<Cell>>,
}

pub async fn insert(db: &mut Db, job: &Leased, report: &Report, output: RunOutput) -> Result<RunId> {
    let explanations = output.explanations.map(|cells| super::signed(cells.iter().map(|cell| cell.0)));
    let query = sqlx::query_scalar!(
        "INSERT INTO runs (setup_id, seq, task, ending, reason, state_id, rerun_result, clean, built, seconds, worker, lease, shard, shards, explanations)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) RETURNING id",
        job.setup_id.0,
        job.seq,
        serde_json::to_value(&job.task)?,
        report.ending.name(),
        printable(&clip(&report.reason, 2000)),
        output.state.map(|id| id.0),
        output.rerun_result.map(serde_json::to_value).transpose()?,
        report.clean,
        report.built,
        report.seconds,
        job.worker.as_deref().unwrap_or_default(),
        job.lease,
        job.shard,
        job.shards,
        explanations.as_deref()
    );
    let id = query.fetch_one(&mut *db).await?;
    if !report.build_log.is_empty() || !report.tool_log.is_empty() {
        let [build, tool] = [&report.build_log, &report.tool_log].map(|log| printable(&clip(log, 2 * LOG_BYTES)));
        sqlx::query!("INSERT INTO logs VALUES ($1, $2, $3)", id, build, tool).execute(db).await?;
    }
    Ok(RunId(id))
}

/// The run that a lease has already produced.
pub async fn of_lease(db: &mut Db, lease: &str) -> Result<Option<RunId>> {
    Ok(sqlx::query_scalar!("SELECT id FROM runs WHERE lease = $1 AND ending <> 'cancelled'", lease)
        .fetch_optional(db)
        .await?
        .map(RunId))
}

/// The state of one of a setup's runs, unless it covers only chosen cases.
pub async fn state(db: &mut Db, setup: SetupId, run: RunId) -> Result<Option<StateId>> {
    let query = sqlx::query_scalar!(
        "SELECT state_id FROM runs WHERE id = $2 AND setup_id = $1 AND task->>'do' <> 'borrow'",
        setup.0,
        run.0
    );
    Ok(query.fetch_optional(db).await?.flatten().map(StateId))
}

/// The states of the same shard at the nearest commits before and after a job's.
pub async fn states_near(db: &mut Db, job: &Leased) -> Result<Vec<StateId>> {
    let query = sqlx::query_scalar!(
        r#"WITH alike AS NOT MATERIALIZED (
               SELECT seq, state_id FROM runs
               WHERE setup_id = $1 AND shard = $3 AND shards = $4 AND state_id IS NOT NULL AND task->>'do' <> 'borrow')
           SELECT state_id AS "state!" FROM (
               (SELECT * FROM alike WHERE seq <= $2 ORDER BY seq DESC LIMIT 1)
               UNION ALL (SELECT * FROM alike WHERE seq > $2 ORDER BY seq LIMIT 1)) near
           ORDER BY abs(seq - $2)"#,
        job.setup_id.0,
        job.seq,
        job.shard,
        job.shards
    );
    Ok(query.fetch_all(db).await?.into_iter().map(StateId).collect())
}

/// Whether the commit has been run on a build from a fresh checkout.
pub async fn has_clean(db: &mut Db, setup: SetupId, commit: i32) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM runs WHERE setup_id = $1 AND seq = $2 AND clean) AS "any!""#,
        setup.0,
        commit
    );
    Ok(query.fetch_one(db).await?)
}

/// A setup's runs, or those at one commit. Oldest first. One that could not run is forgotten once
/// the commit has run again.
pub async fn of_setup(db: &mut Db, setup: SetupId, commit: Option<Commit>) -> Result<Vec<Run>> {
    let query = sqlx::query!(
        r#"SELECT seq, task AS "task: Json<Task>", shard, shards, ending, state_id, rerun_result AS "rerun_result: Json<RerunResult>", explanations, clean, worker
           FROM runs r WHERE setup_id = $1 AND ($2::int IS NULL OR seq = $2) AND (ending <> 'could-not-run' OR NOT EXISTS (
               SELECT FROM runs l WHERE l.setup_id = $1 AND l.seq = r.seq AND l.id > r.id AND l.shard = r.shard
                  AND l.task->>'do' = 'run' AND l.ending = 'done'))
           ORDER BY id"#,
        setup.0,
        commit.map(u32::cast_signed)
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Run {
            commit: row.seq as Commit,
            task: row.task.0,
            shard: Shard { index: row.shard as u16, of: row.shards as u16 },
            ending: row.ending.parse()?,
            state: row.state_id.map(StateId),
            rerun_result: row.rerun_result.map(|rerun_result| rerun_result.0),
            explanations: row.explanations.map(|cells| cells.into_iter().map(|cell| Cell(cell as u32)).collect()),
            clean: row.clean,
            worker: row.worker,
        })
    })
    .collect()
}

/// What a person wants to know of a run.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Run)]
pub struct Listed {
    pub id: RunId,
    pub suite: String,
    #[serde(skip)]
    pub setup_id: SetupId,
    pub commit: String,
    pub task: TaskKind,
    pub ending: Ending,
    pub reason: String,
    pub built: bool,
    pub seconds: f32,
    pub worker: String,
    pub created_at: DateTime<Utc>,
}

/// Which runs to list.
#[derive(Default)]
pub struct Filter {
    pub id: Option<RunId>,
    pub commit: Option<Commit>,
    pub only_failed: bool,
}

/// Newest first.
pub async fn list(db: &mut Db, project: ProjectId, filter: Filter, limit: i64) -> Result<Vec<Listed>> {
    let query = sqlx::query!(
        r#"SELECT r.id, s.name AS suite, setup_id, c.sha AS commit, task->>'do' AS "task!", ending, reason, built, seconds, worker, created_at
           FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
           JOIN commits c ON c.project_id = s.project_id AND c.seq = r.seq
           WHERE s.project_id = $1 AND ($2::bigint IS NULL OR r.id = $2) AND ($3::int IS NULL OR r.seq = $3) AND (NOT $4 OR ending <> 'done')
           ORDER BY r.id DESC LIMIT $5"#,
        project.0,
        filter.id.map(|id| id.0),
        filter.commit.map(u32::cast_signed),
        filter.only_failed,
        limit
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Listed {
            id: row.id.into(),
            suite: row.suite,
            setup_id: row.setup_id.into(),
            commit: row.commit,
            task: row.task.parse()?,
            ending: row.ending.parse()?,
            reason: row.reason,
            built: row.built,
            seconds: row.seconds,
            worker: row.worker,
            created_at: row.created_at,
        })
    })
    .collect()
}

/// The build log and the tool log.
pub async fn logs(db: &mut Db, run: RunId) -> Result<(String, String)> {
    let row = sqlx::query!("SELECT build, tool FROM logs WHERE run_id = $1", run.0).fetch_optional(db).await?;
    Ok(row.map(|row| (row.build, row.tool)).unwrap_or_default())
}

/// The commits at which some current suite was tried and has no result.
pub async fn not_run(db: &mut Db, project: ProjectId) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        "SELECT DISTINCT r.seq FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
         WHERE project_id = $1 AND is_current AND ending <> 'done'
           AND NOT EXISTS (SELECT FROM results WHERE setup_id = r.setup_id AND seq = r.seq)",
        project.0
    );
    Ok(super::unsigned(query.fetch_all(db).await?))
}

/// The setups and commits that are due another try after a run that could not run. The wait is 15 s
/// and grows fourfold, for six tries. With `at_once` there is neither wait nor limit.
pub async fn to_retry(db: &mut Db, project: ProjectId, at_once: bool) -> Result<Vec<(SetupId, Commit)>> {
    let query = sqlx::query!(
        "SELECT setup_id, seq FROM (
             SELECT setup_id, seq, count(DISTINCT r.id) / max(shards) AS tries, max(r.id) AS last, max(created_at) AS at,
                    (array_agg(shard ORDER BY r.id DESC))[1] AS shard
             FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
             WHERE project_id = $1 AND is_current AND ending <> 'done' AND ending = 'could-not-run' AND task->>'do' <> 'analysis'
             GROUP BY 1, 2) f
         WHERE ($2 OR tries <= 6 AND at + interval '15 s' * 4 ^ (least(tries, 6) - 1) <= now())
           AND NOT EXISTS (SELECT FROM runs l WHERE l.setup_id = f.setup_id AND l.seq = f.seq AND l.id > last
                              AND l.shard = f.shard AND l.task->>'do' = 'run')
           AND NOT EXISTS (SELECT FROM jobs j WHERE j.setup_id = f.setup_id AND j.seq = f.seq)",
        project.0,
        at_once
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (SetupId(row.setup_id), row.seq as Commit)).collect())
}

/// Makes an upload a run that did not happen, and lets its file be sent again. Returns its commit.
pub async fn withdraw(db: &mut Db, run: RunId, reason: &str) -> Result<Commit> {
    let query = sqlx::query_scalar!(
        "WITH withdrawn AS (
             UPDATE runs SET ending = 'withdrawn', reason = $2, state_id = NULL WHERE id = $1 RETURNING setup_id, seq, shard),
         forgotten AS (
             DELETE FROM uploads f USING withdrawn w, setups u, suites s, commits c
             WHERE u.id = w.setup_id AND s.id = u.suite_id AND c.project_id = s.project_id AND c.seq = w.seq
               AND f.suite_id = s.id AND f.sha = c.sha AND f.shard = w.shard AND f.body IS NULL)
         SELECT seq FROM withdrawn",
        run.0,
        printable(reason)
    );
    Ok(query.fetch_one(db).await? as Commit)
}
