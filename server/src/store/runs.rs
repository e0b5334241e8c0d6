//! Runs and their logs.

use anyhow::Result;
use chrono::{DateTime, Utc};
use opwatch_model::Commit;
use opwatch_model::history::Trial;
use opwatch_model::plan::Task;
use opwatch_model::text::{clip, printable};
use opwatch_model::wire::{Ending, LOG_BYTES, Report, Shard};
use serde::Serialize;
use sqlx::types::Json;

use super::Db;
use super::jobs::Leased;

/// What a plan needs to know of a run.
#[derive(Clone, Debug)]
pub struct Run {
    pub commit: Commit,
    pub task: Task,
    pub shard: Shard,
    pub ending: Ending,
    pub state: Option<i64>,
    pub trial: Option<Trial>,
    pub clean: bool,
}

pub async fn insert(
    db: &mut Db,
    job: &Leased,
    report: &Report,
    state: Option<i64>,
    trial: Option<&Trial>,
) -> Result<i64> {
    let query = sqlx::query_scalar!(
        "INSERT INTO runs (setup_id, seq, task, ending, reason, state_id, trial, clean, built, seconds, worker, lease, shard, shards)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) RETURNING id",
        job.setup_id,
        job.seq,
        serde_json::to_value(&job.task)?,
        report.ending.name(),
        printable(&clip(&report.reason, 2000)),
        state,
        trial.map(serde_json::to_value).transpose()?,
        report.clean,
        report.built,
        report.seconds,
        job.worker.as_deref().unwrap_or_default(),
        job.lease,
        job.shard,
        job.shards
    );
    let id = query.fetch_one(&mut *db).await?;
    if !report.build_log.is_empty() || !report.tool_log.is_empty() {
        let [build, tool] = [&report.build_log, &report.tool_log].map(|log| printable(&clip(log, 2 * LOG_BYTES)));
        sqlx::query!("INSERT INTO logs VALUES ($1, $2, $3)", id, build, tool).execute(db).await?;
    }
    Ok(id)
}

/// The run that a lease has already produced.
pub async fn of_lease(db: &mut Db, lease: &str) -> Result<Option<i64>> {
    Ok(sqlx::query_scalar!("SELECT id FROM runs WHERE lease = $1 AND ending <> 'cancelled'", lease)
        .fetch_optional(db)
        .await?)
}

/// The state of one of a setup's runs, unless it covers only chosen cases.
pub async fn state(db: &mut Db, setup: i32, run: i64) -> Result<Option<i64>> {
    let query = sqlx::query_scalar!(
        "SELECT state_id FROM runs WHERE id = $2 AND setup_id = $1 AND task->>'do' <> 'borrow'",
        setup,
        run
    );
    Ok(query.fetch_optional(db).await?.flatten())
}

/// The states of the same shard at the nearest commits before and after a job's.
pub async fn states_near(db: &mut Db, job: &Leased) -> Result<Vec<i64>> {
    let query = sqlx::query_scalar!(
        r#"WITH alike AS NOT MATERIALIZED (
               SELECT seq, state_id FROM runs
               WHERE setup_id = $1 AND shard = $3 AND shards = $4 AND state_id IS NOT NULL AND task->>'do' <> 'borrow')
           SELECT state_id AS "state!" FROM (
               (SELECT * FROM alike WHERE seq <= $2 ORDER BY seq DESC LIMIT 1)
               UNION ALL (SELECT * FROM alike WHERE seq > $2 ORDER BY seq LIMIT 1)) near
           ORDER BY abs(seq - $2)"#,
        job.setup_id,
        job.seq,
        job.shard,
        job.shards
    );
    Ok(query.fetch_all(db).await?)
}

/// Whether the commit has been run on a build from a fresh checkout.
pub async fn has_clean(db: &mut Db, setup: i32, commit: i32) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM runs WHERE setup_id = $1 AND seq = $2 AND clean) AS "any!""#,
        setup,
        commit
    );
    Ok(query.fetch_one(db).await?)
}

/// Oldest first.
pub async fn of_setup(db: &mut Db, setup: i32) -> Result<Vec<Run>> {
    let query = sqlx::query!(
        r#"SELECT seq, task AS "task: Json<Task>", shard, shards, ending, state_id, trial AS "trial: Json<Trial>", clean FROM runs WHERE setup_id = $1 ORDER BY id"#,
        setup
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Run {
            commit: row.seq as Commit,
            task: row.task.0,
            shard: Shard { index: row.shard as u16, of: row.shards as u16 },
            ending: row.ending.parse()?,
            state: row.state_id,
            trial: row.trial.map(|trial| trial.0),
            clean: row.clean,
        })
    })
    .collect()
}

/// What a person wants to know of a run.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Run)]
pub struct Listed {
    pub id: i64,
    pub suite: String,
    #[serde(skip)]
    pub setup_id: i32,
    pub commit: String,
    pub task: String,
    pub ending: String,
    pub reason: String,
    pub built: bool,
    pub seconds: f32,
    pub worker: String,
    pub created_at: DateTime<Utc>,
}

/// Which runs to list.
#[derive(Default)]
pub struct Filter {
    pub id: Option<i64>,
    pub commit: Option<Commit>,
    pub only_failed: bool,
}

/// Newest first.
pub async fn list(db: &mut Db, project: i32, filter: Filter, limit: i64) -> Result<Vec<Listed>> {
    let query = sqlx::query_as!(
        Listed,
        r#"SELECT r.id, s.name AS suite, setup_id, c.sha AS commit, task->>'do' AS "task!", ending, reason, built, seconds, worker, created_at
           FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
           JOIN commits c ON c.project_id = s.project_id AND c.seq = r.seq
           WHERE s.project_id = $1 AND ($2::bigint IS NULL OR r.id = $2) AND ($3::int IS NULL OR r.seq = $3) AND (NOT $4 OR ending <> 'done')
           ORDER BY r.id DESC LIMIT $5"#,
        project,
        filter.id,
        filter.commit.map(u32::cast_signed),
        filter.only_failed,
        limit
    );
    Ok(query.fetch_all(db).await?)
}

/// The build log and the tool log.
pub async fn logs(db: &mut Db, run: i64) -> Result<(String, String)> {
    let row = sqlx::query!("SELECT build, tool FROM logs WHERE run_id = $1", run).fetch_optional(db).await?;
    Ok(row.map(|row| (row.build, row.tool)).unwrap_or_default())
}

/// The commits at which some current suite was tried and has no result.
pub async fn not_run(db: &mut Db, project: i32) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        "SELECT DISTINCT r.seq FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
         WHERE project_id = $1 AND is_current AND ending <> 'done'
           AND NOT EXISTS (SELECT FROM results WHERE setup_id = r.setup_id AND seq = r.seq)",
        project
    );
    Ok(super::unsigned(query.fetch_all(db).await?))
}
