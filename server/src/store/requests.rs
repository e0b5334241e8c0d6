//! Pull and merge requests, and the heads of a merge queue.

use std::time::Duration;

use chrono::{DateTime, Utc};
use opwatch_model::Commit;
use opwatch_model::base::ids::{GateId, ProjectId, RequestId};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::config::{ForgeSettings, Forks};
use opwatch_model::findings::gate::Verdict;
use opwatch_model::findings::request::{Notice, Phase};

use super::Db;
use crate::error::Result;

/// A row of `requests`, whose migration says what the columns mean.
#[derive(Clone, Debug)]
pub struct Request {
    pub id: RequestId,
    project_id: ProjectId,
    pub topic: String,
    pub number: Option<i64>,
    pub title: String,
    pub author: Option<String>,
    pub url: Option<String>,
    pub target: String,
    pub head_ref: String,
    pub announced: String,
    pub fork: bool,
    pub merge_commit: Option<String>,
    pub closed_at: Option<DateTime<Utc>>,
    pub version: i64,
    pub followed: i64,
    pub attempts: i32,
    pub error: Option<String>,
    pub head: Option<String>,
    pub gate_id: Option<GateId>,
    pub approved: Option<String>,
    pub approved_by: Option<String>,
}

/// Makes a [`Request`] of a row. Each query's row is a type of its own, so no function can.
macro_rules! request {
    () => {
        |row| Request {
            id: RequestId(row.id),
            project_id: ProjectId(row.project_id),
            topic: row.topic,
            number: row.number,
            title: row.title,
            author: row.author,
            url: row.url,
            target: row.target,
            head_ref: row.head_ref,
            announced: row.announced,
            fork: row.fork,
            merge_commit: row.merge_commit,
            closed_at: row.closed_at,
            version: row.version,
            followed: row.followed,
            attempts: row.attempts,
            error: row.error,
            head: row.head,
            gate_id: row.gate_id.map(GateId),
            approved: row.approved,
            approved_by: row.approved_by,
        }
    };
}

impl Request {
    /// Whether this head of it may be built and run.
    pub fn may_run(&self, settings: &ForgeSettings, head: &str) -> bool {
        let trusted = |author: &String| settings.trusted.iter().any(|user| user.eq_ignore_ascii_case(author));
        !self.fork
            || settings.forks == Forks::All
            || self.author.as_ref().is_some_and(trusted)
            || self.approved.as_deref() == Some(head)
    }

    pub async fn verdict(&self, db: &mut Db) -> Result<Option<Verdict>> {
        let Some(gate) = self.gate_id else { return Ok(None) };
        Ok(super::gates::get(db, self.project_id, gate).await?.map(|gate| gate.verdict))
    }
}

/// Stores a notice unless a newer one has come, so that the order of webhooks doesn't matter.
pub async fn note(db: &mut Db, project: ProjectId, notice: &Notice) -> Result<()> {
    let stored = sqlx::query!(
        "INSERT INTO requests AS r (project_id, topic, number, title, author, url, source, target, head_ref, announced, fork,
                                    merge_commit, closed_at, event_at, event_rank)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, CASE WHEN $13 THEN now() END, $14, $15)
         ON CONFLICT (project_id, topic) DO UPDATE SET title = $4, author = coalesce($5, r.author), url = $6, source = $7,
             target = $8, announced = $10, fork = $11, merge_commit = $12,
             closed_at = CASE WHEN $13 THEN coalesce(r.closed_at, now()) END, event_at = $14, event_rank = $15,
             version = r.version + 1, attempts = 0, not_before = now()
         WHERE (r.event_at, r.event_rank) <= (excluded.event_at, excluded.event_rank)",
        project.0,
        notice.topic(),
        notice.number,
        notice.title,
        notice.author,
        notice.url,
        notice.source,
        notice.target,
        notice.head_ref,
        notice.head,
        notice.fork,
        notice.merge_commit,
        notice.phase == Phase::Closed,
        notice.at,
        notice.rank()
    );
    if stored.execute(&mut *db).await?.rows_affected() == 0 {
        // Even a stale one is a hint to look at the head, and may be alone in naming the author.
        let hint = sqlx::query!(
            "UPDATE requests SET author = coalesce(author, $3), version = version + 1, not_before = now()
             WHERE project_id = $1 AND topic = $2",
            project.0,
            notice.topic(),
            notice.author
        );
        hint.execute(db).await?;
    }
    Ok(())
}

