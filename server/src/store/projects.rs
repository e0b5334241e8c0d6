//! Projects, their watched refs, and the ranges asked for in them.

use chrono::{DateTime, Utc};
use opwatch_model::Commit;
use opwatch_model::base::ids::ProjectId;

use super::Db;
use crate::error::Result;

pub struct Status {
    pub environment: String,
    pub version: i64,
    pub planned: i64,
    pub plans: i64,
    pub fetched_at: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

impl Status {
    pub fn is_planned(&self) -> bool {
        self.planned == self.version
    }
}

/// The project's id. It is planned afresh, since its config may have changed.
pub async fn register(db: &mut Db, name: &str) -> Result<ProjectId> {
    let query = sqlx::query_scalar!(
        "INSERT INTO projects (name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET version = projects.version + 1 RETURNING id",
        name
    );
    Ok(query.fetch_one(db).await?.into())
}

pub async fn status(db: &mut Db, project: ProjectId) -> Result<Status> {
    let query = sqlx::query_as!(
        Status,
        "SELECT environment, version, planned, plans, fetched_at, error FROM projects WHERE id = $1",
        project.0
    );
    Ok(query.fetch_one(db).await?)
}

/// Whether a plan or a job is still to come.
pub async fn is_busy(db: &mut Db, project: ProjectId) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT planned < version OR EXISTS (SELECT FROM jobs WHERE project_id = $1) AS "busy!" FROM projects WHERE id = $1"#,
        project.0
    );
    Ok(query.fetch_one(db).await?)
}

/// Notes that the project's plan is out of date.
pub async fn touch(db: &mut Db, project: ProjectId) -> Result<()> {
    sqlx::query!("UPDATE projects SET version = version + 1 WHERE id = $1", project.0).execute(db).await?;
    Ok(())
}

/// Returns how many plans the project has had.
pub async fn mark_planned(db: &mut Db, project: ProjectId, version: i64) -> Result<i64> {
    let query = sqlx::query_scalar!(
        "UPDATE projects SET planned = $2, plans = plans + 1 WHERE id = $1 RETURNING plans",
        project.0,
        version
    );
    Ok(query.fetch_one(db).await?)
}

pub async fn mark_fetched(db: &mut Db, project: ProjectId, error: Option<&str>) -> Result<()> {
    sqlx::query!("UPDATE projects SET fetched_at = now(), error = $2 WHERE id = $1", project.0, error)
        .execute(db)
        .await?;
    Ok(())
}

/// Moves the project to a worker's environment, unless a live worker still has the old one and
/// this is not to be done `regardless`.
pub async fn adopt_environment(db: &mut Db, project: ProjectId, environment: &str, regardless: bool) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE projects p SET environment = $2 WHERE id = $1 AND environment <> $2 AND ($3 OR NOT EXISTS (
             SELECT FROM workers w WHERE w.environment = p.environment AND coalesce(w.project, p.name) = p.name
                AND w.seen_at > now() - interval '60 s'))",
        project.0,
        environment,
        regardless
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ref {
    pub name: String,
    pub is_tag: bool,
    pub commit: Commit,
}

/// Branches first.
pub async fn refs(db: &mut Db, project: ProjectId) -> Result<Vec<Ref>> {
    let rows = sqlx::query!("SELECT name, is_tag, seq FROM refs WHERE project_id = $1 ORDER BY position", project.0)
        .fetch_all(db)
        .await?;
    Ok(rows.into_iter().map(|row| Ref { name: row.name, is_tag: row.is_tag, commit: row.seq as Commit }).collect())
}

pub async fn replace_refs(db: &mut Db, project: ProjectId, refs: &[Ref]) -> Result<()> {
    sqlx::query!("DELETE FROM refs WHERE project_id = $1", project.0).execute(&mut *db).await?;
    sqlx::query!(
        "INSERT INTO refs SELECT $1, * FROM unnest($2::text[], $3::bool[], $4::int[]) WITH ORDINALITY",
        project.0,
        &refs.iter().map(|watched| watched.name.clone()).collect::<Vec<_>>(),
        &refs.iter().map(|watched| watched.is_tag).collect::<Vec<_>>(),
        &super::signed(refs.iter().map(|watched| watched.commit)),
    )
    .execute(db)
    .await?;
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Range {
    pub good: Commit,
    pub bad: Commit,
    /// Empty means all.
    pub opcodes: Vec<String>,
    pub max_builds: Option<u32>,
}

/// Oldest request first.
pub async fn ranges(db: &mut Db, project: ProjectId) -> Result<Vec<Range>> {
    let query = sqlx::query!(
        "SELECT good, bad, opcodes, max_builds FROM ranges WHERE project_id = $1 ORDER BY created_at",
        project.0
    );
    let rows = query.fetch_all(db).await?.into_iter();
    Ok(rows
        .map(|row| Range {
            good: row.good as Commit,
            bad: row.bad as Commit,
            opcodes: row.opcodes,
            max_builds: row.max_builds.map(i32::cast_unsigned),
        })
        .collect())
}

/// Asking again for a range replaces its limits.
pub async fn add_range(db: &mut Db, project: ProjectId, range: &Range, actor: &str) -> Result<()> {
    sqlx::query!(
        "INSERT INTO ranges (project_id, good, bad, opcodes, max_builds, actor) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (project_id, good, bad) DO UPDATE SET opcodes = $4, max_builds = $5, actor = $6, created_at = now()",
        project.0,
        range.good as i32,
        range.bad as i32,
        &range.opcodes,
        range.max_builds.map(u32::cast_signed),
        actor
    )
    .execute(db)
    .await?;
    Ok(())
}
