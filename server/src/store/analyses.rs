//! The analysis jobs that have been run.

use opwatch_model::Commit;
use opwatch_model::base::ids::SuiteId;
use opwatch_model::plan::Analysis;
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

/// How many of a suite's latest analysis jobs are looked at.
const RECENT: i64 = 200;

/// The latest, however they ended, each with its commit. Newest first.
pub async fn recent(db: &mut Db, suite: SuiteId) -> Result<Vec<(Commit, Analysis)>> {
    let query = sqlx::query!(
        r#"SELECT seq, task->'analysis' AS "analysis!: Json<Analysis>" FROM runs WHERE setup_id IN (SELECT id FROM setups WHERE suite_id = $1) AND task->>'do' = 'analysis'
           ORDER BY id DESC LIMIT $2"#,
        suite.0,
        RECENT
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.seq as Commit, row.analysis.0)).collect())
}
