//! Reading commits.

use std::collections::BTreeSet;
use std::io::Read;
use std::process::Stdio;

use anyhow::{Context, Result};

use crate::{Repo, text};

/// The most that is read of one commit's diff.
const DIFF_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub struct CommitInfo {
    pub sha: String,
    pub parents: Vec<String>,
    pub author: String,
    /// When it was committed, in Unix seconds.
    pub time: i64,
    pub subject: String,
}

#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    pub added: u32,
    pub removed: u32,
}

impl Repo {
    /// The ids of the commits that `heads` reach and `known` don't, parents first.
    pub fn new_commits(&self, heads: &[String], known: &[String]) -> Result<Vec<String>> {
        let wanted = heads.iter().map(|sha| format!("{sha}\n"));
        let input: String = wanted.chain(known.iter().map(|sha| format!("^{sha}\n"))).collect();
        let flags = ["rev-list", "--ignore-missing", "--topo-order", "--reverse", "--stdin"];
        Ok(text(self.git().args(flags), input.as_bytes())?.lines().map(str::to_owned).collect())
    }

    /// In the order given.
    pub fn commit_infos(&self, shas: &[String]) -> Result<Vec<CommitInfo>> {
        let input: String = shas.iter().map(|sha| format!("{sha}\n")).collect();
        let format = "--format=%H%x00%P%x00%an%x00%ct%x00%s";
        let flags = ["rev-list", "--no-walk=unsorted", "--no-commit-header", format, "--stdin"];
        let parse = |line: &str| {
            let mut fields = line.splitn(5, '\0');
            Some(CommitInfo {
                sha: fields.next()?.to_owned(),
                parents: fields.next()?.split_whitespace().map(str::to_owned).collect(),
                author: fields.next()?.to_owned(),
                time: fields.next()?.parse().unwrap_or(0),
                subject: fields.next()?.to_owned(),
            })
        };
        let listed = text(self.git().args(flags), input.as_bytes())?;
        listed.lines().map(|line| parse(line).context("git listed a commit in an unknown form")).collect()
    }

    pub fn message(&self, sha: &str) -> Result<String> {
        Ok(text(self.git().args(["rev-list", "-1", "--no-commit-header", "--format=%B", sha]), b"")?.trim().to_owned())
    }

    pub fn author_address(&self, sha: &str) -> Result<String> {
        Ok(text(self.git().args(["rev-list", "-1", "--no-commit-header", "--format=%ae", sha]), b"")?.trim().to_owned())
    }

    fn diff_tree(&self) -> std::process::Command {
        let mut command = self.git();
        command.args(["diff-tree", "-r", "--root", "--no-ext-diff", "--diff-merges=first-parent"]);
        command
    }

    /// The files that a commit changed against its first parent.
    pub fn changed_files(&self, sha: &str) -> Result<Vec<FileChange>> {
        let listed = text(self.diff_tree().args(["--no-commit-id", "--numstat", "-z", sha]), b"")?;
        let parse = |entry: &str| {
            let mut fields = entry.splitn(3, '\t');
            let (added, removed) = (fields.next()?.parse().unwrap_or(0), fields.next()?.parse().unwrap_or(0));
            Some(FileChange { path: fields.next()?.to_owned(), added, removed })
        };
        Ok(listed.split('\0').filter_map(parse).collect())
    }

    /// A commit's diff against its first parent, or the start of a very long one.
    pub fn diff(&self, sha: &str) -> Result<String> {
        let mut command = self.diff_tree();
        let mut child =
            command.args(["--no-commit-id", "-p", sha]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut bytes = Vec::new();
        let read = child.stdout.take().context("git has no output")?.take(DIFF_BYTES).read_to_end(&mut bytes);
        child.wait()?;
        read?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// An id that is the same for commits that make the same change.
    pub fn patch_id(&self, sha: &str) -> Result<Option<String>> {
        let listed = text(self.git().args(["patch-id", "--stable"]), self.diff(sha)?.as_bytes())?;
        Ok(listed.split_whitespace().next().map(str::to_owned))
    }

    /// Whether the commit has any file under the pathspecs.
    pub fn holds_any(&self, commit: &str, pathspecs: &[String]) -> Result<bool> {
        let empty = text(self.git().args(["hash-object", "-t", "tree", "--stdin"]), b"")?;
        let mut listing = self.git();
        listing.args(["diff-tree", "-r", "--name-only", empty.trim(), commit, "--"]).args(pathspecs);
        Ok(!text(&mut listing, b"")?.is_empty())
    }

    /// Those of the commits that change something under the pathspecs.
    pub fn touching(&self, commits: &[String], pathspecs: &[String]) -> Result<BTreeSet<String>> {
        let input: String = commits.iter().map(|sha| format!("{sha}\n")).collect();
        let listed = text(self.diff_tree().args(["--stdin", "--raw", "--"]).args(pathspecs), input.as_bytes())?;
        Ok(listed.lines().filter(|line| crate::is_id(line)).map(str::to_owned).collect())
    }
}
