//! Audits, and their findings.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{AcceptanceId, FindingId, InquiryId, ProjectId, SuiteId};
use opwatch_model::findings::audit::{Agreement, Decision, Disagreement};
use opwatch_model::{CaseId, CaseResult, Cell, Commit};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

/// How many of a suite's latest audits are read.
const RECENT: i64 = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct Details {
    pub opcodes: BTreeMap<String, Agreement>,
    pub apart: Vec<CaseResult>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct AuditPoint {
    pub commit: String,
    /// Why it did not finish.
    pub error: Option<String>,
    #[serde(flatten)]
    pub agreement: Agreement,
    /// How many findings it was the first to make.
    pub found: u32,
    pub created_at: DateTime<Utc>,
}

/// Takes what an audit gave with how many of its findings are new, or why it did not finish.
pub async fn insert(db: &mut Db, suite: SuiteId, commit: Commit, ended: Result<(Details, u32), &str>) -> Result<()> {
    let (details, found) = ended.as_ref().map_or((None, 0), |(details, found)| (Some(details), *found));
    let agreement: Agreement = details.iter().flat_map(|own| own.opcodes.values().copied()).sum();
    sqlx::query!(
        "WITH older AS (UPDATE audits SET details = NULL WHERE suite_id = $1 AND details IS NOT NULL AND $6::text IS NOT NULL)
         INSERT INTO audits (suite_id, seq, error, agreement, found, details) VALUES ($1, $2, $3, $4, $5, $6)",
        suite.0,
        commit as i32,
        ended.as_ref().err().copied(),
        serde_json::to_value(agreement)?,
        found as i32,
        details.map(serde_json::to_string).transpose()?
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Newest first.
pub async fn recent(db: &mut Db, suite: SuiteId) -> Result<Vec<AuditPoint>> {
    let query = sqlx::query!(
        r#"SELECT c.sha, error, agreement AS "agreement: Json<Agreement>", found, a.created_at
           FROM audits a JOIN suites s ON s.id = suite_id JOIN commits c ON (c.project_id, c.seq) = (s.project_id, a.seq)
           WHERE suite_id = $1 ORDER BY a.id DESC LIMIT $2"#,
        suite.0,
        RECENT
    );
    let points = query.fetch_all(db).await?.into_iter().map(|row| AuditPoint {
        commit: row.sha,
        error: row.error,
        agreement: row.agreement.0,
        found: row.found as u32,
        created_at: row.created_at,
    });
    Ok(points.collect())
}

/// Those of the newest audit that finished.
pub async fn details(db: &mut Db, suite: SuiteId) -> Result<Details> {
    let query = sqlx::query_scalar!(
        r#"SELECT details AS "own!" FROM audits WHERE suite_id = $1 AND details IS NOT NULL"#,
        suite.0
    );
    Ok(query.fetch_optional(db).await?.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
}

#[derive(Clone)]
pub struct Finding {
    pub id: FindingId,
    pub suite: SuiteId,
    pub disagreement: Disagreement,
    /// The example, and its outcome.
    pub case: CaseId,
    pub cell: Cell,
    pub seen_at: Commit,
    pub gone_at: Option<Commit>,
    /// Where it went, its example was neither right nor wrong.
    pub is_unsure: bool,
    pub inquiry: Option<InquiryId>,
    pub decision: Decision,
    pub actor: Option<String>,
    pub reason: String,
    pub acceptance: Option<AcceptanceId>,
}

impl Finding {
    /// Whether later audits try its example: it still shows, or may.
    pub fn is_followed(&self) -> bool {
        self.gone_at.is_none() || self.is_unsure
    }

    /// One that has yet to be stored.
    pub fn new(suite: SuiteId, disagreement: Disagreement, (case, cell): (CaseId, Cell), seen_at: Commit) -> Self {
        let (id, gone_at, is_unsure, inquiry, decision, actor, reason, acceptance) = Default::default();
        Self {
            id,
            suite,
            disagreement,
            case,
            cell,
            seen_at,
            gone_at,
            is_unsure,
            inquiry,
            decision,
            actor,
            reason,
            acceptance,
        }
    }
}

/// Those of the suites that the config has, oldest first. One whose acceptance was undone is new again.
pub async fn findings(db: &mut Db, project: ProjectId) -> Result<Vec<Finding>> {
    let query = sqlx::query!(
        r#"SELECT f.*, a.undone_at IS NOT NULL AS "is_undone!" FROM findings f JOIN suites s ON s.id = suite_id
           LEFT JOIN acceptances a ON a.id = acceptance_id
           WHERE s.project_id = $1 AND s.id IN (SELECT suite_id FROM setups WHERE is_current) ORDER BY f.id"#,
        project.0
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        let (disagreement, example) =
            (serde_json::from_str(&row.disagreement)?, (row.case_id as CaseId, Cell(row.cell as u32)));
        let finding = Finding {
            id: row.id.into(),
            gone_at: row.gone_at.map(i32::cast_unsigned),
            is_unsure: row.is_unsure,
            inquiry: row.inquiry_id.map(InquiryId),
            ..Finding::new(row.suite_id.into(), disagreement, example, row.seq as Commit)
        };
        let (decision, acceptance) = (row.decision.parse()?, row.acceptance_id.map(AcceptanceId));
        Ok(if row.is_undone {
            finding
        } else {
            Finding { decision, actor: row.actor, reason: row.reason, acceptance, ..finding }
        })
    })
    .collect()
}

/// Stores a finding, in place of any with its key. It needs [`super::Lock::Suite`].
pub async fn save(db: &mut Db, finding: &Finding) -> Result<()> {
    sqlx::query!(
        "WITH old AS (
             UPDATE findings SET (disagreement, case_id, cell, seq, gone_at, is_unsure, inquiry_id, decision, actor, reason, acceptance_id)
                 = ($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) WHERE suite_id = $1 AND key = $2 RETURNING id)
         INSERT INTO findings (suite_id, key, disagreement, case_id, cell, seq, gone_at, is_unsure, inquiry_id, decision, actor, reason, acceptance_id)
         SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13 WHERE NOT EXISTS (SELECT FROM old)",
        finding.suite.0,
        finding.disagreement.key(),
        serde_json::to_string(&finding.disagreement)?,
        finding.case as i32,
        finding.cell.0 as i32,
        finding.seen_at as i32,
        finding.gone_at.map(u32::cast_signed),
        finding.is_unsure,
        finding.inquiry.map(|id| id.0),
        finding.decision.name(),
        finding.actor,
        finding.reason,
        finding.acceptance.map(|id| id.0)
    )
    .execute(db)
    .await?;
    Ok(())
}
