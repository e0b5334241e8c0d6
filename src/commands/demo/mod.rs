//! `opwatch demo`: `up` on Tiny, a small assembler whose history is generated on the spot.

mod corpus;
mod history;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, include_dir};
use opwatch_model::config::Sandbox;
use opwatch_worker::Stop;

use super::serve;
use super::serve::{ServerArgs, Storage, UpArgs};
use crate::support::client::DEFAULT_ADDRESS;
use crate::support::print;
use crate::support::worker_flags::Flags;

/// Tiny's sources, with none of their faults.
static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/demo/tiny");
const ISA: &str = include_str!("../../../demo/tiny/isa.txt");

#[derive(clap::Args)]
pub struct Args {
    /// Where the sample project and its results are kept [default: a temporary folder]
    #[arg(long)]
    data: Option<PathBuf>,
    /// The address to serve on [default: 127.0.0.1:7878, or a free port]
    #[arg(long, value_parser = serve::address, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// What builds and tools run inside
    #[arg(long, default_value = "bubblewrap", value_parser = print::one_of(Sandbox::ALL))]
    sandbox: Sandbox,
    #[command(flatten)]
    worker: Flags,
}

/// Writes the repository, the corpus and the config. Returns the config's path.
fn write_project(dir: &Path, sandbox: Sandbox) -> Result<PathBuf> {
    std::fs::create_dir_all(dir)?;
    history::write(&dir.join("tiny.git"))?;
    std::fs::write(dir.join("encodings.tsv"), corpus::encodings())?;
    std::fs::write(dir.join("results.tsv"), corpus::results())?;
    let config = dir.join("opwatch.toml");
    std::fs::write(&config, format!("sandbox = \"{sandbox}\"\n\n{}", include_str!("../../../demo/opwatch.toml")))?;
    Ok(config)
}

pub async fn run(args: Args, stop: &Stop) -> Result<()> {
    let temporary = tempfile::Builder::new().prefix("opwatch-demo-").tempdir()?;
    let data = std::path::absolute(args.data.as_deref().unwrap_or(temporary.path()))?;
    let config = write_project(&data.join("demo"), args.sandbox)?;
    let usual = serve::address(DEFAULT_ADDRESS)?;
    let listen =
        args.listen.unwrap_or_else(|| if TcpListener::bind(usual).is_ok() { usual } else { (usual.ip(), 0).into() });
    eprintln!(
        "Testing {} generated commits of a small assembler. Regressions appear as they are found; Ctrl-C stops.",
        history::COMMITS
    );
    let server =
        ServerArgs { config, storage: Storage { data, database_url: None }, listen, linger: 0, grace: serve::GRACE };
    serve::up(UpArgs { server, worker: args.worker }, stop).await
}
