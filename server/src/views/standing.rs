//! How a watched branch stands, in the few words of a badge or a commit status.

use std::collections::BTreeSet;

use anyhow::Result;
use opwatch_model::regression::{State, Triage};
use opwatch_model::text::count;

use crate::store::projects::Ref;
use crate::store::{self, Db};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    /// Some suite has yet to try it.
    Untested,
    /// A build or a suite failed there.
    NotRun,
    Tested,
}

pub struct Standing {
    pub head: Head,
    /// Those that the branch still has, less the intended ones.
    pub regressions: usize,
    pub opcodes: Vec<String>,
}

impl Standing {
    pub fn words(&self) -> String {
        match self.head {
            _ if self.regressions > 0 => count(self.regressions, "regression"),
            Head::Untested => "testing".into(),
            Head::NotRun => "not run".into(),
            Head::Tested => "no regressions".into(),
        }
    }
}

pub async fn of(db: &mut Db, project: i32, branches: &[&Ref]) -> Result<Vec<Standing>> {
    let heads: Vec<_> = branches.iter().map(|branch| branch.commit).collect();
    let suites = store::setups::current(db, project).await?.len().max(1);
    let results = store::results::shown(db, project, Some(&heads)).await?;
    let tested = |head| results.iter().filter(|result| result.commit == head).count() >= suites;
    let not_run =
        if heads.iter().all(|&head| tested(head)) { Vec::new() } else { store::runs::not_run(db, project).await? };
    let mut regressions = store::regressions::list(db, project, None).await?;
    regressions.retain(|regression| regression.found.state == State::Open && regression.triage != Triage::Intended);
    let standing = |branch: &&Ref| {
        let open = regressions.iter().filter(|regression| regression.found.open_on.contains(&branch.name));
        let opcodes: BTreeSet<&String> = open.clone().flat_map(|regression| &regression.found.opcodes).collect();
        let head = match branch.commit {
            head if tested(head) => Head::Tested,
            head if not_run.contains(&head) => Head::NotRun,
            _ => Head::Untested,
        };
        Standing { head, regressions: open.count(), opcodes: opcodes.into_iter().cloned().collect() }
    };
    Ok(branches.iter().map(standing).collect())
}
