//! Fetching.

use std::process::Command;

use anyhow::{Result, bail};

use crate::{Repo, git, text};

/// Somewhere to fetch from.
#[derive(Clone)]
pub struct Remote {
    url: String,
    settings: Vec<(&'static str, String)>,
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
        Self { url: url.to_owned(), settings }
    }

    /// Adds a git setting. It is passed in the environment, where other users can't read it.
    pub fn with(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.settings.push((key, value.into()));
        self
    }

    fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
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
    #[test]
    fn a_password_never_shows() {
        assert_eq!(super::without_credentials("https://a:p@ss@host/x@y"), "https://host/x@y");
        assert_eq!(super::without_credentials("/srv/a@b"), "/srv/a@b");
    }
}
