//! What the pages, the API and the command line show, read from the store.

pub mod acceptances;
pub mod bisection;
pub mod case;
pub mod causes;
pub mod commit;
pub mod commit_state;
pub mod compare;
pub mod course;
pub mod coverage;
pub mod diagnosis;
mod fields;
pub mod gate;
pub mod health;
pub mod heatmap;
pub mod inquiry;
pub mod logs;
pub mod opcode;
pub mod opcodes;
pub mod overview;
pub mod place;
pub mod presence;
pub mod queue;
pub mod references;
pub mod regression;
pub mod regression_detail;
pub mod releases;
pub mod reproduce;
pub mod requests;
pub mod search;
pub mod standing;
pub mod timeline;
pub mod trends;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Context;
use opwatch_model::base::ids::SuiteId;
use opwatch_model::{Change, Commit};
use serde::Deserialize;
use sqlx::pool::PoolConnection;

use crate::context::app::App;
use crate::context::catalog::{Catalog, Series};
pub use crate::context::paging::{Page, Window};
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::store;
use crate::store::commits::Summary;
use crate::store::projects::Ref;
use crate::store::regressions::Regression;
use crate::store::results::Shown;
use crate::store::setups::{Setup, Setups};
use crate::store::states::State;

/// The filters that lists take from the URL. An empty one lets everything through.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub q: String,
    /// A commit, branch or tag.
    pub at: String,
    pub from: String,
    pub to: String,
    pub suite: String,
    pub variant: String,
    pub opcode: String,
    pub form: String,
    pub flags: String,
    pub status: String,
    pub change: String,
    pub state: String,
    /// How many a heatmap has.
    pub columns: String,
    pub level: String,
    pub tried: String,
}

impl Filter {
    pub const KEYS: [&str; 15] = [
        "q", "at", "from", "to", "suite", "variant", "opcode", "form", "flags", "status", "change", "state", "columns",
        "level", "tried",
    ];
}

fn admits(filter: &str, value: &str) -> bool {
    filter.is_empty() || filter == value
}

/// One suite at one commit.
pub struct Snapshot {
    pub setup: Setup,
    pub result: Shown,
    pub cells: State,
    pub catalog: Arc<Catalog>,
}

/// A connection, and what nearly every view of a project needs.
pub struct Reader<'a> {
    pub app: &'a App,
    pub project: &'a Project,
    pub(crate) db: PoolConnection<sqlx::Postgres>,
    pub(crate) setups: Setups,
    pub(crate) refs: Vec<Ref>,
    /// The server's own address, where that is known.
    pub(crate) site: Option<String>,
    regressions: Option<Arc<[Regression]>>,
}

impl<'a> Reader<'a> {
    pub async fn open(app: &'a App, project: &'a Project) -> Result<Self> {
        let mut db = app.db().await?;
        let (setups, refs) =
            (store::setups::all(&mut db, project.id).await?, store::projects::refs(&mut db, project.id).await?);
        let site = app.config.public_url.as_ref().map(|url| url.trim_end_matches('/').to_owned());
        Ok(Self { app, project, db, setups, refs, site, regressions: None })
    }

    /// All of the project's, as they were when this was first asked.
    pub async fn regressions(&mut self) -> Result<Arc<[Regression]>> {
        if self.regressions.is_none() {
            self.regressions = Some(store::regressions::list(&mut self.db, self.project.id, None).await?.into());
        }
        Ok(self.regressions.clone().unwrap_or_default())
    }

    /// The watched branch of this name, or the first if the name is empty.
    pub fn branch(&self, name: &str) -> Option<&Ref> {
        self.refs.iter().find(|watched| !watched.is_tag && admits(name.trim(), &watched.name))
    }

    /// A suite as it is configured today, or as it last was.
    pub fn setup(&self, suite: SuiteId) -> Result<Setup> {
        Ok(self.setups.of_suite(suite).cloned().context("a setup is missing")?)
    }

    pub fn current_setups(&self) -> Vec<Setup> {
        self.setups.iter().filter(|setup| setup.is_current).cloned().collect()
    }

