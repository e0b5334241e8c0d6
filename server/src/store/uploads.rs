//! Results files that were uploaded, until they become runs.

use opwatch_model::base::ids::{ProjectId, SetupId, SuiteId, UploadId};
use opwatch_model::plan::{Purpose, Task};
use opwatch_model::results::shard::Shard;
use sqlx::types::Json;

use super::Db;
use super::jobs::Leased;
use crate::error::Result;

/// How long an upload waits for its commit.
pub const WAIT_DAYS: i32 = 7;

pub struct New<'a> {
    pub suite: SuiteId,
    pub sha: &'a str,
    pub shard: Shard,
    pub digest: [u8; 16],
    pub actor: &'a str,
    pub body: &'a [u8],
}

/// Returns its id, unless the same file was sent before.
pub async fn insert(db: &mut Db, upload: &New<'_>) -> Result<Option<UploadId>> {
    let query = sqlx::query_scalar!(
        "INSERT INTO uploads (suite_id, sha, shard, shards, digest, actor, body) VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT DO NOTHING RETURNING id",
        upload.suite.0,
        upload.sha,
        upload.shard.index as i16,
        upload.shard.of as i16,
        &upload.digest,
        upload.actor,
        upload.body
    );
    Ok(query.fetch_optional(db).await?.map(UploadId))
}

/// Drops a suite's uploads that have waited too long, and returns how many still wait.
pub async fn drop_stale(db: &mut Db, suite: SuiteId) -> Result<i64> {
    let query = sqlx::query_scalar!(
        r#"WITH stale AS (
               DELETE FROM uploads WHERE suite_id = $1 AND body IS NOT NULL AND created_at < now() - make_interval(days => $2) RETURNING id)
           SELECT count(*) - (SELECT count(*) FROM stale) AS "count!" FROM uploads WHERE suite_id = $1 AND body IS NOT NULL"#,
        suite.0,
        WAIT_DAYS
    );
    Ok(query.fetch_one(db).await?)
}

/// An upload whose commit is known, as the job that it would have been.
pub struct Ready {
    pub job: Leased,
    pub suite: SuiteId,
    pub body: Vec<u8>,
}

/// Takes the project's oldest upload that can become a run, or only the one named.
pub async fn take(db: &mut Db, project: ProjectId, id: Option<UploadId>) -> Result<Option<Ready>> {
    let query = sqlx::query!(
        r#"WITH next AS (
               SELECT f.id, f.suite_id, u.id AS setup_id, c.seq, f.shard, f.shards, f.actor, f.body
               FROM uploads f JOIN suites s ON s.id = f.suite_id JOIN setups u ON u.suite_id = s.id AND u.is_current
               JOIN commits c ON c.project_id = s.project_id AND c.sha = f.sha
               WHERE s.project_id = $1 AND f.body IS NOT NULL AND f.id = coalesce($2, f.id) ORDER BY f.id LIMIT 1 FOR UPDATE OF f)
           UPDATE uploads SET body = NULL FROM next WHERE uploads.id = next.id
           RETURNING next.suite_id, next.setup_id, next.seq, next.shard, next.shards, next.actor, next.body AS "body!""#,
        project.0,
        id.map(|id| id.0)
    );
    Ok(query.fetch_optional(db).await?.map(|row| {
        let job = Leased {
            id: Default::default(),
            project_id: project,
            setup_id: SetupId(row.setup_id),
            inquiry: None,
            seq: row.seq,
            task: Json(Task::Run),
            shard: row.shard,
            shards: row.shards,
            purpose: Purpose::Head,
            attempts: 0,
            lease: None,
            worker: Some(row.actor),
        };
        Ready { job, suite: SuiteId(row.suite_id), body: row.body }
    }))
}
