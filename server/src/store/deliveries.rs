//! The outbox. A row holds what one status, comment or announcement should now say, so a newer
//! message replaces an unsent older one and can never be overtaken by it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{DeliveryId, ProjectId, RequestId};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::findings::message::{Channel, DeliveryState, Message, Status};
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

/// Queues a message, unless its key says just this already.
pub async fn put(
    db: &mut Db,
    project: ProjectId,
    channel: Channel,
    request: Option<RequestId>,
    message: &Message,
) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO deliveries AS d (project_id, request_id, channel, key, message) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (project_id, channel, key) DO UPDATE SET request_id = $2, message = $5, version = d.version + 1,
             state = 'waiting', attempts = 0, not_before = least(d.not_before, now()), error = NULL, updated_at = now(),
             waiting_since = CASE WHEN d.state = 'waiting' THEN d.waiting_since ELSE now() END
         WHERE d.message <> $5",
        project.0,
        request.map(|id| id.0),
        channel.name(),
        message.key(),
        serde_json::to_value(message)?
    );
    query.execute(db).await?;
    Ok(())
}

/// Queues again what a key says, if it says anything.
pub async fn put_again(db: &mut Db, project: ProjectId, channel: Channel, key: &str) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE deliveries SET version = version + 1, state = 'waiting', attempts = 0, not_before = least(not_before, now()),
             error = NULL, updated_at = now(), waiting_since = CASE WHEN state = 'waiting' THEN waiting_since ELSE now() END
         WHERE project_id = $1 AND channel = $2 AND key = $3",
        project.0,
        channel.name(),
        key
    );
    query.execute(db).await?;
    Ok(())
}

/// Whether a message with this one's key was ever queued.
pub async fn exists(db: &mut Db, project: ProjectId, channel: Channel, message: &Message) -> Result<bool> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM deliveries WHERE project_id = $1 AND channel = $2 AND key = $3",
        project.0,
        channel.name(),
        message.key()
    );
    Ok(query.fetch_optional(db).await?.is_some())
}

/// Whether a message with this one's key was queued, or last tried, within a day.
pub async fn is_recent(db: &mut Db, project: ProjectId, channel: Channel, message: &Message) -> Result<bool> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM deliveries WHERE project_id = $1 AND channel = $2 AND key = $3 AND updated_at > now() - interval '1 day'",
        project.0,
        channel.name(),
        message.key()
    );
    Ok(query.fetch_optional(db).await?.is_some())
}

pub async fn pending_statuses(db: &mut Db, request: RequestId) -> Result<Vec<Status>> {
    let query = sqlx::query_scalar!(
        r#"SELECT message AS "status: Json<Status>" FROM deliveries WHERE request_id = $1 AND message->>'state' = 'pending'"#,
        request.0
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|status| status.0).collect())
}

/// A delivery to try now.
pub struct Due {
    pub id: DeliveryId,
    version: i64,
    pub message: Message,
    /// The earlier ones at this message.
    pub attempts: u32,
    pub marker: String,
    /// Some attempt has been made, at this message or an older one, and may have got through.
    pub begun: bool,
    pub comment_id: Option<i64>,
}

/// The delivery that has waited longest, unless the account is paused.
pub async fn next(db: &mut Db, project: ProjectId, channel: Channel, account: &str) -> Result<Option<Due>> {
    let query = sqlx::query!(
        r#"SELECT id, version, message AS "message: Json<Message>", attempts, marker, begun, comment_id FROM deliveries
           WHERE project_id = $1 AND channel = $2 AND state = 'waiting' AND not_before <= now()
             AND NOT EXISTS (SELECT FROM delivery_pauses WHERE account = $3 AND until > now())
           ORDER BY not_before, id LIMIT 1"#,
        project.0,
        channel.name(),
        account
    );
    Ok(query.fetch_optional(db).await?.map(|row| Due {
        id: DeliveryId(row.id),
        version: row.version,
        message: row.message.0,
        attempts: row.attempts as u32,
        marker: row.marker,
        begun: row.begun,
        comment_id: row.comment_id,
    }))
}

pub async fn begin(db: &mut Db, id: DeliveryId) -> Result<()> {
    sqlx::query!("UPDATE deliveries SET begun = true WHERE id = $1 AND NOT begun", id.0).execute(db).await?;
    Ok(())
}

