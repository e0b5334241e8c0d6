//! Reaching a repository through its forge's API, under whatever name it now has.

use std::sync::Mutex;

use anyhow::{Context, Result};
use opwatch_model::config;
use reqwest::header::HeaderValue;
use reqwest::{Client, Method, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::Dialect;
use super::app::GithubApp;
use crate::integrations::error::{SendError, SendFailure};
use crate::integrations::{access, error};
use crate::sync::locked;

/// How many redirects one call follows.
const REDIRECTS: usize = 3;

pub(super) enum Account {
    Token(SecretString),
    App(Box<GithubApp>),
}

pub(super) struct Link {
    pub dialect: &'static dyn Dialect,
    pub account: Account,
    /// The environment variable that holds the account's secret.
    pub variable: String,
    /// The repository's name in the config.
    pub repository: String,
    /// Its name on the forge, as last seen.
    renamed: Mutex<String>,
    client: Client,
    url: String,
}

/// The address of a project's API, with no slash at its end.
pub(super) fn api_url(project: &config::Project) -> Option<String> {
    let usual = || Some(super::dialect(project.forge_kind()?).api_url(&project.forge_site()?));
    let url = Url::parse(&project.forge.api_url.clone().or_else(usual)?).ok()?;
    Some(url.as_str().trim_end_matches('/').to_owned())
}

impl Link {
    pub fn new(project: &config::Project) -> Result<Option<Self>> {
        let Some((variable, kind)) = project.forge.secret_variable().zip(project.forge_kind()) else { return Ok(None) };
        let account = match &project.forge.app {
            Some(app) => Account::App(Box::new(GithubApp::new(app)?)),
            None => Account::Token(access::secret(variable, "the forge's API token")?),
        };
        let repository = project.forge_repository().context("the repository's name is unknown")?.to_owned();
        Ok(Some(Self {
            dialect: super::dialect(kind),
            account,
            variable: variable.clone(),
            renamed: Mutex::new(repository.clone()),
            repository,
            client: error::client(Default::default())?,
            url: api_url(project).context("`api_url` is no URL")?,
        }))
    }

    /// Calls the API with a secret. Only a read follows a redirect, and only to another part of this API.
    pub async fn call_with(
        &self,
        secret: &SecretString,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, SendError> {
        let mut url = Url::parse(&format!("{}{path}", self.url)).map_err(anyhow::Error::from)?;
        let mut redirects = 0;
        loop {
            let mut request = self.client.request(method.clone(), url.clone());
            for (name, value) in self.dialect.headers(secret.expose_secret()) {
                let mut value = HeaderValue::try_from(value).map_err(anyhow::Error::from)?;
                value.set_sensitive(true);
                request = request.header(name, value);
            }
            if let Some(body) = body {
                request = request.json(body);
            }
            let fault = match error::exchange(request, secret.expose_secret()).await {
                Ok(reply) => return Ok(serde_json::from_str(&reply).unwrap_or_default()),
                Err(fault) => fault,
            };
            let next = fault.location.as_ref().and_then(|location| url.join(location).ok());
            let within = |next: &Url| next.as_str().strip_prefix(&self.url).is_some_and(|rest| rest.starts_with('/'));
            url = next.filter(|next| method == Method::GET && redirects < REDIRECTS && within(next)).ok_or(fault)?;
            redirects += 1;
        }
    }

    pub async fn token(&self) -> Result<SecretString, SendError> {
        match &self.account {
            Account::Token(token) => Ok(token.clone()),
            Account::App(app) => Ok(app.token(self).await?.token),
        }
    }

    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, SendError> {
        match (self.call_with(&self.token().await?, method.clone(), path, body).await, &self.account) {
            // GitHub ends an installation's tokens early when it is suspended or installed anew.
            (Err(fault), Account::App(app)) if fault.is(&[StatusCode::UNAUTHORIZED]) => {
                app.forget_token().await;
                self.call_with(&self.token().await?, method, path, body).await
            }
            (reply, _) => reply,
        }
    }

    /// Asks the forge what has become of the repository that the config names, and returns its id.
    pub async fn locate(&self) -> Result<i64, SendError> {
        let found = self.call(Method::GET, &self.dialect.repository(&self.repository), None).await?;
        let (id, name) = found["id"].as_i64().zip(found[self.dialect.name_field()].as_str()).ok_or_else(|| {
            SendError::new(SendFailure::Unclear, "the forge answered with no repository; check `forge.api_url`")
        })?;
        if !std::mem::replace(&mut *locked(&self.renamed), name.to_owned()).eq_ignore_ascii_case(name) {
            tracing::warn!("the repository {} is now {name:?}; give that name in the config", self.repository);
        }
        Ok(id)
    }

    /// Calls a path under the repository's.
    pub async fn in_repository(&self, method: Method, rest: &str, body: Option<&Value>) -> Result<Value, SendError> {
        let path = || format!("{}{rest}", self.dialect.repository(&locked(&self.renamed)));
        let tried = path();
        match self.call(method.clone(), &tried, body).await {
            // GitLab redirects only reads of a project that has moved, and refuses the rest.
            Err(fault) if fault.location.is_some() || fault.is(&[StatusCode::METHOD_NOT_ALLOWED]) => {
                self.locate().await?;
                let moved = path();
                if moved == tried { Err(fault) } else { self.call(method, &moved, body).await }
            }
            reply => reply,
        }
    }

    pub async fn get(&self, rest: &str) -> Result<Value, SendError> {
        self.in_repository(Method::GET, rest, None).await
    }

    pub async fn list(&self, rest: &str) -> Result<Vec<Value>, SendError> {
        match self.get(rest).await? {
            Value::Array(items) => Ok(items),
            _ => Err(SendError::new(SendFailure::Unclear, "the forge answered with no list")),
        }
    }

    pub async fn post(&self, rest: &str, body: &Value) -> Result<Value, SendError> {
        self.in_repository(Method::POST, rest, Some(body)).await
    }
}