/// The requests with news, and with `all_open` every open one.
pub async fn due(db: &mut Db, project: ProjectId, all_open: bool) -> Result<Vec<Request>> {
    let query = sqlx::query!(
        "SELECT * FROM requests WHERE project_id = $1
           AND (followed < version AND not_before <= now() OR $2 AND closed_at IS NULL) ORDER BY id",
        project.0,
        all_open
    )
    .map(request!());
    Ok(query.fetch_all(db).await?)
}

/// What became of a request's news.
pub struct Followed {
    pub head: Option<String>,
    pub gate: Option<GateId>,
    pub error: Option<String>,
    /// When to look again, before the next poll.
    pub again: Option<Duration>,
}

/// News that came since `request` was read stays due. Returns the request as it now is.
pub async fn mark_followed(db: &mut Db, request: &Request, followed: &Followed) -> Result<Option<Request>> {
    let query = sqlx::query!(
        "UPDATE requests SET head = $3, gate_id = $4, error = $5,
             followed = CASE WHEN $6::float8 IS NULL THEN $2 ELSE least(followed, $2 - 1::bigint) END,
             attempts = CASE WHEN version = $2 AND $6 IS NOT NULL THEN attempts + 1 ELSE attempts END,
             not_before = CASE WHEN version = $2 THEN now() + make_interval(secs => coalesce($6, 0)) ELSE not_before END
         WHERE id = $1 RETURNING *",
        request.id.0,
        request.version,
        followed.head,
        followed.gate.map(|id| id.0),
        followed.error.as_deref().map(|error| printable(&clip(error, 1000))),
        followed.again.map(|wait| wait.as_secs_f64())
    )
    .map(request!());
    Ok(query.fetch_optional(db).await?)
}

pub async fn approve(db: &mut Db, id: RequestId, head: &str, actor: &str) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE requests SET approved = $2, approved_by = $3, version = version + 1, not_before = now() WHERE id = $1",
        id.0,
        head,
        actor
    );
    query.execute(db).await?;
    Ok(())
}

pub async fn close(db: &mut Db, id: RequestId) -> Result<()> {
    sqlx::query!("UPDATE requests SET closed_at = now(), version = version + 1 WHERE id = $1", id.0)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn numbered(db: &mut Db, project: ProjectId, number: i64) -> Result<Option<Request>> {
    let query =
        sqlx::query!("SELECT * FROM requests WHERE project_id = $1 AND number = $2", project.0, number).map(request!());
    Ok(query.fetch_optional(db).await?)
}

pub async fn of_gate(db: &mut Db, project: ProjectId, gate: GateId) -> Result<Option<Request>> {
    let query = sqlx::query!("SELECT * FROM requests WHERE project_id = $1 AND gate_id = $2", project.0, gate.0)
        .map(request!());
    Ok(query.fetch_optional(db).await?)
}

/// The open requests whose head is this commit, oldest first.
pub async fn with_head(db: &mut Db, project: ProjectId, head: &str) -> Result<Vec<Request>> {
    let query = sqlx::query!(
        "SELECT * FROM requests WHERE project_id = $1 AND head = $2 AND closed_at IS NULL ORDER BY id",
        project.0,
        head
    )
    .map(request!());
    Ok(query.fetch_all(db).await?)
}

/// Open ones first, and then the newest. `closed` picks those that are, or those that are not.
pub async fn list(db: &mut Db, project: ProjectId, closed: Option<bool>) -> Result<Vec<Request>> {
    let query = sqlx::query!(
        "SELECT * FROM requests WHERE project_id = $1 AND ($2::bool IS NULL OR $2 = (closed_at IS NOT NULL))
         ORDER BY closed_at DESC NULLS FIRST, id DESC",
        project.0,
        closed
    )
    .map(request!());
    Ok(query.fetch_all(db).await?)
}

/// The numbers and merge commits of the first requests that can have brought a commit in.
pub async fn merged_since(db: &mut Db, project: ProjectId, commit: Commit) -> Result<Vec<(i64, Commit)>> {
    let query = sqlx::query!(
        r#"SELECT number AS "number!", c.seq FROM requests r JOIN commits c ON c.project_id = r.project_id AND c.sha = r.merge_commit COLLATE "C"
           WHERE r.project_id = $1 AND number IS NOT NULL AND c.seq >= $2 ORDER BY c.seq LIMIT 1000"#,
        project.0,
        commit as i32
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.number, row.seq as Commit)).collect())
}
