//! How a watched branch stands, in the few words of a badge or a commit status.

use std::collections::BTreeSet;

use opwatch_model::Commit;
use opwatch_model::base::ids::ProjectId;
use opwatch_model::base::text::count;
use opwatch_model::findings::gate::lacks_too_many;
use opwatch_model::findings::regression::{State, Triage};
use opwatch_model::plan::{Purpose, TaskKind};

use super::commit_state::holds_today;
use crate::error::Result;
use crate::store::jobs::Queued;
use crate::store::projects::Ref;
use crate::store::setups::{Setup, Setups};
use crate::store::{self, Db};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    /// Some suite has yet to try it, or cases that changed are still being run again.
    Untested,
    /// A build or a suite failed there.
    NotRun,
    /// An upload lacks over a tenth of the tests of the commit before.
    Partial,
    /// Some suite ran, and none of its cases passes.
    NonePass,
    Tested,
}

pub struct Standing {
    pub head: Head,
    /// Those that the branch still has, less the intended ones.
    pub regressions: usize,
    pub opcodes: Vec<String>,
    /// How many cases are set aside at the head.
    pub flaky: u32,
}

impl Standing {
    pub fn words(&self) -> String {
        match self.head {
            _ if self.regressions > 0 => count(self.regressions, "regression"),
            Head::Untested => "testing".into(),
            Head::NotRun => "not run".into(),
            Head::Partial => "tests missing".into(),
            Head::NonePass => "no case passes".into(),
            Head::Tested if self.flaky > 0 => format!("no regressions, {} flaky", self.flaky),
            Head::Tested => "no regressions".into(),
        }
    }
}

/// How far a head has been tested, and how many of its cases are set aside. `regressed` says that it has a regression.
pub async fn of_head(
    db: &mut Db,
    project: ProjectId,
    (setups, jobs): (&Setups, &[Queued]),
    commit: Commit,
    regressed: bool,
) -> Result<(Head, u32)> {
    // A break is no regression until it has been run again, or a good build has judged it.
    let deciding = jobs.iter().any(|job| job.purpose == Purpose::Bisect && job.task != TaskKind::Run);
    let (mut flaky, mut passing, mut partial) = (0, Vec::new(), false);
    let at_head = store::runs::Filter { commit: Some(commit), only_failed: true, id: None };
    let failed = store::runs::list(db, project, at_head, 200).await?;
    let mut untested: Vec<&Setup> = setups.iter().filter(|setup| setup.is_current).collect();
    for result in store::results::shown(db, project, Some(&[commit])).await? {
        if !setups.get(result.setup).is_some_and(|_| holds_today(setups, &result, &failed)) {
            continue;
        }
        untested.retain(|setup| setup.suite_id != result.suite);
        passing.push(result.totals.passing);
        flaky += store::flaky::count_aside(db, result.suite, commit).await?;
        if let Some(earlier) = result.neighbour.filter(|_| setups[result.setup].is_imported()) {
            let before = store::results::totals(db, result.suite, earlier).await?.all();
            partial |= lacks_too_many(before.saturating_sub(result.totals.all()).into(), before.into());
        }
    }
    let catching_up = jobs.iter().any(|job| job.purpose == Purpose::Head && job.seq as u32 == commit);
    let did_not_run = |setup: &&Setup| failed.iter().any(|run| run.suite_id == setup.suite_id);
    let head = match () {
        () if !catching_up && untested.iter().any(did_not_run) => Head::NotRun,
        () if !untested.is_empty() || passing.is_empty() || (deciding || catching_up) && !regressed => Head::Untested,
        () if partial => Head::Partial,
        () if passing.contains(&0) => Head::NonePass,
        () => Head::Tested,
    };
    Ok((head, flaky))
}

pub async fn of(db: &mut Db, project: ProjectId, branches: &[&Ref]) -> Result<Vec<Standing>> {
    let (setups, jobs) = (store::setups::all(db, project).await?, store::jobs::list(db, project).await?);
    let (mut regressions, mut standings) = (store::regressions::list(db, project, None).await?, Vec::new());
    regressions.retain(|regression| regression.found.state == State::Open && regression.triage != Triage::Intended);
    for branch in branches {
        let open = regressions.iter().filter(|regression| regression.found.open_on.contains(&branch.name));
        let opcodes: BTreeSet<&String> = open.clone().flat_map(|regression| &regression.found.opcodes).collect();
        let regressions = open.count();
        let (head, flaky) = of_head(db, project, (&setups, &jobs), branch.commit, regressions > 0).await?;
        standings.push(Standing { head, regressions, opcodes: opcodes.into_iter().cloned().collect(), flaky });
    }
    Ok(standings)
}
