//! The browsers that are signed in. Only the hashes of their cookies are stored.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use opwatch_model::config::Right;
use opwatch_model::protocol::Scope;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::Db;
use super::tokens::{Grant, hash};
use crate::error::Result;

pub const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rights {
    /// A token's, for one project or for all.
    Token { scope: Scope, project: Option<String> },
    /// What a provider gives, by the project's name.
    Provider(BTreeMap<String, Right>),
    /// The provider did not answer.
    Unknown,
}

impl Rights {
    /// The one project that a token is for.
    pub fn only_project(&self) -> Option<&str> {
        if let Self::Token { project, .. } = self { project.as_deref() } else { None }
    }

    pub fn allow(&self, needed: Scope, name: &str) -> bool {
        match self {
            Self::Token { scope, project } => scope.allows(needed) && project.as_ref().is_none_or(|own| own == name),
            Self::Provider(rights) => rights.get(name).is_some_and(|right| match right {
                Right::Read => Scope::Read.allows(needed),
                Right::Triage => Scope::Triage.allows(needed),
            }),
            Self::Unknown => false,
        }
    }
}

/// Who is asking, and what they may do.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub rights: Rights,
}

impl From<Grant> for Identity {
    fn from(Grant { name, scope, project }: Grant) -> Self {
        Self { name, rights: Rights::Token { scope, project } }
    }
}

pub struct Session {
    pub identity: Identity,
    /// The provider's tokens, if one signed it in.
    pub sealed: Option<Vec<u8>>,
    pub checked_at: DateTime<Utc>,
    /// How long ago that was, by the database's clock.
    pub age: Duration,
}

/// What vouches for a new session.
pub enum Origin<'a> {
    Token(&'a str),
    Provider { sealed: &'a [u8] },
}

/// It also forgets those that have expired.
pub async fn create(db: &mut Db, secret: &str, identity: &Identity, origin: Origin<'_>) -> Result<()> {
    let (token, sealed) = match origin {
        Origin::Token(token) => (Some(hash(token)), None),
        Origin::Provider { sealed } => (None, Some(sealed)),
    };
    let query = sqlx::query!(
        "WITH expired AS (DELETE FROM sessions WHERE expires_at < now())
         INSERT INTO sessions (sha256, name, rights, token_id, sealed, expires_at)
         VALUES ($1, $2, $3, (SELECT id FROM tokens WHERE sha256 = $4), $5, now() + make_interval(secs => $6))",
        hash(secret),
        identity.name,
        Json(&identity.rights) as _,
        token,
        sealed,
        LIFETIME.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}

/// The session, unless it has expired or its token is revoked.
pub async fn find(db: &mut Db, secret: &str) -> Result<Option<Session>> {
    let query = sqlx::query!(
        r#"SELECT s.name, rights AS "rights: Json<Rights>", sealed, checked_at,
                  extract(epoch FROM now() - checked_at)::float8 AS "age!"
           FROM sessions s LEFT JOIN tokens t ON t.id = token_id
           WHERE s.sha256 = $1 AND expires_at > now() AND t.revoked_at IS NULL"#,
        hash(secret)
    );
    Ok(query.fetch_optional(db).await?.map(|row| Session {
        identity: Identity { name: row.name, rights: row.rights.0 },
        sealed: row.sealed,
        checked_at: row.checked_at,
        age: Duration::try_from_secs_f64(row.age).unwrap_or(Duration::ZERO),
    }))
}

/// Takes the turn to ask the provider, unless someone else has asked since the session was read, or has
/// been asking for less than `patience`.
pub async fn claim(db: &mut Db, secret: &str, session: &Session, patience: Duration) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE sessions SET asking_since = now() WHERE sha256 = $1 AND checked_at = $2
             AND (asking_since IS NULL OR asking_since < now() - make_interval(secs => $3))",
        hash(secret),
        session.checked_at,
        patience.as_secs_f64()
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

/// Stores what came of asking, and gives the turn up.
pub async fn checked(db: &mut Db, secret: &str, identity: &Identity, sealed: &[u8]) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE sessions SET name = $2, rights = $3, sealed = $4, checked_at = now(), asking_since = NULL
         WHERE sha256 = $1",
        hash(secret),
        identity.name,
        Json(&identity.rights) as _,
        sealed
    );
    query.execute(db).await?;
    Ok(())
}

pub async fn end(db: &mut Db, secret: &str) -> Result<()> {
    sqlx::query!("DELETE FROM sessions WHERE sha256 = $1", hash(secret)).execute(db).await?;
    Ok(())
}

/// Ends those under one name, or all. Returns how many there were.
pub async fn end_all(db: &mut Db, name: Option<&str>) -> Result<u64> {
    let query = sqlx::query!("DELETE FROM sessions WHERE $1::text IS NULL OR name = $1", name);
    Ok(query.execute(db).await?.rows_affected())
}
