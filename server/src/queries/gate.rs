//! A gate, as its page and the API give it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use opwatch_model::Commit;
use opwatch_model::base::ids::GateId;
use opwatch_model::findings::gate::Verdict;
use opwatch_model::protocol::Corpus;
use serde::Serialize;

use super::{Reader, logs};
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
    #[serde(skip)]
    tested_seq: Commit,
}

impl GateView {
    /// The commit that was run.
    pub fn tested(&self) -> &str {
        self.verdict.inherited_from.as_deref().or(self.verdict.commit.as_deref()).unwrap_or_default()
    }
}

pub async fn view(reader: &mut Reader<'_>, id: GateId) -> Result<GateView> {
    let gate = store::gates::get(&mut reader.db, reader.project.id, id).await?;
    let gate = gate.ok_or_else(|| Error::not_found(format!("There is no gate {id}.")))?;
    let acceptances = super::acceptances::of(reader, Subject::Gate(id)).await?;
    let (verdict, accepted_by, created_at) = (gate.verdict, gate.accepted_by, gate.created_at);
    Ok(GateView { id, acceptances, verdict, accepted_by, created_at, tested_seq: gate.commits.tested })
}

/// What a gate's page links to, by suite.
#[derive(Default)]
pub struct Suites {
    /// The commit that holds a suite's files, if the repository does.
    pub files_at: BTreeMap<String, String>,
    /// Those that have been run or queued at the commit.
    pub logged: Vec<String>,
}

pub async fn suites(reader: &mut Reader<'_>, gate: &GateView) -> Result<Suites> {
    let (logs, mut suites) = (logs::AtCommit::load(reader, gate.tested_seq).await?, Suites::default());
    for setup in reader.current_setups() {
        let files_at = match &setup.spec.corpus {
            _ if setup.spec.suite.generate.is_some() => None,
            Corpus::Checkout { .. } => gate.verdict.commit.clone(),
            Corpus::Commit { commit, .. } => Some(commit.clone()),
            Corpus::Archive { .. } | Corpus::Table { .. } => None,
        };
        if logs.has(&setup.suite) {
            suites.logged.push(setup.suite.clone());
        }
        suites.files_at.extend(files_at.map(|commit| (setup.suite, commit)));
    }
    Ok(suites)
}
