//! Gates, and the commits that are known only through them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{GateId, ProjectId, StateId, SuiteId};
use opwatch_model::findings::diagnosis::GuiltyHunk;
use opwatch_model::findings::gate::{GateState, Override, Verdict};
use opwatch_model::{CaseSet, Commit};
use sqlx::types::Json;

use super::{Db, signed};
use crate::error::Result;

/// Sets of cases, by suite id.
pub type BySuite = BTreeMap<SuiteId, CaseSet>;

#[derive(Clone, Debug)]
pub struct Gate {
    pub id: GateId,
    pub topic: Option<String>,
    pub commits: Commits,
    pub verdict: Verdict,
    pub broke: BySuite,
    /// The states that hold the cells of `broke`.
    pub broken_states: BTreeMap<SuiteId, StateId>,
    /// Cases that were marked as intended with no record of their answers.
    pub accepted: BySuite,
    pub accepted_by: Option<String>,
    pub created_at: DateTime<Utc>,
    pub closed_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commits {
    pub asked: Commit,
    /// The commit asked about, or the ancestor that stands for it.
    pub tested: Commit,
    pub base: Commit,
}

async fn by_ids(db: &mut Db, project: ProjectId, ids: &[i64]) -> Result<Vec<Gate>> {
    let query = sqlx::query!(
        r#"SELECT id, topic, seq, tested, base, verdict AS "verdict: Json<Verdict>", broke AS "broke: Json<BySuite>",
                  broken_states AS "broken_states: Json<BTreeMap<SuiteId, StateId>>",
                  accepted AS "accepted: Json<BySuite>", accepted_by, created_at, closed_at
           FROM gates WHERE project_id = $1 AND id = ANY($2) ORDER BY id"#,
        project.0,
        ids
    );
    let gates = query.fetch_all(db).await?.into_iter().map(|row| Gate {
        id: GateId(row.id),
        topic: row.topic,
        commits: Commits { asked: row.seq as Commit, tested: row.tested as Commit, base: row.base as Commit },
        verdict: row.verdict.0,
        broke: row.broke.0,
        broken_states: row.broken_states.0,
        accepted: row.accepted.0,
        accepted_by: row.accepted_by,
        created_at: row.created_at,
        closed_at: row.closed_at,
    });
    Ok(gates.collect())
}

pub async fn get(db: &mut Db, project: ProjectId, id: GateId) -> Result<Option<Gate>> {
    Ok(by_ids(db, project, &[id.0]).await?.pop())
}

/// A topic's newest gate, closed or not.
pub async fn latest(db: &mut Db, project: ProjectId, topic: &str) -> Result<Option<Gate>> {
    let newest =
        sqlx::query_scalar!("SELECT max(id) FROM gates WHERE project_id = $1 AND topic = $2", project.0, topic);
    let id = newest.fetch_one(&mut *db).await?;
    Ok(by_ids(db, project, id.as_slice()).await?.pop())
}

/// The gates to judge: those that are due, and the open ones that rest on a commit with a new run.
pub async fn due(db: &mut Db, project: ProjectId, run_at: &[Commit]) -> Result<Vec<Gate>> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM gates WHERE project_id = $1 AND (due OR closed_at IS NULL AND (tested = ANY($2) OR base = ANY($2)))",
        project.0,
        &signed(run_at.iter().copied())
    );
    let ids = query.fetch_all(&mut *db).await?;
    by_ids(db, project, &ids).await
}

/// The gates that fail, and that someone may still be looking at. Newest first.
pub async fn failing(db: &mut Db, project: ProjectId) -> Result<Vec<Gate>> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM gates WHERE project_id = $1 AND verdict->>'state' = 'fail'
           AND (closed_at IS NULL OR topic IS NULL AND closed_at > now() - interval '1 day')",
        project.0
    );
    let ids = query.fetch_all(&mut *db).await?;
    Ok(by_ids(db, project, &ids).await?.into_iter().rev().collect())
}

/// The new gate keeps what was accepted on its topic, or for its commit.
pub async fn insert(
    db: &mut Db,
    project: ProjectId,
    topic: Option<&str>,
    commits: Commits,
    actor: &str,
    verdict: &Verdict,
) -> Result<GateId> {
    let query = sqlx::query_scalar!(
        "WITH earlier AS (
             SELECT accepted, accepted_by FROM gates
             WHERE project_id = $1 AND (topic = $2 OR tested = $4) AND accepted_by IS NOT NULL ORDER BY id DESC LIMIT 1)
         INSERT INTO gates (project_id, topic, seq, tested, base, actor, verdict, accepted, accepted_by)
         VALUES ($1, $2, $3, $4, $5, $6, $7, coalesce((SELECT accepted FROM earlier), '{}'), (SELECT accepted_by FROM earlier))
         RETURNING id",
        project.0,
        topic,
        commits.asked as i32,
        commits.tested as i32,
        commits.base as i32,
        actor,
        serde_json::to_value(verdict)?
    );
    Ok(query.fetch_one(db).await?.into())
}

