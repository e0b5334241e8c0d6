//! `opwatch worker`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use opwatch_worker::{Options, Stop};

use crate::support::client::DEFAULT_URL;
use crate::support::worker_flags::{Flags, default_name};

#[derive(clap::Args)]
pub struct Args {
    /// The server's URL
    #[arg(long, env = "OPWATCH_SERVER", default_value = DEFAULT_URL)]
    server: String,
    /// A token with the scope `worker`
    #[arg(long, env = "OPWATCH_TOKEN", hide_env_values = true)]
    token: String,
    /// Where mirrors, builds and caches are kept
    #[arg(long, default_value = "opwatch-worker")]
    data: PathBuf,
    /// A name that no other worker has [default: made from the host name and the data folder]
    #[arg(long)]
    name: Option<String>,
    /// How long its jobs get to finish after SIGTERM, before they are handed back
    #[arg(long, default_value_t = 25, value_name = "SECONDS")]
    grace: u64,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args, stop: &Stop) -> Result<()> {
    let name = args.name.map_or_else(|| default_name(&args.data), Ok)?;
    tracing::info!("worker {name} is asking {} for work", opwatch_git::without_credentials(&args.server));
    let options = args.flags.options(args.server, args.token, name, args.data);
    opwatch_worker::run(Options { grace: Duration::from_secs(args.grace), ..options }, stop)
}
