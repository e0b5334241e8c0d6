//! The real scheduler, queue and store, moved one job at a time.

use std::sync::Arc;

use anyhow::{Result, ensure};
use opwatch_git::CommitInfo;
use opwatch_model::config::Source;
use opwatch_model::protocol::{Corpus, Hello, Job, PROTOCOL};

use super::worker::{self, Archives};
use super::world::{BRANCHES, World, sha};
use crate::commands::jobs::retry_unable;
use crate::context::app::App;
use crate::context::project::Project;
use crate::scheduler::snapshots::Snapshots;
use crate::scheduler::{PlanCache, pass};
use crate::store::projects::Ref;
use crate::{Database, ingest, queue, server, store, tasks};

/// No step of a life needs nearly so many jobs.
const MOST_JOBS: usize = 400;

pub struct Rig<'a> {
    database: &'a Database,
    folder: tempfile::TempDir,
    name: String,
    pub app: Arc<App>,
    cache: PlanCache,
    archives: Archives,
    /// How many of the world's commits the server knows.
    fetched: usize,
    /// Those that have been done.
    pub jobs: Vec<Job>,
}

async fn start(database: &Database, folder: &tempfile::TempDir, name: &str, world: &World) -> Result<Arc<App>> {
    std::fs::create_dir_all(folder.path().join("corpus"))?;
    std::fs::write(folder.path().join("corpus/cases.tsv"), world.table())?;
    let source = Source { file: folder.path().join("opwatch.toml"), text: world.toml(name) };
    let config = source.parse(folder.path(), opwatch_corpus::check_suite)?;
    let secrets = server::check(&config, &source, false)?;
    Ok(Arc::new(server::assemble(database, folder.path(), config, source, secrets).await?))
}

impl<'a> Rig<'a> {
    pub async fn new(database: &'a Database, world: &World) -> Result<Self> {
        let (folder, name) = (tempfile::tempdir()?, format!("life{}", fastrand::u64(..)));
        let app = start(database, &folder, &name, world).await?;
        let (cache, archives, jobs) = Default::default();
        let mut rig = Self { database, folder, name, app, cache, archives, fetched: 0, jobs };
        rig.read_corpus(world).await?;
        rig.fetch(world).await?;
        Ok(rig)
    }

    pub fn project(&self) -> &Project {
        &self.app.projects[0]
    }

    /// Starts again under the world's config, with nothing kept in memory.
    pub async fn restart(&mut self, world: &World) -> Result<()> {
        (self.app, self.cache) = (start(self.database, &self.folder, &self.name, world).await?, PlanCache::default());
        self.read_corpus(world).await
    }

    pub async fn read_corpus(&mut self, world: &World) -> Result<()> {
        std::fs::write(self.folder.path().join("corpus/cases.tsv"), world.table())?;
        let (id, db) = (self.project().id, &mut *self.app.db().await?);
        store::projects::adopt_environment(db, id, &world.config.environment.to_string(), true).await?;
        Snapshots::default().refresh(&self.app, self.project()).await?;
        if let Corpus::Archive { digest, .. } = store::setups::current(db, id).await?.remove(0).spec.corpus {
            self.archives.insert(digest, world.rows.clone());
        }
        Ok(())
    }

    pub async fn fetch(&mut self, world: &World) -> Result<()> {
        let info = |commit: usize| CommitInfo {
            sha: sha(commit),
            parents: world.nodes[commit].parents.iter().copied().map(sha).collect(),
            author: String::new(),
            time: 0,
            subject: String::new(),
        };
        let new: Vec<CommitInfo> = (self.fetched..world.nodes.len()).map(info).collect();
        store::commits::insert(&mut *self.app.db().await?, self.project().id, &new).await?;
        self.fetched = world.nodes.len();
        let branch = |(name, &head): (&str, &usize)| Ref { name: name.into(), is_tag: false, commit: head as u32 };
        let tag = |&commit: &usize| Ref { name: format!("v{commit}"), is_tag: true, commit: commit as u32 };
        let refs: Vec<Ref> =
            BRANCHES.into_iter().zip(&world.heads).map(branch).chain(world.tags.iter().map(tag)).collect();
        Ok(tasks::fetching::move_refs(self.app.pool.begin().await?, self.project(), &refs).await?)
    }

    /// Plans, and does the most urgent job. Returns whether there was one.
    pub async fn work(&mut self, world: &mut World) -> Result<bool> {
        let (app, project) = (&*self.app, &*self.app.projects[0]);
        pass(app, project, &mut self.cache).await?;
        let (environment, labels) =
            (world.config.environment.to_string(), Vec::from_iter(world.config.label.then(|| "big".into())));
        let hello = Hello {
            protocol: PROTOCOL,
            name: "w".into(),
            instance: String::new(),
            slots: 1,
            environment,
            labels,
            no_sandbox: false,
        };
        let (mut transaction, lease) = (app.pool.begin().await?, format!("{}-{}", self.name, self.jobs.len()));
        let Some(leased) = store::jobs::lease(&mut transaction, &[project.id], &hello, &lease).await? else {
            return Ok(false);
        };
        let job = queue::describe::describe(app, &mut transaction, &leased).await?;
        let suite = store::setups::all(&mut transaction, project.id).await?[leased.setup_id].suite_id;
        let upload = worker::perform(world, &self.archives, &job);
        ingest::runs::ingest(app, &mut transaction, &leased, suite, &upload[..]).await?;
        store::jobs::finish(&mut transaction, project.id, leased.id).await?;
        project.commit(transaction).await?;
        self.jobs.push(job);
        Ok(true)
    }

    pub async fn settle(&mut self, world: &mut World) -> Result<()> {
        let before = self.jobs.len();
        for _ in 0..2 {
            retry_unable(&self.app, self.project(), true).await?;
            while self.work(world).await? {
                ensure!(self.jobs.len() < before + MOST_JOBS, "the work never ends");
            }
        }
        let left = store::jobs::list(&mut *self.app.db().await?, self.project().id).await?;
        ensure!(left.is_empty(), "no worker can take {left:?}");
        Ok(())
    }

    /// What the plans have written.
    async fn derived(&self) -> Result<String> {
        let sql = "SELECT concat(
            (SELECT string_agg(concat_ws(' ', seq, state_id, neighbour, passing, failing, kinds), ',' ORDER BY seq)
             FROM results JOIN suites s ON s.id = suite_id WHERE project_id = $1),
            (SELECT string_agg(concat_ws(' ', id, state, basis), ',' ORDER BY id) FROM regressions WHERE project_id = $1),
            (SELECT string_agg(concat_ws(' ', seq, task), ',') FROM jobs WHERE project_id = $1))";
        Ok(sqlx::query_scalar(sql).bind(self.project().id.0).fetch_one(&self.app.pool).await?)
    }

    /// Checks that a plan from the runs alone is the one that was reached a step at a time.
    pub async fn plan_afresh(&self) -> Result<()> {
        let (before, project) = (self.derived().await?, self.project());
        project.commit(self.app.pool.begin().await?).await?;
        let plans = store::projects::status(&mut *self.app.db().await?, project.id).await?.plans;
        pass(&self.app, project, &mut PlanCache::default()).await?;
        // What the rig has in memory stays in use.
        sqlx::query("UPDATE projects SET plans = $2 WHERE id = $1")
            .bind(project.id.0)
            .bind(plans)
            .execute(&self.app.pool)
            .await?;
        let after = self.derived().await?;
        ensure!(before == after, "a fresh plan differs:\n{before}\n{after}");
        Ok(())
    }
}
