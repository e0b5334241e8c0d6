//! Fetching submodules. `.gitmodules` is part of the tested code, so its URLs are not trusted.

use anyhow::{Context, Result, anyhow, ensure};

use crate::access::origin;
use crate::{Remote, Repo, without_credentials};

/// The most submodules that one commit may have, nested ones included.
const MAX_SUBMODULES: usize = 500;

/// What the config says about where a project's submodules may come from.
#[derive(Clone, Debug, Default)]
pub struct SubmoduleSources {
    /// Repositories that are read as the project's own is. They may be relative to it.
    pub listed: Vec<String>,
    /// Repositories that are never read unless listed, even if they ask for no credentials.
    pub private: Vec<String>,
}

/// A submodule whose commit has been fetched.
#[derive(Clone, Debug)]
pub struct Submodule {
    /// From the top of the outermost tree.
    pub path: String,
    pub commit: String,
    url: String,
}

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

/// A repository's host and its path there, which are the same over HTTP and SSH. A local one has no host.
fn host_and_path(url: &str) -> (&str, &str) {
    let (authority, path) = match (url.split_once("://"), origin(url)) {
        (Some((_, rest)), _) => rest.split_once('/').unwrap_or((rest, "")),
        (None, Some((_, authority))) => (authority, &url[authority.len() + 1..]),
        (None, None) => ("", url),
    };
    let path = path.trim_matches('/').trim_end_matches(".git").trim_end_matches('/');
    (authority.rsplit('@').next().unwrap_or_default(), path)
}

/// Where a stranger would find a repository: with no account in the URL, which a relative one takes from
/// its parent's, and over HTTPS if it is beside a project that is reached over SSH.
fn public_url(project: &str, url: &str) -> String {
    let host = |url| host_and_path(url).0.split(':').next().unwrap_or_default();
    if origin(url).is_some_and(|(scheme, _)| scheme == "ssh") && host(url) == host(project) {
        return format!("https://{}/{}.git", host(url), host_and_path(url).1);
    }
    without_credentials(url)
}

impl SubmoduleSources {
    /// The project's own repository or a listed one, if the URL names it.
    fn known(&self, project: &Remote, url: &str) -> Option<Remote> {
        let listed = self.listed.iter().map(|listed| submodule_url(project.url(), listed));
        let mut known = std::iter::once(project.url().to_owned()).chain(listed);
        known.find(|known| host_and_path(known) == host_and_path(url)).map(|known| project.beside(&known))
    }

    /// Any other repository is read as a stranger would read it. A host has many names, so a private
    /// repository is recognised by its path alone, and a path that could be spelt another way is refused.
    fn public(&self, url: &str) -> Option<Remote> {
        let path = host_and_path(url).1.to_lowercase();
        let plain =
            !path.contains(['%', '?', '#', '\\', ';']) && path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        let is_private = self.private.iter().any(|private| host_and_path(private).1.to_lowercase() == path);
        let redirects = if self.private.is_empty() { "initial" } else { "false" };
        (plain && !is_private).then(|| Remote::anonymous(url).with("http.followRedirects", redirects))
    }
}

impl Repo {
    fn fetch_submodule(&self, project: &Remote, sources: &SubmoduleSources, url: &str, commit: &str) -> Result<()> {
        if let Some(remote) = sources.known(project, url) {
            return self.fetch_commit(&remote, commit);
        }
        // The reason is the same in every case, so that it tells nobody which repositories exist.
        sources
            .public(&public_url(project.url(), url))
            .and_then(|remote| self.fetch_commit(&remote, commit).ok())
            .ok_or_else(|| {
                anyhow!(
                    "it is no public http(s) or git repository with that commit; to let this project's builds read it, \
                 add it to `submodule_repos`, and run the commit again"
                )
            })
    }

