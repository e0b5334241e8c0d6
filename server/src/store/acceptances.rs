//! The new answers that people have accepted.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{AcceptanceId, GateId, ProjectId, RegressionId, SuiteId};
use opwatch_model::{CaseId, Cell};
use serde::Serialize;

use super::{Db, numbers, signed};
use crate::error::Result;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Acceptance {
    pub id: AcceptanceId,
    /// Where it was given. A gate that has since been deleted is null.
    pub gate: Option<GateId>,
    pub regression: Option<RegressionId>,
    pub opcodes: Vec<String>,
    pub cases: u32,
    pub actor: String,
    pub reason: String,
    pub created_at: DateTime<Utc>,
    pub undone_by: Option<String>,
    pub undone_at: Option<DateTime<Utc>>,
}

/// The page on which answers are accepted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Gate(GateId),
    Regression(RegressionId),
}

impl Acceptance {
    pub fn subject(&self) -> Option<Subject> {
        self.gate.map(Subject::Gate).or(self.regression.map(Subject::Regression))
    }
}

/// Failing cells, by suite.
pub type Failures = BTreeMap<SuiteId, Vec<(CaseId, Cell)>>;

pub async fn insert(
    db: &mut Db,
    project: ProjectId,
    subject: Option<Subject>,
    [actor, reason]: [&str; 2],
    opcodes: &[String],
    failures: &Failures,
) -> Result<AcceptanceId> {
    let (gate, regression) = match subject {
        Some(Subject::Gate(id)) => (Some(id.0), None),
        Some(Subject::Regression(id)) => (None, Some(id.0)),
        None => (None, None),
    };
    let query = sqlx::query_scalar!(
        "INSERT INTO acceptances (project_id, gate_id, regression_id, opcodes, actor, reason) VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
        project.0,
        gate,
        regression,
        opcodes,
        actor,
        reason
    );
    let id = query.fetch_one(&mut *db).await?;
    for (suite, cells) in failures {
        let (cases, cells) = (signed(cells.iter().map(|own| own.0)), signed(cells.iter().map(|own| own.1.0)));
        sqlx::query!("INSERT INTO accepted_answers VALUES ($1, $2, $3, $4)", id, suite.0, &cases, &cells)
            .execute(&mut *db)
            .await?;
    }
    Ok(id.into())
}

/// Newest first.
pub async fn list(db: &mut Db, project: ProjectId) -> Result<Vec<Acceptance>> {
    let query = sqlx::query!(
        r#"SELECT a.*, (SELECT sum(cardinality(cases)) FROM accepted_answers WHERE acceptance_id = id) AS "cases!"
           FROM acceptances a WHERE project_id = $1 ORDER BY id DESC"#,
        project.0
    );
    let rows = query.fetch_all(db).await?.into_iter().map(|row| Acceptance {
        id: row.id.into(),
        gate: row.gate_id.map(GateId),
        regression: row.regression_id.map(RegressionId),
        opcodes: row.opcodes,
        cases: row.cases as u32,
        actor: row.actor,
        reason: row.reason,
        created_at: row.created_at,
        undone_by: row.undone_by,
        undone_at: row.undone_at,
    });
    Ok(rows.collect())
}

pub async fn undo(db: &mut Db, id: AcceptanceId, actor: &str) -> Result<()> {
    sqlx::query!("UPDATE acceptances SET undone_by = $2, undone_at = now() WHERE id = $1", id.0, actor)
        .execute(db)
        .await?;
    Ok(())
}

/// Those that hold for some of a suite's cases, oldest first.
pub async fn in_force(db: &mut Db, suite: SuiteId) -> Result<Vec<AcceptanceId>> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM acceptances JOIN accepted_answers ON acceptance_id = id WHERE suite_id = $1 AND undone_at IS NULL ORDER BY id",
        suite.0
    );
    Ok(query.fetch_all(db).await?.into_iter().map(AcceptanceId).collect())
}

/// What some acceptances cover.
pub async fn failures(db: &mut Db, ids: &[AcceptanceId]) -> Result<Failures> {
    let query = sqlx::query!(
        "SELECT suite_id, cases, cells FROM accepted_answers WHERE acceptance_id = ANY($1) ORDER BY acceptance_id",
        &numbers::<i64>(ids)
    );
    let mut failures = Failures::new();
    for row in query.fetch_all(db).await? {
        let cells = row.cases.into_iter().zip(row.cells).map(|(case, cell)| (case as CaseId, Cell(cell as u32)));
        failures.entry(row.suite_id.into()).or_default().extend(cells);
    }
    Ok(failures)
}
