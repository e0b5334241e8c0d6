//! The `git` program, wrapped.

mod access;
pub mod edits;
mod history;
mod lfs;
mod remote;
mod stalls;
mod submodules;
mod tags;
mod tree;
mod undo;

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail};

pub use self::access::Access;
pub use self::history::{CommitInfo, FileChange};
pub use self::lfs::{LargeFile, LargeFileStore};
pub use self::remote::{Remote, without_credentials};
pub use self::stalls::patience;
pub use self::submodules::{Submodule, SubmoduleSources};
pub use self::tags::Tag;
pub use self::tree::Gitlink;

/// What is added to the config of each repository that opwatch makes.
const SETTINGS: &str = "[gc]\n\tpruneExpire = never\n\tautoDetach = false\n[uploadpack]\n\tallowAnySHA1InWant = true\n";

/// A repository, named by its git directory or by a work tree that holds one.
#[derive(Clone, Debug)]
pub struct Repo {
    dir: PathBuf,
}

impl Repo {
    pub fn open(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// Opens a bare repository, creating it for ids as long as `sample` if need be. It never drops
    /// a commit, so that a force-push deletes nothing.
    pub fn ensure_bare(dir: &Path, sample: &str) -> Result<Self> {
        if !dir.exists() {
            let parent = dir.parent().context("a repository needs a parent folder")?;
            std::fs::create_dir_all(parent)?;
            let fresh = tempfile::tempdir_in(parent)?;
            let repo = Self::open(fresh.path());
            let format = if sample.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
            run(repo.git().args(["init", "--quiet", "--bare", "--template=", format]), b"")?;
            std::fs::File::options().append(true).open(fresh.path().join("config"))?.write_all(SETTINGS.as_bytes())?;
            std::fs::rename(fresh.keep(), dir)?;
        }
        Ok(Self::open(dir))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether its folder is a git directory, and no work tree.
    pub fn is_git_dir(&self) -> bool {
        self.dir.join("HEAD").is_file() && self.dir.join("objects").is_dir() && !self.dir.join(".git").exists()
    }

    /// A git command on this repository, which never prompts.
    pub fn git(&self) -> Command {
        let mut command = git();
        command.arg("-C").arg(&self.dir);
        // Under `safe.bareRepository = explicit`, git uses a bare repository only if it is named.
        command.args(self.is_git_dir().then_some("--git-dir=."));
        command
    }

    /// The commit that a revision names, if any.
    pub fn resolve(&self, revision: &str) -> Option<String> {
        let commit = format!("{revision}^{{commit}}");
        let output = text(self.git().args(["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]), b"");
        output.ok().map(|sha| sha.trim().to_owned()).filter(|sha| is_id(sha))
    }

    /// Whether this is a work tree whose tracked files differ from its last commit.
    pub fn is_edited(&self) -> bool {
        run(self.git().args(["status", "--porcelain", "--untracked-files=no"]), b"")
            .is_ok_and(|listed| !listed.is_empty())
    }

    pub fn is_shallow(&self) -> bool {
        text(self.git().args(["rev-parse", "--is-shallow-repository"]), b"").is_ok_and(|answer| answer.trim() == "true")
    }

    /// Every branch and tag, by full name, with its commit.
    pub fn refs(&self) -> Result<Vec<(String, String)>> {
        let format = "--format=%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)";
        let listed = text(self.git().args(["for-each-ref", format, "refs/heads", "refs/tags"]), b"")?;
        let commit = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "commit", sha] | [name, "tag", _, "commit", sha] => Some((name.to_owned(), sha.to_owned())),
            _ => None,
        };
        Ok(listed.lines().filter_map(commit).collect())
    }
}

/// Removes the lock files that a killed git left in the repositories under `dir`, which would
/// fail every later fetch. Nothing may be using them.
pub fn clear_stale_locks(dir: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(dir).into_iter().flatten() {
        if entry.file_type().is_file() && entry.path().extension().is_some_and(|end| end == "lock") {
            std::fs::remove_file(entry.path()).with_context(|| format!("can't remove {}", entry.path().display()))?;
        }
    }
    Ok(())
}

/// Whether this is a whole object id.
pub fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|c| c.is_ascii_hexdigit())
}

fn git() -> Command {
    let mut command = Command::new("git");
    for inherited in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(inherited);
    }
    command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.quotePath=false", "-c", "core.autocrlf=false"]);
    command
}

/// Runs git and returns its output, or an error made of what it said.
pub fn run(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    if input.is_empty() {
        command.stdin(Stdio::null());
    } else {
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        command.stdin(file);
    }
    accept(command.output().context("can't run git")?)
}

fn accept(output: Output) -> Result<Vec<u8>> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("git: {}", said.split_whitespace().map(without_credentials).collect::<Vec<_>>().join(" "));
    }
    Ok(output.stdout)
}

fn text(command: &mut Command, input: &[u8]) -> Result<String> {
    Ok(String::from_utf8_lossy(&run(command, input)?).into_owned())
}
