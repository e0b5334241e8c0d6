//! The job queue. It mirrors the plan, so it holds nothing that a new plan can't restore, apart
//! from the jobs that people asked for.

use chrono::{DateTime, Utc};
use opwatch_model::Commit;
use opwatch_model::base::ids::{InquiryId, JobId, ProjectId, SetupId, SuiteId, TrackId};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::plan::{Purpose, Task, TaskKind};
use opwatch_model::protocol::{Hello, LEASE_SECONDS};
use opwatch_model::results::shard::Shard;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wanted {
    pub setup: SetupId,
    /// Whose cases are run, in place of the suite's.
    pub inquiry: Option<InquiryId>,
    pub commit: Commit,
    pub task: Task,
    pub purpose: Purpose,
    /// Orders the jobs of one purpose. Below 1,000.
    pub rank: u16,
}

impl Wanted {
    fn key(&self) -> String {
        let fresh = self.purpose == Purpose::Rerun;
        opwatch_model::digest_hex([
            serde_json::json!([self.setup, self.inquiry, self.commit, self.task, fresh]).to_string()
        ])
    }
}

/// Queues jobs. Of those that ask for the same work, the first decides its place. A run of a sharded
/// suite becomes a job for each shard that it still lacks.
pub async fn add(db: &mut Db, project: ProjectId, wanted: &[Wanted]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO jobs (project_id, setup_id, seq, task, key, shard, shards, purpose, priority, manual, inquiry_id)
         SELECT DISTINCT ON (key, n) $1::int, setup, seq, task, key, n, parts, purpose, priority, purpose IN ('rerun', 'recheck'), nullif(inquiry, 0)
         FROM unnest($2::int[], $3::int[], $4::jsonb[], $5::text[], $6::text[], $7::int[], $8::bigint[])
                  AS new (setup, seq, task, key, purpose, priority, inquiry),
              coalesce((SELECT (spec->'suite'->>'shards')::int FROM setups WHERE id = setup AND task->>'do' LIKE '%run' AND inquiry = 0), 1) AS parts,
              generate_series(0, parts - 1) AS n
         WHERE NOT EXISTS (SELECT FROM jobs j WHERE j.key = new.key AND j.shard = n AND j.lease IS NOT NULL)
           AND (parts = 1 OR purpose IN ('rerun', 'recheck') OR NOT EXISTS (
               SELECT FROM runs r WHERE r.setup_id = setup AND r.seq = new.seq AND r.shard = n AND r.inquiry_id IS NULL
                  AND r.ending <> 'could-not-run' AND (r.task = new.task OR r.clean AND r.task->>'do' = 'run' AND r.state_id IS NOT NULL)))
         ORDER BY key, n, priority
         ON CONFLICT (key, shard) DO UPDATE SET purpose = excluded.purpose, priority = excluded.priority
         WHERE jobs.priority <> excluded.priority AND jobs.lease IS NULL AND NOT jobs.manual",
        project.0,
        &wanted.iter().map(|job| job.setup.0).collect::<Vec<_>>(),
        &super::signed(wanted.iter().map(|job| job.commit)),
        &wanted.iter().map(|job| serde_json::json!(job.task)).collect::<Vec<_>>(),
        &wanted.iter().map(Wanted::key).collect::<Vec<_>>(),
        &wanted.iter().map(|job| job.purpose.name().to_owned()).collect::<Vec<_>>(),
        &wanted.iter().map(|job| 1000 * job.purpose as i32 + i32::from(job.rank)).collect::<Vec<_>>(),
        &wanted.iter().map(|job| job.inquiry.unwrap_or_default().0).collect::<Vec<_>>()
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Makes the queue hold what a plan wants. `digested` are the finished jobs whose runs it has seen.
/// A job that has started goes on, unless it was for a gate that no longer needs it, or is a trial that must make way.
pub async fn replace(db: &mut Db, project: ProjectId, digested: &[JobId], wanted: &[Wanted]) -> Result<()> {
    sqlx::query!(
        "DELETE FROM jobs WHERE project_id = $1 AND (id = ANY($2) OR (lease IS NULL OR purpose IN ('gate', 'diagnosis')) AND NOT done AND key <> ALL($3)
             AND NOT (manual AND setup_id IN (
                 SELECT u.id FROM setups u JOIN setups c ON c.suite_id = u.suite_id AND c.is_current WHERE u.is_current OR purpose = 'rerun')))",
        project.0,
        &super::numbers::<i64>(digested),
        &wanted.iter().map(Wanted::key).collect::<Vec<_>>()
    )
    .execute(&mut *db)
    .await?;
    add(db, project, wanted).await
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Job)]
pub struct Queued {
    pub id: JobId,
    pub suite: String,
    #[serde(skip)]
    pub suite_id: SuiteId,
    /// The inquiry whose cases it runs, in place of the suite's.
    pub inquiry: Option<InquiryId>,
    #[serde(skip)]
    pub seq: i32,
    pub commit: String,
    pub task: TaskKind,
    /// Such as `2/4`.
    pub shard: Option<String>,
    pub purpose: Purpose,
    pub environment: String,
    /// What its worker must offer.
    pub labels: Vec<String>,
    pub attempts: i32,
    pub last_error: Option<String>,
    pub not_before: DateTime<Utc>,
    pub worker: Option<String>,
    pub started_at: Option<DateTime<Utc>>,
    pub done: bool,
}

