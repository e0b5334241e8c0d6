//! Work on inquiries, whose cases have no expected answer. First the builds at hand are asked. Once a
//! range is chosen, the cases are held to its good end, and have a track like any others.

use std::collections::BTreeSet;

use opwatch_model::plan::{Break, Follow, Plan, Purpose, Range, Rules, Task};
use opwatch_model::{Commit, Difference};

use super::PlanContext;
use super::derive::Scope;
use super::track::Track;
use crate::error::Result;
use crate::store::inquiries::Inquiry;
use crate::store::jobs::Wanted;
use crate::store::setups::Setup;
use crate::store::{self, Db};

/// After every probe.
const HEAD_RANK: u16 = 60;

pub fn scope<'a>(context: &PlanContext, inquiry: &Inquiry, setup: &'a Setup) -> Option<Scope<'a>> {
    let (good, bad) = inquiry.range?;
    let (id, since) = (inquiry.track(setup.suite_id), context.graph.merge_base(good, bad).unwrap_or(good));
    Some(Scope { id, setup, since, good_end: Some(if inquiry.is_fix() { bad } else { good }) })
}

/// Makes a track of its suite's into the inquiry's own.
pub fn adapt<'a>(track: Track<'a>, inquiry: &Inquiry) -> Track<'a> {
    let follow = if inquiry.is_fix() { vec![Follow::Fixes] } else { Vec::new() };
    // A person asked about this very change, whatever its kind.
    let (counted, purpose) = match inquiry.actor {
        Some(_) => (Difference::ALL.to_vec(), Purpose::Bisect),
        None => (track.rules.counted, Purpose::Explore),
    };
    let rules = Rules { counted, follow, max_skips: track.rules.max_skips, ..Rules::default() };
    let ranges = inquiry.range.map(|(good, bad)| Range { good, bad, only: None, max_builds: None });
    Track { rules, purpose, ranges: ranges.into_iter().collect(), ..track }
}

/// The jobs that ask the builds that have yet to answer. `suite` is the track of the inquiry's suite.
pub async fn survey(db: &mut Db, suite: &Track<'_>, inquiry: &mut Inquiry) -> Result<Vec<Wanted>> {
    let replied: BTreeSet<Commit> =
        store::inquiries::replies(db, inquiry.id).await?.iter().map(|run| run.commit).collect();
    let job = |&commit: &Commit| {
        let purpose = match () {
            () if inquiry.by_reference => Purpose::Explore,
            () if inquiry.build_from == Some(commit) => Purpose::Bisect,
            () => Purpose::Inquiry,
        };
        Wanted { inquiry: Some(inquiry.id), ..suite.job_on_build(commit, purpose, 0) }
    };
    let wanted: Vec<Wanted> = inquiry.surveyed.iter().filter(|commit| !replied.contains(commit)).map(job).collect();
    inquiry.answered = wanted.is_empty();
    Ok(wanted)
}

/// The jobs that try each head until the inquiry's regressions are fixed. With nothing left to do, it closes.
pub async fn follow(
    db: &mut Db,
    track: &Track<'_>,
    (plan, breaks): (&Plan, &[Break]),
    inquiry: &mut Inquiry,
) -> Result<Vec<Wanted>> {
    let failing_on = breaks.iter().flat_map(|found| &found.open).filter(|(_, failing)| !failing.is_empty());
    let (mut heads, mut wanted) = (failing_on.map(|(head, _)| *head).collect::<BTreeSet<Commit>>(), Vec::new());
    // An accepted answer stays watched, and its acceptance may be undone.
    let (bad, context) = (inquiry.range.map(|(_, bad)| bad), track.context);
    let is_accepted =
        |bad| track.ledger.judge.accepted.keys().any(|&case| track.history.cell(bad, case).status().is_some());
    if let Some(bad) = bad.filter(|&bad| is_accepted(bad)) {
        heads.extend(context.heads.iter().filter(|&&head| context.graph.is_ancestor(bad, head)));
    }
    inquiry.closed = plan.wants.is_empty() && heads.is_empty() && (inquiry.answered || !inquiry.by_reference);
    for head in heads {
        let needed: Option<Task> = track.catch_up(db, head).await?;
        wanted.extend(needed.map(|task| track.job(head, task, track.purpose, HEAD_RANK)));
    }
    Ok(wanted)
}
