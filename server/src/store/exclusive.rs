//! Work that only one server does at a time.

use sqlx::{Connection, PgPool};

use super::Db;
use crate::error::Result;

/// A lock on a connection of its own. It takes no place in the pool however long it is held, and
/// ends when this is dropped or its process dies.
pub struct ExclusiveLock(Db);

impl ExclusiveLock {
    /// `None` while another server holds it.
    pub async fn take(pool: &PgPool, name: &str) -> Result<Option<Self>> {
        let mut db = pool.acquire().await?;
        // Should this be cancelled, the lock must not go back into the pool.
        db.close_on_drop();
        let query = sqlx::query_scalar!(r#"SELECT pg_try_advisory_lock(hashtextextended($1, 0)) AS "taken!""#, name);
        Ok(query.fetch_one(&mut *db).await?.then(|| Self(db.detach())))
    }

    pub fn db(&mut self) -> &mut Db {
        &mut self.0
    }

    pub async fn end(self) -> Result<()> {
        Ok(self.0.close().await?)
    }
}
