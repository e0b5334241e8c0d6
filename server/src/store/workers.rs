//! The workers that have asked for work.

use chrono::{DateTime, Utc};
use opwatch_model::protocol::Hello;
use serde::Serialize;

use super::Db;
use crate::error::Result;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Worker {
    pub name: String,
    pub slots: i32,
    pub environment: String,
    pub labels: Vec<String>,
    pub seen_at: DateTime<Utc>,
    pub live: bool,
}

/// Notes that a worker is there. Returns whether it is new, or back after a silence.
pub async fn greet(db: &mut Db, hello: &Hello, project: Option<&str>) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"INSERT INTO workers VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (name) DO UPDATE SET slots = $2, environment = $3, project = $4, labels = $5, seen_at = now()
           RETURNING NOT EXISTS (SELECT FROM workers WHERE name = $1 AND slots = $2 AND seen_at > now() - interval '30 s') AS "new!""#,
        hello.name,
        hello.slots.min(1024) as i32,
        hello.environment,
        project,
        &hello.labels
    );
    Ok(query.fetch_one(db).await?)
}

pub async fn mark_seen(db: &mut Db, name: &str) -> Result<()> {
    sqlx::query!("UPDATE workers SET seen_at = now() WHERE name = $1", name).execute(db).await?;
    Ok(())
}

/// Those that may serve a project and were seen in the last week.
pub async fn list(db: &mut Db, project: &str) -> Result<Vec<Worker>> {
    let query = sqlx::query_as!(
        Worker,
        r#"SELECT name, slots, environment, labels, seen_at, seen_at > now() - interval '30 s' AS "live!" FROM workers
           WHERE coalesce(project, $1) = $1 AND seen_at > now() - interval '7 days' ORDER BY 5 DESC, name"#,
        project
    );
    Ok(query.fetch_all(db).await?)
}
