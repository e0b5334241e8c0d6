//! A gate, as its page and the API give it.

use chrono::{DateTime, Utc};
use opwatch_model::findings::gate::Judgement;
use serde::Serialize;

use super::Reader;
use crate::error::{Error, Result};
use crate::store;

#[derive(Serialize, utoipa::ToSchema)]
pub struct GateView {
    pub id: i64,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Who marked broken cases as intended.
    pub accepted_by: Option<String>,
    pub created_at: DateTime<Utc>,
}

pub async fn view(reader: &mut Reader<'_>, id: i64) -> Result<GateView> {
    let gate = store::gates::get(&mut reader.db, reader.project.id, id).await?;
    let gate = gate.ok_or_else(|| Error::not_found(format!("There is no gate {id}.")))?;
    Ok(GateView { id, judgement: gate.judgement, accepted_by: gate.accepted_by, created_at: gate.created_at })
}