/// How an attempt ended.
pub enum Ending {
    /// With the id of the comment that is to be edited from now on.
    Sent(Option<i64>),
    Retry(Duration, String),
    Failed(String),
    /// There turned out to be nothing to say.
    Dropped(&'static str),
}

impl Ending {
    /// Its label in metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Sent(_) => "sent",
            Self::Retry(..) => "retry",
            Self::Failed(_) => "failed",
            Self::Dropped(_) => "dropped",
        }
    }
}

/// A message that replaced this one in the meantime stays waiting.
pub async fn end(db: &mut Db, due: &Due, ending: Ending) -> Result<()> {
    if let Ending::Sent(Some(comment)) = ending {
        sqlx::query!("UPDATE deliveries SET comment_id = $2 WHERE id = $1", due.id.0, comment)
            .execute(&mut *db)
            .await?;
    }
    let (state, wait, error) = match ending {
        Ending::Sent(_) => (DeliveryState::Sent, Duration::ZERO, None),
        Ending::Retry(wait, error) => (DeliveryState::Waiting, wait, Some(error)),
        Ending::Failed(error) => (DeliveryState::Failed, Duration::ZERO, Some(error)),
        Ending::Dropped(why) => (DeliveryState::Dropped, Duration::ZERO, Some(why.to_owned())),
    };
    let query = sqlx::query!(
        "UPDATE deliveries SET state = $3, attempts = attempts + 1, not_before = now() + make_interval(secs => $4), error = $5,
             updated_at = now() WHERE id = $1 AND version = $2",
        due.id.0,
        due.version,
        state.name(),
        wait.as_secs_f64(),
        error.map(|error| printable(&clip(&error, 1000)))
    );
    query.execute(db).await?;
    Ok(())
}

/// Holds back all that an account sends, from now for this long.
pub async fn pause(db: &mut Db, account: &str, wait: Duration) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO delivery_pauses VALUES ($1, now() + make_interval(secs => $2))
         ON CONFLICT (account) DO UPDATE SET until = excluded.until",
        account,
        wait.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}

/// Starts an unsent delivery's attempts afresh. Returns whether there is such a one.
pub async fn retry(db: &mut Db, project: ProjectId, id: DeliveryId) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE deliveries SET state = 'waiting', attempts = 0, not_before = now(), updated_at = now(),
             waiting_since = CASE WHEN state = 'waiting' THEN waiting_since ELSE now() END
         WHERE project_id = $1 AND id = $2 AND state IN ('waiting', 'failed')",
        project.0,
        id.0
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

pub struct Listed {
    pub id: DeliveryId,
    pub channel: Channel,
    pub message: Json<Message>,
    pub state: DeliveryState,
    pub attempts: i32,
    pub not_before: DateTime<Utc>,
    pub error: Option<String>,
    pub updated_at: DateTime<Utc>,
}

/// The ids of those in a state, or of all: first the waiting and the failed, then the newest.
pub async fn ids(db: &mut Db, project: ProjectId, state: Option<DeliveryState>) -> Result<Vec<DeliveryId>> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM deliveries WHERE project_id = $1 AND ($2::text IS NULL OR state = $2)
         ORDER BY state = 'waiting' DESC, state = 'failed' DESC, updated_at DESC, id DESC",
        project.0,
        state.map(DeliveryState::name)
    );
    Ok(query.fetch_all(db).await?.into_iter().map(DeliveryId).collect())
}

/// In the order of `ids`.
pub async fn list(db: &mut Db, ids: &[DeliveryId]) -> Result<Vec<Listed>> {
    let query = sqlx::query!(
        r#"SELECT id, channel, message AS "message: Json<Message>", state, attempts, not_before, error, updated_at
           FROM deliveries JOIN unnest($1::bigint[]) WITH ORDINALITY AS wanted (id, place) USING (id) ORDER BY place"#,
        &super::numbers::<i64>(ids)
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Listed {
            id: row.id.into(),
            channel: row.channel.parse()?,
            message: row.message,
            state: row.state.parse()?,
            attempts: row.attempts,
            not_before: row.not_before,
            error: row.error,
            updated_at: row.updated_at,
        })
    })
    .collect()
}
