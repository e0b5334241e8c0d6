//! Checking out.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::{Repo, run, text};

/// A submodule, as a commit records it.
#[derive(Clone, Debug)]
pub struct Gitlink {
    pub path: String,
    pub commit: String,
    pub url: String,
}

impl Repo {
    /// The submodules that a commit's `.gitmodules` names.
    pub fn gitlinks(&self, sha: &str) -> Result<Vec<Gitlink>> {
        let blob = format!("{sha}:.gitmodules");
        let Ok(listed) = text(self.git().args(["config", "--no-includes", "--blob", &blob, "--list", "-z"]), b"")
        else {
            return Ok(Vec::new());
        };
        let settings: Vec<(&str, &str)> = listed.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
        let mut links = Vec::new();
        for (name, path) in settings.iter().filter_map(|(key, path)| Some((key.strip_suffix(".path")?, *path))) {
            let url = settings.iter().find(|(key, _)| key.strip_suffix(".url") == Some(name));
            let entry =
                text(self.git().args(["--literal-pathspecs", "ls-tree", sha, "--", path]), b"").unwrap_or_default();
            if let (Some(rest), Some((_, url))) = (entry.strip_prefix("160000 commit "), url) {
                let commit = rest.split('\t').next().unwrap_or_default().to_owned();
                links.push(Gitlink { path: path.to_owned(), commit, url: (*url).to_owned() });
            }
        }
        Ok(links)
    }

    /// The id of a file or folder in a commit.
    pub fn object_at(&self, sha: &str, path: &str) -> Option<String> {
        let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let object = format!("{sha}:{}", parts.join("/"));
        text(self.git().args(["rev-parse", "--verify", "--quiet", &object]), b"").ok().map(|id| id.trim().to_owned())
    }

    /// Makes `tree` hold a commit, changing only the tracked files that differ. The checkout's own
    /// git directory is `git_dir`, outside the tree, so nothing that runs in the tree can configure
    /// the git commands run on it later. It borrows this repository's objects.
    pub fn check_out(&self, sha: &str, git_dir: &Path, tree: &Path) -> Result<()> {
        let own = Self::ensure_bare(git_dir, sha)?;
        fs::write(git_dir.join("objects/info/alternates"), format!("{}\n", self.dir().join("objects").display()))?;
        run(own.git().args(["config", "core.bare", "false"]), b"")?;
        fs::create_dir_all(tree)?;
        let mut command = own.git();
        command.arg("--git-dir").arg(git_dir).arg("--work-tree").arg(tree);
        run(command.args(["checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", sha]), b"")?;
        let link = tree.join(".git");
        if let Ok(existing) = link.symlink_metadata() {
            ensure!(!existing.is_dir(), "the build made .git a folder");
            fs::remove_file(&link)?;
        }
        Ok(fs::write(link, format!("gitdir: {}\n", git_dir.display()))?)
    }

    /// Writes one file or folder of a commit under `into`, at the same relative path.
    pub fn export(&self, sha: &str, path: &str, into: &Path) -> Result<()> {
        let index = tempfile::tempdir()?;
        fs::create_dir_all(into)?;
        let mut command = self.git();
        command.env("GIT_INDEX_FILE", index.path().join("index")).arg("--work-tree").arg(into);
        run(command.args(["--literal-pathspecs", "checkout", "--quiet", sha, "--", path]), b"").map(drop)
    }
}
