//! Deleting what has outlived its use. Each function returns how many rows went.

use std::time::Duration;

use anyhow::Result;

use super::Db;

/// The most logs that go in one statement.
const BATCH: i64 = 1000;

pub async fn logs(db: &mut Db, kept: Duration) -> Result<u64> {
    let query = sqlx::query!(
        "DELETE FROM logs WHERE run_id IN (
             SELECT run_id FROM logs JOIN runs r ON r.id = run_id WHERE extract(epoch FROM now() - r.created_at) > $1::float8 LIMIT $2)",
        kept.as_secs_f64(),
        BATCH
    );
    Ok(query.execute(db).await?.rows_affected())
}

/// Those that no page lists any more. Each pod of an autoscaled fleet leaves one.
pub async fn workers(db: &mut Db) -> Result<u64> {
    let query = sqlx::query!("DELETE FROM workers WHERE seen_at < now() - interval '7 days'");
    Ok(query.execute(db).await?.rows_affected())
}
