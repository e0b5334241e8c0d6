//! The flags of every command that runs a worker.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use opwatch_worker::Options;

/// The flags of every command that runs a worker.
#[derive(Clone, clap::Args)]
pub struct Flags {
    /// How many jobs run at once
    #[arg(long, short, default_value = "1")]
    pub jobs: NonZeroU32,
    /// The most that cached builds may take, in MiB
    #[arg(long, default_value_t = 20_480, value_name = "MIB")]
    pub cache_size: u64,
    /// Caches that go unused for this many days are removed
    #[arg(long, default_value = "30", value_name = "N")]
    pub cache_days: NonZeroU32,
    /// Your name for this kind of machine. Results under different names are never compared
    #[arg(long, env = "OPWATCH_ENVIRONMENT", default_value = "", hide_default_value = true)]
    pub environment: String,
    /// What this machine offers to the suites that ask for it, such as gpu
    #[arg(long = "label", env = "OPWATCH_LABELS", value_delimiter = ',', value_name = "LABEL")]
    pub labels: Vec<String>,
}

impl Flags {
    pub fn options(&self, server: String, token: String, name: String, dir: PathBuf) -> Options {
        let (slots, environment, cache_bytes) =
            (self.jobs.get(), self.environment.clone(), self.cache_size.saturating_mul(1 << 20));
        let labels = self.labels.clone();
        Options {
            server,
            token: token.into(),
            name,
            dir,
            hidden: Vec::new(),
            slots,
            environment,
            labels,
            cache_bytes,
            cache_age: Duration::from_secs(86_400) * self.cache_days.get(),
            grace: Duration::ZERO,
            builds: Default::default(),
        }
    }
}

/// A name that is the same after a restart, and differs between workers of one machine.
pub fn default_name(dir: &std::path::Path) -> Result<String> {
    let dir = std::path::absolute(dir).context("can't tell where the data folder is")?;
    Ok(format!(
        "{}-{}",
        opwatch_worker::hostname(),
        &opwatch_model::digest_hex([dir.as_os_str().as_encoded_bytes()])[..6]
    ))
}
