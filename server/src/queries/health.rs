//! Whether a branch is healthy, and what is unknown about it.

use opwatch_model::base::text::count;
use opwatch_model::findings::regression::{State, Triage};
use opwatch_model::plan::Stage;
use serde::Serialize;

use super::commit_state::{self, CommitState};
use super::regression::RegressionView;
use super::standing::{self, Head};
use super::{Filter, Page, Reader, Window, presence};
use crate::error::Result;
use crate::store;
use crate::store::commits::Summary;
use crate::store::results::{Shown, Totals};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Condition {
    /// Every suite has run at the head, and no regression is open there but intended ones.
    Healthy,
    Regressed,
    Unknown,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Health {
    pub name: String,
    /// `None` where a tag or a commit was asked about.
    pub branch: Option<String>,
    pub head: Option<Summary>,
    pub condition: Condition,
    /// The head's. Unless it is `done`, the rest may be about an earlier commit.
    pub state: CommitState,
    #[serde(flatten)]
    pub totals: Totals,
    /// How many cases are set aside because their runs disagree.
    pub flaky: u32,
    /// The regressions that are open here.
    pub open: Page<RegressionView>,
    /// How many of those nobody has triaged.
    pub untriaged: usize,
    /// How many more are open on other branches.
    pub open_elsewhere: usize,
    /// What is not known, a sentence for each.
    pub unknown: Vec<String>,
    /// A job that has just ended counts until the next plan has seen it, so 0 means that nothing follows.
    pub jobs: usize,
    /// What stands between the project and its first result.
    pub waiting: Option<String>,
    pub error: Option<String>,
    /// Why the forge refuses the project's token or app, with what to grant.
    pub forge_error: Option<String>,
    /// The latest run at the head that did not happen.
    pub failed_run: Option<store::runs::Listed>,
}

impl Health {
    /// What the pages call the place that this is about.
    pub fn place(&self) -> &str {
        self.branch
            .as_deref()
            .or(self.head.as_ref().map(|head| opwatch_model::base::text::short(&head.sha)))
            .unwrap_or_default()
    }

    pub fn headline(&self) -> String {
        match self.condition {
            Condition::Healthy => format!("✓ {} is healthy", self.place()),
            Condition::Regressed => format!("✗ {} has {}", self.place(), count(self.open.total, "open regression")),
            Condition::Unknown => format!("? It is not known whether {} is healthy", self.place()),
        }
    }
}

/// A sentence for each suite whose results are not those of the head.
async fn gaps(reader: &mut Reader<'_>, head: opwatch_model::Commit, results: &[Shown]) -> Result<Vec<String>> {
    let graph = reader.project.graph(&mut reader.db).await?;
    let gap = |setup: store::setups::Setup| {
        let Some(result) = results.iter().find(|result| result.suite == setup.suite_id) else {
            return Some(format!("Suite {} has no result here.", setup.suite));
        };
        let behind = graph.first_parents(head).take_while(|&commit| commit != result.commit).count();
        (behind > 0).then(|| format!("The result of suite {} is {} old.", setup.suite, count(behind, "commit")))
    };
    Ok(reader.current_setups().into_iter().filter_map(gap).collect())
}

pub async fn view(reader: &mut Reader<'_>, at: &str, regressions: Window) -> Result<Health> {
    let project = reader.project.id;
    let (status, jobs) =
        (store::projects::status(&mut reader.db, project).await?, store::jobs::list(&mut reader.db, project).await?);
    let head = reader.head(at).await?;
    let (all, here) = (reader.regressions().await?, presence::open_at(reader, at).await?);
    let open = || all.iter().filter(|regression| here.contains(&regression.id));
    let regressed = open().any(|regression| regression.triage != Triage::Intended);
    let (mut results, mut unknown, mut tested) = (Vec::new(), Vec::new(), Head::Untested);
    if let Some(head) = head {
        results = reader.nearest(head).await?;
        unknown = gaps(reader, head, &results).await?;
        tested = standing::of_head(&mut reader.db, project, (&reader.setups, &jobs), head, regressed).await?.0;
    }
    let (mut totals, mut flaky) = (Totals::default(), 0);
    for result in &results {
        totals += result.totals;
        flaky += store::flaky::count_aside(&mut reader.db, result.suite, result.commit).await?;
    }
    let unblamed = open().filter(|own| !matches!(own.found.stage, Stage::Found | Stage::Environment)).count();
    let doubts = [
        (
            tested == Head::Untested && unknown.is_empty(),
            "The results are still being checked, or are from an earlier config.".into(),
        ),
        (tested == Head::NotRun, "A suite did not build or run here.".into()),
        (tested == Head::Partial, "An upload lacks over a tenth of the tests.".into()),
        (tested == Head::NonePass, "In some suite, no case passes.".into()),
        (status.error.is_some(), "The project may have moved on since it was last read.".into()),
        (unblamed > 0, format!("No culprit is confirmed for {}.", count(unblamed, "regression"))),
        (flaky > 0, format!("Set aside as flaky: {}.", count(flaky, "case"))),
    ];
    unknown.extend(doubts.into_iter().filter_map(|(holds, sentence)| holds.then_some(sentence)));

    let at_head = store::runs::Filter { commit: head, only_failed: true, id: None };
    let failed = store::runs::list(&mut reader.db, project, at_head, 20).await?;
    let holds =
        |result: &Shown| Some(result.commit) == head && commit_state::holds_today(&reader.setups, result, &failed);
    let lacks_result =
        |run: &&store::runs::Listed| !results.iter().any(|result| result.suite == run.suite_id && holds(result));
    let failed_run = failed.iter().find(lacks_result).cloned();
    let workers = store::workers::list(&mut reader.db, reader.project.name()).await?;
    let waiting = match () {
        () if !results.is_empty() => None,
        () if status.fetched_at.is_none() => Some("the first fetch of its repository"),
        () if status.error.is_some() => Some("the fault below to be put right"),
        () if head.is_none() => Some("a first commit on a watched branch"),
        () if !workers.iter().any(|worker| worker.live) => Some("a worker: start one with `opwatch worker`"),
        () if jobs.is_empty() && failed_run.is_some() => Some("a commit that builds and runs"),
        () => Some("its first run to finish"),
    };
    Ok(Health {
        name: reader.project.name().to_owned(),
        branch: reader.branch(at).map(|branch| branch.name.clone()),
        head: reader.commits(head).await?.into_values().next(),
        condition: match tested {
            _ if regressed => Condition::Regressed,
            Head::Tested if status.error.is_none() => Condition::Healthy,
            _ => Condition::Unknown,
        },
        state: commit_state::state_at(reader, &Filter { at: at.into(), ..Filter::default() }).await?,
        totals,
        flaky,
        open: reader.regressions_where(regressions, |regression| here.contains(&regression.id)).await?,
        untriaged: open().filter(|regression| regression.triage == Triage::New).count(),
        open_elsewhere: all.iter().filter(|own| own.found.state == State::Open && !here.contains(&own.id)).count(),
        unknown,
        jobs: jobs.len(),
        waiting: waiting.map(str::to_owned),
        error: status.error,
        forge_error: reader.project.integrations.trouble(),
        failed_run,
    })
}
