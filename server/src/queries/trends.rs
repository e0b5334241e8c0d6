//! A branch over time: its passing cases, its open regressions, and how long faults took to find and to fix.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use opwatch_model::findings::regression::State;
use opwatch_model::{Commit, Graph};
use serde::Serialize;

use super::commit_state::{CommitState, state_at};
use super::{Filter, Reader, presence};
use crate::error::Result;
use crate::store::results::Totals;

const MOST_PERIODS: i64 = 120;

/// A minute, an hour, a day, a week, four weeks and a year.
const LENGTHS: [i64; 6] = [60, 3600, 86_400, 7 * 86_400, 28 * 86_400, 365 * 86_400];

#[derive(Clone, Default, Serialize, utoipa::ToSchema)]
pub struct Period {
    pub start: DateTime<Utc>,
    /// At the period's end, with each suite's newest result.
    #[serde(flatten)]
    pub totals: Totals,
    /// How many regressions were open at its end.
    pub open: usize,
    /// How many regressions reached the branch in it, and how many ended there.
    pub broke: usize,
    pub ended: usize,
    /// The median time from a culprit's commit to the opening of its regression, over those that `broke`.
    pub seconds_to_find: Option<i64>,
    /// The median time from a culprit's commit to its fix's, over those that `ended` with a fix.
    pub seconds_to_fix: Option<i64>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Trends {
    /// The head's. Unless it is `done`, the last period may be about an earlier commit.
    pub state: CommitState,
    pub period_seconds: i64,
    /// Oldest first, from the first tested commit to the head, by the times of commits along first parents.
    pub periods: Vec<Period>,
    /// The medians over all periods.
    pub seconds_to_find: Option<i64>,
    pub seconds_to_fix: Option<i64>,
}

fn median(seconds: impl Iterator<Item = i64>) -> Option<i64> {
    let mut seconds: Vec<i64> = seconds.collect();
    seconds.sort_unstable();
    Some((seconds.get(seconds.len() / 2)? + seconds[(seconds.len() - 1) / 2]) / 2)
}

/// For each commit, the place in `line`, which starts at a root, of the first that descends from it.
fn landings(graph: &Graph, line: &[Commit]) -> Vec<Option<usize>> {
    let (mut landed, mut front) = (vec![None; graph.len() as usize], Vec::new());
    for (at, &commit) in line.iter().enumerate() {
        front.push(commit);
        while let Some(commit) = front.pop() {
            if landed[commit as usize].is_none() {
                landed[commit as usize] = Some(at);
                front.extend(graph.parents(commit));
            }
        }
    }
    landed
}

pub async fn view(reader: &mut Reader<'_>, filter: &Filter) -> Result<Trends> {
    let (state, head) = (state_at(reader, filter).await?, reader.head(&filter.at).await?);
    let graph = reader.project.graph(&mut reader.db).await?;
    let mut line: Vec<Commit> = head.into_iter().flat_map(|head| graph.first_parents(head)).collect();
    line.reverse();
    let landed = landings(&graph, &line);
    let landing = |commit: Commit| landed.get(commit as usize).copied().flatten();
    let mut results = reader.results(None).await?;
    results.retain(|result| landing(result.commit).is_some_and(|at| line[at] == result.commit));
    let Some(first) = results.last().and_then(|oldest| landing(oldest.commit)) else {
        let (period_seconds, periods) = (LENGTHS[0], Vec::new());
        return Ok(Trends { state, period_seconds, periods, seconds_to_find: None, seconds_to_fix: None });
    };
    let (regressions, open) = (reader.regressions().await?, presence::open_at(reader, &filter.at).await?);
    let ends = regressions.iter().flat_map(|own| own.found.culprit().into_iter().chain(own.found.fixed_by()));
    let wanted: Vec<Commit> = line[first..].iter().copied().chain(ends).collect();
    let made = crate::store::commits::times(&mut reader.db, reader.project.id, &wanted).await?;

    // A commit's time is whatever its maker's clock said, so it is held between its parent's and now.
    let (now, mut newest) = (Utc::now(), DateTime::UNIX_EPOCH);
    let time = |commit: &Commit| {
        newest = made[commit].clamp(newest.min(now), now);
        newest.timestamp()
    };
    let times: Vec<i64> = line[first..].iter().map(time).collect();
    let span = times[times.len() - 1] - times[0];
    let length = LENGTHS.into_iter().find(|length| span / length + 2 <= MOST_PERIODS).unwrap_or(LENGTHS[5]);
    let start = times[0] - times[0] % length.min(86_400);
    let period_at = |time: i64| ((time.clamp(times[0], times[times.len() - 1]) - start) / length) as usize;
    let period_of = |commit: Commit| landing(commit).map(|at| period_at(times[at.saturating_sub(first)]));
    let mut periods = vec![Period::default(); period_at(i64::MAX) + 1];

    let (mut finds, mut fixes) = (Vec::new(), Vec::new());
    for regression in regressions.iter().filter(|own| own.found.stands() && own.found.state != State::Unreachable) {
        let found = &regression.found;
        let Some(broke) = found.candidates.last().and_then(|&commit| period_of(commit)) else { continue };
        let since = |time: DateTime<Utc>| Some((time - made[&found.culprit()?]).num_seconds().max(0));
        periods[broke].broke += 1;
        finds.extend(since(regression.created_at).map(|seconds| (broke, seconds)));
        let mut ended = periods.len();
        if !open.contains(&regression.id) {
            let fixed = found.fix_candidates.last().and_then(|&commit| period_of(commit));
            ended = fixed.unwrap_or(period_at(regression.updated_at.timestamp())).max(broke);
            periods[ended].ended += 1;
            fixes.extend(fixed.and(found.fixed_by()).and_then(|fix| since(made[&fix])).map(|seconds| (ended, seconds)));
        }
        periods[broke..ended].iter_mut().for_each(|period| period.open += 1);
    }
    let mut suites = BTreeMap::new();
    for (at, period) in periods.iter_mut().enumerate() {
        while let Some(result) = results.pop_if(|result| period_of(result.commit) <= Some(at)) {
            suites.insert(result.suite, result.totals);
        }
        suites.values().for_each(|&totals| period.totals += totals);
        period.start = DateTime::UNIX_EPOCH + TimeDelta::seconds(start + length * at as i64);
        [period.seconds_to_find, period.seconds_to_fix] =
            [&finds, &fixes].map(|all| median(all.iter().filter(|own| own.0 == at).map(|own| own.1)));
    }
    let [seconds_to_find, seconds_to_fix] = [finds, fixes].map(|all| median(all.into_iter().map(|own| own.1)));
    Ok(Trends { state, period_seconds: length, periods, seconds_to_find, seconds_to_fix })
}
