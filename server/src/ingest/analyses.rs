//! Storing what an analysis job brought back.

use anyhow::Context;
use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::StateId;
use opwatch_model::base::text::printable;
use opwatch_model::findings::inquiry::Question;
use opwatch_model::plan::Analysis;
use opwatch_model::protocol::{Ending, Entry, Report};
use opwatch_model::{CaseResult, Commit, Difference, Kind};

use super::audits;
use crate::context::app::App;
use crate::error::Result;
use crate::store::inquiries::Inquiry;
use crate::store::jobs::Leased;
use crate::store::{self, Db};

/// The most findings of one exploration that are bisected. They come worst first.
const MOST_FINDINGS: usize = 500;

/// A finding as a question, with the good build's answer. Bytes that begin to decode are new
/// support, and no regression. What the newer build calls equivalent is asked too, so that the good
/// build has its say.
fn question(CaseResult { case, outcome, .. }: CaseResult, counted: &[Difference]) -> Option<Question> {
    let matters = |difference: &Difference| counted.contains(difference) || difference.equivalent();
    outcome.difference.filter(|difference| *difference != Difference::Accepted && matters(difference))?;
    let answer = if case.kind == Kind::Reject { String::new() } else { outcome.expected };
    Some(Question { variant: case.variant, input: case.input, answer: Some(answer), execution: None })
}

/// `read` gives some more of the upload's entries each time, and none at its end. Only a gate's audit gives a state.
pub async fn take(
    app: &App,
    db: &mut Db,
    job: &Leased,
    analysis: &Analysis,
    report: &mut Report,
    mut read: impl FnMut() -> Result<Vec<Entry>>,
) -> Result<Option<StateId>> {
    // That an analysis job had a clean build says nothing of the build that gave the commit's outcomes.
    report.clean = false;
    let project = app.projects.iter().find(|project| project.id == job.project_id).context("the project is missing")?;
    let setups = store::setups::all(db, project.id).await?;
    let setup = setups.get(job.setup_id).context("the setup is missing")?;
    let suite = &setup.spec.suite;
    let source = match analysis {
        Analysis::Inventory { command, .. } => command.clone(),
        Analysis::Explore { .. } => crate::queries::coverage::explored(&setup.suite),
        Analysis::Audit { base, .. } => {
            let (id, commit) = (setup.suite_id, job.seq as Commit);
            return match (read()?.pop().filter(|_| report.ending == Ending::Done), base) {
                (Some(Entry::Audit(audit)), Some(_)) => audits::of_gate(app, db, id, commit, audit).await.map(Some),
                (Some(Entry::Audit(audit)), None) => {
                    audits::of_branch(db, project, setup, commit, audit).await.map(|()| None)
                }
                (_, Some(_)) => Ok(None),
                (_, None) => {
                    store::audits::insert(db, id, commit, Err(&printable(&report.reason))).await.map(|()| None)
                }
            };
        }
    };
    if report.ending != Ending::Done {
        return store::coverage::save_fault(db, project.id, &source, &report.reason).await.map(|()| None);
    }
    let (counted, mut questions) = (suite.rules(&project.config).counted, Vec::new());
    while let Some(entries) = Some(read()?).filter(|entries| !entries.is_empty()) {
        let mut learned = Vec::new();
        for entry in entries {
            match entry {
                Entry::Inventory(inventory) => {
                    store::coverage::save_inventory(db, project.id, &source, &inventory).await?
                }
                Entry::Fields(fields) => learned.push(fields),
                Entry::CaseResult(finding) if questions.len() < MOST_FINDINGS => {
                    questions.extend(question(finding, &counted))
                }
                _ => {}
            }
        }
        store::fields::save(db, project.id, &learned).await?;
    }
    if let Analysis::Explore { good, .. } = analysis
        && !questions.is_empty()
    {
        let good = store::commits::find(db, project.id, good).await?.context("the good commit is missing")?;
        let found = Inquiry::new(&setup.suite, Kind::Decode, questions);
        store::inquiries::insert(
            db,
            project.id,
            &Inquiry { range: Some((good, job.seq as Commit)), answered: true, ..found },
        )
        .await?;
    }
    Ok(None)
}