impl Queued {
    pub fn track(&self) -> TrackId {
        TrackId { suite: self.suite_id, inquiry: self.inquiry }
    }

    pub fn running(&self) -> bool {
        self.worker.is_some() && !self.done
    }
}

/// Running jobs first, then the rest in the order in which they will run.
pub async fn list(db: &mut Db, project: ProjectId) -> Result<Vec<Queued>> {
    let query = sqlx::query!(
        r#"SELECT j.id, s.name AS suite, u.suite_id, inquiry_id, j.seq, c.sha AS commit, task->>'do' AS "task!", purpose, u.environment, attempts,
                  CASE WHEN shards > 1 THEN (shard + 1) || '/' || shards END AS shard,
                  ARRAY(SELECT jsonb_array_elements_text(u.spec->'suite'->'labels')) AS "labels!",
                  last_error, not_before, worker, started_at, done
           FROM jobs j JOIN setups own ON own.id = setup_id JOIN suites s ON s.id = own.suite_id
           JOIN LATERAL (SELECT * FROM setups WHERE suite_id = s.id AND (is_current OR id = own.id) ORDER BY is_current DESC LIMIT 1) u ON true
           JOIN commits c ON c.project_id = j.project_id AND c.seq = j.seq
           WHERE j.project_id = $1 ORDER BY lease IS NULL, priority, j.seq DESC, j.id"#,
        project.0
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Queued {
            id: row.id.into(),
            suite: row.suite,
            suite_id: row.suite_id.into(),
            inquiry: row.inquiry_id.map(InquiryId),
            seq: row.seq,
            commit: row.commit,
            task: row.task.parse()?,
            shard: row.shard,
            purpose: row.purpose.parse()?,
            environment: row.environment,
            labels: row.labels,
            attempts: row.attempts,
            last_error: row.last_error,
            not_before: row.not_before,
            worker: row.worker,
            started_at: row.started_at,
            done: row.done,
        })
    })
    .collect()
}

#[derive(Clone, Debug)]
pub struct Leased {
    pub id: JobId,
    pub project_id: ProjectId,
    pub setup_id: SetupId,
    pub inquiry: Option<InquiryId>,
    pub seq: i32,
    pub task: Json<Task>,
    pub shard: i16,
    pub shards: i16,
    pub purpose: Purpose,
    pub attempts: i32,
    pub lease: Option<String>,
    pub worker: Option<String>,
}

/// Makes a [`Leased`] of a row, if there is one. Each query's row is a type of its own, so no function can.
macro_rules! leased {
    ($row:expr) => {
        $row.map(|row| {
            Ok(Leased {
                id: row.id.into(),
                project_id: row.project_id.into(),
                setup_id: row.setup_id.into(),
                inquiry: row.inquiry_id.map(InquiryId),
                seq: row.seq,
                task: row.task,
                shard: row.shard,
                shards: row.shards,
                purpose: row.purpose.parse()?,
                attempts: row.attempts,
                lease: row.lease,
                worker: row.worker,
            })
        })
        .transpose()
    };
}

