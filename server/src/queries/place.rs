//! A commit with its ancestry and an outline of its results, which is how releases are looked at.

use std::sync::Arc;

use opwatch_model::base::ids::SuiteId;
use opwatch_model::{CaseSet, Commit};

use super::Reader;
use crate::error::Result;
use crate::store::outline::Outline;
use crate::store::results::{Shown, Totals};

/// How many of the newest watched tags count as releases.
const RELEASES: usize = 30;

pub struct Place {
    pub commit: Commit,
    /// The commit and its ancestors.
    pub reached: CaseSet,
    /// Each suite's result here, or else at the nearest commit before.
    pub results: Vec<(Shown, Arc<Outline>)>,
}

impl Place {
    pub fn result(&self, suite: SuiteId) -> Option<&(Shown, Arc<Outline>)> {
        self.results.iter().find(|(result, _)| result.suite == suite)
    }

    /// Of some cases of each suite. `None` unless all those suites were tested at this very commit.
    pub fn totals(&self, cases: &[(SuiteId, CaseSet)]) -> Option<Totals> {
        cases.iter().try_fold(Totals::default(), |mut sum, (suite, cases)| {
            let (_, outline) = self.result(*suite).filter(|(result, _)| result.commit == self.commit)?;
            sum += outline.totals(cases);
            Some(sum)
        })
    }
}

impl Reader<'_> {
    pub async fn place(&mut self, commit: Commit) -> Result<Place> {
        let mut results = Vec::new();
        for result in self.nearest(commit).await? {
            let outline = self.app.states.outline(&mut self.db, result.state).await?;
            results.push((result, outline));
        }
        Ok(Place { commit, reached: self.project.graph(&mut self.db).await?.reachable([commit]), results })
    }

    /// The newest watched tags, oldest commit first.
    pub async fn releases(&mut self) -> Result<Vec<(String, Place)>> {
        let tags = self.refs.iter().filter(|watched| watched.is_tag);
        let mut tags: Vec<(Commit, String)> = tags.map(|tag| (tag.commit, tag.name.clone())).collect();
        // A commit is numbered when it is fetched, which for a release branch may be long after it was made.
        let commits = self.commits(tags.iter().map(|tag| tag.0).collect::<Vec<_>>()).await?;
        tags.sort_by_key(|(commit, _)| (commits[commit].committed_at, *commit));
        let mut releases = Vec::new();
        for (commit, name) in tags.split_off(tags.len().saturating_sub(RELEASES)) {
            releases.push((name, self.place(commit).await?));
        }
        Ok(releases)
    }
}
