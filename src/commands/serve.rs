//! `opwatch up` and `opwatch server`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwatch_model::config::{Config, Source};
use opwatch_model::protocol::Scope;
use opwatch_server::commands::tokens::Grant;
use opwatch_server::{Options, Server};
use opwatch_worker::Stop;
use tokio::signal::unix::{SignalKind, signal};

use crate::support::client::DEFAULT_ADDRESS;
use crate::support::local::LocalWorker;
use crate::support::worker_flags::Flags;
use crate::support::{config, local};

/// The seconds that requests in hand get to finish.
pub const GRACE: u64 = 10;

/// Where a server keeps what it knows.
#[derive(clap::Args)]
pub struct Storage {
    /// Where the database, mirrors and builds are kept
    #[arg(long, default_value = "opwatch-data", global = true)]
    pub data: PathBuf,
    /// A PostgreSQL database to use, in place of one under --data
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, global = true)]
    pub database_url: Option<String>,
}

impl Storage {
    pub fn url(&self) -> Option<&str> {
        self.database_url.as_deref().filter(|url| !url.is_empty())
    }
}

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The config file
    #[arg(long, default_value = "opwatch.toml")]
    pub config: PathBuf,
    #[command(flatten)]
    pub storage: Storage,
    /// The address to serve on
    #[arg(long, default_value = DEFAULT_ADDRESS, value_parser = address, value_name = "ADDR")]
    pub listen: SocketAddr,
    /// How long it goes on serving after SIGTERM, with /readyz failing
    #[arg(long, default_value_t = 0, value_name = "SECONDS")]
    pub linger: u64,
    /// How long the requests in hand then get to finish
    #[arg(long, default_value_t = GRACE, value_name = "SECONDS")]
    pub grace: u64,
}

pub fn address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs().ok().and_then(|mut all| all.next()).context("expected HOST:PORT")
}

#[derive(clap::Args)]
pub struct UpArgs {
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub worker: Flags,
}

pub async fn server(args: ServerArgs, stop: &Stop) -> Result<()> {
    serve(args, None, stop).await
}

pub async fn up(args: UpArgs, stop: &Stop) -> Result<()> {
    serve(args.server, Some(args.worker), stop).await
}

fn load(file: &Path, with_worker: bool) -> Result<(Config, Source)> {
    let (config, source) = config::load(file)?;
    for (index, project) in config.projects.iter().enumerate().filter(|_| with_worker) {
        local::check_machine(&source, index, project)?;
    }
    Ok((config, source))
}

async fn serve(args: ServerArgs, worker: Option<Flags>, stop: &Stop) -> Result<()> {
    // A server frees megabytes at a time, which by default are kept for some seconds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 25);
    let mut hangups = signal(SignalKind::hangup())?;
    let (config, source) = load(&args.config, worker.is_some())?;
    let (public_url, data) = (config.public_url.clone(), args.storage.data.clone());
    let database_url = args.storage.url().map(str::to_owned);
    let mut server =
        Server::start(Options { config, source, data: data.clone(), database_url, listen: args.listen, watch: true })
            .await?;
    let local = local::url(server.address);
    let url = public_url.as_deref().map_or(&*local, |url| url.trim_end_matches('/'));
    println!("opwatch is at {url}/");
    if url != local {
        println!("It listens on {local}/");
    }
    let worker = worker.map(|flags| LocalWorker::start(&server, &data, &flags, None)).transpose()?;
    if worker.is_some() {
        let own_token =
            server.app.issue_process_token(Grant { name: "operator".into(), scope: Scope::Triage, project: None })?;
        println!("Sign in with {url}/sign-in?token={own_token}");
    }
    while !stop.requested() && !worker.as_ref().is_some_and(LocalWorker::has_ended) {
        if tokio::time::timeout(Duration::from_millis(50), hangups.recv()).await.is_ok() {
            match local::unless_stopped(stop, server.reload(load(&args.config, worker.is_some()))).await {
                Some(Ok(())) => tracing::info!(file = %args.config.display(), "reloaded the config"),
                Some(Err(error)) => tracing::error!("the config was not reloaded, and the old one stays: {error:#}"),
                None => {}
            }
        }
    }
    let ended = match worker {
        Some(worker) => worker.stop(&server).await,
        None => Ok(()),
    };
    server.app.stop_leasing();
    let stopping = Instant::now();
    while stopping.elapsed().as_secs() < args.linger && !stop.insisted() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    server.stop(Duration::from_secs(args.grace)).await;
    ended
}
