//! What a plan needs to know from git. It is looked up between plans, so that nobody waits for git under a lock.

use std::collections::{BTreeSet, HashMap};

use opwatch_model::Commit;
use opwatch_model::findings::relation::Patch;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::store;

#[derive(Default)]
pub struct GitFacts {
    /// The commits that have been checked against the project's `paths`, and those that miss them.
    checked: BTreeSet<Commit>,
    irrelevant: BTreeSet<Commit>,
    patches: HashMap<Commit, Patch>,
    wanted_relevance: BTreeSet<Commit>,
    wanted_patches: BTreeSet<Commit>,
}

impl GitFacts {
    pub fn irrelevant(&self) -> &BTreeSet<Commit> {
        &self.irrelevant
    }

    pub fn want_relevance(&mut self, project: &Project, commits: impl IntoIterator<Item = Commit>) {
        if !project.config.paths.is_empty() {
            self.wanted_relevance.extend(commits.into_iter().filter(|commit| !self.checked.contains(commit)));
        }
    }

    /// `None` until it has been looked up.
    pub fn patch(&mut self, commit: Commit) -> Option<Patch> {
        let patch = self.patches.get(&commit).cloned();
        self.wanted_patches.extend(patch.is_none().then_some(commit));
        patch
    }

    pub fn is_lacking(&self) -> bool {
        !self.wanted_relevance.is_empty() || !self.wanted_patches.is_empty()
    }

    pub async fn look_up(&mut self, app: &App, project: &Project) -> Result<()> {
        let (relevance, patches) =
            (std::mem::take(&mut self.wanted_relevance), std::mem::take(&mut self.wanted_patches));
        let commits: Vec<Commit> = relevance.union(&patches).copied().collect();
        let summaries = store::commits::summaries(&mut *app.db().await?, project.id, &commits).await?;
        if !relevance.is_empty() {
            let shas: Vec<String> = relevance.iter().map(|commit| summaries[commit].sha.clone()).collect();
            let paths = project.config.paths.clone();
            let touching = project.git(move |mirror| mirror.touching(&shas, &paths)).await?;
            self.irrelevant.extend(relevance.iter().filter(|commit| !touching.contains(&summaries[commit].sha)));
            self.checked.extend(relevance);
        }
        for commit in patches {
            let sha = summaries[&commit].sha.clone();
            // A mirror that was made again lacks commits that a force-push dropped. They then link to nothing.
            let patch = |mirror: &opwatch_git::Repo| {
                Ok(Patch {
                    message: mirror.message(&sha).unwrap_or_default(),
                    id: mirror.patch_id(&sha).ok().flatten(),
                    sha,
                })
            };
            self.patches.insert(commit, project.git(patch).await?);
        }
        Ok(())
    }
}
