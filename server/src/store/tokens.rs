//! Access tokens. Only their hashes are stored.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::TokenId;
use opwatch_model::protocol::Scope;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Db;
use crate::error::Result;

/// Whose a token is, and what it allows.
#[derive(Clone, Debug)]
pub struct Grant {
    pub name: String,
    pub scope: Scope,
    /// `None` means every project.
    pub project: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Token {
    pub id: TokenId,
    pub name: String,
    pub scope: Scope,
    pub project: Option<String>,
    pub created_at: DateTime<Utc>,
    pub revoked_at: Option<DateTime<Utc>>,
}

/// A new secret of 192 random bits.
pub fn secret() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no randomness: {error}"))?;
    Ok(format!("opw_{}", hex::encode(bytes)))
}

pub fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

/// Returns the token's id and its secret, which can't be had again.
pub async fn create(db: &mut Db, grant: &Grant) -> Result<(TokenId, String)> {
    let secret = secret()?;
    let query = sqlx::query_scalar!(
        "INSERT INTO tokens (name, sha256, scope, project) VALUES ($1, $2, $3, $4) RETURNING id",
        grant.name,
        hash(&secret),
        grant.scope.name(),
        grant.project
    );
    Ok((TokenId(query.fetch_one(db).await?), secret))
}

pub async fn find(db: &mut Db, secret: &str) -> Result<Option<Grant>> {
    let query =
        sqlx::query!("SELECT name, scope, project FROM tokens WHERE sha256 = $1 AND revoked_at IS NULL", hash(secret));
    query
        .fetch_optional(db)
        .await?
        .map(|row| Ok(Grant { name: row.name, scope: row.scope.parse()?, project: row.project }))
        .transpose()
}

pub async fn list(db: &mut Db) -> Result<Vec<Token>> {
    let query = sqlx::query!("SELECT id, name, scope, project, created_at, revoked_at FROM tokens ORDER BY id");
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Token {
            id: row.id.into(),
            name: row.name,
            scope: row.scope.parse()?,
            project: row.project,
            created_at: row.created_at,
            revoked_at: row.revoked_at,
        })
    })
    .collect()
}

/// Returns whether there was such a token.
pub async fn revoke(db: &mut Db, id: TokenId) -> Result<bool> {
    let query = sqlx::query!("UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1", id.0);
    Ok(query.execute(db).await?.rows_affected() > 0)
}
