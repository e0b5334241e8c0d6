//! The tags that a checkout has, so that `git describe` works in it.

use anyhow::Result;

use crate::{Remote, Repo, run, text};

/// A tag's short name, and the id of its own object or, if it has none, of its commit.
pub type Tag = (String, String);

/// More tags than this are kept in one file.
const LOOSE_TAGS: usize = 20;

impl Repo {
    /// The tags of a commit and its ancestors. No other is of use to a build, or any of its business.
    pub fn tags_behind(&self, sha: &str) -> Result<Vec<Tag>> {
        self.tags(&[&format!("--merged={sha}")])
    }

    fn tags(&self, flags: &[&str]) -> Result<Vec<Tag>> {
        let format = "--format=%(refname:strip=2) %(objectname)";
        let listed = text(self.git().args(["for-each-ref", format]).args(flags).arg("refs/tags"), b"")?;
        Ok(listed.lines().filter_map(|line| line.split_once(' ')).map(|(name, id)| (name.into(), id.into())).collect())
    }

    /// Fetches the objects of those annotated tags that are not here yet.
    pub fn fetch_tags(&self, remote: &Remote, tags: &[Tag]) -> Result<()> {
        if tags.is_empty() {
            return Ok(());
        }
        let ids: String = tags.iter().map(|(_, id)| format!("{id}\n")).collect();
        let found = text(self.git().args(["cat-file", "--batch-check"]), ids.as_bytes())?;
        let missing = found.lines().filter_map(|line| line.strip_suffix(" missing"));
        self.fetch_each(remote, &[], missing.map(|id| format!("+{id}:refs/kept/{id}")))
    }

    pub(crate) fn remove_tags(&self) -> Result<()> {
        self.update_refs(self.tags(&[])?.iter().map(|(name, _)| format!("delete refs/tags/{name}\n")))
    }

    pub(crate) fn add_tags(&self, tags: &[Tag]) -> Result<()> {
        self.update_refs(tags.iter().map(|(name, id)| format!("create refs/tags/{name} {id}\n")))?;
        if tags.len() > LOOSE_TAGS {
            run(self.git().args(["pack-refs", "--all"]), b"")?;
        }
        Ok(())
    }

    fn update_refs(&self, commands: impl Iterator<Item = String>) -> Result<()> {
        let commands: String = commands.collect();
        if !commands.is_empty() {
            run(self.git().args(["update-ref", "--stdin"]), commands.as_bytes())?;
        }
        Ok(())
    }
}
