//! Deleting what has outlived its use. Each function returns how many rows went.

use std::time::Duration;

use super::Db;
use crate::error::Result;

/// The most logs that go in one statement.
const BATCH: i64 = 1000;

pub async fn delete_logs(db: &mut Db, kept: Duration) -> Result<u64> {
    let query = sqlx::query!(
        "DELETE FROM logs WHERE run_id IN (
             SELECT run_id FROM logs JOIN runs r ON r.id = run_id WHERE extract(epoch FROM now() - r.created_at) > $1::float8 LIMIT $2)",
        kept.as_secs_f64(),
        BATCH
    );
    Ok(query.execute(db).await?.rows_affected())
}

/// Those that no page lists any more. Each pod of an autoscaled fleet leaves one.
pub async fn delete_workers(db: &mut Db) -> Result<u64> {
    let query = sqlx::query!("DELETE FROM workers WHERE seen_at < now() - interval '7 days'");
    Ok(query.execute(db).await?.rows_affected())
}

/// Closed requests, with their deliveries, once nothing remains to be done or sent for them.
pub async fn delete_requests(db: &mut Db, kept: Duration) -> Result<u64> {
    let query = sqlx::query!(
        "DELETE FROM requests r WHERE extract(epoch FROM now() - closed_at) > $1::float8 AND followed = version
             AND NOT EXISTS (SELECT FROM deliveries WHERE request_id = r.id AND state = 'waiting')",
        kept.as_secs_f64()
    );
    Ok(query.execute(db).await?.rows_affected())
}

/// Closed gates. A request's go only after it.
pub async fn delete_gates(db: &mut Db, kept: Duration) -> Result<u64> {
    let query = sqlx::query!(
        "DELETE FROM gates g WHERE extract(epoch FROM now() - closed_at) > $1::float8
             AND NOT EXISTS (SELECT FROM requests r WHERE r.project_id = g.project_id AND r.topic = g.topic)",
        kept.as_secs_f64()
    );
    Ok(query.execute(db).await?.rows_affected())
}
