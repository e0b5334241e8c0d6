//! The secrets that the config names, and what they may be used to read.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use opwatch_git::{Access, Remote, SubmoduleSources, without_credentials};
use opwatch_model::config::{self, Config, ConfigError, Source};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};

/// GitHub's apps need this name with their tokens, and every forge takes it with other tokens.
const TOKEN_USER: &str = "x-access-token";

/// A variable's value. The line end that comes with one read from a file is no part of it.
pub(crate) fn secret(variable: &str, what: &str) -> Result<SecretString> {
    let value = std::env::var(variable).unwrap_or_default();
    let value = value.trim_end_matches(['\r', '\n']);
    ensure!(!value.is_empty(), "the environment variable {variable} must hold {what}");
    ensure!(!value.contains(char::is_control), "the environment variable {variable} must hold {what} on one line");
    Ok(value.into())
}

/// The request header in which a proxy shows its secret.
pub(crate) const PROXY_SECRET_HEADER: &str = "Opwatch-Proxy-Secret";
const PROXY_SECRET_BYTES: usize = 16;

/// What a proxy must show for its `user_header` to be believed.
pub fn proxy_secret(config: &Config, source: &Source) -> Result<Option<SecretString>, ConfigError> {
    let read = || {
        let variable = config.proxy_secret_env.as_ref().with_context(|| {
            format!(
                "`user_header` needs `proxy_secret_env`, which names an environment variable that holds a secret; \
                 have the proxy send that secret in the header {PROXY_SECRET_HEADER}"
            )
        })?;
        let what = format!("the secret that goes with `user_header`, of at least {PROXY_SECRET_BYTES} characters");
        let secret = secret(variable, &what)?;
        ensure!(
            secret.expose_secret().len() >= PROXY_SECRET_BYTES,
            "the environment variable {variable} must hold {what}"
        );
        Ok(secret)
    };
    let secret = config.user_header.as_ref().map(|_| read()).transpose();
    secret.map_err(|error| source.top_error("user_header", error.to_string()))
}

/// Where a project's submodules may come from, given the other projects of its config.
pub fn submodule_sources(config: &Config, project: &config::Project) -> SubmoduleSources {
    let others = config.projects.iter().filter(|other| other.is_private() && other.name != project.name);
    let private = others.flat_map(|other| std::iter::once(&other.repo).chain(&other.submodule_repos));
    let private = private.filter(|repo| config::is_url(repo)).cloned().collect();
    SubmoduleSources { listed: project.submodule_repos.clone(), private }
}

/// The project's repository, with what lets it be read, unless that is an app's token.
pub(super) fn remote(project: &config::Project) -> Result<Remote> {
    let (given, bare) = (&project.credentials, without_credentials(&project.repo));
    if let Some(variable) = &given.token_env {
        let token = secret(variable, "a token that reads the repository")?.expose_secret().to_owned();
        let user = given.user.as_deref().unwrap_or(TOKEN_USER).to_owned();
        return Ok(Remote::new(&bare).with_access(Access::Token { user, token }));
    }
    if let Some(key) = &given.ssh_key {
        let key = key.canonicalize().with_context(|| format!("can't read the SSH key {}", key.display()))?;
        let seen = project.mounts.iter().filter_map(|mount| mount.canonicalize().ok());
        for folder in seen.chain([Path::new("/usr").to_owned()]) {
            ensure!(!key.starts_with(&folder), "the SSH key is in {}, which builds can read", folder.display());
        }
        let known_hosts = given.known_hosts.clone();
        return Ok(Remote::new(&project.repo).with_access(Access::SshKey { key, known_hosts }));
    }
    // A password that stayed in the URL would be among git's arguments, where any user can read it.
    let url = reqwest::Url::parse(&project.repo).ok().filter(|url| url.scheme().starts_with("http"));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let access = url.as_ref().and_then(|url| Some((decode(url.username()), decode(url.password()?))));
    Ok(match access {
        Some((user, token)) => Remote::new(&bare).with_access(Access::Token { user, token }),
        None => Remote::new(&project.repo),
    })
}

/// A repository on a forge, with that forge's token.
pub(super) fn with_token(repo: &str, token: &SecretString) -> Remote {
    let access = Access::Token { user: TOKEN_USER.into(), token: token.expose_secret().to_owned() };
    Remote::new(&without_credentials(repo)).with_access(access)
}
