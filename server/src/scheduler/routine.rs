//! The commits that are tested whether or not anything changed: heads, releases, pushes and backfill.

use opwatch_model::base::ids::PushId;
use opwatch_model::config::Backfill;
use opwatch_model::plan::{Purpose, Task};
use opwatch_model::results::history::History;
use opwatch_model::{CellDiff, Commit, Graph};

use super::PlanContext;
use super::git_facts::GitFacts;
use super::track::Track;
use crate::error::Result;
use crate::store::jobs::Wanted;
use crate::store::pushes::Push;
use crate::store::{self, Db};

/// The most backfill jobs that wait in the queue for one suite. More follow as these finish.
const BACKFILL_QUEUE: usize = 200;

/// How far back a commit that builds is looked for, when a head or the base of a push doesn't.
const STEPS_BACK: [usize; 7] = [0, 1, 2, 4, 8, 16, 32];
const STEPS_REACH: usize = STEPS_BACK[STEPS_BACK.len() - 1] + 1;

/// The commits of a push that are worth a build, though its head may show no change.
pub struct PushedCommits {
    id: PushId,
    /// The newest that it brought, along first parents. A break and its fix may both be among them.
    line: Vec<Commit>,
    /// Where it starts from, or the root if it shares nothing with the branch before.
    base: Commit,
}

impl PushedCommits {
    pub fn new(graph: &Graph, push: &Push, backfill: Backfill) -> Self {
        let brought = graph.range(push.old, push.new);
        let mut line: Vec<Commit> =
            graph.first_parents(push.new).take_while(|commit| brought.binary_search(commit).is_ok()).collect();
        let oldest = line.last().copied();
        let base = oldest.map_or(push.new, |oldest| graph.parents(oldest).first().copied().unwrap_or(oldest));
        if let Backfill::Last(count) = backfill {
            line.truncate(count as usize);
        }
        Self { id: push.id, line, base }
    }
}

/// `wanted` holds the jobs that [`schedule`] gave for every suite.
pub async fn forget_tested_pushes(context: &PlanContext<'_>, db: &mut Db, wanted: &[Wanted]) -> Result<()> {
    let untested: opwatch_model::CaseSet = wanted.iter().map(|job| job.commit).collect();
    for push in context.pushes.iter().filter(|_| !context.watched.is_empty()) {
        let below = context.graph.first_parents(push.base).take(STEPS_REACH);
        if !push.line.iter().copied().chain(below).any(|commit| untested.contains(commit)) {
            store::pushes::delete(db, push.id).await?;
        }
    }
    Ok(())
}

/// The next commit to try, so that this one or a near ancestor gets tested.
fn step_back(graph: &Graph, history: &History, from: Commit) -> Option<Commit> {
    let untested: Vec<Commit> =
        graph.first_parents(from).take_while(|&commit| !history.is_tested(commit)).take(STEPS_REACH).collect();
    STEPS_BACK.iter().map_while(|&steps| untested.get(steps).copied()).find(|&commit| history.is_untried(commit))
}

/// Whether today's tool passes a case that an earlier tool did not, one commit before. The earlier config may have been mistyped, and would then hide every break.
fn may_hide(history: &History, older: Commit, newer: Commit) -> bool {
    let evidence = &history.evidence;
    let doubtful = |diff: &CellDiff| diff.before.status().is_some() && !diff.before.passing() && diff.after.passing();
    evidence.outdated.contains(&older)
        && !evidence.earlier_tools.contains_key(&newer)
        && history.between(older, newer).iter().any(doubtful)
}

pub async fn schedule(track: &Track<'_>, db: &mut Db, git: &mut GitFacts) -> Result<Vec<Wanted>> {
    let (context, setup, history) = (track.context, track.setup, track.history);
    if context.watched.is_empty() || setup.is_imported() {
        return Ok(Vec::new());
    }
    let graph = &*context.graph;
    let (mut chosen, mut wanted): (Vec<(Commit, Purpose, u16)>, Vec<Wanted>) = Default::default();
    for watched in &context.refs {
        if watched.is_tag {
            chosen.push((watched.commit, Purpose::Release, 0));
            continue;
        }
        let head = watched.commit;
        wanted.extend(track.catch_up(db, head).await?.map(|task| track.job(head, task, Purpose::Head, 0)));
        chosen.extend(step_back(graph, history, head).map(|commit| (commit, Purpose::Backfill, 0)));
    }

    let mut lines: Vec<Vec<Commit>> = match context.project.config.backfill {
        Backfill::All if history.evidence.outdated.is_empty() => {
            vec![(&context.watched - history.tested()).iter().rev().collect()]
        }
        Backfill::All => vec![context.watched.iter().rev().collect()],
        Backfill::Last(count) => {
            let alike = context.setups.iter().filter(|own| own.suite_id == setup.suite_id && own.runs_like(setup));
            let first = alike.map(|own| own.id).min().unwrap_or(setup.id);
            let origins = store::setups::note_origins(db, context.project.id, first).await?;
            let line = |origin| {
                graph
                    .first_parents(origin)
                    .take(count as usize)
                    .filter(|&commit| context.watched.contains(commit))
                    .collect()
            };
            origins.into_iter().map(line).collect()
        }
    };
    // The oldest goes first, so that bisection can find the changes before the rest is done.
    chosen.extend(lines.iter().filter_map(|line| Some((*line.last()?, Purpose::Backfill, 0))));
    for line in lines.iter().filter(|_| !history.evidence.outdated.is_empty()) {
        let pairs = line.iter().filter_map(|&newer| Some((history.neighbour(newer)?, newer)));
        let pairs = pairs.filter(|&(older, newer)| {
            line.last().is_some_and(|&last| last <= older) && may_hide(history, older, newer)
        });
        wanted.extend(pairs.map(|(older, _)| track.job(older, Task::Run, Purpose::Bisect, 0)));
    }
    for push in context.pushes.iter().filter(|push| context.watched.contains(push.base)) {
        // After a long force-push, there may be nothing to compare the push with.
        if history.newest_tested(graph, push.base).is_none() {
            chosen.extend(step_back(graph, history, push.base).map(|commit| (commit, Purpose::Recheck, 0)));
        }
        lines.push(push.line.iter().copied().filter(|&commit| context.watched.contains(commit)).collect());
    }
    for line in lines {
        let untried: Vec<Commit> = line.into_iter().filter(|&commit| history.is_untried(commit)).collect();
        let mut room = BACKFILL_QUEUE;
        for batch in untried.chunks(BACKFILL_QUEUE) {
            git.want_relevance(context.project, batch.iter().copied());
            let relevant: Vec<Commit> =
                batch.iter().copied().filter(|commit| !git.irrelevant().contains(commit)).take(room).collect();
            room -= relevant.len();
            chosen.extend(relevant.into_iter().map(|commit| (commit, Purpose::Backfill, 1)));
            if room == 0 {
                break;
            }
        }
    }
    let untried = chosen.into_iter().filter(|(commit, _, _)| history.is_untried(*commit));
    wanted.extend(untried.map(|(commit, purpose, rank)| track.job(commit, Task::Run, purpose, rank)));
    Ok(wanted)
}
