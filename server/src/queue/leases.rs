//! Handing jobs to the workers that ask for one.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use opwatch_model::protocol::{Hello, Job};

use super::describe::describe;
use super::lost_leases;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::store;

/// How long a request for a job waits for one to appear.
const LEASE_WAIT: Duration = Duration::from_secs(1);

/// Notes that a worker is there. `only` is the one project that its token allows, if so limited.
pub async fn greet(app: &App, projects: &[&Arc<Project>], hello: &Hello, only: Option<&str>) -> Result<()> {
    let _permit = app.permits.leases.acquire().await?;
    let mut db = app.db().await?;
    let arrived = store::workers::greet(&mut db, hello, only).await?;
    lost_leases::recover(app, &mut db, hello).await?;
    for project in projects {
        if store::projects::adopt_environment(&mut db, project.id, &hello.environment, false).await? {
            project.fetch.notify_one();
        }
        if arrived {
            store::projects::touch(&mut db, project.id).await?;
            project.replan.notify_one();
        }
    }
    Ok(())
}

/// Leases a job of one of the projects under `name`, waiting a moment if there is none.
pub async fn wait_for_job(app: &App, projects: &[&Arc<Project>], hello: &Hello, name: &str) -> Result<Option<Job>> {
    let ids: Vec<_> = projects.iter().map(|project| project.id).collect();
    let deadline = tokio::time::Instant::now() + LEASE_WAIT;
    loop {
        let more_work = app.work.notified();
        if app.stopping.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let permit = app.permits.leases.acquire().await?;
        let mut transaction = app.pool.begin().await?;
        if let Some(leased) = store::jobs::lease(&mut transaction, &ids, hello, name).await? {
            let job = describe(app, &mut transaction, &leased).await?;
            store::jobs::mark_served(&mut transaction, leased.project_id).await?;
            transaction.commit().await?;
            return Ok(Some(job));
        }
        transaction.rollback().await?;
        drop(permit);
        if tokio::time::timeout_at(deadline, more_work).await.is_err() {
            return Ok(None);
        }
    }
}