impl Leased {
    pub fn shard(&self) -> Shard {
        Shard { index: self.shard as u16, of: self.shards as u16 }
    }
}

/// Gives a worker a job that it may take: the most urgent one of the project that has the fewest
/// running, or else has waited longest. Backfill, and what ranks below it, waits for all other work.
///
/// A commit that another live worker has built, or is building, is left to that worker for a
/// minute. A worker whose last result has yet to be planned for waits, since the queue is about to change.
pub async fn lease(db: &mut Db, projects: &[ProjectId], hello: &Hello, lease: &str) -> Result<Option<Leased>> {
    let query = sqlx::query!(
        r#"WITH open AS MATERIALIZED (
               SELECT u.id, u.suite_id, t.served_at, u.spec->'recipe'->>'build' IS NOT NULL AS builds,
                      (SELECT count(lease) FROM jobs o WHERE o.project_id = s.project_id) AS running
               FROM setups u JOIN suites s ON s.id = u.suite_id LEFT JOIN last_leases t ON t.project_id = s.project_id
               JOIN setups today ON today.suite_id = s.id AND today.is_current
               WHERE s.project_id = ANY($5) AND today.environment = $6 AND u.id IN (SELECT setup_id FROM jobs)
                 AND to_jsonb($7::text[]) @> coalesce(today.spec->'suite'->'labels', '[]')
                 AND NOT EXISTS (SELECT FROM jobs d WHERE d.project_id = s.project_id AND d.done AND d.worker = $2))
           UPDATE jobs SET lease = $1, worker = $2, instance = $3, started_at = now(), leased_until = now() + make_interval(secs => $4)
           WHERE id = (
               SELECT j.id FROM jobs j JOIN open u ON u.id = j.setup_id
               WHERE j.lease IS NULL AND NOT j.done AND j.not_before <= now()
                 AND (j.created_at < now() - interval '60 s' OR NOT u.builds OR j.shards > 1 OR coalesce((
                     SELECT bool_or(b.worker = $2) FROM (
                         SELECT worker FROM jobs o WHERE o.project_id = j.project_id AND o.seq = j.seq
                         UNION ALL SELECT worker FROM runs r JOIN setups p ON p.id = r.setup_id
                         WHERE p.suite_id = u.suite_id AND r.seq = j.seq) b
                     JOIN workers w ON w.name = b.worker AND w.seen_at > now() - interval '15 s'), true))
               ORDER BY greatest(j.priority / 1000, $8), u.running, u.served_at NULLS FIRST, j.priority, j.seq DESC, j.id
               LIMIT 1 FOR UPDATE OF j SKIP LOCKED)
           RETURNING id, project_id, setup_id, inquiry_id, seq, task AS "task: Json<Task>", shard, shards, purpose, attempts, lease, worker"#,
        lease,
        hello.name,
        hello.instance,
        LEASE_SECONDS as f64,
        &super::numbers::<i32>(projects),
        hello.environment,
        &hello.labels,
        Purpose::Backfill as i32 - 1
    );
    leased!(query.fetch_optional(db).await?)
}

