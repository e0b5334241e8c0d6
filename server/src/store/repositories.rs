//! What is known of a project's repository on its forge.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::ProjectId;

use super::Db;
use crate::error::Result;

/// A row of `forge_repositories`, whose migration says what the columns mean.
pub struct Repository {
    pub forge_id: i64,
    pub requests_to: Option<DateTime<Utc>>,
    pub pipelines_to: Option<i64>,
}

/// Notes which repository the config's name stands for. What was read of another is forgotten.
pub async fn identify(db: &mut Db, project: ProjectId, name: &str, forge_id: i64) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO forge_repositories AS r (project_id, name, forge_id) VALUES ($1, $2, $3)
         ON CONFLICT (project_id) DO UPDATE SET name = $2, forge_id = $3,
             requests_to = CASE WHEN r.forge_id = $3 THEN r.requests_to END,
             pipelines_to = CASE WHEN r.forge_id = $3 THEN r.pipelines_to END
         WHERE (r.name, r.forge_id) <> ($2, $3)",
        project.0,
        name,
        forge_id
    );
    query.execute(db).await?;
    Ok(())
}

pub async fn get(db: &mut Db, project: ProjectId, name: &str) -> Result<Option<Repository>> {
    let query = sqlx::query_as!(
        Repository,
        "SELECT forge_id, requests_to, pipelines_to FROM forge_repositories WHERE project_id = $1 AND name = $2",
        project.0,
        name
    );
    Ok(query.fetch_optional(db).await?)
}

/// Notes how far the lists have been read. Neither mark goes back.
pub async fn advance(
    db: &mut Db,
    project: ProjectId,
    requests_to: Option<DateTime<Utc>>,
    pipelines_to: Option<i64>,
) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE forge_repositories SET requests_to = greatest(requests_to, $2), pipelines_to = greatest(pipelines_to, $3)
         WHERE project_id = $1",
        project.0,
        requests_to,
        pipelines_to
    );
    query.execute(db).await?;
    Ok(())
}