    /// Refuses a filter that names what the project lacks, which would look like an empty list.
    pub async fn check(&mut self, filter: &Filter) -> Result<()> {
        let lacks =
            |what: &str, name: &str| Error::not_found(format!("{} has no {what} {name:?}.", self.project.name()));
        let Filter { suite, variant, opcode, change, status, .. } = filter;
        ensure!(
            suite.is_empty() || self.project.config.suites.iter().any(|own| own.name == *suite),
            lacks("suite", suite).in_field("suite")
        );
        ensure!(["", "any"].contains(&&**change) || change.parse::<Change>().is_ok(), lacks("kind of change", change));
        ensure!(["", "pass", "fail"].contains(&&**status), lacks("status", status));
        let (mut has_variant, mut has_opcode) = (variant.is_empty(), opcode.is_empty());
        for id in self.setups.iter().map(|setup| setup.suite_id).collect::<BTreeSet<_>>() {
            if !has_variant || !has_opcode {
                let catalog = self.app.catalogs.get(&mut self.db, id).await?;
                let fits = |series: &Series| series.variant == *variant || opcodes::target(&series.variant) == variant;
                has_variant |= catalog.series.iter().any(fits);
                has_opcode |= catalog.opcodes.contains_key(&**opcode);
            }
        }
        ensure!(has_variant, lacks("variant or target", variant).in_field("variant"));
        ensure!(has_opcode, lacks("opcode", opcode));
        Ok(())
    }

    pub async fn commit(&mut self, commit: Commit) -> Result<Summary> {
        store::commits::summary(&mut self.db, self.project.id, commit).await
    }

    pub async fn commits(&mut self, commits: impl IntoIterator<Item = Commit>) -> Result<HashMap<Commit, Summary>> {
        let commits: Vec<Commit> = commits.into_iter().collect();
        store::commits::summaries(&mut self.db, self.project.id, &commits).await
    }

    /// The commit that an id, a watched branch or a watched tag names.
    pub async fn find(&mut self, name: &str) -> Result<Commit> {
        let missing = || {
            Error::not_found(format!("{} has no commit, watched branch or watched tag {name:?}.", self.project.name()))
        };
        let name = name.trim().replace('\0', "");
        store::commits::find(&mut self.db, self.project.id, &name).await?.ok_or_else(missing)
    }

    /// The same, for a name that was typed into a field.
    pub async fn find_for(&mut self, field: &'static str, name: &str) -> Result<Commit> {
        self.find(name).await.map_err(|error| error.in_field(field))
    }

    /// The commit named, or else the first branch's head, or else the newest commit.
    pub async fn head(&mut self, name: &str) -> Result<Option<Commit>> {
        if !name.is_empty() {
            return self.find_for("at", name).await.map(Some);
        }
        let newest = self.project.graph(&mut self.db).await?.len().checked_sub(1);
        Ok(self.refs.iter().find(|watched| !watched.is_tag).map(|branch| branch.commit).or(newest))
    }

    pub async fn results(&mut self, commits: Option<&[Commit]>) -> Result<Vec<Shown>> {
        let results = store::results::shown(&mut self.db, self.project.id, commits).await?;
        if results.iter().any(|result| self.setups.get(result.setup).is_none()) {
            self.setups = store::setups::all(&mut self.db, self.project.id).await?;
        }
        Ok(results)
    }

    pub async fn snapshot(&mut self, result: Shown) -> Result<Snapshot> {
        let cells = self.app.states.load(&mut self.db, result.state).await?;
        Ok(Snapshot {
            setup: self.setup(result.suite)?,
            catalog: self.app.catalogs.get(&mut self.db, result.suite).await?,
            cells,
            result,
        })
    }

    /// Each suite's result at the nearest commit, from this one back along first parents, at which it was tested.
    pub async fn nearest(&mut self, head: Commit) -> Result<Vec<Shown>> {
        let graph = self.project.graph(&mut self.db).await?;
        let (mut line, suites) = (graph.first_parents(head), self.current_setups().len());
        let (mut found, mut length): (Vec<Shown>, _) = (Vec::new(), 4);
        while found.len() < suites {
            let stretch: Vec<Commit> = line.by_ref().take(length).collect();
            if stretch.is_empty() {
                break;
            }
            for result in self.results(Some(&stretch)).await? {
                if found.iter().all(|newer| newer.suite != result.suite) {
                    found.push(result);
                }
            }
            length = (16 * length).min(20_000);
        }
        found.sort_by_key(|result| result.suite);
        Ok(found)
    }

    /// The [nearest](Self::nearest) results to the commit named, with their cases.
    pub async fn latest(&mut self, name: &str) -> Result<Vec<Snapshot>> {
        let Some(head) = self.head(name).await? else { return Ok(Vec::new()) };
        let mut snapshots = Vec::new();
        for result in self.nearest(head).await? {
            snapshots.push(self.snapshot(result).await?);
        }
        Ok(snapshots)
    }

    /// The commits that `at` reaches or, if it is empty, that any watched ref does.
    pub async fn reached(&mut self, at: &str) -> Result<opwatch_model::CaseSet> {
        let mut heads: Vec<Commit> = self.refs.iter().map(|watched| watched.commit).filter(|_| at.is_empty()).collect();
        heads.extend(self.head(at).await?);
        Ok(self.project.graph(&mut self.db).await?.reachable(heads))
    }
}