/// Notes when a project last had a job leased.
pub async fn mark_served(db: &mut Db, project: ProjectId) -> Result<()> {
    sqlx::query!(
        "INSERT INTO last_leases VALUES ($1, clock_timestamp()) ON CONFLICT (project_id) DO UPDATE SET served_at = excluded.served_at",
        project.0
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Holds the job under a lease until the transaction ends. Meanwhile the lease can't be lost.
pub async fn hold(db: &mut Db, lease: &str) -> Result<()> {
    sqlx::query!("SELECT id FROM jobs WHERE lease = $1 FOR UPDATE", lease).fetch_optional(db).await?;
    Ok(())
}

/// Extends a lease. `None` once it is gone.
///
/// A large upload may [`hold`] its job for minutes. Nothing that keeps leases waits for that, since
/// each request that waits takes a connection, and workers send one every few seconds.
pub async fn renew(db: &mut Db, lease: &str) -> Result<Option<Leased>> {
    let query = sqlx::query!(
        r#"WITH extended AS (
               UPDATE jobs SET leased_until = now() + make_interval(secs => $2)
               WHERE id = (SELECT id FROM jobs WHERE lease = $1 AND NOT done FOR UPDATE SKIP LOCKED))
           SELECT id, project_id, setup_id, inquiry_id, seq, task AS "task: Json<Task>", shard, shards, purpose, attempts, lease, worker
           FROM jobs WHERE lease = $1 AND NOT done"#,
        lease,
        LEASE_SECONDS as f64
    );
    leased!(query.fetch_optional(db).await?)
}

/// Ends a job, whoever holds it. `None` if it had already ended.
pub async fn finish(db: &mut Db, project: ProjectId, job: JobId) -> Result<Option<Leased>> {
    let query = sqlx::query!(
        r#"UPDATE jobs SET done = true WHERE project_id = $1 AND id = $2 AND NOT done
           RETURNING id, project_id, setup_id, inquiry_id, seq, task AS "task: Json<Task>", shard, shards, purpose, attempts, lease, worker"#,
        project.0,
        job.0
    );
    leased!(query.fetch_optional(db).await?)
}

/// Puts a job back. After a fault it waits, twice as long each time, up to an hour.
pub async fn release(db: &mut Db, lease: &str, fault: Option<&str>) -> Result<()> {
    sqlx::query!(
        "UPDATE jobs SET lease = NULL, worker = NULL, instance = NULL, started_at = NULL, leased_until = NULL,
             attempts = attempts + ($2::text IS NOT NULL)::int, last_error = coalesce($2, last_error),
             not_before = now() + make_interval(secs => CASE WHEN $2 IS NULL THEN 0 ELSE least(3600, 2 ^ least(attempts, 12)) END)
         WHERE lease = $1 AND NOT done",
        lease,
        fault.map(|fault| printable(&clip(fault, 2000)))
    )
    .execute(db)
    .await?;
    Ok(())
}

/// The leases that ran out, or that an earlier instance of this worker held.
pub async fn lost(db: &mut Db, hello: &Hello) -> Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        r#"SELECT lease AS "lease!" FROM jobs WHERE lease IS NOT NULL AND NOT done AND (leased_until < now() OR worker = $1 AND instance <> $2)"#,
        hello.name,
        hello.instance
    );
    Ok(query.fetch_all(db).await?)
}

pub struct LostLease {
    pub id: JobId,
    pub project_id: ProjectId,
    pub lost_leases: i32,
    pub worker: Option<String>,
}

/// Counts one of the [`lost`] leases against its job, and holds the job until the transaction
/// ends. `None` if it is held, or has been renewed or dealt with since.
pub async fn count_lost_lease(db: &mut Db, lease: &str, hello: &Hello) -> Result<Option<LostLease>> {
    let query = sqlx::query_as!(
        LostLease,
        "UPDATE jobs SET lost_leases = lost_leases + 1 WHERE id = (
             SELECT id FROM jobs WHERE lease = $1 AND NOT done AND (leased_until < now() OR worker = $2 AND instance <> $3)
             FOR UPDATE SKIP LOCKED)
         RETURNING id, project_id, lost_leases, worker",
        lease,
        hello.name,
        hello.instance
    );
    Ok(query.fetch_optional(db).await?)
}

/// Gives the workers that could not renew their leases, for want of a server, a moment to do so.
pub async fn revive_leases(db: &mut Db) -> Result<()> {
    sqlx::query!(
        "UPDATE jobs SET leased_until = now() + interval '20 s' WHERE id IN (
             SELECT id FROM jobs WHERE leased_until < now() + interval '20 s' AND NOT done FOR UPDATE SKIP LOCKED)"
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Lets jobs that are waiting after a fault run now: one, or all of a project's.
pub async fn clear_delay(db: &mut Db, project: ProjectId, job: Option<JobId>) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE jobs SET not_before = now(), attempts = 0 WHERE project_id = $1 AND ($2::bigint IS NULL OR id = $2) AND lease IS NULL",
        project.0,
        job.map(|id| id.0)
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}
