//! Jobs whose worker vanished.

use std::time::{Duration, Instant};

use opwatch_model::protocol::Hello;

use crate::context::app::App;
use crate::error::Result;
use crate::ingest::runs;
use crate::store::{self, Db};

/// A job that has lost this many workers is taken to be what kills them. Workers also die by
/// chance, so it is not lower.
const MOST_LOST_LEASES: i32 = 8;

/// Live workers are heard from more often than this.
const SILENCE: Duration = Duration::from_secs(10);

/// Notes that a worker has got through. If none has for a while, the server or its database was
/// probably down, and the leases that ran out meanwhile get a moment to be renewed.
pub async fn note_contact(app: &App, db: &mut Db) -> Result<()> {
    let mut heard = app.heard_from_workers.lock().await;
    if heard.is_none_or(|at| at.elapsed() > SILENCE) {
        store::jobs::revive_leases(db).await?;
    }
    *heard = Some(Instant::now());
    Ok(())
}

/// Puts back the jobs whose leases ran out, or that an earlier instance of this worker held.
pub async fn recover(app: &App, db: &mut Db, hello: &Hello) -> Result<()> {
    note_contact(app, db).await?;
    for lease in store::jobs::lost(db, hello).await? {
        let mut transaction = sqlx::Connection::begin(&mut *db).await?;
        let Some(loss) = store::jobs::count_lost_lease(&mut transaction, &lease, hello).await? else { continue };
        let (job, lost_leases, worker) = (loss.id, loss.lost_leases, loss.worker.as_deref());
        if lost_leases < MOST_LOST_LEASES {
            tracing::warn!(%job, lost_leases, worker, "a job's worker was lost, so it goes back to the queue");
            store::jobs::release(&mut transaction, &lease, Some("its worker was lost")).await?;
        } else if let Some(ended) = store::jobs::finish(&mut transaction, loss.project_id, job).await? {
            tracing::error!(%job, lost_leases, worker, "a job is given up, since it seems to kill its workers");
            let reason =
                format!("given up after its worker was lost {lost_leases} times; the job may be what kills them");
            runs::abandon(&mut transaction, &ended, reason).await?;
            store::projects::touch(&mut transaction, loss.project_id).await?;
        }
        transaction.commit().await?;
        app.live_logs.forget(&lease);
        app.metrics.leases_lost.inc();
    }
    Ok(())
}
