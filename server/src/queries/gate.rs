//! A gate, as its page and the API give it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::GateId;
use opwatch_model::findings::gate::Verdict;
use opwatch_model::protocol::Corpus;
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
    /// The suites that take part, each with the commit that holds its files if the repository does.
    #[serde(skip)]
    pub suites: BTreeMap<String, Option<String>>,
    /// Those of them that have been run or queued at the commit.
    #[serde(skip)]
    pub logged: Vec<String>,
}

impl GateView {
    /// The commit that was run.
    pub fn tested(&self) -> &str {
        self.verdict.inherited_from.as_deref().or(self.verdict.commit.as_deref()).unwrap_or_default()
    }

    pub fn files_at(&self, suite: &str) -> Option<&str> {
        self.suites.get(suite)?.as_deref()
    }
}

pub async fn view(reader: &mut Reader<'_>, id: GateId) -> Result<GateView> {
    let gate = store::gates::get(&mut reader.db, reader.project.id, id).await?;
    let gate = gate.ok_or_else(|| Error::not_found(format!("There is no gate {id}.")))?;
    let acceptances = super::acceptances::of(reader, Subject::Gate(id)).await?;
    let (mut suites, mut logged) = (BTreeMap::new(), Vec::new());
    for setup in reader.current_setups() {
        let files_at = match &setup.spec.corpus {
            _ if setup.spec.suite.generate.is_some() => None,
            Corpus::Checkout { .. } => gate.verdict.commit.clone(),
            Corpus::Commit { commit, .. } => Some(commit.clone()),
            Corpus::Archive { .. } | Corpus::Table { .. } => None,
        };
        match super::logs::find(reader, gate.commits.tested, &setup.suite).await {
            Err(Error::NotFound { .. }) => {}
            found => logged.push(found.map(|_| setup.suite.clone())?),
        }
        suites.insert(setup.suite, files_at);
    }
    let (verdict, accepted_by, created_at) = (gate.verdict, gate.accepted_by, gate.created_at);
    Ok(GateView { id, acceptances, verdict, accepted_by, created_at, suites, logged })
}
