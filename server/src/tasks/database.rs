//! Restarting our own PostgreSQL cluster whenever it dies.

use std::sync::{Mutex, Weak};
use std::time::Duration;

use crate::context::supervisor::idle;
use crate::db::postgres::Cluster;
use crate::sync::locked;

pub async fn keep_alive(cluster: Weak<Mutex<Cluster>>) {
    loop {
        idle(tokio::time::sleep(Duration::from_millis(500))).await;
        let Some(cluster) = cluster.upgrade() else { continue };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || locked(&cluster).keep_alive()).await {
            tracing::error!("{error:#}");
        }
    }
}
