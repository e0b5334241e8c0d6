//! A project's clients, made from its config.

use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use opwatch_git::Remote;
use opwatch_model::config;
use opwatch_model::config::{ConfigError, Source};
use opwatch_model::findings::message::Channel;
use secrecy::SecretString;
use tokio::sync::Notify;

use super::error::SendError;
use super::forge::api::Api;
use super::forge::rights::Rights;
use super::{access, forge, mail, slack};
use crate::sync::locked;

/// A project's ways to and from the outside, with their secrets.
pub struct Integrations {
    remote: Remote,
    /// The app whose tokens read the repository.
    reader: Option<Arc<Api>>,
    pub webhook_secret: Option<SecretString>,
    pub api: Option<Arc<Api>>,
    pub slack: Option<slack::Slack>,
    pub mail: Option<mail::Mail>,
    /// Says that the forge refused a delivery, which may be for lack of a right.
    pub refused: Notify,
    trouble: Mutex<Option<String>>,
}

/// Waits for the forge, in a command that has no runtime of its own.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// The app that a project's `credentials` ask for.
fn reader(project: &config::Project) -> Result<Option<Api>> {
    if !project.credentials.app {
        return Ok(None);
    }
    anyhow::ensure!(
        forge::serves_repo(project),
        "`repo` is not on the host of `forge.api_url`, so the app can't read it"
    );
    Api::new(project)
}

async fn as_account(api: &Api, repo: &str) -> Result<Remote> {
    let token = api.token().await.map_err(|fault| anyhow!(fault.text))?;
    Ok(access::with_token(repo, &token))
}

/// The project's repository, with what lets it be read. It blocks.
pub fn remote(project: &config::Project) -> Result<Remote> {
    reader(project)?.map_or_else(|| access::remote(project), |app| block_on(as_account(&app, &project.repo)))
}

impl Integrations {
    /// Reads the secrets that the config names. A project that is not watched is only fetched.
    pub fn new(source: &Source, index: usize, project: &config::Project, watch: bool) -> Result<Self, ConfigError> {
        let at = |key| move |error: anyhow::Error| source.error(index, None, key, format!("{error:#}"));
        let remote = access::remote(project).map_err(at("credentials"))?;
        let reader = reader(project).map_err(at("credentials"))?.map(Arc::new);
        let (webhook_secret, api, slack, mail, refused, trouble) = Default::default();
        let mut clients = Self { remote, reader, webhook_secret, api, slack, mail, refused, trouble };
        if watch {
            let secret = |webhook: &config::Webhook| access::secret(&webhook.secret_env, "the webhook's secret");
            clients.webhook_secret = project.webhook.as_ref().map(secret).transpose().map_err(at("webhook"))?;
            clients.api = match &clients.reader {
                Some(app) => Some(app.clone()),
                None => Api::new(project).map_err(at("forge"))?.map(Arc::new),
            };
            clients.slack = slack::Slack::new(&project.announce).map_err(at("announce"))?;
            clients.mail = mail::Mail::new(&project.announce).map_err(at("announce"))?;
        }
        Ok(clients)
    }

    /// The project's repository, with what lets it be read for the next few minutes.
    pub async fn remote(&self) -> Result<Remote> {
        match &self.reader {
            Some(app) => as_account(app, self.remote.url()).await,
            None => Ok(self.remote.clone()),
        }
    }

    /// The project's repository, with what lets a branch be pushed: the forge's token where the forge serves it over HTTP.
    pub async fn writable(&self, project: &config::Project) -> Result<Remote> {
        match self.api.as_ref().filter(|_| forge::serves_repo(project)) {
            Some(api) => as_account(api, &project.repo).await,
            None => self.remote().await,
        }
    }

    /// What was wrong with the forge's token or app when this server last asked, and what to grant. It holds no secret.
    pub fn trouble(&self) -> Option<String> {
        locked(&self.trouble).clone()
    }

    /// Brings [`Self::trouble`] up to date, and logs a change. Returns the repository's id, if it can be seen.
    pub async fn check_rights(&self, project: &str) -> Result<Option<i64>, SendError> {
        let Some(api) = &self.api else { return Ok(None) };
        let (trouble, id) = match api.rights().await? {
            Rights::Enough(id) => (None, Some(id)),
            Rights::Lacking(remedy, id) => (Some(remedy), id),
        };
        let before = std::mem::replace(&mut *locked(&self.trouble), trouble.clone());
        match trouble {
            same if same == before => {}
            Some(remedy) => tracing::error!(project, "{remedy}"),
            None => tracing::info!(project, "the forge now grants what is needed"),
        }
        Ok(id)
    }

    /// Whether anything is sent this way.
    pub fn sends(&self, channel: Channel) -> bool {
        match channel {
            Channel::Forge => self.api.is_some(),
            Channel::Slack => self.slack.is_some(),
            Channel::Mail => self.mail.is_some(),
        }
    }
}
