//! Regressions, as the last plan found them.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{InquiryId, ProjectId, RegressionId, SetupId, StateId, SuiteId, TrackId};
use opwatch_model::findings::regression::{State, Triage};
use opwatch_model::findings::relation::Relation;
use opwatch_model::plan::Stage;
use opwatch_model::{CaseSet, Commit, Difference};

use super::causes::Cause;
use super::{Db, pack_set, signed, unsigned};
use crate::error::Result;

/// What a plan says of a regression.
#[derive(Clone, Debug)]
pub struct Found {
    pub state: State,
    pub stage: Stage,
    pub worst: Difference,
    pub candidates: Vec<Commit>,
    pub cases: u32,
    pub opcodes: Vec<String>,
    pub open_on: Vec<String>,
    /// For the fix, or in the state `Deleted` for the deletion.
    pub fix_candidates: Vec<Commit>,
    pub fix_stage: Option<Stage>,
    pub altered_by: Vec<Commit>,
    pub causes: Vec<Cause>,
    pub basis: String,
}

impl Found {
    /// The commit to blame, once it is confirmed.
    pub fn culprit(&self) -> Option<Commit> {
        self.candidates.first().copied().filter(|_| self.stage == Stage::Found && self.stands())
    }

    pub fn fixed_by(&self) -> Option<Commit> {
        self.ended_by().filter(|_| self.state != State::Deleted)
    }

    pub fn deleted_by(&self) -> Option<Commit> {
        self.ended_by().filter(|_| self.state == State::Deleted)
    }

    pub fn ended_by(&self) -> Option<Commit> {
        self.fix_candidates.first().copied().filter(|_| self.fix_stage == Some(Stage::Found))
    }

    /// Whether it is still taken for a regression of its own.
    pub fn stands(&self) -> bool {
        !matches!(self.state, State::Withdrawn | State::Merged)
    }
}

#[derive(Clone, Debug)]
pub struct Regression {
    pub id: RegressionId,
    pub found: Found,
    pub split_from: Option<RegressionId>,
    pub merged_into: Option<RegressionId>,
    pub related: Option<(RegressionId, Relation)>,
    pub triage: Triage,
    pub bug: Option<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

/// A regression's cases in one track.
#[derive(Clone, Debug)]
pub struct Part {
    pub regression: RegressionId,
    pub track: TrackId,
    /// The last under which it was found.
    pub setup: SetupId,
    /// It holds the cases as they were at the bad end.
    pub state: Option<StateId>,
    pub good: Commit,
    pub bad: Commit,
    pub cases: CaseSet,
    /// On the first branch that holds the regression.
    pub still_failing: CaseSet,
}

/// A project's regressions, or one of them, by id.
pub async fn list(db: &mut Db, project: ProjectId, id: Option<RegressionId>) -> Result<Vec<Regression>> {
    select(db, project, id, None).await
}

/// Those that a commit may have caused, altered or ended, by id.
pub async fn naming(db: &mut Db, project: ProjectId, commit: Commit) -> Result<Vec<Regression>> {
    select(db, project, None, Some(commit as i32)).await
}

async fn select(
    db: &mut Db,
    project: ProjectId,
    id: Option<RegressionId>,
    commit: Option<i32>,
) -> Result<Vec<Regression>> {
    let query = sqlx::query!(
        "SELECT * FROM regressions WHERE project_id = $1 AND ($2::bigint IS NULL OR id = $2)
           AND ($3::int IS NULL OR $3 = ANY(candidates) OR $3 = ANY(fix_candidates || altered_by)) ORDER BY id",
        project.0,
        id.map(|id| id.0),
        commit
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        let found = Found {
            state: row.state.parse()?,
            stage: row.stage.parse()?,
            worst: Difference::ALL.get(row.severity as usize - 1).copied().unwrap_or(Difference::Other),
            candidates: unsigned(row.candidates),
            cases: row.cases as u32,
            opcodes: row.opcodes,
            open_on: row.open_on,
            fix_candidates: unsigned(row.fix_candidates),
            fix_stage: row.fix_stage.map(|stage| stage.parse()).transpose()?,
            altered_by: unsigned(row.altered_by),
            causes: serde_json::from_value(row.causes)?,
            basis: row.basis,
        };
        Ok(Regression {
            id: RegressionId(row.id),
            found,
            split_from: row.split_from.map(RegressionId),
            merged_into: row.merged_into.map(RegressionId),
            related: row.related_to.map(RegressionId).zip(row.relation.map(|relation| relation.parse()).transpose()?),
            triage: row.triage.parse()?,
            bug: row.bug,
            created_at: row.created_at,
            updated_at: row.updated_at,
        })
    })
    .collect()
}

/// The parts of a project's regressions, or of one of them.
pub async fn parts(db: &mut Db, project: ProjectId, id: Option<RegressionId>) -> Result<Vec<Part>> {
    select_parts(db, project, id, None).await
}

/// The parts of the regressions with this triage.
pub async fn parts_marked(db: &mut Db, project: ProjectId, triage: Triage) -> Result<Vec<Part>> {
    select_parts(db, project, None, Some(triage)).await
}

