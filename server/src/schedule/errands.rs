//! Errands: work on the first branch's newest tested build that gives no outcomes.

use anyhow::Result;
use opwatch_model::history::History;
use opwatch_model::plan::Task;
use opwatch_model::wire::Errand;

use super::Scene;
use crate::store::jobs::{Purpose, Wanted};
use crate::store::setups::Setup;
use crate::store::{self, Db};

pub async fn jobs(scene: &Scene<'_>, db: &mut Db, setup: &Setup, history: &History) -> Result<Vec<Wanted>> {
    let config = &scene.project.config;
    let commands =
        config.inventories.iter().filter(|own| *own.suite.as_ref().unwrap_or(&config.suites[0].name) == setup.suite);
    let errands: Vec<Errand> = commands
        .filter_map(|own| Some(Errand::Inventory { command: own.command.clone()?, format: own.format }))
        .collect();
    let head =
        scene.refs.iter().find(|watched| !watched.is_tag).filter(|_| !scene.watched.is_empty() && !errands.is_empty());
    let newest = head.and_then(|head| scene.graph.first_parents(head.commit).find(|&commit| history.is_tested(commit)));
    let Some(commit) = newest else { return Ok(Vec::new()) };
    let done = store::errands::recent(db, setup.id).await?;
    let due = errands.into_iter().filter(|errand| !done.iter().any(|(at, own)| *at == commit && own == errand));
    let job = |errand| Wanted {
        setup: setup.id,
        commit,
        task: Task::Errand { errand },
        purpose: Purpose::Inventory,
        rank: 0,
    };
    Ok(due.map(job).collect())
}
