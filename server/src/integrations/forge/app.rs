//! Acting as a GitHub App, whose key buys tokens that last an hour.

use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use opwatch_model::config;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::link::Link;
use crate::integrations::error::SendError;

/// A token with less than this left is replaced, so that none ends during a fetch.
const SPARE: TimeDelta = TimeDelta::minutes(15);

pub(super) struct GithubApp {
    pub id: String,
    key: EncodingKey,
    issued: Mutex<Option<Issued>>,
}

/// An installation's token.
#[derive(Clone)]
pub(super) struct Issued {
    pub token: SecretString,
    /// Each permission's name, with `read` or `write`.
    pub permissions: Value,
    expires_at: DateTime<Utc>,
}

impl GithubApp {
    pub fn new(config: &config::GithubApp) -> Result<Self> {
        // Files of variables often can't hold a line end, and have `\n` in its place.
        let pem = std::env::var(&config.key_env).unwrap_or_default().replace("\\n", "\n");
        let app = EncodingKey::from_rsa_pem(pem.as_bytes()).ok();
        let app = app.map(|key| Self { id: config.id.clone(), key, issued: Mutex::default() });
        app.filter(|app| app.proof().is_ok()).with_context(|| {
            format!("the environment variable {} must hold the text of the app's private key, in PEM", config.key_env)
        })
    }

    /// GitHub takes a JWT that ends within 10 minutes. A minute at each end allows for its clock.
    fn proof(&self) -> Result<SecretString> {
        let now = Utc::now().timestamp();
        let claims = json!({ "iss": self.id, "iat": now - 60, "exp": now + 540 });
        Ok(jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key)?.into())
    }

    pub async fn token(&self, link: &Link) -> Result<Issued, SendError> {
        let mut issued = self.issued.lock().await;
        if let Some(fresh) = issued.as_ref().filter(|issued| issued.expires_at - Utc::now() > SPARE) {
            return Ok(fresh.clone());
        }
        // The installation is looked up each time, since a repository that moves gets another.
        let (proof, path) = (self.proof()?, format!("{}/installation", link.dialect.repository(&link.repository)));
        let installation = link.call_with(&proof, Method::GET, &path, None).await?["id"].as_i64();
        let path =
            format!("/app/installations/{}/access_tokens", installation.context("GitHub named no installation")?);
        let reply = link.call_with(&proof, Method::POST, &path, Some(&json!({}))).await?;
        let expires_at = reply["expires_at"].as_str().and_then(|time| time.parse().ok());
        let (token, expires_at) = reply["token"].as_str().zip(expires_at).context("GitHub answered with no token")?;
        Ok(issued.insert(Issued { token: token.into(), permissions: reply["permissions"].clone(), expires_at }).clone())
    }

    pub async fn forget_token(&self) {
        *self.issued.lock().await = None;
    }
}