    /// Fetches the submodules of a commit that came from `project` into this repository. Returns
    /// them, outer ones first.
    pub fn fetch_submodules(&self, project: &Remote, sources: &SubmoduleSources, sha: &str) -> Result<Vec<Submodule>> {
        let (mut found, mut unread) = (Vec::new(), vec![(String::new(), sha.to_owned(), project.url().to_owned())]);
        while let Some((prefix, sha, parent)) = unread.pop() {
            for link in self.gitlinks(&sha)? {
                let (path, url) = (format!("{prefix}{}", link.path), submodule_url(&parent, &link.url));
                let context = || format!("can't fetch the submodule {path} from {}", without_credentials(&url));
                self.fetch_submodule(project, sources, &url, &link.commit).with_context(context)?;
                unread.push((format!("{path}/"), link.commit.clone(), url.clone()));
                found.push(Submodule { path, commit: link.commit, url });
                ensure!(found.len() <= MAX_SUBMODULES, "the commit has over {MAX_SUBMODULES} submodules");
            }
        }
        Ok(found)
    }

    /// Fetches a submodule's large files, from where its commit may come.
    pub fn fetch_large_files_of(&self, project: &Remote, sources: &SubmoduleSources, module: &Submodule) -> Result<()> {
        if let Some(remote) = sources.known(project, &module.url) {
            return self.fetch_large_files(&remote, &module.commit);
        }
        if self.large_files(&module.commit, "")?.is_empty() {
            return Ok(());
        }
        // git-lfs heeds neither git's list of protocols nor its ban on redirects.
        let url = public_url(project.url(), &module.url);
        let over_http = origin(&url).is_some_and(|(scheme, _)| matches!(scheme, "http" | "https"));
        let public = sources.public(&url).filter(|_| over_http && sources.private.is_empty());
        public.and_then(|remote| self.fetch_large_files(&remote, &module.commit).ok()).with_context(|| {
            format!(
                "can't fetch the LFS files of the submodule {} anonymously; check that git-lfs is installed, and add \
                 it to `submodule_repos`, or set `lfs = false`",
                module.path
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_urls_start_at_the_parent() {
        assert_eq!(submodule_url("https://host/a/b.git", "../c.git"), "https://host/a/c.git");
        assert_eq!(submodule_url("git@host:a/b", "../../x/c"), "git@host:x/c");
        assert_eq!(submodule_url("/srv/a/", "./c"), "/srv/a/c");
        assert_eq!(submodule_url("/srv/a", "https://host/c"), "https://host/c");
    }

    #[test]
    fn an_unlisted_neighbour_is_sought_with_no_account() {
        for (project, public) in [
            ("https://token@forge/team/tool.git", "https://forge/team/lib.git"),
            ("git@forge:team/tool.git", "https://forge/team/lib.git"),
            ("ssh://git@forge:2222/team/tool", "https://forge/team/lib.git"),
            ("/srv/tool", "/srv/lib.git"),
        ] {
            assert_eq!(public_url(project, &submodule_url(project, "../lib.git")), public);
        }
        assert_eq!(public_url("git@forge:team/tool", "git@other:team/lib"), "git@other:team/lib");
    }

    #[test]
    fn a_listed_repository_is_fetched_from_where_the_config_says() {
        let sources = SubmoduleSources { listed: vec!["../lib.git".into()], private: Vec::new() };
        let project = Remote::new("https://forge/team/tool.git");
        let known = |url| sources.known(&project, url).map(|remote| remote.url().to_owned());
        for url in ["https://forge/team/lib", "git@forge:team/lib.git", "http://me@forge/team/lib.git/"] {
            assert_eq!(known(url).as_deref(), Some("https://forge/team/lib.git"), "{url}");
        }
        for url in
            ["https://forge/team/secret", "https://forge/team/lib/../secret", "https://other/team/lib", "/team/lib"]
        {
            assert_eq!(known(url), None, "{url}");
        }
    }

    #[test]
    fn a_private_projects_repository_is_refused_under_any_name() {
        let sources = SubmoduleSources { listed: Vec::new(), private: vec!["http://forge/team/secret.git".into()] };
        assert!(sources.public("http://forge/team/open").is_some());
        for path in
            ["team/secret", "Team/Secret.git/", "team/x/../secret", "team//secret", "team/%73ecret", "team/secret?"]
        {
            assert!(sources.public(&format!("http://alias:80/{path}")).is_none(), "{path}");
        }
    }
}
