//! Inquiries: instructions that a person typed, or that an exploration or an audit found.

use chrono::{DateTime, Utc};
use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::{InquiryId, ProjectId, RegressionId, RunId, StateId, SuiteId, TrackId};
use opwatch_model::findings::inquiry::Question;
use opwatch_model::{Commit, Kind};
use sqlx::types::Json;

use super::setups::Setup;
use super::{Db, signed, unsigned};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Inquiry {
    pub id: InquiryId,
    /// The suite whose build and driver it uses.
    pub suite: String,
    /// `None` for an exploration or an audit.
    pub actor: Option<String>,
    /// The suite's reference judges its cases.
    pub by_reference: bool,
    pub kind: Kind,
    pub questions: Vec<Question>,
    /// The commits whose cached builds are asked, oldest first.
    pub surveyed: Vec<Commit>,
    /// One of them that is built if need be.
    pub build_from: Option<Commit>,
    /// Every one of them has answered.
    pub answered: bool,
    /// The good and bad ends, once it is bisected.
    pub range: Option<(Commit, Commit)>,
    pub closed: bool,
    pub created_at: DateTime<Utc>,
}

impl Inquiry {
    /// One that has yet to be stored.
    pub fn new(suite: &str, kind: Kind, questions: Vec<Question>) -> Self {
        let (id, actor, surveyed, build_from, answered, range, closed, created_at) = Default::default();
        Self {
            id,
            suite: suite.to_owned(),
            actor,
            by_reference: false,
            kind,
            questions,
            surveyed,
            build_from,
            answered,
            range,
            closed,
            created_at,
        }
    }

    pub fn track(&self, suite: SuiteId) -> TrackId {
        TrackId { suite, inquiry: Some(self.id) }
    }

    /// Whether the change that it follows is a fix, which has no older answer to hold others to.
    pub fn is_fix(&self) -> bool {
        self.range.is_some() && self.questions.iter().all(|question| question.answer.is_none())
    }

    /// Whether a setup's tool can answer it.
    pub fn suits(&self, setup: &Setup) -> bool {
        let suite = &setup.spec.suite;
        suite.asking("", self.kind).is_some() && (!self.by_reference || !suite.references.is_empty())
    }
}

pub async fn insert(db: &mut Db, project: ProjectId, new: &Inquiry) -> Result<InquiryId> {
    let (good, bad) = new.range.unzip();
    let query = sqlx::query_scalar!(
        "INSERT INTO inquiries (project_id, suite, actor, kind, questions, surveyed, build_from, answered, good, bad, by_reference)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING id",
        project.0,
        new.suite,
        new.actor,
        new.kind.name(),
        serde_json::to_value(&new.questions)?,
        &signed(new.surveyed.iter().copied()),
        new.build_from.map(u32::cast_signed),
        new.answered,
        good.map(u32::cast_signed),
        bad.map(u32::cast_signed),
        new.by_reference
    );
    Ok(query.fetch_one(db).await?.into())
}

