//! One project of a running server.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use opwatch_git::Repo;
use opwatch_model::base::ids::ProjectId;
use opwatch_model::{Graph, config};
use tokio::sync::Notify;

use crate::error::Result;
use crate::integrations::clients::Integrations;
use crate::store;
use crate::store::Db;

pub struct Project {
    pub id: ProjectId,
    /// Its place in the config file.
    pub index: usize,
    pub config: config::Project,
    pub mirror_dir: PathBuf,
    pub(crate) integrations: Integrations,
    /// Asks for a fetch.
    pub(crate) fetch: Notify,
    /// Asks for a new plan.
    pub(crate) replan: Notify,
    /// Says that a request has changed.
    pub(crate) requested: Notify,
    /// Held while fetching into the mirror.
    pub(crate) fetching: tokio::sync::Mutex<()>,
    /// Set when the server exists only to bisect one range.
    pub(crate) only_range: Mutex<Option<store::projects::Range>>,
    graph: tokio::sync::Mutex<Arc<Graph>>,
}

impl Project {
    pub(crate) fn new(
        id: ProjectId,
        index: usize,
        config: config::Project,
        mirror_dir: PathBuf,
        integrations: Integrations,
    ) -> Self {
        let (fetch, replan, requested, fetching, only_range, graph) = Default::default();
        Self { id, index, config, mirror_dir, integrations, fetch, replan, requested, fetching, only_range, graph }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn mirror(&self) -> Repo {
        Repo::open(&self.mirror_dir)
    }

    /// Runs git commands on the mirror, off the async threads.
    pub async fn git<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repo) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mirror = self.mirror();
        Ok(tokio::task::spawn_blocking(move || work(&mirror)).await??)
    }

    /// The graph of every commit stored so far.
    pub async fn graph(&self, db: &mut Db) -> Result<Arc<Graph>> {
        let mut graph = self.graph.lock().await;
        loop {
            let more = store::commits::parents_from(db, self.id, graph.len()).await?;
            if more.is_empty() {
                return Ok(graph.clone());
            }
            for parents in more {
                Arc::make_mut(&mut graph).push(&parents);
            }
        }
    }

    /// Commits a transaction that changed what a plan depends on, and asks for a new plan.
    pub(crate) async fn commit(&self, mut transaction: sqlx::Transaction<'_, sqlx::Postgres>) -> Result<()> {
        store::projects::touch(&mut transaction, self.id).await?;
        transaction.commit().await?;
        self.replan.notify_one();
        Ok(())
    }
}
