//! Storing what an errand brought back.

use anyhow::Result;
use opwatch_model::wire::{Ending, Entry, Errand, Report};

use crate::store::jobs::Leased;
use crate::store::{self, Db};

pub async fn take(db: &mut Db, job: &Leased, errand: &Errand, report: &mut Report, entries: Vec<Entry>) -> Result<()> {
    // That an errand had a clean build says nothing of the build that gave the commit's outcomes.
    report.clean = false;
    let Errand::Inventory { command, .. } = errand;
    if report.ending != Ending::Done {
        return store::coverage::save_fault(db, job.project_id, command, &report.reason).await;
    }
    for entry in entries {
        if let Entry::Inventory(inventory) = entry {
            store::coverage::save_inventory(db, job.project_id, command, &inventory).await?;
        }
    }
    Ok(())
}
