//! Storing what an audit found.

use std::collections::HashMap;

use opwatch_corpus::formats::reference;
use opwatch_model::base::ids::{StateId, SuiteId};
use opwatch_model::findings::audit::{Audit, Disagreement};
use opwatch_model::{CaseId, CaseResult, Cell, Commit, Status};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::store::audits::{Details, Finding};
use crate::store::inquiries::Inquiry;
use crate::store::setups::Setup;
use crate::store::{self, Db, Lock, states};

/// The most findings that one audit adds, and the most that stand in a suite. They come worst first.
const MOST_NEW: usize = 500;
const MOST_STANDING: usize = 2000;

/// How many tested commits a new finding is tried on at first.
const SURVEYED: usize = 8;

/// Makes the examples cases of the suite.
async fn intern(db: &mut Db, suite: SuiteId, commit: Commit, found: &[Disagreement]) -> Result<Vec<(CaseId, Cell)>> {
    let examples: Vec<CaseResult> = found.iter().map(|own| own.example.clone().storable()).collect();
    let ids = store::cases::intern(db, suite, commit, &examples).await?;
    let outcomes = ids.iter().copied().zip(examples.into_iter().map(|own| own.outcome)).collect();
    Ok(ids.into_iter().zip(store::outcomes::intern(db, suite, outcomes).await?).collect())
}

/// A gate's findings, as a state that holds their cells.
pub async fn of_gate(app: &App, db: &mut Db, suite: SuiteId, commit: Commit, mut audit: Audit) -> Result<StateId> {
    store::lock(db, Lock::Suite(suite)).await?;
    let mut cells = Vec::new();
    audit.disagreements.truncate(MOST_NEW);
    for (case, cell) in intern(db, suite, commit, &audit.disagreements).await? {
        states::set(&mut cells, case, cell);
    }
    app.states.save(db, suite, &[], cells).await
}

/// Has the examples tried on a few tested commits, from the oldest on, and bisected where an older build agrees.
async fn inquiry(
    db: &mut Db,
    project: &Project,
    setup: &Setup,
    commit: Commit,
    new: &[Disagreement],
) -> Result<Inquiry> {
    let line: Vec<Commit> = project.graph(db).await?.first_parents(commit).collect();
    let results = store::results::shown(db, project.id, Some(&line)).await?;
    let mut tested: Vec<Commit> =
        results.iter().filter(|own| own.suite == setup.suite_id).map(|own| own.commit).collect();
    tested.sort_unstable();
    tested.retain(|&own| own != commit);
    let surveyed = tested.iter().copied().step_by(tested.len().div_ceil(SURVEYED - 1).max(1)).chain([commit]).collect();
    let (kind, questions) =
        (reference::audited(&setup.spec.suite), new.iter().map(|own| own.question.clone()).collect());
    let range = tested.first().map(|&oldest| (oldest, commit));
    Ok(Inquiry { by_reference: true, surveyed, range, ..Inquiry::new(&setup.suite, kind, questions) })
}

/// A finding keeps its example and its decision for as long as that example gives the same answer.
pub async fn of_branch(db: &mut Db, project: &Project, setup: &Setup, commit: Commit, audit: Audit) -> Result<()> {
    let (suite, Audit { disagreements: mut found, apart, opcodes, again }) = (setup.suite_id, audit);
    store::lock(db, Lock::Suite(suite)).await?;
    let again: HashMap<_, _> = again.into_iter().map(|own| (own.case.key(), own.outcome)).collect();
    let mut standing = 0;
    for mut old in store::audits::findings(db, project.id).await?.into_iter().filter(|own| own.suite == suite) {
        let (key, example) = (old.disagreement.key(), &old.disagreement.example);
        match again.get(&example.case.key()).filter(|_| old.is_followed()) {
            Some(now) if now.status.failing() && now.observed == example.outcome.observed => {
                let same = found.extract_if(.., |own| own.key() == key).next();
                old.disagreement.inputs = same.map_or(old.disagreement.inputs, |own| own.inputs);
                (old.seen_at, old.gone_at, old.is_unsure) = (commit, None, false);
                standing += 1;
            }
            // If it still differs, that is a finding of this audit, with a new example.
            Some(now) => (old.gone_at, old.is_unsure) = (Some(commit), now.status == Status::Unsupported),
            None => {}
        }
        store::audits::save(db, &old).await?;
    }
    found.truncate(MOST_NEW.min(MOST_STANDING.saturating_sub(standing)));
    if !found.is_empty() {
        let (examples, new) =
            (intern(db, suite, commit, &found).await?, inquiry(db, project, setup, commit, &found).await?);
        let inquiry = Some(store::inquiries::insert(db, project.id, &new).await?);
        for (own, example) in found.iter().zip(examples) {
            store::audits::save(db, &Finding { inquiry, ..Finding::new(suite, own.clone(), example, commit) }).await?;
        }
    }
    store::audits::insert(db, suite, commit, Ok((Details { opcodes, apart }, found.len() as u32))).await
}
