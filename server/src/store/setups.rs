//! Suites, their setups, and snapshots of outside corpora.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use opwatch_corpus::SuiteExt;
use opwatch_model::Commit;
use opwatch_model::base::ids::{ProjectId, SetupId, StateId, SuiteId};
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

/// How a suite was configured when some runs were made.
#[derive(Clone, Debug)]
pub struct Setup {
    pub id: SetupId,
    pub suite_id: SuiteId,
    /// The suite's name today.
    pub suite: String,
    pub public_id: String,
    pub config_digest: String,
    pub corpus_digest: String,
    /// Names the files that are read of an outside corpus.
    pub files: String,
    pub environment: String,
    pub spec: Spec,
    /// The keys of its build and its invocation. Uploaded results have neither.
    pub tool: Option<[String; 2]>,
    /// A cell for each case of an outside corpus, with the answer that it expects.
    pub listing: Option<StateId>,
    pub is_current: bool,
    pub activated_at: DateTime<Utc>,
}

impl Setup {
    pub fn is_imported(&self) -> bool {
        self.tool.is_none()
    }

    /// Whether its cases are the same at every commit.
    pub fn has_outside_corpus(&self) -> bool {
        !matches!(self.spec.corpus, Corpus::Checkout { .. }) && !self.spec.suite.is_report()
    }

    /// Whether a commit gives the same answers under both.
    pub fn runs_like(&self, other: &Self) -> bool {
        self.id == other.id || self.tool == other.tool && (self.is_imported() || self.environment == other.environment)
    }

    /// Whether both ask a build in the same way.
    pub fn asks_like(&self, other: &Self) -> bool {
        self.tool.as_ref().map(|[_, invocation]| invocation) == other.tool.as_ref().map(|[_, invocation]| invocation)
    }

    /// Whether both are sure to have the same cases and expectations.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.files == other.files && self.asks_like(other)
    }
}

/// Every setup of a project, by suite. A suite's current one comes first, and then the newest.
#[derive(Clone, Default)]
pub struct Setups {
    all: Vec<Setup>,
    places: HashMap<SetupId, usize>,
}

impl Setups {
    pub fn get(&self, id: SetupId) -> Option<&Setup> {
        self.places.get(&id).map(|&place| &self.all[place])
    }

    /// A suite's current setup, or its last if it has left the config.
    pub fn of_suite(&self, suite: SuiteId) -> Option<&Setup> {
        self.all.iter().find(|setup| setup.suite_id == suite)
    }
}

impl std::ops::Deref for Setups {
    type Target = [Setup];

    fn deref(&self) -> &[Setup] {
        &self.all
    }
}

impl std::ops::Index<SetupId> for Setups {
    type Output = Setup;

    fn index(&self, id: SetupId) -> &Setup {
        &self.all[self.places[&id]]
    }
}

pub async fn all(db: &mut Db, project: ProjectId) -> Result<Setups> {
    let query = sqlx::query!(
        r#"SELECT u.id, suite_id, s.name AS suite, public_id, config_digest, corpus_digest, environment,
                  spec AS "spec: Json<Spec>", listing, is_current, activated_at
           FROM setups u JOIN suites s ON s.id = suite_id WHERE project_id = $1 ORDER BY suite_id, is_current DESC, activated_at DESC"#,
        project.0
    );
    let all = query.fetch_all(db).await?.into_iter().map(|row| Setup {
        id: row.id.into(),
        suite_id: row.suite_id.into(),
        suite: row.suite,
        public_id: row.public_id,
        config_digest: row.config_digest,
        files: match row.corpus_digest.as_str() {
            "" => String::new(),
            digest => serde_json::json!([digest, row.spec.suite.include, row.spec.suite.exclude]).to_string(),
        },
        corpus_digest: row.corpus_digest,
        environment: row.environment,
        tool: (!row.spec.suite.is_imported()).then(|| [row.spec.recipe.key(), row.spec.suite.key()]),
        spec: row.spec.0,
        listing: row.listing.map(StateId),
        is_current: row.is_current,
        activated_at: row.activated_at,
    });
    let all: Vec<Setup> = all.collect();
    Ok(Setups { places: all.iter().map(|setup| setup.id).zip(0..).collect(), all })
}

pub async fn current(db: &mut Db, project: ProjectId) -> Result<Vec<Setup>> {
    Ok(all(db, project).await?.all.into_iter().filter(|setup| setup.is_current).collect())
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

pub async fn set_listing(db: &mut Db, setup: SetupId, listing: StateId) -> Result<()> {
    sqlx::query!("UPDATE setups SET listing = $2 WHERE id = $1", setup.0, listing.0).execute(db).await?;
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
