//! What every part of a running server shares.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use opwatch_git::Repo;
use opwatch_model::Graph;
use opwatch_model::config::{self, Config, ConfigError, Source};
use sqlx::PgPool;
use sqlx::pool::PoolConnection;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

use crate::catalog::Catalogs;
use crate::forge::Outside;
use crate::store::states::States;
use crate::store::tokens::Grant;
use crate::store::{self, Db};
use crate::supervisor::Duty;
use crate::web::metrics::Metrics;

/// Tokens that last only as long as this process, by hash.
type Passes = Mutex<Vec<(Vec<u8>, Grant)>>;

/// The server under one config. A reload makes a new one.
pub struct App {
    pub pool: PgPool,
    pub config: Config,
    pub source: Source,
    pub(crate) proxy_secret: Option<secrecy::SecretString>,
    pub projects: Vec<Arc<Project>>,
    pub states: States,
    pub catalogs: Catalogs,
    /// Wakes the workers that are waiting for a job.
    pub work: Notify,
    pub(crate) gangways: Gangways,
    /// The server is about to stop, and leases no more jobs.
    pub(crate) dismissing: AtomicBool,
    pub(crate) passes: Arc<Passes>,
    pub(crate) metrics: Arc<Metrics>,
}

/// Workers take turns, so that however many there are, they leave connections and memory for the rest.
pub(crate) struct Gangways {
    pub leases: Semaphore,
    pub uploads: Semaphore,
}

impl Default for Gangways {
    fn default() -> Self {
        Self { leases: Semaphore::new(3), uploads: Semaphore::new(4) }
    }
}

pub struct Project {
    pub id: i32,
    /// Its place in the config file.
    pub index: usize,
    pub config: config::Project,
    pub mirror_dir: PathBuf,
    pub(crate) outside: Outside,
    /// Asks for a fetch.
    pub(crate) fetch: Notify,
    /// Asks for a new plan.
    pub(crate) replan: Notify,
    /// Held while fetching into the mirror.
    pub(crate) fetching: tokio::sync::Mutex<()>,
    /// Set when the server exists only to bisect one range.
    pub(crate) only_range: Mutex<Option<store::projects::Range>>,
    graph: tokio::sync::Mutex<Arc<Graph>>,
}

impl App {
    pub async fn db(&self) -> Result<PoolConnection<sqlx::Postgres>> {
        Ok(self.pool.acquire().await?)
    }

    pub fn project(&self, name: &str) -> Option<&Arc<Project>> {
        self.projects.iter().find(|project| project.config.name == name)
    }

    /// Keeps one of a project's background tasks running, for as long as `tasks` lasts.
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        project: &Arc<Project>,
        duty: Duty,
        start: impl Fn(Arc<Self>, Arc<Project>) -> F + Send + 'static,
    ) {
        let (app, project) = (self.clone(), project.clone());
        self.metrics.supervisor.spawn(tasks, duty, move || start(app.clone(), project.clone()));
    }

    /// Fails while a background task has died or stalled, and has yet to get going again.
    pub fn check_tasks(&self) -> Result<()> {
        let failing = self.metrics.supervisor.failing_duties();
        anyhow::ensure!(failing.is_empty(), "A background task died or stalled: {}.", failing.join(", "));
        Ok(())
    }

    /// Stops leasing jobs, and answers the workers that are waiting for one.
    pub fn dismiss_workers(&self) {
        self.dismissing.store(true, Ordering::Relaxed);
        self.work.notify_waiters();
    }

    /// Makes a token that is never stored, and ends with this process.
    pub fn issue_pass(&self, grant: Grant) -> Result<String> {
        let secret = store::tokens::secret()?;
        crate::locked(&self.passes).push((store::tokens::hash(&secret), grant));
        Ok(secret)
    }

    /// An error that points at a key of the config file.
    pub(crate) fn config_error(
        &self,
        project: &Project,
        suite: Option<usize>,
        key: &str,
        cause: String,
    ) -> ConfigError {
        self.source.error(project.index, suite, key, cause)
    }
}

impl Project {
    pub(crate) fn new(id: i32, index: usize, config: config::Project, mirror_dir: PathBuf, outside: Outside) -> Self {
        let (fetch, replan, fetching, only_range, graph) = Default::default();
        Self { id, index, config, mirror_dir, outside, fetch, replan, fetching, only_range, graph }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn mirror(&self) -> Repo {
        Repo::open(&self.mirror_dir)
    }

    /// Runs git commands on the mirror, off the async threads.
    pub async fn git<T: Send + 'static>(&self, work: impl FnOnce(&Repo) -> Result<T> + Send + 'static) -> Result<T> {
        let mirror = self.mirror();
        tokio::task::spawn_blocking(move || work(&mirror)).await?
    }

    /// The graph of every commit stored so far.
    pub async fn graph(&self, db: &mut Db) -> Result<Arc<Graph>> {
        let mut graph = self.graph.lock().await;
        loop {
            let more = store::commits::parents_from(db, self.id, graph.len()).await?;
            if more.is_empty() {
                return Ok(graph.clone());
            }
            for parents in more {
                Arc::make_mut(&mut graph).push(&parents);
            }
        }
    }

    /// Commits a transaction that changed what a plan depends on, and asks for a new plan.
    pub(crate) async fn commit(&self, mut transaction: sqlx::Transaction<'_, sqlx::Postgres>) -> Result<()> {
        store::projects::touch(&mut transaction, self.id).await?;
        transaction.commit().await?;
        self.replan.notify_one();
        Ok(())
    }
}
