//! Suites, their setups, and snapshots of outside corpora.

use chrono::{DateTime, Utc};
use opwatch_model::Commit;
use opwatch_model::base::ids::{ProjectId, SetupId, SuiteId};
use opwatch_model::config::{Recipe, Suite};
use opwatch_model::protocol::Corpus;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

/// All that a worker needs to run a suite under a setup.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub recipe: Recipe,
    pub suite: Suite,
    pub corpus: Corpus,
}

pub fn config_digest(recipe: &Recipe, suite: &Suite) -> String {
    opwatch_model::digest_hex([serde_json::json!([recipe, suite]).to_string()])
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub id: SetupId,
    pub suite_id: SuiteId,
    pub suite: String,
    pub public_id: String,
    pub config_digest: String,
    pub corpus_digest: String,
    pub environment: String,
    pub spec: Json<Spec>,
    pub is_current: bool,
    pub activated_at: DateTime<Utc>,
}

/// Every setup of a project, by suite, newest first.
pub async fn all(db: &mut Db, project: ProjectId) -> Result<Vec<Setup>> {
    let query = sqlx::query_as!(
        Setup,
        r#"SELECT u.id, suite_id, s.name AS suite, public_id, config_digest, corpus_digest, environment,
                  spec AS "spec: Json<Spec>", is_current, activated_at
           FROM setups u JOIN suites s ON s.id = suite_id WHERE project_id = $1 ORDER BY suite_id, activated_at DESC"#,
        project.0
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn current(db: &mut Db, project: ProjectId) -> Result<Vec<Setup>> {
    Ok(all(db, project).await?.into_iter().filter(|setup| setup.is_current).collect())
}

/// Makes this the suite's current setup, and returns its id.
pub async fn activate(
    db: &mut Db,
    project: ProjectId,
    spec: &Spec,
    [config, corpus, environment]: [&str; 3],
) -> Result<SetupId> {
    let suite = sqlx::query_scalar!(
        "INSERT INTO suites (project_id, name) VALUES ($1, $2) ON CONFLICT (project_id, name) DO UPDATE SET name = $2 RETURNING id",
        project.0,
        spec.suite.name
    );
    let suite = suite.fetch_one(&mut *db).await?;
    retire(db, SuiteId(suite)).await?;
    let query = sqlx::query_scalar!(
        "INSERT INTO setups (suite_id, config_digest, corpus_digest, environment, spec, is_current) VALUES ($1, $2, $3, $4, $5, true)
         ON CONFLICT (suite_id, config_digest, corpus_digest, environment) DO UPDATE SET is_current = true, activated_at = clock_timestamp()
         RETURNING id",
        suite,
        config,
        corpus,
        environment,
        serde_json::to_value(spec)?
    );
    Ok(query.fetch_one(db).await?.into())
}

/// Renames a suite, also in the inquiries that use it.
pub async fn rename_suite(db: &mut Db, suite: SuiteId, name: &str) -> Result<()> {
    let query = sqlx::query!(
        "WITH asked AS (
             UPDATE inquiries i SET suite = $2 FROM suites s WHERE s.id = $1 AND (i.project_id, i.suite) = (s.project_id, s.name))
         UPDATE suites SET name = $2 WHERE id = $1",
        suite.0,
        name
    );
    query.execute(db).await?;
    Ok(())
}

/// For a change that affects no result. It does nothing if another setup already has that spec.
pub async fn replace_spec(db: &mut Db, setup: SetupId, spec: &Spec) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE setups u SET spec = $2, config_digest = $3 WHERE id = $1 AND NOT EXISTS (
             SELECT FROM setups WHERE (suite_id, config_digest, corpus_digest, environment) = (u.suite_id, $3, u.corpus_digest, u.environment))",
        setup.0,
        serde_json::to_value(spec)?,
        config_digest(&spec.recipe, &spec.suite)
    );
    query.execute(db).await?;
    Ok(())
}

/// Leaves the suite with no current setup.
pub async fn retire(db: &mut Db, suite: SuiteId) -> Result<()> {
    sqlx::query!("UPDATE setups SET is_current = false WHERE suite_id = $1 AND is_current", suite.0)
        .execute(db)
        .await?;
    Ok(())
}

/// Notes where the branches that are new to a setup stand. Returns where each stood when it was noted.
pub async fn note_origins(db: &mut Db, project: ProjectId, setup: SetupId) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        r#"WITH new AS (
               INSERT INTO origins SELECT $2, name, seq FROM refs WHERE project_id = $1 AND NOT is_tag
               ON CONFLICT DO NOTHING RETURNING seq)
           SELECT seq AS "seq!" FROM new UNION SELECT seq FROM origins WHERE setup_id = $2"#,
        project.0,
        setup.0
    );
    Ok(super::unsigned(query.fetch_all(db).await?))
}

pub async fn save_corpus(db: &mut Db, digest: &str, archive: &[u8]) -> Result<()> {
    sqlx::query!("INSERT INTO corpora VALUES ($1, $2) ON CONFLICT DO NOTHING", digest, archive).execute(db).await?;
    Ok(())
}

pub async fn corpus(db: &mut Db, digest: &str) -> Result<Vec<u8>> {
    Ok(sqlx::query_scalar!("SELECT archive FROM corpora WHERE digest = $1", digest).fetch_one(db).await?)
}
