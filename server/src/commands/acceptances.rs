//! Accepting the new answers of a gate or a regression, and taking that back.

use std::collections::BTreeSet;

use opwatch_model::base::ids::{AcceptanceId, StateId, SuiteId};
use opwatch_model::base::text::{count, printable};
use opwatch_model::findings::gate::GateState;
use opwatch_model::isa::instruction;
use opwatch_model::{CaseId, CaseSet};
use serde::Deserialize;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, bail, ensure};
use crate::store::acceptances::{Failures, Subject};
use crate::store::{self, Db, Lock, states};

const REASON_BYTES: usize = 1000;

/// Which new answers are right. With neither `opcodes` nor `cases`, all of them are.
#[derive(Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AcceptRequest {
    pub opcodes: Vec<String>,
    pub cases: Vec<CaseName>,
    pub reason: String,
}

#[derive(Debug, serde::Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseName {
    pub suite: String,
    #[schema(value_type = u32)]
    pub id: CaseId,
}

/// Broken cases of one suite, and the state that holds their cells.
type Broken = (SuiteId, CaseSet, Option<StateId>);

async fn broken(db: &mut Db, project: &Project, subject: Subject) -> Result<Vec<Broken>> {
    let mut broken = Vec::new();
    match subject {
        Subject::Gate(id) => {
            let gate = super::gates::undecided(db, project, id).await?;
            ensure!(
                gate.verdict.state == GateState::Fail,
                Error::Invalid("only a gate that fails has anything to accept".into())
            );
            for (suite, cases) in gate.broke {
                let tested = store::results::state(db, suite, gate.commits.tested).await?;
                broken.push((suite, cases, gate.broken_states.get(&suite).copied().or(tested)));
            }
        }
        Subject::Regression(id) => {
            let found = store::regressions::list(db, project.id, Some(id)).await?.pop();
            let found = found.ok_or_else(|| Error::not_found(format!("There is no regression #{id}.")))?.found;
            ensure!(
                found.stands(),
                Error::Invalid(format!("regression #{id} is {}, and has nothing to accept", found.state))
            );
            let parts = store::regressions::parts(db, project.id, Some(id)).await?;
            broken.extend(parts.into_iter().map(|part| (part.track.suite, part.cases, part.state)));
        }
    }
    Ok(broken)
}

/// The failures that a request chooses, and their opcodes. A name that chooses none is an error.
async fn choose(
    app: &App,
    db: &mut Db,
    project: &Project,
    broken: Vec<Broken>,
    request: &AcceptRequest,
) -> Result<(Failures, Vec<String>)> {
    let (setups, mut failures) = (store::setups::all(db, project.id).await?, Failures::new());
    let named: BTreeSet<(&str, CaseId)> = request.cases.iter().map(|own| (&*own.suite, own.id)).collect();
    let (mut opcodes, mut unmet) = (BTreeSet::new(), named.clone());
    for (suite, cases, state) in broken {
        let Some((state, setup)) = state.zip(setups.of_suite(suite)) else { continue };
        let (cells, catalog) = (app.states.load(db, state).await?, app.catalogs.get(db, suite).await?);
        for case in &cases {
            let (cell, opcode) = (states::get(&cells, case).as_own(), catalog.opcode(case));
            let chosen = named.is_empty() && request.opcodes.is_empty()
                || named.contains(&(&*setup.suite, case))
                || request.opcodes.iter().any(|name| instruction::is_named(opcode, name));
            if chosen && cell.status().is_some() && !cell.passing() {
                failures.entry(suite).or_default().push((case, cell));
                unmet.remove(&(&*setup.suite, case));
                opcodes.insert(opcode.to_owned());
            }
        }
    }
    let is_met = |name: &&String| opcodes.iter().any(|opcode| instruction::is_named(opcode, name));
    if let Some(name) = request.opcodes.iter().find(|name| !is_met(name)) {
        bail!(Error::Invalid(format!("no case of the opcode {name:?} broke here")));
    } else if let Some((suite, case)) = unmet.first() {
        bail!(Error::Invalid(format!("case {case} of suite {suite:?} did not break here")));
    }
    ensure!(!failures.is_empty(), Error::Invalid("no case fails here with one steady answer".into()));
    Ok((failures, opcodes.into_iter().collect()))
}

/// Has everything that an acceptance bears on judged again.
async fn review(db: &mut Db, project: &Project, subject: Option<Subject>) -> Result<()> {
    if let Some(Subject::Gate(gate)) = subject {
        let all = store::acceptances::list(db, project.id).await?;
        let last = all.iter().find(|own| own.subject() == subject && own.undone_at.is_none());
        store::gates::set_accepted_by(db, gate, last.map(|own| &*own.actor)).await?;
    }
    store::gates::review_open(db, project.id).await
}

/// A typed reason, as it is stored.
pub(super) fn reason(typed: &str) -> Result<String> {
    let reason = printable(typed.trim());
    ensure!(
        reason.len() <= REASON_BYTES,
        Error::invalid("reason", format!("a reason is at most {REASON_BYTES} bytes"))
    );
    Ok(reason)
}

pub async fn accept(
    app: &App,
    project: &Project,
    actor: &str,
    subject: Subject,
    request: &AcceptRequest,
) -> Result<AcceptanceId> {
    let reason = reason(&request.reason)?;
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan(project.id)).await?;
    let broken = broken(db, project, subject).await?;
    let (failures, opcodes) = choose(app, db, project, broken, request).await?;
    // A request that is sent twice must not need undoing twice.
    let cases = failures.values().map(Vec::len).sum::<usize>();
    for earlier in store::acceptances::list(db, project.id).await? {
        let may_be_same =
            earlier.subject() == Some(subject) && earlier.undone_at.is_none() && earlier.cases as usize == cases;
        if may_be_same && store::acceptances::failures(db, &[earlier.id]).await? == failures {
            return Ok(earlier.id);
        }
    }
    let id = store::acceptances::insert(db, project.id, Some(subject), [actor, &reason], &opcodes, &failures).await?;
    if let Subject::Regression(regression) = subject {
        let detail = format!("{}: {reason}", count(cases, "answer"));
        store::triage::log(db, regression, actor, "accepted", detail.trim_end_matches([':', ' '])).await?;
    }
    review(db, project, Some(subject)).await?;
    project.commit(transaction).await?;
    Ok(id)
}

/// Returns where the acceptance was given, if that is still there. Undoing it again changes nothing.
pub async fn undo(app: &App, project: &Project, actor: &str, id: AcceptanceId) -> Result<Option<Subject>> {
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan(project.id)).await?;
    let own = store::acceptances::list(db, project.id).await?.into_iter().find(|own| own.id == id);
    let own = own.ok_or_else(|| Error::not_found(format!("There is no acceptance {id}.")))?;
    if own.undone_at.is_none() {
        store::acceptances::undo(db, id, actor).await?;
        if let Some(regression) = own.regression {
            store::triage::log(db, regression, actor, "undid", &format!("acceptance {id}")).await?;
        }
        review(db, project, own.subject()).await?;
        project.commit(transaction).await?;
    }
    Ok(own.subject())
}
