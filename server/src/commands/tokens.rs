//! Making, finding, listing and revoking access tokens.

use opwatch_model::base::ids::TokenId;

use crate::context::app::App;
use crate::db::database::Database;
use crate::error::{Error, Result, ensure};
use crate::store::tokens;
pub use crate::store::tokens::{Grant, Token};
use crate::store::triage::BISECTOR;
use crate::sync::locked;

/// Returns the token's id and its secret, which can't be had again.
pub async fn create(database: &Database, grant: &Grant) -> Result<(TokenId, String)> {
    ensure!(
        grant.name != BISECTOR,
        Error::Invalid(format!("the name {BISECTOR:?} is kept for what opwatch does itself"))
    );
    tokens::create(&mut *database.pool.acquire().await?, grant).await
}

/// What a token allows, whether it is stored or is this process's own.
pub(crate) async fn find(app: &App, token: &str) -> Result<Option<Grant>> {
    let hash = tokens::hash(token);
    let own_token =
        locked(&app.process_tokens).iter().find(|(known, _)| *known == hash).map(|(_, grant)| grant.clone());
    if own_token.is_some() { Ok(own_token) } else { tokens::find(&mut *app.db().await?, token).await }
}

pub async fn list(database: &Database) -> Result<Vec<Token>> {
    tokens::list(&mut *database.pool.acquire().await?).await
}

pub async fn revoke(database: &Database, id: TokenId) -> Result<()> {
    let found = tokens::revoke(&mut *database.pool.acquire().await?, id).await?;
    ensure!(found, Error::not_found(format!("there is no token {id}; `opwatch token list` shows them")));
    Ok(())
}
