//! A worker inside the server's own process.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use anyhow::Result;
use opwatch_model::config::{Project, Sandbox, Source};
use opwatch_model::protocol::Scope;
use opwatch_server::Server;
use opwatch_server::commands::tokens::Grant;
use opwatch_worker::Stop;

use super::worker_flags::{Flags, default_name};

/// The server's URL, as this machine reaches it.
pub fn url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

/// Checks that this machine can run a project's jobs.
pub fn check_machine(source: &Source, index: usize, project: &Project) -> Result<()> {
    if project.sandbox != Some(Sandbox::None) {
        opwatch_worker::check_bubblewrap()?;
    }
    match project.mounts.iter().find(|mount| !mount.exists()) {
        Some(mount) => {
            Err(source.error(index, None, "mounts", format!("the mount {} does not exist", mount.display())).into())
        }
        None => Ok(()),
    }
}

pub struct LocalWorker {
    stop: Stop,
    thread: tokio::task::JoinHandle<Result<()>>,
    pub builds: Arc<AtomicU32>,
}

impl LocalWorker {
    /// It uses HTTP like any other worker, with a token that is never stored.
    pub fn start(server: &Server, data: &Path, flags: &Flags, project: Option<String>) -> Result<Self> {
        let token =
            server.app.issue_process_token(Grant { name: "local worker".into(), scope: Scope::Worker, project })?;
        let dir = data.join("worker");
        let mut options = flags.options(url(server.address), token, default_name(&dir)?, dir);
        options.hidden = vec![data.join("mirrors"), data.join("postgres")];
        let (stop, builds) = (Stop::default(), options.builds.clone());
        let own_stop = stop.clone();
        Ok(Self { stop, builds, thread: tokio::task::spawn_blocking(move || opwatch_worker::run(options, &own_stop)) })
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Hands its jobs back, and says why it ended if it did so by itself.
    pub async fn stop(self, server: &Server) -> Result<()> {
        self.stop.request();
        server.app.stop_leasing();
        self.thread.await?
    }
}

/// Runs `work`, unless a stop is requested first.
pub async fn unless_stopped<T>(stop: &Stop, work: impl Future<Output = T>) -> Option<T> {
    let stopped = async {
        while !stop.requested() {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        result = work => Some(result),
        () = stopped => None,
    }
}
