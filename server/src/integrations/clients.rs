//! A project's clients, made from its config.

use anyhow::Result;
use opwatch_git::Remote;
use opwatch_model::config;
use opwatch_model::config::{ConfigError, Source};
use opwatch_model::findings::message::Channel;
use secrecy::SecretString;

use super::forge::api;
use super::{access, mail, slack};

/// A project's ways to and from the outside, with their secrets.
pub struct Integrations {
    pub remote: Remote,
    pub webhook_secret: Option<SecretString>,
    pub api: Option<api::Api>,
    pub slack: Option<slack::Slack>,
    pub mail: Option<mail::Mail>,
}

impl Integrations {
    /// Reads the secrets that the config names. A project that is not watched is only fetched.
    pub fn new(source: &Source, index: usize, project: &config::Project, watch: bool) -> Result<Self, ConfigError> {
        let at = |key| move |error: anyhow::Error| source.error(index, None, key, format!("{error:#}"));
        let remote = access::remote(project).map_err(at("credentials"))?;
        let (webhook_secret, api, slack, mail) = Default::default();
        let mut clients = Self { remote, webhook_secret, api, slack, mail };
        if watch {
            let secret = |webhook: &config::Webhook| access::secret(&webhook.secret_env, "the webhook's secret");
            clients.webhook_secret = project.webhook.as_ref().map(secret).transpose().map_err(at("webhook"))?;
            clients.api = api::Api::new(project).map_err(at("forge"))?;
            clients.slack = slack::Slack::new(&project.announce).map_err(at("announce"))?;
            clients.mail = mail::Mail::new(&project.announce).map_err(at("announce"))?;
        }
        Ok(clients)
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
