//! Deciding what to make of an audit's finding.

use opwatch_model::base::ids::FindingId;
use opwatch_model::findings::audit::Decision;
use opwatch_model::{CaseId, Cell};
use serde::Deserialize;

use super::acceptances;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::store::acceptances::Failures;
use crate::store::audits::Finding;
use crate::store::{self, Db, Lock, states};

#[derive(Debug, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DecisionRequest {
    pub decision: Decision,
    #[serde(default)]
    pub reason: String,
}

/// The finding's example, and the cases of the suite's sample that show it too.
async fn failures(app: &App, db: &mut Db, finding: &Finding) -> Result<Vec<(CaseId, Cell)>> {
    let (suite, mut failures) = (finding.suite, vec![(finding.case, finding.cell)]);
    let Some(state) = store::results::state(db, suite, finding.seen_at).await? else { return Ok(failures) };
    let (cells, catalog) = (app.states.load(db, state).await?, app.catalogs.get(db, suite).await?);
    let own = catalog.series.iter().filter(|series| *series.opcode == finding.disagreement.example.case.opcode);
    let mut cases: Vec<CaseId> =
        own.flat_map(|series| &series.cases).copied().filter(|&case| states::get(&cells, case).failing()).collect();
    cases.retain(|&case| case != finding.case);
    let outcomes = store::outcomes::load(db, suite, &cases).await?;
    let cells = cases.into_iter().map(|case| (case, states::get(&cells, case).as_own()));
    failures.extend(
        cells.filter(|&(case, cell)| outcomes.of(case, cell).is_some_and(|own| finding.disagreement.covers(own))),
    );
    Ok(failures)
}

/// To accept a finding, or to lay it on the reference, accepts the tool's answers. Another decision takes that back.
pub async fn decide(app: &App, project: &Project, actor: &str, id: FindingId, request: &DecisionRequest) -> Result<()> {
    let (reason, decision) = (acceptances::reason(&request.reason)?, request.decision);
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan(project.id)).await?;
    let find = async |db: &mut Db| {
        let found = store::audits::findings(db, project.id).await?.into_iter().find(|own| own.id == id);
        found.ok_or_else(|| Error::not_found(format!("There is no finding {id}.")))
    };
    let suite = find(db).await?.suite;
    store::lock(db, Lock::Suite(suite)).await?;
    let mut finding = find(db).await?;
    ensure!(
        finding.gone_at.is_none(),
        Error::Invalid(format!("finding {id} is no longer seen, so there is nothing to decide"))
    );
    match finding.acceptance {
        None if decision.clears_the_tool() => {
            let failures = Failures::from([(suite, failures(app, db, &finding).await?)]);
            let (opcodes, why) =
                ([finding.disagreement.example.case.opcode.clone()], format!("Finding {id}: {reason}"));
            let why = why.trim_end_matches([':', ' ']);
            finding.acceptance =
                Some(store::acceptances::insert(db, project.id, None, [actor, why], &opcodes, &failures).await?);
        }
        Some(acceptance) if !decision.clears_the_tool() => {
            store::acceptances::undo(db, acceptance, actor).await?;
            finding.acceptance = None;
        }
        _ => {}
    }
    store::audits::save(db, &Finding { decision, actor: Some(actor.to_owned()), reason, ..finding }).await?;
    store::gates::review_open(db, project.id).await?;
    project.commit(transaction).await
}
