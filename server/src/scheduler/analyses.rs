//! Analysis jobs: work on the first branch's newest tested build that gives no outcomes.

use opwatch_model::Commit;
use opwatch_model::plan::{Analysis, Purpose, Task};

use super::PlanContext;
use super::track::Track;
use crate::commands::inquiries::MOST_FOLLOWED;
use crate::error::Result;
use crate::store::jobs::Wanted;
use crate::store::{self, Db};

/// The exploration from where the last one ended, or else from the oldest tested commit. `tested`
/// is the branch's tested commits, newest first. Each has its own seed, so they add up over time.
async fn exploration(
    context: &PlanContext<'_>,
    db: &mut Db,
    tested: &[Commit],
    done: &[(Commit, Analysis)],
    budget: u32,
) -> Result<Option<Analysis>> {
    let explored = |commit: &&Commit| {
        done.iter().any(|(at, analysis)| at == *commit && matches!(analysis, Analysis::Explore { .. }))
    };
    let Some(&good) = tested.iter().find(explored).or(tested.last()).filter(|&&good| good != tested[0]) else {
        return Ok(None);
    };
    if store::inquiries::counts(db, context.project.id, None).await?.followed >= MOST_FOLLOWED {
        return Ok(None);
    }
    let good = store::commits::summary(db, context.project.id, good).await?.sha;
    Ok(Some(Analysis::Explore { good, seed: tested[0].into(), budget }))
}

/// `idle` says that the suite has no other work.
pub async fn jobs(track: &Track<'_>, db: &mut Db, idle: bool) -> Result<Vec<Wanted>> {
    let (context, setup, history) = (track.context, track.setup, &track.history);
    let config = &context.project.config;
    let commands =
        config.inventories.iter().filter(|own| *own.suite.as_ref().unwrap_or(&config.suites[0].name) == setup.suite);
    let mut analyses: Vec<(Purpose, Analysis)> = commands
        .filter_map(|own| {
            Some((Purpose::Inventory, Analysis::Inventory { command: own.command.clone()?, format: own.format }))
        })
        .collect();
    let exploring = context
        .jobs
        .iter()
        .any(|job| job.suite_id == setup.suite_id && job.purpose == Purpose::Explore && job.running());
    let suite = config.suites.iter().find(|suite| suite.name == setup.suite);
    let budget = suite.and_then(|suite| suite.exploration()).filter(|_| idle && !exploring);
    let may_audit = idle && !exploring && suite.is_some_and(|suite| !suite.references.is_empty());
    if analyses.is_empty() && budget.is_none() && !may_audit || context.watched.is_empty() || setup.is_imported() {
        return Ok(Vec::new());
    }
    let head = context.refs.iter().find(|watched| !watched.is_tag).map(|branch| branch.commit);
    let line = head.into_iter().flat_map(|head| context.graph.first_parents(head));
    let tested: Vec<Commit> = line.filter(|&commit| history.is_tested(commit)).collect();
    let Some(&commit) = tested.first() else { return Ok(Vec::new()) };
    let done = store::analyses::recent(db, setup.suite_id).await?;
    analyses.retain(|(_, analysis)| !done.iter().any(|(at, own)| *at == commit && own == analysis));
    if let Some(budget) = budget {
        analyses.extend(
            exploration(context, db, &tested, &done, budget).await?.map(|analysis| (Purpose::Explore, analysis)),
        );
    }
    if may_audit {
        analyses.extend(super::audits::next(track, db, commit, &done).await?.map(|own| (Purpose::Explore, own)));
    }
    // What an earlier exploration found is bisected first.
    let job = |(purpose, analysis)| track.job(commit, Task::Analysis { analysis }, purpose, 999);
    Ok(analyses.into_iter().map(job).collect())
}