/// The cases of a suite's open regressions that no commit has been proven to break.
pub async fn unproven(db: &mut Db, suite: SuiteId) -> Result<CaseSet> {
    let query = sqlx::query_scalar!(
        "SELECT p.cases FROM regression_parts p JOIN regressions r ON r.id = regression_id JOIN setups u ON u.id = setup_id
         WHERE suite_id = $1 AND inquiry_id IS NULL AND state = 'open' AND stage NOT IN ('found', 'hidden')",
        suite.0
    );
    query
        .fetch_all(db)
        .await?
        .iter()
        .try_fold(CaseSet::new(), |all, cases| Ok(all | CaseSet::deserialize_from(&cases[..])?))
}

async fn select_parts(
    db: &mut Db,
    project: ProjectId,
    id: Option<RegressionId>,
    triage: Option<Triage>,
) -> Result<Vec<Part>> {
    let query = sqlx::query!(
        "SELECT p.*, suite_id FROM regression_parts p JOIN regressions r ON r.id = regression_id JOIN setups u ON u.id = setup_id
         WHERE project_id = $1 AND ($2::bigint IS NULL OR r.id = $2) AND triage = coalesce($3, triage) ORDER BY r.id, suite_id, inquiry_id NULLS FIRST",
        project.0,
        id.map(|id| id.0),
        triage.map(Triage::name)
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        let (cases, still_failing) =
            (CaseSet::deserialize_from(&row.cases[..])?, CaseSet::deserialize_from(&row.still_failing[..])?);
        Ok(Part {
            regression: RegressionId(row.regression_id),
            track: TrackId { suite: row.suite_id.into(), inquiry: row.inquiry_id.map(InquiryId) },
            setup: SetupId(row.setup_id),
            state: row.state_id.map(StateId),
            good: row.good as Commit,
            bad: row.bad as Commit,
            cases,
            still_failing,
        })
    })
    .collect()
}

/// Makes room for a regression, which [`update`] then fills. One that split off copies its origin's triage.
pub async fn create(db: &mut Db, project: ProjectId, split_from: Option<RegressionId>) -> Result<RegressionId> {
    let query = sqlx::query_scalar!(
        "INSERT INTO regressions (project_id, state, stage, severity, candidates, cases, opcodes, open_on, fix_candidates, causes, basis, split_from)
         VALUES ($1, 'open', 'narrowing', 1, '{}', 0, '{}', '{}', '{}', '[]', '', $2) RETURNING id",
        project.0,
        split_from.map(|id| id.0)
    );
    let id = query.fetch_one(&mut *db).await?;
    if let Some(origin) = split_from {
        super::triage::inherit(db, origin, RegressionId(id)).await?;
    }
    Ok(RegressionId(id))
}

pub async fn update(db: &mut Db, id: RegressionId, found: &Found, parts: &[Part]) -> Result<()> {
    sqlx::query!(
        "UPDATE regressions SET state = $2, stage = $3, severity = $4, candidates = $5, cases = $6, opcodes = $7, open_on = $8,
             fix_candidates = $9, fix_stage = $10, causes = $11, basis = $12, altered_by = $13, merged_into = NULL, updated_at = now() WHERE id = $1",
        id.0,
        found.state.name(),
        found.stage.name(),
        found.worst as i32,
        &signed(found.candidates.iter().copied()),
        found.cases as i32,
        &found.opcodes,
        &found.open_on,
        &signed(found.fix_candidates.iter().copied()),
        found.fix_stage.map(Stage::name),
        serde_json::to_value(&found.causes)?,
        found.basis,
        &signed(found.altered_by.iter().copied())
    )
    .execute(&mut *db)
    .await?;
    replace_parts(db, id, parts).await
}

pub async fn replace_parts(db: &mut Db, id: RegressionId, parts: &[Part]) -> Result<()> {
    sqlx::query!("DELETE FROM regression_parts WHERE regression_id = $1", id.0).execute(&mut *db).await?;
    for part in parts {
        let (cases, failing) = (pack_set(&part.cases)?, pack_set(&part.still_failing)?);
        sqlx::query!(
            "INSERT INTO regression_parts VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            id.0,
            part.setup.0,
            part.good as i32,
            part.bad as i32,
            cases,
            failing,
            part.state.map(|id| id.0),
            part.track.inquiry.map(|id| id.0)
        )
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

/// Ends a regression that no commit has ended.
pub async fn close(db: &mut Db, id: RegressionId, state: State, merged_into: Option<RegressionId>) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE regressions SET state = $2, merged_into = $3, open_on = '{}', basis = '',
             fix_candidates = CASE WHEN $2 = 'deleted' THEN '{}' ELSE fix_candidates END, updated_at = now() WHERE id = $1",
        id.0,
        state.name(),
        merged_into.map(|id| id.0)
    );
    query.execute(&mut *db).await?;
    match merged_into {
        Some(survivor) => super::triage::inherit(db, id, survivor).await,
        None => Ok(()),
    }
}

pub async fn relate(db: &mut Db, id: RegressionId, related: Option<(RegressionId, Relation)>) -> Result<()> {
    let (to, relation) = related.unzip();
    sqlx::query!(
        "UPDATE regressions SET related_to = $2, relation = $3 WHERE id = $1",
        id.0,
        to.map(|id| id.0),
        relation.map(Relation::name)
    )
    .execute(db)
    .await?;
    Ok(())
}
