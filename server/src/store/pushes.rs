//! The moves of watched branches whose commits are still to be tested.

use opwatch_model::Commit;
use opwatch_model::base::ids::{ProjectId, PushId};

use super::Db;
use crate::error::Result;

/// How many pushes of a project wait at once. Older ones are left to bisection.
const KEPT: i64 = 50;

pub struct Push {
    pub id: PushId,
    pub old: Commit,
    pub new: Commit,
}

pub async fn add(db: &mut Db, project: ProjectId, old: Commit, new: Commit) -> Result<()> {
    sqlx::query!("INSERT INTO pushes (project_id, old, new) VALUES ($1, $2, $3)", project.0, old as i32, new as i32)
        .execute(&mut *db)
        .await?;
    sqlx::query!(
        "DELETE FROM pushes WHERE id IN (SELECT id FROM pushes WHERE project_id = $1 ORDER BY id DESC OFFSET $2)",
        project.0,
        KEPT
    )
    .execute(db)
    .await?;
    Ok(())
}

pub async fn list(db: &mut Db, project: ProjectId) -> Result<Vec<Push>> {
    let rows = sqlx::query!("SELECT id, old, new FROM pushes WHERE project_id = $1", project.0).fetch_all(db).await?;
    Ok(rows
        .into_iter()
        .map(|row| Push { id: PushId(row.id), old: row.old as Commit, new: row.new as Commit })
        .collect())
}

pub async fn delete(db: &mut Db, id: PushId) -> Result<()> {
    sqlx::query!("DELETE FROM pushes WHERE id = $1", id.0).execute(db).await?;
    Ok(())
}
