//! What a forge says of someone: their name, and their access to each project's repository.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use oauth2::{AccessToken, AuthType, AuthUrl, TokenUrl};
use opwatch_model::config::{Config, Forge, Right};
use reqwest::Client;
use serde_json::json;

use super::{Endpoints, Fault, Person, ask};
use crate::integrations::forge::dialect;

/// The access levels in GitLab's REST API leave out those that come from an invited group.
const GITLAB_ACCESS: &str =
    "query($path: ID!) { project(fullPath: $path) { visibility userPermissions { downloadCode pushCode } } }";

/// How many repositories are asked about at once.
const AT_ONCE: usize = 8;

pub struct Site {
    kind: Forge,
    url: String,
    api: String,
    pub(super) endpoints: Endpoints,
    /// Each project that is on this forge, with its repository.
    repositories: Vec<(String, String)>,
    http: Client,
}

impl Site {
    pub fn new(kind: Forge, url: &str, config: &Config, http: Client) -> anyhow::Result<Self> {
        let (api, mut repositories) = (dialect(kind).api_url(url), Vec::new());
        for project in &config.projects {
            // Anyone could make a repository here under the name of one that is elsewhere.
            let own = project.forge.api_url.clone().or_else(|| Some(dialect(kind).api_url(&project.forge_site()?)));
            let is_here = own.is_some_and(|own| own.trim_end_matches('/').eq_ignore_ascii_case(&api));
            match project.forge_repository().filter(|_| is_here) {
                Some(repository) => repositories.push((project.name.clone(), repository.to_owned())),
                None => tracing::warn!(project = project.name, "signing in gives no rights, as it is not on {url}"),
            }
        }
        anyhow::ensure!(
            !repositories.is_empty(),
            "no project's repository is on {url}; correct `url`, or give a project's `forge` the `api_url` {api} \
             and its `repository`"
        );
        let (authorize, token) = match kind {
            Forge::Gitlab => ("oauth/authorize", "oauth/token"),
            Forge::Github | Forge::Gitea | Forge::Forgejo => ("login/oauth/authorize", "login/oauth/access_token"),
        };
        let endpoints = Endpoints {
            authorize: AuthUrl::new(format!("{url}/{authorize}"))?,
            token: TokenUrl::new(format!("{url}/{token}"))?,
            auth: AuthType::RequestBody,
        };
        Ok(Self { kind, url: url.to_owned(), api, endpoints, repositories, http })
    }

    /// The least that shows a private repository. A GitHub App has permissions instead.
    pub fn usual_scopes(&self) -> &'static [&'static str] {
        match self.kind {
            Forge::Github => &[],
            Forge::Gitlab => &["read_api"],
            Forge::Gitea | Forge::Forgejo => &["read:user", "read:repository"],
        }
    }

    pub async fn person(&self, token: &AccessToken) -> Result<Person, Fault> {
        let user = ask(self.http.get(format!("{}/user", self.api)), token).await?.unwrap_or_default();
        let name = user[if self.kind == Forge::Gitlab { "username" } else { "login" }].as_str();
        let name = name.ok_or_else(|| Fault::Refused("it does not say whose account this is".into()))?;
        let mut rights = BTreeMap::new();
        for some in self.repositories.chunks(AT_ONCE) {
            let found = join_all(some.iter().map(|(_, repository)| self.right(repository, token))).await;
            for ((project, _), right) in some.iter().zip(found) {
                rights.extend(right?.map(|right| (project.clone(), right)));
            }
        }
        Ok(Person { name: name.to_owned(), rights })
    }

    /// Everyone can read a public repository, so that opens no project that the config keeps private.
    async fn right(&self, repository: &str, token: &AccessToken) -> Result<Option<Right>, Fault> {
        let (writes, reads, is_closed) = if self.kind == Forge::Gitlab {
            let query = json!({ "query": GITLAB_ACCESS, "variables": { "path": repository } });
            let reply = ask(self.http.post(format!("{}/api/graphql", self.url)).json(&query), token).await?;
            let project = &reply.unwrap_or_default()["data"]["project"];
            let may = |action: &str| project["userPermissions"][action] == true;
            let is_closed = matches!(project["visibility"].as_str(), Some("private" | "internal"));
            (may("pushCode"), may("downloadCode"), is_closed)
        } else {
            let found =
                ask(self.http.get(format!("{}/repos/{repository}", self.api)), token).await?.unwrap_or_default();
            let may = |action: &str| found["permissions"][action] == true;
            (may("push"), may("pull"), found["private"] == true || found["internal"] == true)
        };
        Ok(writes.then_some(Right::Triage).or((reads && is_closed).then_some(Right::Read)))
    }
}
