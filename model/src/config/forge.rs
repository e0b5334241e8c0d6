//! A project's dealings with the outside: its forge, its repository's credentials, and announcements.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::{KeyError, Project, is_url, is_web, require};
use crate::base::named::named;

named! {
    pub enum Forge {
        Github,
        Gitlab,
        Gitea,
        Forgejo,
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub forge: Forge,
    /// The environment variable that holds the secret.
    pub secret_env: String,
}

named! {
    /// Which requests from forks are run.
    pub enum Forks {
        Approved,
        All,
    }
}

/// A GitHub App that is installed on the repository.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GithubApp {
    /// Its client ID, or its app ID.
    pub id: String,
    /// The environment variable that holds its private key.
    pub key_env: String,
}

/// The table `forge`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeSettings {
    /// For a project with no webhook.
    pub kind: Option<Forge>,
    /// The environment variable that holds the API token. Without one or an app, nothing is sent to the forge.
    pub token_env: Option<String>,
    pub app: Option<GithubApp>,
    pub api_url: Option<String>,
    /// Such as `owner/name`.
    pub repository: Option<String>,
    /// The name of the commit statuses.
    pub context: String,
    /// The least time between deliveries.
    #[serde(with = "humantime_serde")]
    pub pace: Duration,
    /// The time between asking the forge for what webhooks may have missed.
    #[serde(with = "humantime_serde")]
    pub catch_up: Duration,
    pub forks: Forks,
    /// The users whose requests from forks need no approval.
    pub trusted: Vec<String>,
}

impl Default for ForgeSettings {
    fn default() -> Self {
        let (kind, token_env, app, api_url, repository, trusted) = Default::default();
        let (context, pace, catch_up) = ("opwatch".into(), Duration::from_secs(1), Duration::from_mins(5));
        Self { kind, token_env, app, api_url, repository, context, pace, catch_up, forks: Forks::Approved, trusted }
    }
}

impl ForgeSettings {
    /// The environment variable that holds the token, or the app's key.
    pub fn secret_variable(&self) -> Option<&String> {
        self.token_env.as_ref().or(self.app.as_ref().map(|app| &app.key_env))
    }
}

/// How a private repository is read.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    pub token_env: Option<String>,
    pub user: Option<String>,
    pub ssh_key: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    /// It is read as `forge.app`.
    #[serde(default)]
    pub app: bool,
}

/// Who else hears of a culprit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Announce {
    /// The environment variable that holds an incoming webhook's URL.
    pub slack_env: Option<String>,
    /// The environment variable that holds a mail server's URL.
    pub smtp_env: Option<String>,
    pub from: Option<String>,
    pub to: Vec<String>,
    /// The culprit's author is mailed too.
    pub author: bool,
}

/// The web site of a repository's host, and the repository's path there.
fn site_and_path(repo: &str) -> Option<(String, &str)> {
    let (scheme, (authority, path)) = match repo.split_once("://") {
        Some(("file", _)) => return None,
        Some((scheme, rest)) => (scheme, rest.split_once('/')?),
        None => ("ssh", repo.split_once(':').filter(|_| is_url(repo))?),
    };
    let host = authority.rsplit('@').next()?;
    let site = if is_web(repo) { format!("{scheme}://{host}") } else { format!("https://{}", host.split(':').next()?) };
    Some((site, path.trim_matches('/').trim_end_matches(".git")))
}

impl Project {
    pub fn forge_kind(&self) -> Option<Forge> {
        self.forge.kind.or(self.webhook.as_ref().map(|webhook| webhook.forge))
    }

    /// The forge's web site, such as `https://github.com`, where `repo` tells.
    pub fn forge_site(&self) -> Option<String> {
        Some(site_and_path(&self.repo)?.0)
    }

    /// The repository's name on its forge.
    pub fn forge_repository(&self) -> Option<&str> {
        self.forge.repository.as_deref().or_else(|| Some(site_and_path(&self.repo)?.1))
    }

