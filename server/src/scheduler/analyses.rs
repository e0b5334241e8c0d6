//! Errands: work on the first branch's newest tested build that gives no outcomes.

use opwatch_corpus::SuiteExt;
use opwatch_model::Commit;
use opwatch_model::plan::{Errand, Task};
use opwatch_model::results::history::History;

use super::Scene;
use crate::commands::inquiries::MOST_FOLLOWED;
use crate::error::Result;
use crate::store::jobs::{Purpose, Wanted};
use crate::store::setups::Setup;
use crate::store::{self, Db};

/// The exploration from where the last one ended, or else from the oldest tested commit. `tested`
/// is the branch's tested commits, newest first. Each has its own seed, so they add up over time.
async fn exploration(
    scene: &Scene<'_>,
    db: &mut Db,
    tested: &[Commit],
    done: &[(Commit, Errand)],
    budget: u32,
) -> Result<Option<Errand>> {
    let explored =
        |commit: &&Commit| done.iter().any(|(at, errand)| at == *commit && matches!(errand, Errand::Explore { .. }));
    let Some(&good) = tested.iter().find(explored).or(tested.last()).filter(|&&good| good != tested[0]) else {
        return Ok(None);
    };
    if store::inquiries::counts(db, scene.project.id, None).await?.followed >= MOST_FOLLOWED {
        return Ok(None);
    }
    let good = store::commits::summary(db, scene.project.id, good).await?.sha;
    Ok(Some(Errand::Explore { good, seed: tested[0].into(), budget }))
}

/// `idle` says that the suite has no other work.
pub async fn jobs(scene: &Scene<'_>, db: &mut Db, setup: &Setup, history: &History, idle: bool) -> Result<Vec<Wanted>> {
    let config = &scene.project.config;
    let commands =
        config.inventories.iter().filter(|own| *own.suite.as_ref().unwrap_or(&config.suites[0].name) == setup.suite);
    let mut errands: Vec<(Purpose, Errand)> = commands
        .filter_map(|own| {
            Some((Purpose::Inventory, Errand::Inventory { command: own.command.clone()?, format: own.format }))
        })
        .collect();
    let exploring = scene.jobs.iter().any(|job| job.setup_id == setup.id && job.purpose == "explore" && job.running());
    let suite = config.suites.iter().find(|suite| suite.name == setup.suite);
    let budget = suite.and_then(|suite| suite.exploration()).filter(|_| idle && !exploring);
    if errands.is_empty() && budget.is_none() || scene.watched.is_empty() || setup.spec.suite.is_imported() {
        return Ok(Vec::new());
    }
    let head = scene.refs.iter().find(|watched| !watched.is_tag).map(|branch| branch.commit);
    let line = head.into_iter().flat_map(|head| scene.graph.first_parents(head));
    let tested: Vec<Commit> = line.filter(|&commit| history.is_tested(commit)).collect();
    let Some(&commit) = tested.first() else { return Ok(Vec::new()) };
    let done = store::analyses::recent(db, setup.id).await?;
    errands.retain(|(_, errand)| !done.iter().any(|(at, own)| *at == commit && own == errand));
    if let Some(budget) = budget {
        errands.extend(exploration(scene, db, &tested, &done, budget).await?.map(|errand| (Purpose::Explore, errand)));
    }
    // What an earlier exploration found is bisected first.
    let job = |(purpose, errand)| Wanted { setup: setup.id, commit, task: Task::Errand { errand }, purpose, rank: 999 };
    Ok(errands.into_iter().map(job).collect())
}
