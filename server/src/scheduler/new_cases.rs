//! New cases of an outside or pinned corpus, on the commits that were built before they came.
//!
//! Such a corpus gets a new setup when it changes, and that setup's backfill may not reach the commit
//! at which a new case last worked. The planner sees to the new cases of a corpus in the tree.

use std::collections::BTreeSet;

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::{SetupId, StateId};
use opwatch_model::plan::{MOST_NEW_CASES, Purpose, Rules, Task};
use opwatch_model::results::history::History;
use opwatch_model::{CaseId, Cell, Commit};

use super::PlanContext;
use crate::error::Result;
use crate::store::jobs::Wanted;
use crate::store::setups::Setup;
use crate::store::{self, Db, states};

/// The cases that are wrong at a commit, and that no case of the corpus before was.
async fn new_cases(
    context: &PlanContext<'_>,
    db: &mut Db,
    rules: &Rules,
    before: StateId,
    now: StateId,
) -> Result<Vec<CaseId>> {
    let (before, now) = (context.app.states.load(db, before).await?, context.app.states.load(db, now).await?);
    let cells = (0..now.len() as CaseId).map(|case| (case, states::get(&now, case)));
    let new =
        cells.filter(|&(case, cell)| (cell.failing() || cell.suspect()) && states::get(&before, case) == Cell::ABSENT);
    Ok(new.filter(|&(_, cell)| rules.wants_older_builds(cell)).map(|(case, _)| case).take(MOST_NEW_CASES).collect())
}

pub async fn schedule(
    context: &PlanContext<'_>,
    db: &mut Db,
    setups: &[Setup],
    setup: &Setup,
    rules: &Rules,
    history: &History,
) -> Result<Vec<Wanted>> {
    let earlier: Vec<SetupId> = setups
        .iter()
        .filter(|other| other.suite_id == setup.suite_id && other.corpus_digest != setup.corpus_digest)
        .map(|other| other.id)
        .collect();
    if earlier.is_empty() || rules.corpus_in_tree || context.watched.is_empty() || setup.spec.suite.is_imported() {
        return Ok(Vec::new());
    }
    let origins = store::setups::note_origins(db, context.project.id, setup.id).await?;
    let head = context.refs.iter().find(|watched| !watched.is_tag).map(|branch| branch.commit);
    let mut line =
        head.into_iter().flat_map(|head| context.graph.first_parents(head)).skip_while(|at| !origins.contains(at));
    // The commit at which the new corpus was first run.
    let Some(from) = line.find(|&commit| history.is_tested(commit)) else { return Ok(Vec::new()) };
    let states =
        (store::inquiries::latest_state(db, &earlier).await?, store::results::state(db, setup.id, from).await?);
    let (Some(before), Some(now)) = states else { return Ok(Vec::new()) };
    let cases = new_cases(context, db, rules, before, now).await?;
    if cases.is_empty() {
        return Ok(Vec::new());
    }

    let built: BTreeSet<Commit> = store::inquiries::tested(db, &earlier).await?.into_iter().collect();
    let line = line.filter(|commit| built.contains(commit) || history.is_tested(*commit));
    let line: Vec<Commit> = std::iter::once(from).chain(line).collect();
    let places: Vec<(usize, Commit)> =
        line.iter().copied().enumerate().filter(|&(_, at)| !history.is_untried(at)).collect();
    let look = |case| {
        let tried: Vec<(usize, Cell)> = places.iter().map(|&(at, commit)| (at, history.cell(commit, case))).collect();
        rules.next_look(line.len(), &tried).map(|at| line[at])
    };
    let job = |commit| Wanted { setup: setup.id, commit, task: Task::Run, purpose: Purpose::Bisect, rank: 31 };
    Ok(cases.into_iter().filter_map(look).collect::<BTreeSet<_>>().into_iter().map(job).collect())
}
