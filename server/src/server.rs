//! Starting, reloading and stopping a server.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use opwatch_model::config::{Config, Source};
use secrecy::SecretString;
use tokio::task::JoinSet;

use crate::commands::{checkup, jobs};
use crate::context::app::App;
use crate::context::project::Project;
use crate::db::database::Database;
use crate::integrations::access;
use crate::integrations::clients::Integrations;
use crate::integrations::identity::Provider;
use crate::repo::ranges;
use crate::repo::ranges::RangeRequest;
use crate::scheduler::snapshots::Snapshots;
use crate::sync::locked;
use crate::tasks::fetching;
use crate::web::Listener;
use crate::{store, tasks};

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
    listener: Listener,
    /// Those of `app`. A reload ends them.
    tasks: JoinSet<()>,
    supervisor: JoinSet<()>,
    database: Database,
}

/// The secrets that a config names.
pub(crate) struct Secrets {
    proxy: Option<SecretString>,
    provider: Option<Provider>,
    projects: Vec<Integrations>,
}

/// Checks a config against the world.
pub(crate) fn check(config: &Config, source: &Source, watch: bool) -> Result<Secrets> {
    let proxy = if watch { access::proxy_secret(config, source)? } else { None };
    let provider = if watch { Provider::new(config, source)? } else { None };
    let mut projects = Vec::new();
    for (index, project) in config.projects.iter().enumerate() {
        checkup::check_corpora(source, index, project)?;
        projects.push(Integrations::new(source, index, project, watch)?);
    }
    Ok(Secrets { proxy, provider, projects })
}

pub(crate) async fn assemble(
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
    let (states, catalogs, pager, work, permits, process_tokens, metrics, stopping) = Default::default();
    let (pool, proxy_secret) = (database.pool.clone(), secrets.proxy);
    Ok(App {
        pool,
        config,
        source,
        proxy_secret,
        provider: secrets.provider.map(Arc::new),
        projects,
        live_logs: Arc::default(),
        states,
        catalogs,
        pager,
        work,
        heard_from_workers: Default::default(),
        permits,
        process_tokens,
        metrics,
        stopping,
    })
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
        tasks::supervise_database(&app, &database, &mut supervisor);
        if watch {
            fetching::check(&app).await?;
            tasks::start(&app, &mut tasks).await;
        }
        let address = listener.local_addr()?;
        Ok(Self { listener: Listener::open(listener, app.clone()), app, address, mirrors, tasks, supervisor, database })
    }

    /// Goes on under a config that was just read. If that failed or the config is wrong, nothing changes.
    pub async fn reload(&mut self, read: Result<(Config, Source)>) -> Result<()> {
        let successor = async {
            let (config, source) = read?;
            let secrets = tokio::task::block_in_place(|| check(&config, &source, true))?;
            let app = assemble(&self.database, &self.mirrors, config, source, secrets).await?;
            fetching::check(&app).await?;
            anyhow::Ok(App {
                process_tokens: self.app.process_tokens.clone(),
                live_logs: self.app.live_logs.clone(),
                pager: self.app.pager.clone(),
                metrics: self.app.metrics.clone(),
                ..app
            })
        };
        let successor = successor.await;
        self.app.metrics.reload_failed.set(successor.is_err().into());
        self.app = Arc::new(successor?);
        self.tasks.shutdown().await;
        self.listener.switch(self.app.clone());
        // The old config's last plan may have been made since the projects were registered.
        for project in &self.app.projects {
            let _ = async { store::projects::touch(&mut *self.app.db().await?, project.id).await }.await;
        }
        tasks::start(&self.app, &mut self.tasks).await;
        Ok(())
    }

    /// Starts bisecting one range of a project that is not being watched, for a worker that declares `environment`.
    pub async fn bisect(
        &mut self,
        project: &Arc<Project>,
        request: &RangeRequest,
        environment: &str,
    ) -> Result<store::projects::Range> {
        let range = ranges::prepare(&self.app, project, request, true).await?;
        store::projects::adopt_environment(&mut *self.app.db().await?, project.id, environment, true).await?;
        *locked(&project.only_range) = Some(range.clone());
        Snapshots::default().refresh(&self.app, project).await?;
        let mut transaction = self.app.pool.begin().await?;
        store::jobs::clear_delay(&mut transaction, project.id, None).await?;
        project.commit(transaction).await?;
        jobs::retry_unable(&self.app, project, true).await?;
        tasks::start_planning(&self.app, project, &mut self.tasks);
        Ok(range)
    }

    /// Gives the requests in hand `grace` to finish, then stops, with our own database.
    pub async fn stop(mut self, grace: Duration) {
        self.app.stop_leasing();
        self.listener.drain(grace).await;
        self.supervisor.abort_all();
        let _ = tokio::time::timeout(Duration::from_secs(5), self.tasks.shutdown()).await;
        self.database.close().await;
    }
}
