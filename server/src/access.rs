//! A project's secrets, read from the environment and from files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use opwatch_git::{Access, Remote, without_credentials};
use opwatch_model::config;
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

/// The project's repository, with what lets it be read.
pub fn remote(project: &config::Project) -> Result<Remote> {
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
