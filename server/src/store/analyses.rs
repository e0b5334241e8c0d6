//! The errands that have been run.

use opwatch_model::Commit;
use opwatch_model::plan::Errand;
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

/// How many of a setup's latest errands are looked at.
const RECENT: i64 = 200;

/// The latest, however they ended, each with its commit. Newest first.
pub async fn recent(db: &mut Db, setup: i32) -> Result<Vec<(Commit, Errand)>> {
    let query = sqlx::query!(
        r#"SELECT seq, task->'errand' AS "errand!: Json<Errand>" FROM runs WHERE setup_id = $1 AND task->>'do' = 'errand'
           ORDER BY id DESC LIMIT $2"#,
        setup,
        RECENT
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.seq as Commit, row.errand.0)).collect())
}
