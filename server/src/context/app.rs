//! What every part of a running server shares.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use opwatch_model::config::{Config, ConfigError, Source};
use sqlx::PgPool;
use sqlx::pool::PoolConnection;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

use super::catalog::Catalogs;
use super::live_logs::LiveLogs;
use super::metrics::Metrics;
use super::paging::Pager;
use super::project::Project;
use super::supervisor::TaskName;
use crate::error::Result;
use crate::integrations::identity::Provider;
use crate::store;
use crate::store::states::States;
use crate::store::tokens::Grant;

/// Tokens that last only as long as this process, by hash.
type ProcessTokens = Mutex<Vec<(Vec<u8>, Grant)>>;

/// The server under one config. A reload makes a new one.
pub struct App {
    pub(crate) pool: PgPool,
    pub config: Config,
    pub source: Source,
    pub(crate) proxy_secret: Option<secrecy::SecretString>,
    pub(crate) provider: Option<Arc<Provider>>,
    pub projects: Vec<Arc<Project>>,
    pub live_logs: Arc<LiveLogs>,
    pub(crate) states: States,
    pub(crate) catalogs: Catalogs,
    pub(crate) pager: Arc<Pager>,
    /// Wakes the workers that are waiting for a job.
    pub(crate) work: Notify,
    /// When a worker last got through to the database.
    pub(crate) heard_from_workers: tokio::sync::Mutex<Option<std::time::Instant>>,
    pub(crate) permits: WorkerPermits,
    /// The server is about to stop, and leases no more jobs.
    pub(crate) stopping: AtomicBool,
    pub(crate) process_tokens: Arc<ProcessTokens>,
    pub(crate) metrics: Arc<Metrics>,
}

/// Workers take turns, so that however many there are, they leave connections and memory for the rest.
pub(crate) struct WorkerPermits {
    pub leases: Semaphore,
    pub uploads: Semaphore,
}

impl Default for WorkerPermits {
    fn default() -> Self {
        Self { leases: Semaphore::new(3), uploads: Semaphore::new(4) }
    }
}

impl App {
    pub(crate) async fn db(&self) -> Result<PoolConnection<sqlx::Postgres>> {
        Ok(self.pool.acquire().await?)
    }

    pub fn project(&self, name: &str) -> Option<&Arc<Project>> {
        self.projects.iter().find(|project| project.config.name == name)
    }

    /// The address of one of a project's pages, if the server knows its own.
    pub(crate) fn page_url(&self, project: &Project, rest: &str) -> Option<String> {
        Some(format!("{}/projects/{}{rest}", self.config.public_url.as_ref()?.trim_end_matches('/'), project.name()))
    }

    /// Keeps one of a project's background tasks running, for as long as `tasks` lasts.
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        project: &Arc<Project>,
        name: TaskName,
        start: impl Fn(Arc<Self>, Arc<Project>) -> F + Send + 'static,
    ) {
        let (app, project) = (self.clone(), project.clone());
        self.metrics.supervisor.spawn(tasks, name, move || start(app.clone(), project.clone()));
    }

    /// Fails while a background task has died or stalled, and has yet to get going again.
    pub fn check_tasks(&self) -> Result<()> {
        let failing = self.metrics.supervisor.failing_tasks();
        crate::error::ensure!(failing.is_empty(), "A background task died or stalled: {}.", failing.join(", "));
        Ok(())
    }

    /// Stops leasing jobs, and answers the workers that are waiting for one.
    pub fn stop_leasing(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.work.notify_waiters();
    }

    /// Makes a token that is never stored, and ends with this process.
    pub fn issue_process_token(&self, grant: Grant) -> Result<String> {
        let secret = store::tokens::secret()?;
        crate::sync::locked(&self.process_tokens).push((store::tokens::hash(&secret), grant));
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
