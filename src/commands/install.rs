//! `opwatch install`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

#[derive(clap::Subcommand)]
pub enum What {
    /// Slang and a software Vulkan device, for format `offload`. It needs micromamba, mamba or conda
    Offload {
        /// Where they go. `check` looks in the default, or in $OPWATCH_OFFLOAD [default: ~/.local/share/opwatch/offload]
        #[arg(long, env = "OPWATCH_OFFLOAD", value_name = "DIR")]
        prefix: Option<PathBuf>,
    },
}

pub fn run(What::Offload { prefix }: What) -> Result<()> {
    let data = std::env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let prefix =
        prefix.or(data.map(|data| data.join("opwatch/offload"))).context("there is no home folder; give --prefix")?;
    let status = Command::new("sh")
        .args(["-c", opwatch_corpus::INSTALL_OFFLOAD, "opwatch install offload"])
        .arg(std::path::absolute(prefix)?)
        .status()?;
    ensure!(status.success(), "the installation failed");
    Ok(())
}
