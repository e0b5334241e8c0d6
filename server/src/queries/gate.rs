//! A gate, as its page and the API give it.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::GateId;
use opwatch_model::findings::gate::Verdict;
use serde::Serialize;

use super::Reader;
use crate::error::{Error, Result};
use crate::store;
use crate::store::acceptances::{Acceptance, Subject};

#[derive(Serialize, utoipa::ToSchema)]
pub struct GateView {
    pub id: GateId,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Who last accepted new answers.
    pub accepted_by: Option<String>,
    /// Those that were given here, newest first.
    pub acceptances: Vec<Acceptance>,
    pub created_at: DateTime<Utc>,
}

pub async fn view(reader: &mut Reader<'_>, id: GateId) -> Result<GateView> {
    let gate = store::gates::get(&mut reader.db, reader.project.id, id).await?;
    let gate = gate.ok_or_else(|| Error::not_found(format!("There is no gate {id}.")))?;
    let acceptances = super::acceptances::of(reader, Subject::Gate(id)).await?;
    Ok(GateView { id, acceptances, verdict: gate.verdict, accepted_by: gate.accepted_by, created_at: gate.created_at })
}
