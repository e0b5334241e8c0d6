//! Opening the database: the one that `DATABASE_URL` names, or our own under the data folder.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, PgPool};

use super::postgres;
use super::postgres::Cluster;
use crate::store::old_inquiries;

pub struct Database {
    pub(crate) pool: PgPool,
    cluster: Option<Arc<Mutex<Cluster>>>,
    _data_lock: Option<File>,
}

pub(crate) fn lock_data(data: &Path) -> Result<Option<File>> {
    std::fs::create_dir_all(data).with_context(|| format!("can't create the data folder {}", data.display()))?;
    let lock = File::create(data.join("lock")).with_context(|| format!("can't write in {}", data.display()))?;
    Ok(lock.try_lock().is_ok().then_some(lock))
}

pub(crate) fn parse(url: &str) -> Result<PgConnectOptions> {
    url.parse().context("DATABASE_URL is not a PostgreSQL URL")
}

impl Database {
    /// Takes the data folder for this process alone, and brings the schema up to date.
    pub async fn own(data: &Path, url: Option<&str>) -> Result<Self> {
        let lock = lock_data(data)?.with_context(|| format!("another opwatch is using {}", data.display()))?;
        if let Some(url) = url {
            return Self::connect(parse(url)?, None, Some(lock)).await;
        }
        let dir = data.canonicalize()?.join("postgres");
        let cluster = tokio::task::spawn_blocking(move || Cluster::start(&dir)).await??;
        Self::connect(cluster.options(), Some(cluster), Some(lock)).await
    }

    /// Reaches the database whether or not a server is running on it.
    pub async fn visit(data: &Path, url: Option<&str>) -> Result<Self> {
        if let Some(url) = url {
            return Self::connect(parse(url)?, None, None).await;
        }
        if lock_data(data)?.is_some() {
            return Self::own(data, None).await;
        }
        let options = postgres::attach(&data.join("postgres"));
        Self::connect(options.context("the opwatch that uses this data folder has no database of its own running; set DATABASE_URL as it does")?, None, None).await
    }

    async fn connect(options: PgConnectOptions, cluster: Option<Cluster>, lock: Option<File>) -> Result<Self> {
        let options = options.disable_statement_logging();
        let mut first = options.connect().await.context("can't connect to the database")?;
        crate::store::schema::MIGRATIONS
            .run(&mut first)
            .await
            .context("can't bring the database's schema up to date")?;
        let mut transaction = sqlx::Connection::begin(&mut first).await?;
        if old_inquiries::remain(&mut transaction).await? {
            old_inquiries::convert(&mut transaction).await.context("can't move the inquiries to their suites")?;
        }
        transaction.commit().await?;
        sqlx::Connection::close(first).await?;
        let pool = PgPoolOptions::new()
            .max_connections(20)
            .acquire_timeout(Duration::from_secs(20))
            // A connection would keep room for the largest snapshot that it ever carried.
            .after_release(|db, _| {
                sqlx::Connection::shrink_buffers(db);
                Box::pin(async { Ok(true) })
            })
            .connect_lazy_with(options);
        let cluster = cluster.map(|cluster| Arc::new(Mutex::new(cluster)));
        Ok(Self { pool, cluster, _data_lock: lock })
    }

    /// Our own cluster, if there is one, for as long as this lasts.
    pub(crate) fn cluster(&self) -> Option<Weak<Mutex<Cluster>>> {
        self.cluster.as_ref().map(Arc::downgrade)
    }

    pub async fn close(self) {
        let _ = tokio::time::timeout(Duration::from_secs(3), self.pool.close()).await;
    }
}
