//! Reading what an outside corpus expects, so that stored answers can be judged against an edit of it.

use std::io::{BufWriter, Seek};
use std::path::Path;

use opwatch_corpus::formats::rows::list_cases;
use opwatch_model::protocol::Corpus;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::ingest::runs;
use crate::store::setups::Setup;
use crate::store::{self, Db};

/// Stores a setup's listing. A corpus that can't be read gets none, and its first run says why.
pub async fn store(app: &App, db: &mut Db, project: &Project, setup: &Setup) -> Result<()> {
    let (suite, corpus) = (setup.spec.suite.clone(), setup.spec.corpus.clone());
    let archive = match &corpus {
        Corpus::Archive { digest, .. } => store::setups::corpus(db, digest).await?,
        _ => Vec::new(),
    };
    let skips_lfs = setup.spec.recipe.skips_lfs;
    let read = project.git(move |mirror| {
        let (folder, mut entries) = (tempfile::tempdir()?, BufWriter::new(tempfile::tempfile()?));
        let files = folder.path().join("corpus");
        let path = match &corpus {
            Corpus::Commit { commit, path } => {
                let large = if skips_lfs { Vec::new() } else { mirror.large_files(commit, path)? };
                mirror.export(commit, path, &large, &files).map(|()| path)?
            }
            Corpus::Archive { path, .. } => {
                tar::Archive::new(zstd::Decoder::new(&archive[..])?).unpack(&files).map(|()| path)?
            }
            _ => anyhow::bail!("the corpus changes with each commit"),
        };
        let root = files.join(path).components().collect::<std::path::PathBuf>();
        anyhow::ensure!(stays_inside(&root, &files), "the corpus has a link that leads out of it");
        list_cases(&suite, &root, &mut entries)?;
        let mut entries = entries.into_inner()?;
        entries.rewind()?;
        Ok(entries)
    });
    match read.await {
        Ok(entries) => runs::ingest_listing(app, db, project.id, setup, entries).await,
        Err(error) => {
            tracing::debug!("suite {} is run to learn what it expects: {error:#}", setup.suite);
            Ok(())
        }
    }
}

/// The server is in no sandbox, so it follows no link of a repository to a file of its own.
fn stays_inside(root: &Path, files: &Path) -> bool {
    let inside = |path: &Path| {
        path.canonicalize().ok().zip(files.canonicalize().ok()).is_some_and(|(path, top)| path.starts_with(top))
    };
    inside(root) && walkdir::WalkDir::new(root).into_iter().all(|entry| entry.is_ok_and(|own| !own.path_is_symlink()))
}
