//! The job queue. It mirrors the plan, so it holds nothing that a new plan can't restore, apart
//! from the jobs that people asked for.

use anyhow::Result;
use chrono::{DateTime, Utc};
use opwatch_model::Commit;
use opwatch_model::plan::Task;
use opwatch_model::text::{clip, printable};
use opwatch_model::wire::{Hello, LEASE_SECONDS};
use serde::Serialize;
use sqlx::types::Json;

use super::Db;

/// Why a job exists. They are served in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Purpose {
    Head,
    /// A person asked for a new build and run.
    Rerun,
    /// An open regression's ends, under a new setup.
    Recheck,
    Bisect,
    Release,
    Backfill,
}

#[derive(Clone, Debug)]
pub struct Wanted {
    pub setup: i32,
    pub commit: Commit,
    pub task: Task,
    pub purpose: Purpose,
    /// Orders the jobs of one purpose. Below 1,000.
    pub rank: u16,
}

impl Wanted {
    fn key(&self) -> String {
        let fresh = self.purpose == Purpose::Rerun;
        opwatch_model::digest_hex([serde_json::json!([self.setup, self.commit, self.task, fresh]).to_string()])
    }
}

/// Queues jobs. Of those that ask for the same work, the first decides its place.
pub async fn add(db: &mut Db, project: i32, wanted: &[Wanted]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO jobs (project_id, setup_id, seq, task, key, purpose, priority, manual)
         SELECT DISTINCT ON (key) $1::int, setup, seq, task, key, purpose, priority, purpose IN ('rerun', 'recheck')
         FROM unnest($2::int[], $3::int[], $4::jsonb[], $5::text[], $6::text[], $7::int[]) AS new (setup, seq, task, key, purpose, priority)
         ORDER BY key, priority
         ON CONFLICT (key) DO UPDATE SET purpose = excluded.purpose, priority = excluded.priority
         WHERE jobs.priority <> excluded.priority AND jobs.lease IS NULL AND NOT jobs.manual",
        project,
        &wanted.iter().map(|job| job.setup).collect::<Vec<_>>(),
        &super::signed(wanted.iter().map(|job| job.commit)),
        &wanted.iter().map(|job| serde_json::json!(job.task)).collect::<Vec<_>>(),
        &wanted.iter().map(Wanted::key).collect::<Vec<_>>(),
        &wanted.iter().map(|job| <&str>::from(job.purpose).to_owned()).collect::<Vec<_>>(),
        &wanted.iter().map(|job| 1000 * job.purpose as i32 + i32::from(job.rank)).collect::<Vec<_>>()
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Makes the queue hold what a plan wants. `digested` are the finished jobs whose runs it has seen.
pub async fn replace(db: &mut Db, project: i32, digested: &[i64], wanted: &[Wanted]) -> Result<()> {
    sqlx::query!(
        "DELETE FROM jobs WHERE project_id = $1 AND (id = ANY($2) OR lease IS NULL AND NOT done AND key <> ALL($3)
             AND NOT (manual AND (SELECT is_current FROM setups WHERE id = setup_id)))",
        project,
        digested,
        &wanted.iter().map(Wanted::key).collect::<Vec<_>>()
    )
    .execute(&mut *db)
    .await?;
    add(db, project, wanted).await
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Job)]
pub struct Queued {
    pub id: i64,
    pub suite: String,
    #[serde(skip)]
    pub setup_id: i32,
    #[serde(skip)]
    pub seq: i32,
    pub commit: String,
    pub task: String,
    pub purpose: String,
    pub environment: String,
    pub attempts: i32,
    pub last_error: Option<String>,
    pub not_before: DateTime<Utc>,
    pub worker: Option<String>,
    pub started_at: Option<DateTime<Utc>>,
    pub done: bool,
}

impl Queued {
    pub fn running(&self) -> bool {
        self.worker.is_some() && !self.done
    }
}

