//! Inquiries: instructions that a person typed, or that exploration found.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{InquiryId, ProjectId, RegressionId, RunId, SetupId, StateId};
use opwatch_model::findings::inquiry::Question;
use opwatch_model::{Commit, Kind};
use sqlx::types::Json;

use super::{Db, signed, unsigned};
use crate::error::Result;

/// Marks the names of the suites that inquiries run as. No configured suite can have it.
pub const MARK: &str = "inquiry:";

#[derive(Clone, Debug)]
pub struct Inquiry {
    pub id: InquiryId,
    /// The suite whose build and driver it uses.
    pub suite: String,
    /// `None` for exploration.
    pub actor: Option<String>,
    pub kind: Kind,
    pub questions: Vec<Question>,
    /// The commits whose cached builds are asked, oldest first.
    pub surveyed: Vec<Commit>,
    /// The setup under which they are.
    pub survey: Option<SetupId>,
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
        let (id, actor, surveyed, survey, answered, range, closed, created_at) = Default::default();
        Self {
            id,
            suite: suite.to_owned(),
            actor,
            kind,
            questions,
            surveyed,
            survey,
            answered,
            range,
            closed,
            created_at,
        }
    }

    /// The suite that it is bisected as.
    pub fn own_suite(&self) -> String {
        format!("{MARK}{}", self.id)
    }
}

/// The inquiry that is bisected as this suite.
pub fn of_suite(suite: &str) -> Option<InquiryId> {
    suite.strip_prefix(MARK)?.parse().ok()
}

pub async fn insert(db: &mut Db, project: ProjectId, new: &Inquiry) -> Result<InquiryId> {
    let (good, bad) = new.range.unzip();
    let query = sqlx::query_scalar!(
        "INSERT INTO inquiries (project_id, suite, actor, kind, questions, surveyed, survey_id, answered, good, bad)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING id",
        project.0,
        new.suite,
        new.actor,
        new.kind.name(),
        serde_json::to_value(&new.questions)?,
        &signed(new.surveyed.iter().copied()),
        new.survey.map(|id| id.0),
        new.answered,
        good.map(u32::cast_signed),
        bad.map(u32::cast_signed)
    );
    Ok(query.fetch_one(db).await?.into())
}

/// Stores what can change of an inquiry. It needs [`super::Lock::Plan`].
pub async fn update(db: &mut Db, inquiry: &Inquiry) -> Result<()> {
    let (good, bad) = inquiry.range.unzip();
    sqlx::query!(
        "UPDATE inquiries SET questions = $2, survey_id = $3, answered = $4, good = $5, bad = $6, closed = $7, regressions = $8 WHERE id = $1",
        inquiry.id.0,
        serde_json::to_value(&inquiry.questions)?,
        inquiry.survey.map(|id| id.0),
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
        r#"SELECT id, suite, actor, kind, questions AS "questions: Json<Vec<Question>>", surveyed, survey_id, answered, good, bad, closed, created_at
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
            kind: row.kind.parse()?,
            questions: row.questions.0,
            surveyed: unsigned(row.surveyed),
            survey: row.survey_id.map(SetupId),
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
           UNION SELECT regression_id FROM inquiries i JOIN suites s ON s.project_id = i.project_id AND s.name = $2 || i.id
           JOIN setups u ON u.suite_id = s.id JOIN regression_parts p ON p.setup_id = u.id WHERE i.id = $1 ORDER BY 1"#,
        id.0,
        MARK
    );
    Ok(query.fetch_all(db).await?.into_iter().map(RegressionId).collect())
}

/// A commit's latest run under a survey's setup.
pub struct Reply {
    pub id: RunId,
    pub seq: i32,
    pub reason: String,
    pub state_id: Option<StateId>,
}

pub async fn replies(db: &mut Db, survey: SetupId) -> Result<Vec<Reply>> {
    let query = sqlx::query!(
        "SELECT DISTINCT ON (seq) id, seq, reason, state_id FROM runs WHERE setup_id = $1 ORDER BY seq, id DESC",
        survey.0
    );
    let rows = query.fetch_all(db).await?.into_iter();
    Ok(rows
        .map(|row| Reply { id: RunId(row.id), seq: row.seq, reason: row.reason, state_id: row.state_id.map(StateId) })
        .collect())
}

/// The commits that have a result under any of the setups.
pub async fn tested(db: &mut Db, setups: &[SetupId]) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        "SELECT DISTINCT seq FROM results WHERE setup_id = ANY($1)",
        &super::numbers::<i32>(setups)
    );
    Ok(unsigned(query.fetch_all(db).await?))
}

/// The state of the newest tested commit, under the first of the setups that has one.
pub async fn latest_state(db: &mut Db, setups: &[SetupId]) -> Result<Option<StateId>> {
    let query = sqlx::query_scalar!(
        "SELECT state_id FROM unnest($1::int[]) WITH ORDINALITY AS s (id, place),
                LATERAL (SELECT state_id FROM results WHERE setup_id = s.id ORDER BY seq DESC LIMIT 1) r
         ORDER BY place LIMIT 1",
        &super::numbers::<i32>(setups)
    );
    Ok(query.fetch_optional(db).await?.map(StateId))
}
