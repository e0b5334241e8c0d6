//! `opwatch backup`, `opwatch restore` and `opwatch upgrade-database`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use opwatch_server::{Upgrade, backup};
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

pub async fn upgrade(storage: Storage, stop: &Stop) -> Result<()> {
    ensure!(storage.url().is_none(), "this upgrades only the embedded database, and DATABASE_URL names another");
    let Upgrade { from, to, old } =
        unless_stopped(stop, opwatch_server::upgrade(&storage.data)).await.context("interrupted")??;
    match old {
        Some(old) => println!(
            "Moved the database from PostgreSQL {from} to {to}. Delete {} once you are content with it.",
            old.display()
        ),
        None => println!("The database is on PostgreSQL {from}, and no newer one is installed."),
    }
    Ok(())
}
