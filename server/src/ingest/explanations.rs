//! Putting a later build's answers to a good build, and storing what it said of them.

use std::collections::HashMap;

use anyhow::Context;
use opwatch_model::base::ids::SuiteId;
use opwatch_model::{CaseId, CaseResult, Cell, Outcome};

use crate::error::Result;
use crate::store::{self, Db, Lock};

/// The cases and outcomes that some cells stand for, in order.
pub async fn questions(db: &mut Db, suite: SuiteId, cells: &[(CaseId, u32)]) -> Result<Vec<CaseResult>> {
    let ids: Vec<CaseId> = cells.iter().map(|(case, _)| *case).collect();
    let cases: HashMap<_, _> =
        store::cases::get(db, suite, &ids).await?.iter().map(|one| (one.id, one.case())).collect();
    let outcomes = store::outcomes::load(db, suite, &ids).await?;
    let case_result = |&(id, cell): &(CaseId, u32)| {
        let (case, outcome) = cases.get(&id).zip(outcomes.of(id, Cell(cell))).context("an outcome is missing")?;
        Ok(CaseResult { case: case.clone(), outcome: outcome.clone(), locations: Vec::new() })
    };
    cells.iter().map(case_result).collect()
}

/// The cells that `answers` make of those that were asked about. Only the kind of difference and
/// the note are taken from an answer. What has none is no longer called equivalent.
pub async fn store(db: &mut Db, suite: SuiteId, cells: &[(CaseId, u32)], answers: Vec<Outcome>) -> Result<Vec<Cell>> {
    let mut answers = answers.into_iter();
    let judged = questions(db, suite, cells).await?.into_iter().map(|asked| match answers.next() {
        Some(Outcome { difference, note, .. }) => Outcome { difference, note, ..asked.outcome },
        None => asked.outcome.unexplained(),
    });
    let judged = cells.iter().map(|(case, _)| *case).zip(judged).collect();
    store::lock(db, Lock::Suite(suite)).await?;
    store::outcomes::intern(db, suite, judged).await
}