/// Running jobs first, then the rest in the order in which they will run.
pub async fn list(db: &mut Db, project: i32) -> Result<Vec<Queued>> {
    let query = sqlx::query_as!(
        Queued,
        r#"SELECT j.id, s.name AS suite, setup_id, j.seq, c.sha AS commit, task->>'do' AS "task!", purpose, environment, attempts,
                  last_error, not_before, worker, started_at, done
           FROM jobs j JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
           JOIN commits c ON c.project_id = j.project_id AND c.seq = j.seq
           WHERE j.project_id = $1 ORDER BY lease IS NULL, priority, j.seq DESC, j.id"#,
        project
    );
    Ok(query.fetch_all(db).await?)
}

#[derive(Clone, Debug)]
pub struct Leased {
    pub id: i64,
    pub project_id: i32,
    pub setup_id: i32,
    pub seq: i32,
    pub task: Json<Task>,
    pub purpose: String,
    pub attempts: i32,
    pub lease: Option<String>,
    pub worker: Option<String>,
}

/// Gives a worker the most urgent job that it may take.
///
/// A commit that another live worker has built, or is building, is left to that worker for a
/// minute. A worker whose last result has yet to be planned for waits, since the queue is about to change.
pub async fn lease(db: &mut Db, projects: &[i32], hello: &Hello, lease: &str) -> Result<Option<Leased>> {
    let query = sqlx::query_as!(
        Leased,
        r#"UPDATE jobs SET lease = $1, worker = $2, instance = $3, started_at = now(), leased_until = now() + make_interval(secs => $4)
           WHERE id = (
               SELECT j.id FROM jobs j JOIN setups u ON u.id = j.setup_id
               WHERE j.lease IS NULL AND NOT j.done AND j.not_before <= now() AND j.project_id = ANY($5) AND u.environment = $6
                 AND NOT EXISTS (SELECT FROM jobs d WHERE d.project_id = j.project_id AND d.done AND d.worker = $2)
                 AND (j.created_at < now() - interval '60 s' OR u.spec->'recipe'->>'build' IS NULL OR coalesce((
                     SELECT bool_or(b.worker = $2) FROM (
                         SELECT worker FROM jobs o WHERE o.project_id = j.project_id AND o.seq = j.seq
                         UNION ALL SELECT worker FROM runs r WHERE r.setup_id = j.setup_id AND r.seq = j.seq) b
                     JOIN workers w ON w.name = b.worker AND w.seen_at > now() - interval '15 s'), true))
               ORDER BY j.priority / 1000, (SELECT count(lease) FROM jobs o WHERE o.project_id = j.project_id), j.priority, j.seq DESC, j.id
               LIMIT 1 FOR UPDATE OF j SKIP LOCKED)
           RETURNING id, project_id, setup_id, seq, task AS "task: Json<Task>", purpose, attempts, lease, worker"#,
        lease,
        hello.name,
        hello.instance,
        LEASE_SECONDS as f64,
        projects,
        hello.environment
    );
    Ok(query.fetch_optional(db).await?)
}

/// Extends a lease, and holds its job until the transaction ends. `None` once the lease is gone.
pub async fn renew(db: &mut Db, lease: &str) -> Result<Option<Leased>> {
    let query = sqlx::query_as!(
        Leased,
        r#"UPDATE jobs SET leased_until = now() + make_interval(secs => $2) WHERE lease = $1 AND NOT done
           RETURNING id, project_id, setup_id, seq, task AS "task: Json<Task>", purpose, attempts, lease, worker"#,
        lease,
        LEASE_SECONDS as f64
    );
    Ok(query.fetch_optional(db).await?)
}

/// Ends a job, whoever holds it. `None` if it had already ended.
pub async fn finish(db: &mut Db, project: i32, job: i64) -> Result<Option<Leased>> {
    let query = sqlx::query_as!(
        Leased,
        r#"UPDATE jobs SET done = true WHERE project_id = $1 AND id = $2 AND NOT done
           RETURNING id, project_id, setup_id, seq, task AS "task: Json<Task>", purpose, attempts, lease, worker"#,
        project,
        job
    );
    Ok(query.fetch_optional(db).await?)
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

/// Lets jobs that are waiting after a fault run now: one, or all of a project's.
pub async fn hurry(db: &mut Db, project: i32, job: Option<i64>) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE jobs SET not_before = now(), attempts = 0 WHERE project_id = $1 AND ($2::bigint IS NULL OR id = $2) AND lease IS NULL",
        project,
        job
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}
