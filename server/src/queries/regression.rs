//! Regressions, as lists show them.

use std::borrow::Borrow;

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::RegressionId;
use opwatch_model::base::text::{count, short, some_of};
use opwatch_model::findings::regression::{State, Triage};
use opwatch_model::findings::relation::Relation;
use opwatch_model::plan::Stage;
use opwatch_model::{Commit, Difference};
use serde::Serialize;

use super::{Filter, Page, Reader, Window, admits, presence};
use crate::error::{Error, Result, ensure};
use crate::store::causes::Cause;
use crate::store::commits::Summary;
use crate::store::regressions::Regression;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Related {
    pub id: RegressionId,
    pub relation: Relation,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct RegressionView {
    pub id: RegressionId,
    /// `None` until one commit is left, and confirmed.
    pub culprit: Option<String>,
    /// Oldest first. There are none where the environment is to blame.
    pub candidates: Vec<String>,
    pub opcodes: Vec<String>,
    pub cases: u32,
    pub fixed_by: Option<String>,
    /// The commit that deleted its last failing cases, in the state `deleted`.
    pub deleted_by: Option<String>,
    /// Later commits that gave its failing cases another wrong answer. Oldest first.
    pub altered_by: Vec<String>,
    pub state: State,
    pub stage: Stage,
    pub difference: Difference,
    pub causes: Vec<Cause>,
    /// The watched branches that still have it.
    pub open_on: Vec<String>,
    pub fix_candidates: Vec<String>,
    pub split_from: Option<RegressionId>,
    pub merged_into: Option<RegressionId>,
    pub related: Option<Related>,
    pub triage: Triage,
    pub bug: Option<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    #[serde(skip)]
    pub culprit_commit: Option<Summary>,
    #[serde(skip)]
    pub fix_commit: Option<Summary>,
    #[serde(skip)]
    pub deleting_commit: Option<Summary>,
    #[serde(skip)]
    pub altering_commits: Vec<Summary>,
}

impl RegressionView {
    pub fn title(&self) -> String {
        some_of(&self.opcodes, 4)
    }

    /// What is wrong, in a few words.
    pub fn fault(&self) -> String {
        match &self.causes[..] {
            [only] => only.describe(),
            _ => self.difference.describe().to_owned(),
        }
    }

    /// About how many more builds will name the culprit.
    pub fn builds_left(&self) -> u32 {
        self.candidates.len().next_power_of_two().ilog2()
    }

    /// Where the search stands, in a sentence with no full stop.
    pub fn progress(&self) -> String {
        let (candidates, first) =
            (count(self.candidates.len(), "candidate"), self.candidates.first().map_or("", |sha| short(sha)));
        match self.stage {
            _ if self.state == State::Withdrawn => "withdrawn".into(),
            Stage::Found => format!("broken by {first}"),
            Stage::Narrowing => {
                format!("bisecting: {candidates}, about {} left", count(self.builds_left().max(1), "build"))
            }
            Stage::Paused => format!("{candidates}; a limit stopped the bisection here, or no worker runs the suite"),
            Stage::Confirming => format!("{candidates}; rerunning to confirm"),
            Stage::Unconfirmed => format!("{candidates}, not confirmed: the reruns could not be done, or varied"),
            Stage::Environment => "the environment changed; no commit is to blame".into(),
            Stage::Hidden => format!("{candidates}, which can't be told apart: all but the last did not build or run"),
        }
    }
}

impl Reader<'_> {
    pub async fn regression_views(&mut self, regressions: &[impl Borrow<Regression>]) -> Result<Vec<RegressionView>> {
        let regressions: Vec<&Regression> = regressions.iter().map(Borrow::borrow).collect();
        let named = regressions.iter().flat_map(|Regression { found, .. }| {
            found.candidates.iter().chain(&found.fix_candidates).chain(&found.altered_by)
        });
        let commits = self.commits(named.copied().collect::<Vec<_>>()).await?;
        let shas = |list: &[Commit], stage| {
            list.iter()
                .filter(|_| stage != Some(Stage::Environment))
                .map(|commit| commits[commit].sha.clone())
                .collect()
        };
        let view = |regression: &Regression| {
            let found = &regression.found;
            let [culprit_commit, fix_commit, deleting_commit] = [found.culprit(), found.fixed_by(), found.deleted_by()]
                .map(|commit| commit.map(|commit| commits[&commit].clone()));
            RegressionView {
                id: regression.id,
                culprit: culprit_commit.as_ref().map(|commit| commit.sha.clone()),
                candidates: shas(&found.candidates, Some(found.stage)),
                opcodes: found.opcodes.clone(),
                cases: found.cases,
                fixed_by: fix_commit.as_ref().map(|commit| commit.sha.clone()),
                deleted_by: deleting_commit.as_ref().map(|commit| commit.sha.clone()),
                altered_by: shas(&found.altered_by, None),
                state: found.state,
                stage: found.stage,
                difference: found.worst,
                causes: found.causes.clone(),
                open_on: found.open_on.clone(),
                fix_candidates: if found.state == State::Deleted {
                    Vec::new()
                } else {
                    shas(&found.fix_candidates, found.fix_stage)
                },
                split_from: regression.split_from,
                merged_into: regression.merged_into,
                related: regression.related.map(|(id, relation)| Related { id, relation }),
                triage: regression.triage,
                bug: regression.bug.clone(),
                created_at: regression.created_at,
                updated_at: regression.updated_at,
                culprit_commit,
                fix_commit,
                deleting_commit,
                altering_commits: found.altered_by.iter().map(|commit| commits[commit].clone()).collect(),
            }
        };
        Ok(regressions.into_iter().map(view).collect())
    }

    /// The regressions that `wanted` picks: open ones first, with the worst kind first and those
    /// marked as intended last, then the others, newest first.
    pub async fn regressions_where(
        &mut self,
        window: Window,
        wanted: impl Fn(&Regression) -> bool,
    ) -> Result<Page<RegressionView>> {
        let all = self.regressions().await?;
        let mut regressions: Vec<&Regression> = all.iter().filter(|regression| wanted(regression)).collect();
        regressions.sort_by_key(|Regression { found, triage, id, .. }| {
            let urgency = (found.state == State::Open).then_some((*triage == Triage::Intended, found.worst));
            (urgency.is_none(), urgency, std::cmp::Reverse(found.candidates.last().copied()), *id)
        });
        let page = self.app.pager.cut(window, regressions, |regression| regression.id)?;
        Ok(page.with(self.regression_views(&page.items).await?))
    }
}

/// Without a `state`, those that a watched branch has or had. With `at`, those that it has or had, as they stand there.
pub async fn list(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<RegressionView>> {
    reader.check(filter).await?;
    let known = ["", "all"].contains(&&*filter.state) || filter.state.parse::<State>().is_ok();
    ensure!(known, Error::not_found(format!("No regression can be in the state {:?}.", filter.state)));
    let here = match filter.at.as_str() {
        "" => None,
        at => Some((presence::open_at(reader, at).await?, reader.reached(at).await?)),
    };
    let wanted = |Regression { id, found, .. }: &Regression| {
        let own = match &here {
            None => found.state,
            Some((open, _)) if open.contains(id) => State::Open,
            Some((_, reached)) if found.candidates.last().is_none_or(|&commit| !reached.contains(commit)) => {
                return false;
            }
            Some(_) if found.state == State::Open => State::Fixed,
            Some(_) => found.state,
        };
        let state = match filter.state.as_str() {
            "" => matches!(own, State::Open | State::Fixed | State::Deleted | State::Accepted),
            state => state == "all" || state == own.name(),
        };
        state && found.opcodes.iter().any(|opcode| admits(&filter.opcode, opcode))
    };
    reader.regressions_where(window, wanted).await
}
