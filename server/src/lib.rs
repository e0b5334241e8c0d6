//! The opwatch server: storage, scheduling, the API and the pages.

mod access;
mod actions;
mod app;
pub mod backup;
mod catalog;
pub mod checkup;
mod coverage;
mod database;
mod errands;
mod forge;
mod gates;
mod ingest;
mod inquiries;
mod losses;
mod mirror;
mod opinions;
mod peers;
mod postgres;
mod ranges;
mod retention;
mod schedule;
mod setups;
pub mod store;
mod supervisor;
mod uploads;
pub mod views;
mod watch;
mod web;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use opwatch_model::config::{Config, Source};
use secrecy::SecretString;
use tokio::task::JoinSet;

pub use self::access::{remote, submodule_sources};
pub use self::app::{App, Project};
pub use self::database::Database;
use self::forge::Outside;
pub use self::ranges::{RangeError, RangeRequest};
use self::supervisor::Duty;
use self::web::Front;

/// A poisoned lock is still usable here: no update under one leaves its data half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub struct Options {
    pub config: Config,
    pub source: Source,
    pub data: PathBuf,
    pub database_url: Option<String>,
    pub listen: SocketAddr,
    /// Follow branches and take webhooks. Without this, nothing runs until [`Server::bisect`].
    pub watch: bool,
}

pub struct Server {
    pub app: Arc<App>,
    pub address: SocketAddr,
    mirrors: PathBuf,
    front: Front,
    /// Those of `app`. A reload ends them.
    tasks: JoinSet<()>,
    supervisor: JoinSet<()>,
    database: Database,
}

/// The secrets that a config names.
struct Secrets {
    proxy: Option<SecretString>,
    projects: Vec<Outside>,
}

/// Checks a config against the world.
fn check(config: &Config, source: &Source, watch: bool) -> Result<Secrets> {
    let proxy = if watch { access::proxy_secret(config, source)? } else { None };
    let mut projects = Vec::new();
    for (index, project) in config.projects.iter().enumerate() {
        setups::check_corpora(source, index, project)?;
        projects.push(Outside::new(source, index, project, watch)?);
    }
    Ok(Secrets { proxy, projects })
}

async fn assemble(
    database: &Database,
    mirrors: &Path,
    config: Config,
    source: Source,
    secrets: Secrets,
) -> Result<App> {
    let mut projects = Vec::new();
    for (index, (project, secret)) in config.projects.iter().zip(secrets.projects).enumerate() {
        let id = store::projects::register(&mut *database.pool.acquire().await?, &project.name).await?;
        projects.push(Arc::new(Project::new(id, index, project.clone(), mirrors.join(&project.name), secret)));
    }
    let (states, catalogs, work, gangways, passes, metrics, dismissing) = Default::default();
    let (pool, proxy_secret) = (database.pool.clone(), secrets.proxy);
    Ok(App {
        pool,
        config,
        source,
        proxy_secret,
        projects,
        states,
        catalogs,
        work,
        gangways,
        passes,
        metrics,
        dismissing,
    })
}

/// Starts all that a watching server does in the background.
async fn launch(app: &Arc<App>, tasks: &mut JoinSet<()>) {
    watch::start(app, tasks).await;
    forge::start(app, tasks);
    for project in &app.projects {
        app.spawn(tasks, project, Duty::Planning, schedule::keep_planning);
        app.spawn(tasks, project, Duty::Coverage, coverage::keep_counting);
    }
    let own = app.clone();
    app.metrics.supervisor.spawn(tasks, Duty::Retention, move || retention::keep_sweeping(own.clone()));
}

impl Server {
    /// Checks the config against the world, opens the database and starts serving.
    pub async fn start(options: Options) -> Result<Self> {
        let Options { config, source, data, database_url, listen, watch } = options;
        let listener =
            tokio::net::TcpListener::bind(listen).await.with_context(|| format!("can't listen on {listen}"))?;
        let secrets = check(&config, &source, watch)?;
        let database = Database::own(&data, database_url.as_deref()).await?;
        let (mut supervisor, mut tasks) = (JoinSet::new(), JoinSet::new());
        let mirrors = data.canonicalize()?.join("mirrors");
        opwatch_git::clear_stale_locks(&mirrors)?;
        let app = Arc::new(assemble(&database, &mirrors, config, source, secrets).await?);
        database.supervise(&app.metrics.supervisor, &mut supervisor);
        if watch {
            watch::check(&app).await?;
            launch(&app, &mut tasks).await;
        }
        store::jobs::revive_leases(&mut *app.db().await?).await?;
        let address = listener.local_addr()?;
        Ok(Self { front: Front::open(listener, app.clone()), app, address, mirrors, tasks, supervisor, database })
    }

    /// Goes on under a config that was just read. If that failed or the config is wrong, nothing changes.
    pub async fn reload(&mut self, read: Result<(Config, Source)>) -> Result<()> {
        let successor = async {
            let (config, source) = read?;
            let secrets = tokio::task::block_in_place(|| check(&config, &source, true))?;
            let app = assemble(&self.database, &self.mirrors, config, source, secrets).await?;
            watch::check(&app).await?;
            anyhow::Ok(App { passes: self.app.passes.clone(), metrics: self.app.metrics.clone(), ..app })
        };
        let successor = successor.await;
        self.app.metrics.reload_failed.set(successor.is_err().into());
        self.app = Arc::new(successor?);
        self.tasks.shutdown().await;
        self.front.switch(self.app.clone());
        // The old config's last plan may have been made since the projects were registered.
        for project in &self.app.projects {
            let _ = async { store::projects::touch(&mut *self.app.db().await?, project.id).await }.await;
        }
        launch(&self.app, &mut self.tasks).await;
        Ok(())
    }

    /// Starts bisecting one range of a project that is not being watched, or only testing its good
    /// end, for a worker that declares `environment`.
    pub async fn bisect(
        &mut self,
        project: &Arc<Project>,
        request: &RangeRequest,
        good_only: bool,
        environment: &str,
    ) -> Result<store::projects::Range> {
        let mut range = ranges::prepare(&self.app, project, request, true).await?;
        if good_only {
            range.bad = range.good;
        }
        store::projects::adopt_environment(&mut *self.app.db().await?, project.id, environment, true).await?;
        *locked(&project.only_range) = Some(range.clone());
        setups::Snapshots::default().refresh(&self.app, project).await?;
        let mut transaction = self.app.pool.begin().await?;
        store::jobs::hurry(&mut transaction, project.id, None).await?;
        project.commit(transaction).await?;
        actions::retry_unable(&self.app, project, true).await?;
        self.app.spawn(&mut self.tasks, project, Duty::Planning, schedule::keep_planning);
        Ok(range)
    }

    /// Gives the requests in hand `grace` to finish, then stops, with our own database.
    pub async fn stop(mut self, grace: Duration) {
        self.app.dismiss_workers();
        self.front.drain(grace).await;
        self.supervisor.abort_all();
        let _ = tokio::time::timeout(Duration::from_secs(5), self.tasks.shutdown()).await;
        self.database.close().await;
    }
}
