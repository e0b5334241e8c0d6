//! Starting and ending browsers' sessions, and keeping the rights that a provider gave them up to date.

mod seal;

use std::sync::Arc;
use std::time::Duration;

use crate::context::app::App;
use crate::db::database::Database;
use crate::error::Result;
use crate::integrations::identity::{Fault, Person, Provider, Tokens};
use crate::store::sessions::{self, Identity, Origin, Rights};
use crate::store::tokens;

/// How long a provider gets to say what someone may do.
const PATIENCE: Duration = Duration::from_secs(20);

/// How soon a provider that did not answer is asked again.
const RETRY: Duration = Duration::from_secs(15);

fn identity_of(person: Person) -> Identity {
    Identity { name: person.name, rights: Rights::Provider(person.rights) }
}

/// Returns the new session's secret, if the token is good.
pub(crate) async fn start_with_token(app: &App, token: &str) -> Result<Option<String>> {
    let Some(grant) = super::tokens::find(app, token).await? else { return Ok(None) };
    let secret = tokens::secret()?;
    sessions::create(&mut *app.db().await?, &secret, &grant.into(), Origin::Token(token)).await?;
    Ok(Some(secret))
}

/// Returns the new session's secret.
pub(crate) async fn start_as(app: &App, provider: &Provider, person: Person, issued: &Tokens) -> Result<String> {
    let secret = tokens::secret()?;
    let sealed = &seal::seal(&secret, provider, issued)?;
    sessions::create(&mut *app.db().await?, &secret, &identity_of(person), Origin::Provider { sealed }).await?;
    Ok(secret)
}

/// Whose session this is. Rights that a provider gave too long ago are never used: it is asked again first.
pub(crate) async fn identify(app: &App, secret: &str) -> Result<Option<Identity>> {
    loop {
        let Some(session) = sessions::find(&mut *app.db().await?, secret).await? else { return Ok(None) };
        let Some(sealed) = &session.sealed else { return Ok(Some(session.identity)) };
        let Some(provider) = &app.provider else { return Ok(None) };
        let Some(issued) = seal::open(secret, provider, sealed) else { return Ok(None) };
        let longest = if matches!(session.identity.rights, Rights::Unknown) { RETRY } else { Duration::MAX };
        if session.age < provider.config.recheck.min(longest) {
            return Ok(Some(session.identity));
        }
        // A refresh token may work only once. So one request asks for all, in a task that outlives it.
        if sessions::claim(&mut *app.db().await?, secret, &session, PATIENCE + RETRY).await? {
            let (pool, name) = (app.pool.clone(), session.identity.name);
            return tokio::spawn(recheck(pool, provider.clone(), secret.to_owned(), name, issued)).await?;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn recheck(
    pool: sqlx::PgPool,
    provider: Arc<Provider>,
    secret: String,
    name: String,
    mut issued: Tokens,
) -> Result<Option<Identity>> {
    let asked = tokio::time::timeout(PATIENCE, provider.recheck(&mut issued)).await;
    let mut db = pool.acquire().await?;
    let identity = match asked.unwrap_or_else(|_| Err(Fault::Unanswered("it took too long".into()))) {
        Ok(person) => identity_of(person),
        Err(Fault::Unanswered(why)) => {
            tracing::warn!(user = name, "can't ask {} for someone's rights: {why}", provider.host);
            Identity { name, rights: Rights::Unknown }
        }
        Err(Fault::Refused(why)) => {
            tracing::info!(user = name, "{} ended a sign-in: {why}", provider.host);
            sessions::end(&mut db, &secret).await?;
            return Ok(None);
        }
    };
    sessions::checked(&mut db, &secret, &identity, &seal::seal(&secret, &provider, &issued)?).await?;
    Ok(Some(identity))
}

pub(crate) async fn end(app: &App, secret: &str) -> Result<()> {
    sessions::end(&mut *app.db().await?, secret).await
}

/// Signs out every browser, or those under one name. Returns how many there were.
pub async fn end_all(database: &Database, name: Option<&str>) -> Result<u64> {
    sessions::end_all(&mut *database.pool.acquire().await?, name).await
}