    pub(super) fn check_forge(&self) -> Result<(), KeyError> {
        let forge = &self.forge;
        let in_forge = |holds, cause: &str| require(holds, "forge", || cause.into());
        let agrees = self.webhook.as_ref().is_none_or(|webhook| self.forge_kind() == Some(webhook.forge));
        in_forge(agrees, "`kind` names another forge than `webhook` does")?;
        in_forge(forge.api_url.as_deref().is_none_or(is_web), "`api_url` must start with https:// or http://")?;
        in_forge((1..=100).contains(&forge.context.len()), "`context` must be 1 to 100 bytes")?;
        in_forge(forge.pace <= Duration::from_secs(3600), "`pace` must be at most 1h")?;
        in_forge(!forge.catch_up.is_zero(), "`catch_up` must be more than 0s")?;
        in_forge(forge.token_env.is_none() || forge.app.is_none(), "`forge` takes `token_env` or `app`, not both")?;
        if forge.secret_variable().is_some() {
            in_forge(self.forge_kind().is_some(), "a project with no `webhook` needs the forge's `kind`")?;
            let located = self.forge_repository().is_some() && (forge.api_url.is_some() || self.forge_site().is_some());
            in_forge(located, "`repo` names no host, so `forge` needs `api_url` and `repository`")?;
            in_forge(forge.app.is_none() || self.forge_kind() == Some(Forge::Github), "`app` is only for GitHub")?;
        }

        let fits = match &self.credentials {
            Credentials { token_env: None, user: None, ssh_key: None, known_hosts: None, app } => {
                !app || forge.app.is_some() && is_web(&self.repo)
            }
            Credentials { app: true, .. } => false,
            Credentials { token_env: Some(_), ssh_key: None, known_hosts: None, .. } => is_web(&self.repo),
            Credentials { ssh_key: Some(_), token_env: None, user: None, .. } => {
                is_url(&self.repo) && self.repo.split_once("://").is_none_or(|(scheme, _)| scheme == "ssh")
            }
            _ => false,
        };
        require(fits, "credentials", || {
            "`credentials` takes `token_env` and perhaps `user` for an http(s) `repo`, or `app` for one with a \
             `forge.app`, or `ssh_key` and perhaps `known_hosts` for an SSH one"
                .into()
        })?;

        let mail = &self.announce;
        let given = [mail.smtp_env.is_some(), mail.from.is_some(), mail.author || !mail.to.is_empty()];
        require(given == [given[0]; 3], "announce", || "mail needs `smtp_env`, `from`, and `to` or `author`".into())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::Source;

    #[test]
    fn a_repositorys_address_gives_its_site_and_name() {
        for (repo, site, name) in [
            ("https://github.com/a/b.git", "https://github.com", "a/b"),
            ("http://me:p@ss@forge:3000/a/b/", "http://forge:3000", "a/b"),
            ("git@forge:group/sub/b.git", "https://forge", "group/sub/b"),
            ("ssh://git@forge:2222/a/b.git", "https://forge", "a/b"),
        ] {
            assert_eq!(site_and_path(repo), Some((site.to_owned(), name)));
        }
        assert_eq!([site_and_path("/srv/a:b"), site_and_path("file:///srv/a")], [None, None]);
    }

    #[test]
    fn settings_that_cannot_work_are_refused_at_their_line() {
        for (repo, keys, cause) in [
            ("https://h/a/b", "forge = { token_env = 'T' }", "a project with no `webhook`"),
            ("b", "forge = { kind = 'gitea', token_env = 'T' }", "`repo` names no host"),
            ("b", "forge = { api_url = 'h/api' }", "`api_url` must start"),
            ("b", "forge = { token = 'T' }", "unknown field `token`"),
            ("https://h/a/b", "forge = { kind = 'gitea', app = { id = '1', key_env = 'K' } }", "`app` is only"),
            ("https://h/a/b", "forge = { token_env = 'T', app = { id = '1', key_env = 'K' } }", "`forge` takes"),
            ("https://h/a/b", "credentials = { app = true }", "`credentials` takes"),
            ("b", "forge = { catch_up = '0s' }", "`catch_up` must"),
            ("git@h:a/b", "credentials = { token_env = 'T' }", "`credentials` takes"),
            ("https://h/a/b", "credentials = { ssh_key = 'k' }", "`credentials` takes"),
            ("b", "announce = { to = ['a@b'] }", "mail needs"),
        ] {
            let suite = "name = 's'\nformat = 'lit'\ncorpus = { dir = 'c' }";
            let text = format!("[[project]]\nname = 'p'\nrepo = '{repo}'\n{keys}\n[[project.suite]]\n{suite}");
            let error =
                Source { file: "o.toml".into(), text }.parse(Path::new("/"), |_, _| Ok(())).unwrap_err().to_string();
            assert!(error.starts_with(&format!("o.toml:4: {cause}")), "{error}");
        }
    }
}
