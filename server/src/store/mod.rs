//! All SQL: named functions that take a connection and return domain types.

pub mod acceptances;
pub mod analyses;
pub mod answer_keys;
pub mod audits;
pub mod cases;
pub mod causes;
pub mod changes;
pub mod commits;
pub mod coverage;
pub mod deliveries;
pub mod diagnoses;
pub mod exclusive;
pub mod fields;
pub mod first_heads;
pub mod flaky;
pub mod gates;
pub mod inquiries;
pub mod jobs;
pub mod metrics;
pub mod old_inquiries;
pub mod outcomes;
pub mod outline;
pub mod projects;
pub mod pushes;
pub mod regressions;
pub mod repositories;
pub mod requests;
pub mod results;
pub mod retention;
pub mod runs;
pub mod schema;
pub mod sessions;
pub mod setups;
pub mod states;
pub mod tokens;
pub mod triage;
pub mod uploads;
pub mod workers;

use opwatch_model::CaseSet;
use opwatch_model::base::ids::{ProjectId, SuiteId};

use crate::error::Result;

pub type Db = sqlx::PgConnection;

/// What a transaction can lock.
#[derive(Clone, Copy)]
pub enum Lock {
    Commits(ProjectId),
    Plan(ProjectId),
    Suite(SuiteId),
}

/// Waits for a lock that lasts until the transaction ends.
pub async fn lock(db: &mut Db, lock: Lock) -> Result<()> {
    let (class, id) = match lock {
        Lock::Commits(project) => (1, project.0),
        Lock::Plan(project) => (2, project.0),
        Lock::Suite(suite) => (3, suite.0),
    };
    sqlx::query!("SELECT FROM pg_advisory_xact_lock($1, $2)", class, id).execute(db).await?;
    Ok(())
}

pub async fn ping(db: &mut Db) -> Result<()> {
    Ok(sqlx::Connection::ping(db).await?)
}

/// Ids as a query takes them.
fn numbers<N>(ids: &[impl Copy + Into<N>]) -> Vec<N> {
    ids.iter().map(|&id| id.into()).collect()
}

fn signed(numbers: impl IntoIterator<Item = u32>) -> Vec<i32> {
    numbers.into_iter().map(u32::cast_signed).collect()
}

fn unsigned(numbers: Vec<i32>) -> Vec<u32> {
    numbers.into_iter().map(i32::cast_unsigned).collect()
}

fn pack_set(set: &CaseSet) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut set = set.clone();
    set.optimize();
    set.serialize_into(&mut bytes)?;
    Ok(bytes)
}

/// A `LIKE` pattern for text that holds `part`.
fn containing(part: &str) -> String {
    format!("%{}%", part.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_"))
}
