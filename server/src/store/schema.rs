//! The database as a whole.

use sqlx::migrate::{Migrate, Migrator};

use super::Db;
use crate::error::Result;

pub static MIGRATIONS: Migrator = sqlx::migrate!("../migrations");

/// What can be told of any database, whatever it holds.
pub struct Survey {
    /// PostgreSQL's major version.
    pub major: u32,
    pub tables: Vec<String>,
    pub may_create: bool,
    pub encoding: String,
}

impl Survey {
    pub fn is_opwatchs(&self) -> bool {
        [&*MIGRATIONS.table_name, "setups"].iter().all(|name| self.tables.iter().any(|table| table == name))
    }
}

pub async fn survey(db: &mut Db) -> Result<Survey> {
    let query = sqlx::query!(
        r#"SELECT current_setting('server_version_num')::integer / 10000 AS "major!",
                  ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()) AS "tables!",
                  coalesce(has_schema_privilege(current_schema(), 'CREATE'), false) AS "may_create!",
                  current_setting('server_encoding') AS "encoding!""#
    );
    let row = query.fetch_one(db).await?;
    Ok(Survey {
        major: row.major.cast_unsigned(),
        tables: row.tables,
        may_create: row.may_create,
        encoding: row.encoding,
    })
}

/// How many of this release's migrations are still to run. `None` if the database has had others.
pub async fn pending_migrations(db: &mut Db) -> Result<Option<usize>> {
    let applied = db.list_applied_migrations(&MIGRATIONS.table_name).await?;
    let all_known = applied
        .iter()
        .all(|done| MIGRATIONS.iter().any(|known| known.version == done.version && known.checksum == done.checksum));
    Ok(all_known.then(|| MIGRATIONS.iter().count() - applied.len()))
}

/// Gives every suite a new name, so that workers forget the runs that they know. A restored database
/// gives the numbers of runs that came after its backup to other runs.
pub async fn rename_suites(db: &mut Db) -> Result<()> {
    sqlx::query!("UPDATE suites SET public_id = DEFAULT").execute(db).await?;
    Ok(())
}

/// Gathers the statistics that the query planner needs, which a backup lacks.
pub async fn analyse(db: &mut Db) -> Result<()> {
    sqlx::query!("ANALYZE").execute(db).await?;
    Ok(())
}
