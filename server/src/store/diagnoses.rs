//! What is known of the guilty hunks and the repair of each regression and gate.

use std::collections::HashMap;

use opwatch_model::Commit;
use opwatch_model::base::ids::{GateId, ProjectId, RegressionId};
use opwatch_model::base::text::clip;
use opwatch_model::findings::diagnosis::{Diagnosis, DiagnosisState, GuiltyHunk};
use sqlx::types::Json;

use super::Db;
pub use super::acceptances::Subject as About;
use super::jobs::Wanted;
use crate::error::Result;

const GATE_PATCH_BYTES: usize = 20_000;

fn columns(about: About) -> (Option<i64>, Option<i64>) {
    match about {
        About::Gate(id) => (Some(id.0), None),
        About::Regression(id) => (None, Some(id.0)),
    }
}

fn about(gate: Option<i64>, regression: Option<i64>) -> About {
    gate.map_or(About::Regression(RegressionId(regression.unwrap_or_default())), |id| About::Gate(GateId(id)))
}

pub struct Stored {
    pub about: About,
    /// The commit that is taken apart.
    pub commit: Commit,
    pub basis: String,
    pub diagnosis: Diagnosis,
    /// The commit of the mirror that holds the proven repair.
    pub repair_commit: Option<String>,
    pub wanted: Vec<Wanted>,
}

impl Stored {
    pub fn new(about: About, commit: Commit, basis: &str) -> Self {
        Self {
            about,
            commit,
            basis: basis.into(),
            diagnosis: Diagnosis::default(),
            repair_commit: None,
            wanted: Vec::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.diagnosis.progress.as_ref().is_some_and(|own| own.state == DiagnosisState::Done)
    }
}

pub async fn get(db: &mut Db, project: ProjectId, about: About) -> Result<Option<Stored>> {
    let (gate, regression) = columns(about);
    let query = sqlx::query!(
        r#"SELECT seq, basis, body, repair_commit, request, wanted AS "wanted: Json<Vec<Wanted>>" FROM diagnoses
           WHERE project_id = $1 AND (gate_id = $2 OR regression_id = $3)"#,
        project.0,
        gate,
        regression
    );
    let Some(row) = query.fetch_optional(db).await? else { return Ok(None) };
    let mut diagnosis: Diagnosis = serde_json::from_str(&row.body)?;
    diagnosis.progress.iter_mut().for_each(|own| own.request.clone_from(&row.request));
    Ok(Some(Stored {
        diagnosis,
        repair_commit: row.repair_commit,
        wanted: row.wanted.0,
        ..Stored::new(about, row.seq as Commit, &row.basis)
    }))
}

/// A gate's guilty hunks, as its verdict can hold them.
pub async fn of_gate(db: &mut Db, project: ProjectId, id: GateId) -> Result<Vec<GuiltyHunk>> {
    let guilty = get(db, project, About::Gate(id)).await?.into_iter().flat_map(|own| own.diagnosis.guilty);
    Ok(guilty.map(|own| GuiltyHunk { patch: clip(&own.patch, GATE_PATCH_BYTES).replace('\0', ""), ..own }).collect())
}

/// It needs [`super::Lock::Plan`]. A gate that has been deleted meanwhile gets none.
pub async fn save(db: &mut Db, project: ProjectId, own: &Stored) -> Result<()> {
    let (gate, regression) = columns(own.about);
    sqlx::query!(
        "WITH old AS (
             UPDATE diagnoses SET (seq, basis, body, is_done, repair_commit, wanted) = ($4, $5, $6, $7, $8, $9)
             WHERE project_id = $1 AND (gate_id = $2 OR regression_id = $3) RETURNING 1)
         INSERT INTO diagnoses (project_id, gate_id, regression_id, seq, basis, body, is_done, repair_commit, wanted)
         SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9
         WHERE NOT EXISTS (SELECT FROM old) AND ($2 IS NULL OR EXISTS (SELECT FROM gates WHERE id = $2))",
        project.0,
        gate,
        regression,
        own.commit as i32,
        own.basis,
        serde_json::to_string(&own.diagnosis)?,
        own.is_done(),
        own.repair_commit,
        serde_json::to_value(&own.wanted)?
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Notes the address of the request that holds a regression's repair.
pub async fn set_request(db: &mut Db, id: RegressionId, url: &str) -> Result<()> {
    sqlx::query!("UPDATE diagnoses SET request = $2 WHERE regression_id = $1", id.0, url).execute(db).await?;
    Ok(())
}

/// Each one's basis, and whether it is done.
pub async fn standing(db: &mut Db, project: ProjectId) -> Result<HashMap<About, (String, bool)>> {
    let query =
        sqlx::query!("SELECT gate_id, regression_id, basis, is_done FROM diagnoses WHERE project_id = $1", project.0);
    Ok(query
        .fetch_all(db)
        .await?
        .into_iter()
        .map(|row| (about(row.gate_id, row.regression_id), (row.basis, row.is_done)))
        .collect())
}

/// The jobs that diagnoses wait for, and that have no run yet.
pub async fn wanted(db: &mut Db, project: ProjectId) -> Result<Vec<(About, Wanted)>> {
    let query = sqlx::query!(
        r#"SELECT gate_id, regression_id, job AS "job!: Json<Wanted>" FROM diagnoses, jsonb_array_elements(wanted) job
           WHERE project_id = $1 AND NOT is_done AND NOT EXISTS (
               SELECT FROM runs WHERE setup_id = (job->>'setup')::int AND seq = (job->>'commit')::int AND task = job->'task'
                  AND inquiry_id IS NOT DISTINCT FROM (job->>'inquiry')::bigint)
           ORDER BY gate_id, regression_id DESC"#,
        project.0
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (about(row.gate_id, row.regression_id), row.job.0)).collect())
}

pub async fn want_nothing(db: &mut Db, project: ProjectId, of: &[About]) -> Result<()> {
    let (gates, regressions): (Vec<_>, Vec<_>) = of.iter().map(|&own| columns(own)).unzip();
    let [gates, regressions]: [Vec<i64>; 2] = [gates, regressions].map(|ids| ids.into_iter().flatten().collect());
    sqlx::query!(
        "UPDATE diagnoses SET wanted = '[]' WHERE project_id = $1 AND (gate_id = ANY($2) OR regression_id = ANY($3))",
        project.0,
        &gates,
        &regressions
    )
    .execute(db)
    .await?;
    Ok(())
}
