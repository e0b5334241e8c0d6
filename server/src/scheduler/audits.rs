//! When a suite is compared with its references: by idle workers at the first branch's newest build, and for gates.

use opwatch_model::Commit;
use opwatch_model::base::ids::StateId;
use opwatch_model::config::Suite;
use opwatch_model::plan::{Analysis, Task};
use opwatch_model::protocol::Ending;

use super::track::Track;
use crate::commands::inquiries::MOST_FOLLOWED;
use crate::error::Result;
use crate::store::{self, Db};

/// The fewest and the most audits of one commit. Between those, they go on while each finds something new.
const ROUNDS: [usize; 2] = [2, 16];

fn suite<'a>(track: &Track<'a>) -> Option<&'a Suite> {
    let suites = &track.context.project.config.suites;
    suites.iter().find(|own| own.name == track.setup.suite && !own.references.is_empty())
}

/// Names all that an audit depends on, apart from its commits.
fn basis(track: &Track, suite: &Suite) -> String {
    opwatch_model::digest_hex([serde_json::json!([
        track.setup.tool,
        track.setup.environment,
        suite.references,
        suite.audit_budget
    ])
    .to_string()])
}

/// The next audit of a commit, if it is due another. `done` holds the suite's latest analyses.
pub async fn next(
    track: &Track<'_>,
    db: &mut Db,
    commit: Commit,
    done: &[(Commit, Analysis)],
) -> Result<Option<Analysis>> {
    let Some(suite) = suite(track) else { return Ok(None) };
    let basis = basis(track, suite);
    let is_own = |(at, analysis): &&(Commit, Analysis)| {
        *at == commit && matches!(analysis, Analysis::Audit { base: None, basis: own, .. } if *own == basis)
    };
    let rounds = done.iter().filter(is_own).count();
    let is_due = rounds < ROUNDS[0]
        || rounds < ROUNDS[1]
            && store::audits::recent(db, track.setup.suite_id).await?.first().is_some_and(|last| last.found > 0);
    if !is_due || store::inquiries::counts(db, track.context.project.id, None).await?.followed >= MOST_FOLLOWED {
        return Ok(None);
    }
    let seed = u64::from(commit) << 8 | rounds as u64;
    Ok(Some(Analysis::Audit { seed, budget: suite.audit_budget, base: None, basis }))
}

/// Where a gate's audit stands.
pub enum OfGate {
    /// The suite has no reference.
    Needless,
    Wanted(Task),
    Failed(String),
    /// The state holds the cells of what the commit brings.
    Done(StateId),
}

/// A new run of the whole suite, such as a person's rerun, asks for a new audit too.
pub async fn of_gate(track: &Track<'_>, db: &mut Db, base: Commit, commit: Commit) -> Result<OfGate> {
    let Some(suite) = suite(track) else { return Ok(OfGate::Needless) };
    let base = Some(store::commits::summary(db, track.context.project.id, base).await?.sha);
    let task = Task::Analysis {
        analysis: Analysis::Audit { seed: 0, budget: suite.audit_budget, base, basis: basis(track, suite) },
    };
    let runs = store::runs::of_track(db, track.id, Some(&[commit])).await?;
    Ok(match runs.into_iter().rev().take_while(|run| run.task != Task::Run).find(|run| run.task == task) {
        None => OfGate::Wanted(task),
        Some(run) => run.state.filter(|_| run.ending == Ending::Done).map_or(OfGate::Failed(run.reason), OfGate::Done),
    })
}
