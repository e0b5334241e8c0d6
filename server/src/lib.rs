//! The opwatch server: storage, scheduling, the API and the pages.

mod actions;
mod app;
mod catalog;
mod database;
mod gates;
mod ingest;
mod mirror;
mod postgres;
mod ranges;
mod schedule;
mod setups;
pub mod store;
pub mod views;
mod watch;
mod web;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use opwatch_model::config::{Config, Source};
use tokio::task::JoinSet;

pub use self::app::{App, Project};
pub use self::database::Database;
pub use self::ranges::{RangeError, RangeRequest};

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
    database: Database,
    tasks: JoinSet<()>,
}

impl Server {
    /// Checks the config against the world, opens the database and starts serving.
    pub async fn start(options: Options) -> Result<Self> {
        let Options { config, source, data, database_url, listen, watch } = options;
        let listener =
            tokio::net::TcpListener::bind(listen).await.with_context(|| format!("can't listen on {listen}"))?;
        let mut secrets = Vec::new();
        for (index, project) in config.projects.iter().enumerate() {
            setups::check_corpora(&source, index, project)?;
            secrets.push(if watch { web::hooks::secret(&source, index, project)? } else { None });
        }

        let database = Database::own(&data, database_url.as_deref()).await?;
        let (mirrors, mut projects) = (data.canonicalize()?.join("mirrors"), Vec::new());
        for (index, (project, secret)) in config.projects.iter().zip(secrets).enumerate() {
            let id = store::projects::register(&mut *database.pool.acquire().await?, &project.name).await?;
            projects.push(Arc::new(Project::new(id, index, project.clone(), mirrors.join(&project.name), secret)));
        }
        let (states, catalogs, work, passes, dismissing) = Default::default();
        let app = Arc::new(App {
            pool: database.pool.clone(),
            config,
            source,
            projects,
            states,
            catalogs,
            work,
            gangways: Default::default(),
            passes,
            dismissing,
        });
        let mut server = Self { app: app.clone(), address: listener.local_addr()?, database, tasks: JoinSet::new() };
        server.tasks.spawn(server.database.supervise());
        if watch {
            watch::start(&app, &mut server.tasks).await?;
            for project in &app.projects {
                server.tasks.spawn(schedule::keep_planning(app.clone(), project.clone()));
            }
        }
        let serving = axum::serve(
            axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true))),
            web::router(app).into_make_service_with_connect_info::<SocketAddr>(),
        );
        server.tasks.spawn(async move {
            if let Err(error) = serving.await {
                tracing::error!("the web server stopped: {error}");
            }
        });
        Ok(server)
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
        self.tasks.spawn(schedule::keep_planning(self.app.clone(), project.clone()));
        Ok(range)
    }

    /// Stops serving, and stops our own database.
    pub async fn stop(mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(5), self.tasks.shutdown()).await;
        self.database.close().await;
    }
}
