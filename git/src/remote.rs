//! Fetching and pushing.
//!
//! A forge may have a ref for each of 100,000 requests. `fetch` asks only for the refs that it is given, but
//! `ls-remote` is sent them all and filters them itself, unless it has `--heads` or `--tags`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Result, bail};

use crate::access::origin;
use crate::{Access, Repo, git, stalls, text};

/// Where a mirror keeps the commit of its remote's `HEAD`.
const REMOTE_HEAD: &str = "refs/default/HEAD";

/// The file in which a mirror notes the branch that this was last found to be.
const DEFAULT_BRANCH: &str = "default-branch";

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
        let patience = stalls::patience().as_secs().to_string();
        let settings = vec![("http.lowSpeedLimit", "1".into()), ("http.lowSpeedTime", patience)];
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

    /// Runs a git command that reaches it, and returns the output.
    pub(crate) fn run(&self, command: &mut Command) -> Result<String> {
        let mut settings = self.access.as_ref().map(|access| access.grant(&self.url, command)).unwrap_or_default();
        settings.extend(self.settings.iter().map(|(key, value)| ((*key).to_owned(), value.clone())));
        command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, (key, value)) in settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        stalls::run(command)
    }

    fn list(&self, flags: &[&str], patterns: &[&str]) -> Result<String> {
        self.run(git().arg("ls-remote").args(flags).args(["--", &self.url]).args(patterns))
    }

    /// Checks that it answers. Returns the id of some object, unless the repository is empty.
    pub fn probe(&self) -> Result<Option<String>> {
        let first_id = |listed: String| Some(listed.split_once('\t')?.0.to_owned());
        match first_id(self.list(&["--heads"], &[])?) {
            None => Ok(first_id(self.list(&[], &["HEAD"])?)),
            found => Ok(found),
        }
    }

    /// The names of its branches.
    pub fn branches(&self) -> Result<Vec<String>> {
        let listed = self.list(&["--heads"], &[])?;
        Ok(listed.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1.to_owned())).collect())
    }
}

impl Repo {
    fn fetch(&self, remote: &Remote, flags: &[&str], refspecs: &[impl AsRef<OsStr>]) -> Result<()> {
        let mut command = self.git();
        command.args([
            "fetch",
            "--quiet",
            "--update-shallow",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ]);
        remote.run(command.args(flags).args(["--", &remote.url]).args(refspecs)).map(drop)
    }

    /// Fetches any number of refspecs.
    pub(crate) fn fetch_each(
        &self,
        remote: &Remote,
        flags: &[&str],
        refspecs: impl Iterator<Item = String>,
    ) -> Result<()> {
        refspecs.collect::<Vec<_>>().chunks(500).try_for_each(|some| self.fetch(remote, flags, some))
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
        remote.run(&mut command).map(drop)
    }

    /// Makes the branches and tags those of the remote.
    pub fn mirror(&self, remote: &Remote) -> Result<()> {
        let refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", &format!("+HEAD*:{REMOTE_HEAD}*")];
        let was_shallow = self.is_shallow();
        self.fetch(remote, if was_shallow { &["--prune", "--unshallow"] } else { &["--prune"] }, &refspecs)?;
        if self.is_shallow() {
            bail!("it is a shallow clone, which hides history; run `git fetch --unshallow` in it");
        }
        Ok(())
    }

    /// The default branch of the remote that this has just mirrored, and whose [`Self::refs`] are given. To
    /// ask for its name is to be sent every ref, so the last answer stands while that branch is at `HEAD`.
    pub fn default_branch(&self, remote: &Remote, refs: &[(String, String)]) -> Result<Option<String>> {
        let Some(head) = self.resolve(REMOTE_HEAD) else { return Ok(None) };
        let note = self.dir.join(DEFAULT_BRANCH);
        let mut branch = std::fs::read_to_string(&note).unwrap_or_default();
        if !refs.contains(&(format!("refs/heads/{branch}"), head)) {
            let listed = remote.list(&["--symref"], &["HEAD"])?;
            let named = listed.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
            named.unwrap_or_default().clone_into(&mut branch);
            std::fs::write(note, &branch)?;
        }
        Ok(Some(branch).filter(|branch| !branch.is_empty()))
    }

    /// Fetches a whole commit id or a full ref name, and returns the commit, if the remote has it.
    pub fn fetch_revision(&self, remote: &Remote, revision: &str) -> Option<String> {
        const ASKED: &str = "refs/asked";
        let mut sha = revision.to_lowercase();
        if revision.starts_with("refs/") {
            self.fetch(remote, &[], &[format!("+{revision}:{ASKED}")]).ok()?;
            sha = self.resolve(ASKED)?;
            crate::run(self.git().args(["update-ref", &format!("refs/kept/{sha}"), &sha]), b"").ok()?;
        }
        (crate::is_id(&sha) && self.fetch_commit(remote, &sha).is_ok()).then(|| self.resolve(&sha))?
    }

    /// Fetches refs by their full names, and returns the commits of those that the remote has.
    pub fn fetch_heads(&self, remote: &Remote, names: &[String]) -> Result<HashMap<String, String>> {
        const KEPT: &str = "refs/followed/";
        // A pattern, unlike a name, may match nothing.
        self.fetch_each(remote, &["--prune"], names.iter().map(|name| format!("+{name}*:{KEPT}{name}*")))?;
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
        let fetched = self.fetch(remote, &[], &[format!("+{sha}:{name}")]);
        // Of two that fetch it at once, one can't make the ref.
        fetched.or_else(|error| self.resolve(&name).map(drop).ok_or(error))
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
