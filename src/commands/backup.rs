//! `opwatch backup` and `opwatch restore`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use opwatch_server::backup;
use opwatch_worker::Stop;

use super::serve::Storage;
use crate::support::local::unless_stopped;

#[derive(clap::Args)]
pub struct Args {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    storage: Storage,
}

pub async fn backup(Args { file, storage }: Args, stop: &Stop) -> Result<()> {
    unless_stopped(stop, backup::backup(&storage.data, storage.url(), &file)).await.context("interrupted")??;
    println!("Wrote {}, {}.", file.display(), indicatif::DecimalBytes(file.metadata()?.len()));
    Ok(())
}

pub async fn restore(Args { file, storage }: Args, stop: &Stop) -> Result<()> {
    let restored = unless_stopped(stop, backup::restore(&storage.data, storage.url(), &file)).await;
    let major = restored.context("interrupted; restore again into a new --data folder or a new database")??;
    println!("Restored {} into PostgreSQL {major}.", file.display());
    Ok(())
}
