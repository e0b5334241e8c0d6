//! Cases as rows of a list, and one case with its history.

use std::collections::{BTreeMap, HashMap};

use opwatch_model::base::ids::{RegressionId, SuiteId};
use opwatch_model::isa::encoding::wrong_bits;
use opwatch_model::{CaseId, CaseSet, Cell, CellDiff};
use serde::Serialize;

use super::{Page, Reader, Window, course, presence, reproduce};
use crate::error::{Error, Result};
use crate::store::cases::{CaseRow, StoredCase};
use crate::store::commits::Summary;
use crate::store::setups::Setup;
use crate::store::{self, Db, states};

/// A case's cell, as a diff that changes nothing.
pub fn standing(case: CaseId, cell: Cell) -> CellDiff {
    CellDiff { case, before: cell, after: cell }
}

/// The rows of some of a suite's cases, in the order given.
pub async fn rows(db: &mut Db, setup: &Setup, diffs: &[CellDiff]) -> Result<Vec<CaseRow>> {
    let ids: Vec<CaseId> = diffs.iter().map(|diff| diff.case).collect();
    let cases: HashMap<CaseId, StoredCase> =
        store::cases::get(db, setup.suite_id, &ids).await?.into_iter().map(|case| (case.id, case)).collect();
    let (outcomes, flaky) =
        (store::outcomes::load(db, setup.suite_id, &ids).await?, store::flaky::recent(db, setup.suite_id).await?);
    let row = |diff: &CellDiff| {
        let outcome = outcomes.of(diff.case, diff.after).cloned();
        let failed = outcome.as_ref().filter(|outcome| outcome.status.failing());
        let moved = diff.before != diff.after;
        Some(CaseRow {
            suite: setup.suite.clone(),
            inquiry: None,
            case: cases.get(&diff.case)?.clone(),
            wrong_bits: failed
                .and_then(|outcome| wrong_bits(&outcome.expected, &outcome.observed))
                .map(|mask| mask.to_string()),
            fields: None,
            outcome,
            change: diff.change().filter(|_| moved),
            before: outcomes.of(diff.case, diff.before).filter(|_| moved).cloned(),
            flaky: flaky.contains_key(&diff.case) || diff.after == Cell::FLAKY,
        })
    };
    let mut rows: Vec<CaseRow> = diffs.iter().filter_map(row).collect();
    super::fields::label(db, setup.suite_id, rows.iter_mut().collect()).await?;
    Ok(rows)
}

impl Reader<'_> {
    /// The rows of cases of several suites, in the order given.
    pub async fn rows(&mut self, diffs: &[(SuiteId, CellDiff)]) -> Result<Vec<CaseRow>> {
        let mut by_suite: BTreeMap<SuiteId, Vec<CellDiff>> = BTreeMap::new();
        diffs.iter().for_each(|(suite, diff)| by_suite.entry(*suite).or_default().push(*diff));
        let mut loaded = BTreeMap::new();
        for (id, diffs) in by_suite {
            let setup = self.setup(id)?;
            loaded.insert(id, rows(&mut self.db, &setup, &diffs).await?.into_iter());
        }
        Ok(diffs.iter().filter_map(|(suite, _)| loaded.get_mut(suite)?.next()).collect())
    }

    /// One page of a list of cases.
    pub async fn case_page(&mut self, window: Window, diffs: Vec<(SuiteId, CellDiff)>) -> Result<Page<CaseRow>> {
        let page = self.app.pager.cut(window, diffs, |(suite, diff)| (*suite, diff.case))?;
        Ok(page.with(self.rows(&page.items).await?))
    }
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Step {
    pub commit: Summary,
    /// The commit has no tested ancestor.
    pub first: bool,
    pub row: CaseRow,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct CaseView {
    #[serde(flatten)]
    pub row: CaseRow,
    pub at: Summary,
    /// The commit at which its file and line hold.
    pub seen_at: Summary,
    /// Its file within the repository, where the corpus is there.
    pub path: Option<String>,
    pub made_flaky_by: Option<Summary>,
    /// A command that builds the commit and runs the case, on any machine.
    pub reproduce: String,
    #[serde(skip)]
    pub needs_token: bool,
    pub regressions: Vec<RegressionId>,
    /// Newest first.
    pub history: Vec<Step>,
}

pub async fn view(reader: &mut Reader<'_>, suite: &str, id: CaseId, at: &str) -> Result<CaseView> {
    let missing = || Error::not_found(format!("Suite {suite:?} has no case {id} at a tested commit."));
    let now =
        reader.latest(at).await?.into_iter().find(|snapshot| snapshot.setup.suite == suite).ok_or_else(missing)?;
    let row = rows(&mut reader.db, &now.setup, &[standing(id, states::get(&now.cells, id))])
        .await?
        .pop()
        .ok_or_else(missing)?;

    let mut changes =
        store::changes::of_opcodes(&mut reader.db, reader.project.id, std::slice::from_ref(&row.case.opcode)).await?;
    let reached = reader.project.graph(&mut reader.db).await?.reachable([now.result.commit]);
    changes.retain(|change| reached.contains(change.commit));
    let (own, only) = (course::without_inherited(changes), CaseSet::from([id]));
    let mut steps = course::steps(&mut reader.db, now.result.suite, &own, &only).await?.remove(&id).unwrap_or_default();
    steps.retain(|step| step.diff.change().is_some());
    let commits = reader.commits(steps.iter().map(|step| step.commit).collect::<Vec<_>>()).await?;
    let step_rows = rows(&mut reader.db, &now.setup, &steps.iter().map(|step| step.diff).collect::<Vec<_>>()).await?;
    let history = steps
        .iter()
        .zip(step_rows)
        .map(|(step, row)| Step { commit: commits[&step.commit].clone(), first: step.neighbour.is_none(), row })
        .collect();
    let mut parts = presence::standing_parts(reader).await?;
    parts.retain(|part| part.track.suite == now.result.suite && part.cases.contains(id));
    let mut regressions: Vec<RegressionId> = parts.iter().map(|part| part.regression).collect();
    regressions.dedup();

    let made_flaky_by = match store::flaky::recent(&mut reader.db, now.result.suite).await?.remove(&id).flatten() {
        Some(commit) => Some(reader.commit(commit).await?),
        None => None,
    };
    let mut seen_at = reader.commit(row.case.seen_at).await?;
    let path = now.setup.spec.corpus.path_in_repo(&row.case.file).filter(|_| now.setup.spec.suite.generate.is_none());
    if let opwatch_model::protocol::Corpus::Commit { commit, .. } = &now.setup.spec.corpus {
        seen_at.sha.clone_from(commit);
    }
    let at = reader.commit(now.result.commit).await?;
    Ok(CaseView {
        reproduce: reproduce::command(reader, &row, &at.sha).unwrap_or_default(),
        needs_token: reproduce::needs_token(reader.project, &now.setup),
        row,
        at,
        seen_at,
        path,
        made_flaky_by,
        regressions,
        history,
    })
}
