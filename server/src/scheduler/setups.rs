//! Working out each suite's setup: its config, its outside corpus and the workers' environment.

use std::path::PathBuf;

use anyhow::Context;
use opwatch_corpus::SuiteExt;
use opwatch_model::config::{CorpusSource, Recipe, Suite};
use opwatch_model::protocol::Corpus;

use super::snapshots::Snapshots;
use super::{listing, renames};
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::repo::mirror;
use crate::store::setups::Spec;
use crate::store::{self, Db, Lock};
use crate::sync::locked;

/// A suite as a setup holds it. Where a corpus is kept, and which revision names it, are no part of a setup.
fn as_stored(suite: &Suite) -> Suite {
    match suite.corpus {
        CorpusSource::Tree { pin: None, .. } => suite.clone(),
        _ => Suite { corpus: CorpusSource::Dir(PathBuf::new()), ..suite.clone() },
    }
}

impl Snapshots {
    /// Where workers find the suite's corpus, and a digest of it unless it changes with each commit.
    async fn locate(&mut self, app: &App, project: &Project, at: usize) -> Result<(Corpus, String)> {
        let suite = &project.config.suites[at];
        match suite.corpus.clone() {
            CorpusSource::Dir(dir) => {
                let digest = self.of_corpus(app, suite, &dir).await?;
                let path = dir.file_name().filter(|_| dir.is_file()).unwrap_or_default().to_string_lossy().into_owned();
                Ok((Corpus::Archive { digest: digest.clone(), path }, digest))
            }
            CorpusSource::Tree { path, pin: None } => Ok((Corpus::Checkout { path }, String::new())),
            CorpusSource::Tree { path, pin: Some(pin) } => {
                let fault = |cause| app.config_error(project, Some(at), "corpus", cause);
                let commit = mirror::resolve(project, &pin, true)
                    .await?
                    .with_context(|| fault(format!("the pin {pin:?} is no revision of the repository")))?;
                let (sha, inner) = (commit.clone(), path.clone());
                let object = project.git(move |mirror| Ok(mirror.object_at(&sha, &inner))).await?;
                let object = object.with_context(|| fault(format!("{path:?} does not exist at {pin}")))?;
                Ok((Corpus::Commit { commit, path }, object))
            }
        }
    }

    /// Makes each suite's current setup the one that its config, corpus and workers now give. A
    /// suite whose corpus or glue can't be read keeps the setup that it has.
    pub async fn refresh(&mut self, app: &App, project: &Project) -> Result<()> {
        let glue = match &project.config.glue {
            Some(dir) => Some(self.of_glue(app, dir).await?),
            None => None,
        };
        let recipe = |suite: &Suite| Recipe { glue: glue.clone(), ..project.config.recipe(suite) };
        let (mut specs, mut fault) = (Vec::new(), Ok(()));
        for (at, suite) in project.config.suites.iter().enumerate() {
            match self.locate(app, project, at).await {
                Ok((corpus, digest)) => {
                    specs.push((Spec { recipe: recipe(suite), suite: as_stored(suite), corpus }, digest));
                }
                Err(error) => fault = Err(error),
            }
        }
        let configured = |suite: &Suite| renames::Configured {
            recipe: recipe(suite),
            suite: as_stored(suite),
            corpus_digest: specs
                .iter()
                .find(|(spec, _)| spec.suite.name == suite.name)
                .map(|(_, digest)| digest.clone()),
        };
        let suites = project.config.suites.iter().map(configured).collect();
        let mut transaction = app.pool.begin().await?;
        store::lock(&mut transaction, Lock::Plan(project.id)).await?;
        if activate(app, &mut transaction, project, &specs, suites).await? {
            project.commit(transaction).await?;
        }
        fault
    }
}

/// Returns whether any setup changed.
async fn activate(
    app: &App,
    db: &mut Db,
    project: &Project,
    specs: &[(Spec, String)],
    suites: Vec<renames::Configured>,
) -> Result<bool> {
    let environment = store::projects::status(db, project.id).await?.environment;
    let mut before = store::setups::all(db, project.id).await?;
    let mut changed = renames::follow(db, project.id, &before, suites).await?;
    if changed {
        before = store::setups::all(db, project.id).await?;
    }
    for gone in before
        .iter()
        .filter(|setup| setup.is_current && !project.config.suites.iter().any(|suite| suite.name == setup.suite))
    {
        store::setups::retire(db, gone.suite_id).await?;
        changed = true;
    }
    for (spec, corpus) in specs {
        let config = store::setups::config_digest(&spec.recipe, &spec.suite);
        let digests = [config.as_str(), corpus, &environment];
        let earlier: Vec<_> = before.iter().filter(|setup| setup.suite == spec.suite.name).collect();
        if earlier.iter().any(|setup| {
            setup.is_current && [&*setup.config_digest, &setup.corpus_digest, &setup.environment] == digests
        }) {
            continue;
        }
        let id = store::setups::activate(db, project.id, spec, digests).await?;
        changed = true;
        let (setup, is_watching) =
            (&store::setups::all(db, project.id).await?[id], locked(&project.only_range).is_none());
        let lacks_listing = setup.listing.is_none() && setup.has_outside_corpus() && spec.suite.has_rows();
        if is_watching && lacks_listing && earlier.iter().any(|old| !old.reads_like(setup)) {
            listing::store(app, db, project, setup).await?;
        }
    }
    Ok(changed)
}