/// Stores what can change of an inquiry. It needs [`super::Lock::Plan`].
pub async fn update(db: &mut Db, inquiry: &Inquiry) -> Result<()> {
    let (good, bad) = inquiry.range.unzip();
    sqlx::query!(
        "UPDATE inquiries SET questions = $2, answered = $3, good = $4, bad = $5, closed = $6, regressions = $7 WHERE id = $1",
        inquiry.id.0,
        serde_json::to_value(&inquiry.questions)?,
        inquiry.answered,
        good.map(u32::cast_signed),
        bad.map(u32::cast_signed),
        inquiry.closed,
        &super::numbers::<i64>(&regressions(db, inquiry.id).await?)
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Which inquiries to list.
#[derive(Clone, Copy, PartialEq)]
pub enum Which<'a> {
    These(&'a [InquiryId]),
    /// Those that may need work.
    Live,
}

/// Newest first.
pub async fn ids(db: &mut Db, project: ProjectId) -> Result<Vec<InquiryId>> {
    let query = sqlx::query_scalar!("SELECT id FROM inquiries WHERE project_id = $1 ORDER BY id DESC", project.0);
    Ok(query.fetch_all(db).await?.into_iter().map(InquiryId).collect())
}

/// Newest first.
pub async fn list(db: &mut Db, project: ProjectId, which: Which<'_>) -> Result<Vec<Inquiry>> {
    let ids = if let Which::These(ids) = which { super::numbers::<i64>(ids) } else { Vec::new() };
    let query = sqlx::query!(
        r#"SELECT id, suite, actor, by_reference, kind, questions AS "questions: Json<Vec<Question>>", surveyed, build_from, answered, good, bad, closed, created_at
           FROM inquiries WHERE project_id = $1 AND (id = ANY($2) OR $3 AND NOT closed AND (NOT answered OR good IS NOT NULL))
           ORDER BY id DESC"#,
        project.0,
        &ids,
        which == Which::Live
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Inquiry {
            id: InquiryId(row.id),
            suite: row.suite,
            actor: row.actor,
            by_reference: row.by_reference,
            kind: row.kind.parse()?,
            questions: row.questions.0,
            surveyed: unsigned(row.surveyed),
            build_from: row.build_from.map(i32::cast_unsigned),
            answered: row.answered,
            range: row.good.map(i32::cast_unsigned).zip(row.bad.map(i32::cast_unsigned)),
            closed: row.closed,
            created_at: row.created_at,
        })
    })
    .collect()
}

pub struct Counts {
    /// Being bisected, or followed until they are fixed.
    pub followed: i64,
    /// The actor's, of the last minute and of the last hour.
    pub in_minute: i64,
    pub in_hour: i64,
}

pub async fn counts(db: &mut Db, project: ProjectId, actor: Option<&str>) -> Result<Counts> {
    let query = sqlx::query_as!(
        Counts,
        r#"SELECT count(*) FILTER (WHERE good IS NOT NULL AND NOT closed) AS "followed!",
                  count(*) FILTER (WHERE actor = $2 AND created_at > now() - interval '1 minute') AS "in_minute!",
                  count(*) FILTER (WHERE actor = $2 AND created_at > now() - interval '1 hour') AS "in_hour!"
           FROM inquiries WHERE project_id = $1"#,
        project.0,
        actor
    );
    Ok(query.fetch_one(db).await?)
}

/// The regressions that an inquiry's cases are, or were, part of.
pub async fn regressions(db: &mut Db, id: InquiryId) -> Result<Vec<RegressionId>> {
    let query = sqlx::query_scalar!(
        r#"SELECT unnest(regressions) AS "id!" FROM inquiries WHERE id = $1
           UNION SELECT regression_id FROM regression_parts WHERE inquiry_id = $1 ORDER BY 1"#,
        id.0
    );
    Ok(query.fetch_all(db).await?.into_iter().map(RegressionId).collect())
}

/// A commit's first run of an inquiry's cases that has outcomes, or else its first.
pub struct Reply {
    pub id: RunId,
    pub commit: Commit,
    pub reason: String,
    pub state: Option<StateId>,
}

/// By commit.
pub async fn replies(db: &mut Db, id: InquiryId) -> Result<Vec<Reply>> {
    let query = sqlx::query!(
        "SELECT DISTINCT ON (seq) id, seq, reason, state_id FROM runs WHERE inquiry_id = $1 AND task->>'do' LIKE '%run'
         ORDER BY seq, state_id IS NULL, id",
        id.0
    );
    let rows = query.fetch_all(db).await?.into_iter();
    Ok(rows
        .map(|row| Reply {
            id: RunId(row.id),
            commit: row.seq as Commit,
            reason: row.reason,
            state: row.state_id.map(StateId),
        })
        .collect())
}
