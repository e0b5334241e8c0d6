//! Trying a delivery again.

use opwatch_model::base::ids::DeliveryId;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result};
use crate::store::deliveries;

/// Tries a delivery again, as soon as its account may send.
pub async fn retry(app: &App, project: &Project, id: DeliveryId) -> Result<()> {
    let found = deliveries::retry(&mut *app.db().await?, project.id, id).await?;
    crate::error::ensure!(found, Error::not_found(format!("No delivery {id} is waiting or has failed.")));
    Ok(())
}
