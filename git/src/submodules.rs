//! Fetching submodules.

use anyhow::{Context, Result, ensure};

use crate::{Remote, Repo, without_credentials};

/// The most submodules that one commit may have, nested ones included.
const MAX_SUBMODULES: usize = 500;

/// A submodule's URL. One that starts with `./` or `../` is relative to its parent's.
fn submodule_url(parent: &str, mut url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let (mut base, mut separator) = (parent.trim_end_matches('/').trim_end_matches("/.git"), "/");
    while let Some((step, rest)) = url.split_once('/').filter(|(step, _)| matches!(*step, "." | "..")) {
        if let Some(at) = base.rfind(['/', ':']).filter(|_| step == "..") {
            (base, separator) = (&base[..at], &base[at..=at]);
        }
        url = rest;
    }
    format!("{base}{separator}{url}")
}

impl Repo {
    /// Fetches the submodules of a commit that came from `remote` into this repository. Returns
    /// their paths and commits, outer ones first.
    pub fn fetch_submodules(&self, remote: &Remote, sha: &str) -> Result<Vec<(String, String)>> {
        let origin = remote.url();
        // `.gitmodules` is part of the tested code, which must not choose files of this machine to read.
        let files = if origin.starts_with('/') || origin.starts_with("file://") { "always" } else { "never" };
        let (mut found, mut unread) = (Vec::new(), vec![(String::new(), sha.to_owned(), origin.to_owned())]);
        while let Some((prefix, sha, parent)) = unread.pop() {
            for link in self.gitlinks(&sha)? {
                let (path, url) = (format!("{prefix}{}", link.path), submodule_url(&parent, &link.url));
                let context = || format!("can't fetch the submodule {path} from {}", without_credentials(&url));
                self.fetch_commit(&remote.beside(&url).with("protocol.file.allow", files), &link.commit)
                    .with_context(context)?;
                unread.push((format!("{path}/"), link.commit.clone(), url));
                found.push((path, link.commit));
                ensure!(found.len() <= MAX_SUBMODULES, "the commit has over {MAX_SUBMODULES} submodules");
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::submodule_url;

    #[test]
    fn relative_urls_start_at_the_parent() {
        assert_eq!(submodule_url("https://host/a/b.git", "../c.git"), "https://host/a/c.git");
        assert_eq!(submodule_url("git@host:a/b", "../../x/c"), "git@host:x/c");
        assert_eq!(submodule_url("/srv/a/", "./c"), "/srv/a/c");
        assert_eq!(submodule_url("/srv/a", "https://host/c"), "https://host/c");
    }
}
