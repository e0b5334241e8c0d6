//! Moving the embedded database to the newest installed PostgreSQL, within its data folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::database::lock_data;
use super::postgres::Cluster;
use super::{backup, postgres};

pub struct Upgrade {
    pub from: u32,
    pub to: u32,
    /// Where the old cluster now is. `None` if no newer PostgreSQL is installed.
    pub old: Option<PathBuf>,
}

/// Copies the database into a new cluster, which takes the old one's place only once it is whole.
pub async fn upgrade(data: &Path) -> Result<Upgrade> {
    let missing = || format!("there is no embedded database in {}; give the server's --data", data.display());
    let dir = data.join("postgres").canonicalize().with_context(missing)?;
    let _lock = lock_data(data)?.with_context(|| format!("another opwatch is using {}; stop it", data.display()))?;
    postgres::finish_replacing(&dir)?;
    let (from, to) = (postgres::made_by(&dir).with_context(missing)?, postgres::find_binaries(None)?.0);
    if to <= from {
        return postgres::find_binaries(Some(from)).map(|_| Upgrade { from, to: from, old: None });
    }
    let old = postgres::retired(&dir, from);
    ensure!(!old.exists(), "{} is in the way; move it, or delete it", old.display());

    let scratch = tempfile::Builder::new().prefix("upgrade-").tempdir_in(dir.parent().with_context(missing)?)?;
    let (dump, own) = (scratch.path().join("dump"), dir.clone());
    let copy = async {
        let running = tokio::task::spawn_blocking(move || Cluster::start(&own)).await??;
        backup::backup(data, None, &dump).await?;
        drop(running);
        backup::restore(scratch.path(), None, &dump).await
    };
    let to = copy.await.context("the database is left as it was")?;
    postgres::replace(&dir, &scratch.path().join("postgres"))?;
    Ok(Upgrade { from, to, old: Some(old) })
}
