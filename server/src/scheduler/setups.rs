//! Working out each suite's setup: its config, its outside corpus and the workers' environment.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use opwatch_corpus::{File, SuiteExt};
use opwatch_model::config::{CorpusSource, Suite};
use opwatch_model::digest_hex;
use opwatch_model::protocol::Corpus;

use super::{listing, renames};
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Result, ensure};
use crate::repo::mirror;
use crate::store::setups::Spec;
use crate::store::{self, Db, Lock};
use crate::sync::locked;

/// The largest outside corpus, before compression.
const CORPUS_BYTES: u64 = 1 << 30;

type Fingerprint = Vec<(PathBuf, u64, SystemTime)>;

/// The digest of each outside corpus, so that one is read again only when its files change.
#[derive(Default)]
pub struct Snapshots(HashMap<String, (Fingerprint, String)>);

/// A suite as a setup holds it. Where a corpus is kept, and which revision names it, are no part of a setup.
fn as_stored(suite: &Suite) -> Suite {
    match suite.corpus {
        CorpusSource::Tree { pin: None, .. } => suite.clone(),
        _ => Suite { corpus: CorpusSource::Dir(PathBuf::new()), ..suite.clone() },
    }
}

/// The corpus as compressed tar, and its digest. The same files give the same digest anywhere.
fn archive(files: &[File]) -> Result<(String, Vec<u8>)> {
    let mut tar = tar::Builder::new(zstd::Encoder::new(Vec::new(), 3)?);
    let mut digests = Vec::new();
    for file in files {
        let (bytes, mut header) = (file.bytes()?, tar::Header::new_gnu());
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, &*file.name, &bytes[..])?;
        digests.push(opwatch_model::digest([file.name.as_bytes(), &bytes]));
    }
    let mut encoder = tar.into_inner()?;
    encoder.flush()?;
    Ok((digest_hex(digests), encoder.finish()?))
}

impl Snapshots {
    async fn snapshot(&mut self, app: &App, suite: &Suite, dir: &Path) -> Result<String> {
        let known = self.0.get(&suite.name).cloned();
        let (owned_suite, dir) = (suite.clone(), dir.to_owned());
        let read = tokio::task::spawn_blocking(move || {
            let files = opwatch_corpus::formats::files::with_companions(&owned_suite, &dir)?;
            let stamp = |file: &File| {
                file.path.metadata().and_then(|stat| Ok((file.path.clone(), stat.len(), stat.modified()?)))
            };
            let fingerprint: Fingerprint = files.iter().map(stamp).collect::<Result<_, _>>()?;
            if let Some((_, digest)) = known.filter(|(known, _)| *known == fingerprint) {
                return Result::<_>::Ok((fingerprint, digest, None));
            }
            let size: u64 = fingerprint.iter().map(|(_, size, _)| size).sum();
            ensure!(
                size <= CORPUS_BYTES,
                "the corpus {} is over the limit of {} MiB",
                dir.display(),
                CORPUS_BYTES >> 20
            );
            opwatch_corpus::validate(&owned_suite, &dir)?;
            let (digest, archive) = archive(&files)?;
            Ok((fingerprint, digest, Some(archive)))
        });
        let (fingerprint, digest, archive) = read.await??;
        if let Some(archive) = archive {
            store::setups::save_corpus(&mut *app.db().await?, &digest, &archive).await?;
        }
        self.0.insert(suite.name.clone(), (fingerprint, digest.clone()));
        Ok(digest)
    }

    /// Where workers find the suite's corpus, and a digest of it unless it changes with each commit.
    async fn locate(&mut self, app: &App, project: &Project, at: usize) -> Result<(Corpus, String)> {
        let suite = &project.config.suites[at];
        match suite.corpus.clone() {
            CorpusSource::Dir(dir) => {
                let digest = self.snapshot(app, suite, &dir).await?;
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
    /// suite whose corpus can't be read keeps the setup that it has.
    pub async fn refresh(&mut self, app: &App, project: &Project) -> Result<()> {
        let (mut specs, mut fault) = (Vec::new(), Ok(()));
        for (at, suite) in project.config.suites.iter().enumerate() {
            match self.locate(app, project, at).await {
                Ok((corpus, digest)) => {
                    specs
                        .push((Spec { recipe: project.config.recipe(suite), suite: as_stored(suite), corpus }, digest));
                }
                Err(error) => fault = Err(error),
            }
        }
        let mut transaction = app.pool.begin().await?;
        store::lock(&mut transaction, Lock::Plan(project.id)).await?;
        if activate(app, &mut transaction, project, &specs).await? {
            project.commit(transaction).await?;
        }
        fault
    }
}

/// Returns whether any setup changed.
async fn activate(app: &App, db: &mut Db, project: &Project, specs: &[(Spec, String)]) -> Result<bool> {
    let environment = store::projects::status(db, project.id).await?.environment;
    let configured = |suite: &Suite| renames::Configured {
        recipe: project.config.recipe(suite),
        suite: as_stored(suite),
        corpus_digest: specs.iter().find(|(spec, _)| spec.suite.name == suite.name).map(|(_, digest)| digest.clone()),
    };
    let suites = project.config.suites.iter().map(configured).collect();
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
