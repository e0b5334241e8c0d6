//! Fetching and pushing.

use std::collections::HashMap;
use std::process::Command;

use anyhow::{Result, bail};

use crate::access::origin;
use crate::{Access, Repo, git, text};

/// Somewhere to fetch from.
#[derive(Clone)]
pub struct Remote {
    url: String,
    settings: Vec<(&'static str, String)>,
    access: Option<Access>,
}

/// A URL fit for a log or a page.
pub fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let host_end = rest.find('/').unwrap_or(rest.len());
    format!("{scheme}://{}", &rest[rest[..host_end].rfind('@').map_or(0, |at| at + 1)..])
}

impl Remote {
    pub fn new(url: &str) -> Self {
        let settings = vec![("http.lowSpeedLimit", "1".into()), ("http.lowSpeedTime", "120".into())];
        Self { url: url.to_owned(), settings, access: None }
    }

    pub(crate) fn anonymous(url: &str) -> Self {
        Self::new(url).with_access(Access::Anonymous)
    }

    pub fn with_access(self, access: Access) -> Self {
        Self { access: Some(access), ..self }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Another repository that the config names. It is shown this one's credentials only if it is on the same host.
    pub(crate) fn beside(&self, url: &str) -> Self {
        let same_host = origin(url).is_some() && origin(url) == origin(&self.url);
        Self { access: self.access.clone().filter(|_| same_host), ..Self::new(url) }
    }

    /// Adds a git setting. It is passed in the environment, where other users can't read it.
    pub fn with(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.settings.push((key, value.into()));
        self
    }

    fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let mut settings = self.access.as_ref().map(|access| access.grant(&self.url, command)).unwrap_or_default();
        settings.extend(self.settings.iter().map(|(key, value)| ((*key).to_owned(), value.clone())));
        command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, (key, value)) in settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command
    }

    /// The default branch, if there is one, and the id of some object, unless the repository is empty.
    pub fn probe(&self) -> Result<(Option<String>, Option<String>)> {
        let listed =
            text(self.configure(git().args(["ls-remote", "--symref", "--", &self.url, "HEAD", "refs/heads/*"])), b"")?;
        let first_words = || listed.lines().filter_map(|line| line.split('\t').next());
        let default = first_words().find_map(|word| word.strip_prefix("ref: refs/heads/"));
        Ok((default.map(str::to_owned), first_words().find(|word| crate::is_id(word)).map(str::to_owned)))
    }

    /// The names of its branches.
    pub fn branches(&self) -> Result<Vec<String>> {
        let listed = text(self.configure(git().args(["ls-remote", "--", &self.url, "refs/heads/*"])), b"")?;
        Ok(listed.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1.to_owned())).collect())
    }
}

impl Repo {
    fn fetch(&self, remote: &Remote, flags: &[&str], refspecs: &[&str]) -> Result<()> {
        let mut command = self.git();
        command.args([
            "fetch",
            "--quiet",
            "--update-shallow",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ]);
        text(remote.configure(command.args(flags).args(["--", &remote.url]).args(refspecs)), b"").map(drop)
    }

    /// Gives the remote a branch. One of that name that holds other work is left as it is.
    pub fn push(&self, remote: &Remote, sha: &str, branch: &str) -> Result<()> {
        let (mut command, refspec) = (self.git(), format!("{sha}:refs/heads/{branch}"));
        command.args([
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--",
            &remote.url,
            &refspec,
        ]);
        text(remote.configure(&mut command), b"").map(drop)
    }

    /// Makes the branches and tags those of the remote.
    pub fn mirror(&self, remote: &Remote) -> Result<()> {
        let refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        let was_shallow = self.is_shallow();
        self.fetch(remote, if was_shallow { &["--prune", "--unshallow"] } else { &["--prune"] }, &refspecs)?;
        if self.is_shallow() {
            bail!("it is a shallow clone, which hides history; run `git fetch --unshallow` in it");
        }
        Ok(())
    }

    /// Fetches a whole commit id or a full ref name, and returns the commit, if the remote has it.
    pub fn fetch_revision(&self, remote: &Remote, revision: &str) -> Option<String> {
        let mut sha = revision.to_lowercase();
        if revision.starts_with("refs/") {
            let listed = text(remote.configure(git().args(["ls-remote", "--", &remote.url, revision])), b"").ok()?;
            let exact = listed.lines().filter_map(|line| line.split_once('\t')).find(|(_, name)| *name == revision);
            sha = exact?.0.to_owned();
        }
        (crate::is_id(&sha) && self.fetch_commit(remote, &sha).is_ok()).then(|| self.resolve(&sha))?
    }

    /// Fetches refs by their full names, and returns the commits of those that the remote has.
    pub fn fetch_heads(&self, remote: &Remote, names: &[String]) -> Result<HashMap<String, String>> {
        const KEPT: &str = "refs/followed/";
        for names in names.chunks(500) {
            // A pattern, unlike a name, may match nothing.
            let refspecs: Vec<String> = names.iter().map(|name| format!("+{name}*:{KEPT}{name}*")).collect();
            self.fetch(remote, &["--prune"], &refspecs.iter().map(String::as_str).collect::<Vec<_>>())?;
        }
        let listed = text(self.git().args(["for-each-ref", "--format=%(refname) %(objectname)", KEPT]), b"")?;
        let kept: HashMap<&str, &str> =
            listed.lines().filter_map(|line| line.strip_prefix(KEPT)?.split_once(' ')).collect();
        Ok(names.iter().filter_map(|name| Some((name.clone(), (*kept.get(name.as_str())?).to_owned()))).collect())
    }

    /// Fetches one commit and its history, unless it is already here.
    pub fn fetch_commit(&self, remote: &Remote, sha: &str) -> Result<()> {
        let name = format!("refs/kept/{sha}");
        if self.resolve(&name).is_some() {
            return Ok(());
        }
        self.fetch(remote, &[], &[&format!("+{sha}:{name}")])
    }
}

#[cfg(test)]
mod tests {
    use super::{Access, Remote};

    #[test]
    fn credentials_go_only_to_their_own_host() {
        let shared = |from: &str, to: &str| {
            let access = Access::Token { user: "u".into(), token: "t".into() };
            Remote::new(from).with_access(access).beside(to).access.is_some()
        };
        assert!(shared("https://forge/a/b", "https://forge/c/d") && shared("git@forge:a/b", "ssh://git@forge/c/d"));
        for other in [
            "http://forge/c",
            "https://forge:8443/c",
            "https://forge.other/c",
            "https://forge@other/c",
            "forge:c",
            "/c",
        ] {
            assert!(!shared("https://forge/a/b", other), "{other}");
        }
    }

    #[test]
    fn a_password_never_shows() {
        assert_eq!(super::without_credentials("https://a:p@ss@host/x@y"), "https://host/x@y");
        assert_eq!(super::without_credentials("/srv/a@b"), "/srv/a@b");
    }
}
