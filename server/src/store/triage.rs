//! What people and the bisector have said about a regression.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{EventId, RegressionId};
use opwatch_model::base::text;
use opwatch_model::findings::regression::Triage;
use serde::Serialize;

use super::Db;
use crate::error::Result;

/// The actor of the events that no person caused.
pub const BISECTOR: &str = "opwatch";

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Event {
    #[serde(skip)]
    pub id: EventId,
    pub actor: String,
    pub action: String,
    pub detail: String,
    pub created_at: DateTime<Utc>,
}

pub async fn log(db: &mut Db, regression: RegressionId, actor: &str, action: &str, detail: &str) -> Result<()> {
    let detail = text::printable(detail);
    sqlx::query!(
        "INSERT INTO regression_events (regression_id, actor, action, detail) VALUES ($1, $2, $3, $4)",
        regression.0,
        actor,
        action,
        detail
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Oldest first.
pub async fn events(db: &mut Db, regression: RegressionId) -> Result<Vec<Event>> {
    let query = sqlx::query_as!(
        Event,
        "SELECT id, actor, action, detail, created_at FROM regression_events WHERE regression_id = $1 ORDER BY created_at, id",
        regression.0
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn set(db: &mut Db, regression: RegressionId, triage: Triage) -> Result<()> {
    sqlx::query!("UPDATE regressions SET triage = $2, updated_at = now() WHERE id = $1", regression.0, triage.name())
        .execute(db)
        .await?;
    Ok(())
}

pub async fn link_bug(db: &mut Db, regression: RegressionId, bug: Option<&str>) -> Result<()> {
    sqlx::query!("UPDATE regressions SET bug = $2, updated_at = now() WHERE id = $1", regression.0, bug)
        .execute(db)
        .await?;
    Ok(())
}

/// Copies what people said of one regression to another, where that has nothing of its own.
pub(super) async fn inherit(db: &mut Db, from: RegressionId, to: RegressionId) -> Result<()> {
    sqlx::query!(
        "UPDATE regressions r SET triage = CASE r.triage WHEN 'new' THEN o.triage ELSE r.triage END, bug = coalesce(r.bug, o.bug)
         FROM regressions o WHERE o.id = $1 AND r.id = $2",
        from.0,
        to.0
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!(
        "INSERT INTO regression_events (regression_id, actor, action, detail, created_at)
         SELECT $2::bigint, actor, action, detail, created_at FROM regression_events WHERE regression_id = $1 AND actor <> $3
         EXCEPT SELECT regression_id, actor, action, detail, created_at FROM regression_events WHERE regression_id = $2",
        from.0,
        to.0,
        BISECTOR
    )
    .execute(db)
    .await?;
    Ok(())
}