/// Stores a gate's verdict and its broken cases.
pub async fn save(db: &mut Db, gate: &Gate) -> Result<()> {
    sqlx::query!(
        "UPDATE gates SET verdict = $2, broke = $3, due = $4, broken_states = $5,
             closed_at = coalesce(closed_at, CASE WHEN topic IS NULL AND NOT $4 THEN now() END) WHERE id = $1",
        gate.id.0,
        serde_json::to_value(&gate.verdict)?,
        serde_json::to_value(&gate.broke)?,
        gate.verdict.state == GateState::Pending,
        serde_json::to_value(&gate.broken_states)?
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Notes who last accepted answers on a gate, if any acceptance stands, and has it judged again.
pub async fn set_accepted_by(db: &mut Db, id: GateId, actor: Option<&str>) -> Result<()> {
    sqlx::query!(
        "UPDATE gates SET accepted_by = $2, due = topic IS NULL OR closed_at IS NULL WHERE id = $1",
        id.0,
        actor
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Marks the guilty lines of a gate, if it still fails, and says whether it does.
pub async fn set_guilty(db: &mut Db, id: GateId, guilty: &[GuiltyHunk]) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE gates SET verdict = verdict || jsonb_build_object('guilty', $2::jsonb) WHERE id = $1 AND verdict->>'state' = 'fail'",
        id.0,
        serde_json::to_value(guilty)?
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

/// Stores an override, and has the gate judged again.
pub async fn set_override(db: &mut Db, id: GateId, decision: &Override) -> Result<()> {
    sqlx::query!(
        "UPDATE gates SET verdict = verdict || jsonb_build_object('overridden', $2::jsonb), due = true WHERE id = $1",
        id.0,
        serde_json::to_value(decision)?
    )
    .execute(db)
    .await?;
    Ok(())
}

/// The override of an earlier gate on the same commit and base.
pub async fn earlier_override(db: &mut Db, project: ProjectId, commits: Commits) -> Result<Option<Override>> {
    let query = sqlx::query_scalar!(
        r#"SELECT verdict->'overridden' AS "decision!: Json<Override>" FROM gates
           WHERE project_id = $1 AND seq = $2 AND base = $3 AND verdict->>'overridden' IS NOT NULL ORDER BY id DESC LIMIT 1"#,
        project.0,
        commits.asked as i32,
        commits.base as i32
    );
    Ok(query.fetch_optional(db).await?.map(|decision| decision.0))
}

/// Has the open gates judged again.
pub async fn review_open(db: &mut Db, project: ProjectId) -> Result<()> {
    sqlx::query!("UPDATE gates SET due = true WHERE project_id = $1 AND closed_at IS NULL", project.0)
        .execute(db)
        .await?;
    Ok(())
}

/// Has the open gates that rest on a commit judged again.
pub async fn review_at(db: &mut Db, project: ProjectId, commit: Commit) -> Result<()> {
    sqlx::query!(
        "UPDATE gates SET due = true WHERE project_id = $1 AND closed_at IS NULL AND (tested = $2 OR base = $2)",
        project.0,
        commit as i32
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Closes a topic's gate. If it is pending, it ends with no verdict, for this reason.
pub async fn close(db: &mut Db, project: ProjectId, topic: &str, reason: &str) -> Result<()> {
    sqlx::query!(
        "UPDATE gates SET closed_at = now(), due = false, verdict = CASE verdict->>'state' WHEN 'pending'
             THEN verdict || jsonb_build_object('state', 'no-verdict', 'reason', $3::text) ELSE verdict END
         WHERE project_id = $1 AND topic = $2 AND closed_at IS NULL",
        project.0,
        topic,
        reason
    )
    .execute(db)
    .await?;
    Ok(())
}

pub async fn add_proposals(db: &mut Db, project: ProjectId, commits: &CaseSet) -> Result<()> {
    sqlx::query!(
        "INSERT INTO proposals SELECT $1, unnest($2::int[]) ON CONFLICT DO NOTHING",
        project.0,
        &signed(commits)
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Marks commits as no longer only proposed, and returns those that still are.
pub async fn adopt_proposals(db: &mut Db, project: ProjectId, adopted: &CaseSet) -> Result<CaseSet> {
    let all = sqlx::query_scalar!("SELECT seq FROM proposals WHERE project_id = $1", project.0);
    let all: CaseSet = super::unsigned(all.fetch_all(&mut *db).await?).into_iter().collect();
    sqlx::query!("DELETE FROM proposals WHERE project_id = $1 AND seq = ANY($2)", project.0, &signed(&all & adopted))
        .execute(db)
        .await?;
    Ok(all - adopted)
}

pub async fn is_proposal(db: &mut Db, project: ProjectId, commit: i32) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM proposals WHERE project_id = $1 AND seq = $2) AS "any!""#,
        project.0,
        commit
    );
    Ok(query.fetch_one(db).await?)
}
