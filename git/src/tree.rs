//! Checking out.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::lfs::NO_FILTER;
use crate::{LargeFile, Repo, Tag, run, text};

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

    /// A repository in `git_dir` that borrows this one's objects, and has none of its refs.
    pub(crate) fn borrower(&self, git_dir: &Path, sample: &str) -> Result<Self> {
        let own = Self::ensure_bare(git_dir, sample)?;
        fs::write(git_dir.join("objects/info/alternates"), format!("{}\n", self.dir().join("objects").display()))?;
        Ok(own)
    }

    /// Makes `tree` hold a commit, changing only the tracked files that differ. The checkout's own
    /// git directory is `git_dir`, outside the tree, so nothing that runs in the tree can configure
    /// the git commands run on it later. It borrows this repository's objects, which must include
    /// those of `tags`, and its store must hold the `large` files.
    pub fn check_out(&self, sha: &str, tags: &[Tag], large: &[LargeFile], git_dir: &Path, tree: &Path) -> Result<()> {
        let (used_before, own) = (git_dir.exists(), self.borrower(git_dir, sha)?);
        run(own.git().args(["config", "core.bare", "false"]), b"")?;
        fs::create_dir_all(tree)?;
        let in_tree = |arguments: &[&str], input: &[u8]| {
            run(own.git().arg("--work-tree").arg(tree).args(NO_FILTER).args(arguments), input)
        };
        if used_before {
            own.remove_tags()?;
            // Git won't replace a file that it was told to assume unchanged, and that did change.
            let listed = in_tree(&["ls-files", "-v", "-z"], b"")?;
            let assumed = listed.split_inclusive(|&byte| byte == 0).filter_map(|entry| entry.strip_prefix(b"h "));
            in_tree(
                &["update-index", "--no-assume-unchanged", "-z", "--stdin"],
                &assumed.collect::<Vec<_>>().concat(),
            )?;
        }
        own.add_tags(tags)?;
        in_tree(&["checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", sha], b"")?;
        if !large.is_empty() {
            self.place_large_files(large, tree)?;
            // Or else a build's `git describe --dirty` would take them for edits.
            let paths = large.iter().flat_map(|file| file.path.as_os_str().as_bytes().iter().copied().chain([0]));
            in_tree(&["update-index", "--assume-unchanged", "-z", "--stdin"], &paths.collect::<Vec<u8>>())?;
        }
        let link = tree.join(".git");
        if let Ok(existing) = link.symlink_metadata() {
            ensure!(!existing.is_dir(), "the build made .git a folder");
            fs::remove_file(&link)?;
        }
        Ok(fs::write(link, format!("gitdir: {}\n", git_dir.display()))?)
    }

    /// Writes one file or folder of a commit under `into`, at the same relative path. `large` are its large files.
    pub fn export(&self, sha: &str, path: &str, large: &[LargeFile], into: &Path) -> Result<()> {
        let index = tempfile::tempdir()?;
        fs::create_dir_all(into)?;
        let mut command = self.git();
        command.env("GIT_INDEX_FILE", index.path().join("index")).arg("--work-tree").arg(into);
        run(command.args(NO_FILTER).args(["--literal-pathspecs", "checkout", "--quiet", sha, "--", path]), b"")?;
        self.place_large_files(large, into)
    }
}
