//! Forges, chat and mail: what comes in by webhook, and what goes back out.

mod api;
mod culprits;
pub mod event;
mod fault;
mod gitea;
mod github;
mod gitlab;
mod mail;
pub mod message;
mod outbox;
pub mod report;
pub mod requests;
mod slack;

use std::sync::Arc;

use anyhow::Result;
use opwatch_git::Remote;
use opwatch_model::config::{self, ConfigError, Forge, Source};
use secrecy::SecretString;
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use self::culprits::culprit_found;
use self::event::{Event, Hook};
use self::message::{Channel, Place, Status};
pub use self::outbox::retry;
use crate::supervisor::Duty;
use crate::{App, access};

/// How one forge speaks.
pub trait Dialect: Sync {
    /// Whether the sender knows the secret.
    fn verify(&self, secret: &str, hook: &Hook) -> bool;

    /// What a verified webhook tells.
    fn read(&self, hook: &Hook) -> Result<Event>;

    /// The API of the forge at a web site.
    fn api_url(&self, site: &str) -> String;

    /// The headers of every API call.
    fn headers(&self, token: &str) -> Vec<(&'static str, String)>;

    /// The path and body that set a commit status.
    fn status(&self, repository: &str, status: &Status) -> (String, serde_json::Value);

    /// Whether a refusal only says that the status is so already.
    fn is_repeat(&self, _reply: &str) -> bool {
        false
    }

    /// The comments of a request or a commit, if the forge has such.
    fn thread(&self, repository: &str, place: Place) -> Option<Thread>;
}

/// Where comments are listed and added, and how one is edited.
pub struct Thread {
    pub path: String,
    /// The JSON field that holds a comment's text.
    pub field: &'static str,
    /// A comment's id goes after this path.
    pub edit: Option<(reqwest::Method, String)>,
}

pub fn dialect(forge: Forge) -> &'static dyn Dialect {
    match forge {
        Forge::Github => &github::Github,
        Forge::Gitlab => &gitlab::Gitlab,
        Forge::Gitea | Forge::Forgejo => &gitea::Gitea,
    }
}

/// A project's ways to and from the outside, with their secrets.
pub struct Outside {
    pub remote: Remote,
    pub webhook_secret: Option<SecretString>,
    api: Option<api::Api>,
    slack: Option<slack::Slack>,
    mail: Option<mail::Mail>,
    /// Says that a request has news.
    pub requested: Notify,
}

impl Outside {
    /// Reads the secrets that the config names. A project that is not watched is only fetched.
    pub fn new(source: &Source, index: usize, project: &config::Project, watch: bool) -> Result<Self, ConfigError> {
        let at = |key| move |error: anyhow::Error| source.error(index, None, key, format!("{error:#}"));
        let remote = access::remote(project).map_err(at("credentials"))?;
        let (webhook_secret, api, slack, mail, requested) = Default::default();
        let mut outside = Self { remote, webhook_secret, api, slack, mail, requested };
        if watch {
            let secret = |webhook: &config::Webhook| access::secret(&webhook.secret_env, "the webhook's secret");
            outside.webhook_secret = project.webhook.as_ref().map(secret).transpose().map_err(at("webhook"))?;
            outside.api = api::Api::new(project).map_err(at("forge"))?;
            outside.slack = slack::Slack::new(&project.announce).map_err(at("announce"))?;
            outside.mail = mail::Mail::new(&project.announce).map_err(at("announce"))?;
        }
        Ok(outside)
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

/// Starts following every project's requests, and emptying its outbox.
pub fn start(app: &Arc<App>, tasks: &mut JoinSet<()>) {
    for project in &app.projects {
        if project.config.webhook.is_some() {
            app.spawn(tasks, project, Duty::Requests, requests::keep_following);
        }
        for channel in Channel::ALL.into_iter().filter(|&channel| project.outside.sends(channel)) {
            app.spawn(tasks, project, Duty::Deliveries, move |app, project| {
                outbox::keep_sending(app, project, channel)
            });
        }
    }
}

/// The address of one of a project's pages, if the server knows its own.
pub fn page(app: &App, project: &crate::Project, rest: &str) -> Option<String> {
    Some(format!("{}/projects/{}{rest}", app.config.public_url.as_ref()?.trim_end_matches('/'), project.name()))
}
