//! Getting source and corpora from the server.

use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use opwatch_git::{LargeFile, Repo, Tag};
use opwatch_model::config::Sandbox;
use opwatch_model::protocol::{Job, LargeFileRequest, Submodule};
use reqwest::StatusCode;

use crate::Worker;
use crate::client::ClientError;

impl Worker {
    pub(crate) fn mirror_dir(&self, job: &Job) -> PathBuf {
        self.options.dir.join("repos").join(&job.project)
    }

    /// The project's repository, holding the commit and the objects of the tags.
    fn mirror(&self, job: &Job, commit: &str, tags: &[Tag]) -> Result<Repo> {
        let _lock = self.lock(&format!("repo-{}", job.project))?;
        let (repo, remote) = (Repo::ensure_bare(&self.mirror_dir(job), commit)?, self.client.remote(&job.project));
        repo.fetch_commit(&remote, commit)?;
        repo.fetch_tags(&remote, tags)?;
        Ok(repo)
    }

    /// The large files under a path of a commit, or of its submodule, once the mirror holds their contents.
    fn large_files(
        &self,
        job: &Job,
        commit: &str,
        module: Option<&Submodule>,
        under: &str,
    ) -> Result<Vec<LargeFile>, BuildError> {
        if job.recipe.skips_lfs {
            return Ok(Vec::new());
        }
        let repo = Repo::open(self.mirror_dir(job));
        let (files, store) =
            (repo.large_files(module.map_or(commit, |own| &own.commit), under)?, repo.large_file_store()?);
        for file in files.iter().filter(|file| !store.has(&file.oid)) {
            let submodule = module.map(|own| own.path.clone());
            let wanted = LargeFileRequest { commit: commit.to_owned(), submodule, oid: file.oid.clone() };
            store.add(&file.oid, self.client.large_file(job, &wanted)?)?;
        }
        Ok(files)
    }

    /// Makes `place/tree` hold the job's commit and its submodules. Their git directories go in
    /// `place/git`.
    pub(crate) fn check_out(&self, job: &Job, tags: &[Tag], place: &Path) -> Result<(), BuildError> {
        let (repo, tree) = (self.mirror(job, &job.commit, tags)?, place.join("tree"));
        let large = self.large_files(job, &job.commit, None, "")?;
        repo.check_out(&job.commit, tags, &large, &place.join("git/main"), &tree)?;
        if !job.recipe.submodules || repo.gitlinks(&job.commit)?.is_empty() {
            return Ok(());
        }
        for module in self.client.submodules(job)? {
            let git_dir = place.join("git").join(opwatch_model::digest_hex([&module.path]));
            self.mirror(job, &module.commit, &[])?;
            let large = self.large_files(job, &job.commit, Some(&module), "")?;
            repo.check_out(&module.commit, &[], &large, &git_dir, &inside(&tree, &module.path)?)?;
        }
        Ok(())
    }

    /// A folder that holds `path` of another commit.
    pub(crate) fn corpus_of_commit(&self, job: &Job, commit: &str, path: &str, scratch: &Path) -> Result<PathBuf> {
        let (repo, dir) = (self.mirror(job, commit, &[])?, scratch.join("corpus"));
        repo.export(commit, path, &self.large_files(job, commit, None, path)?, &dir)?;
        Ok(dir)
    }

    /// Surrounds a corpus that another commit lends with links to the rest of the job's own `tree`,
    /// which a step sees as `seen`. A test's `%S/../tool` is then this commit's.
    pub(crate) fn surround(dir: &Path, path: &str, tree: &Path, seen: &Path) -> Result<()> {
        let levels = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
        for (level, own, lent) in
            levels.filter_map(|level| Some((level, inside(tree, level).ok()?, inside(dir, level).ok()?)))
        {
            for name in own.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()) {
                if lent.is_dir()
                    && lent.join(&name).symlink_metadata().is_err()
                    && Path::new(level).join(&name) != Path::new(path)
                {
                    std::os::unix::fs::symlink(seen.join(level).join(&name), lent.join(&name))?;
                }
            }
        }
        Ok(())
    }

    /// A folder that holds the job's glue. With no sandbox to keep it as it is, a step gets a copy in its `tmp`.
    pub(crate) fn glue(&self, job: &Job, tmp: &Path) -> Result<Option<PathBuf>> {
        let Some(digest) = &job.recipe.glue else { return Ok(None) };
        let (kept, copy) = (self.corpus_of_archive(job, digest)?, tmp.join("opwatch-glue"));
        if job.recipe.sandbox == Sandbox::Bubblewrap {
            return Ok(Some(kept));
        }
        ensure!(Command::new("cp").arg("-a").args([&kept, &copy]).status()?.success(), "can't copy the glue");
        Ok(Some(copy))
    }

    /// A folder that holds the server's snapshot of an outside corpus, or of the glue.
    pub(crate) fn corpus_of_archive(&self, job: &Job, digest: &str) -> Result<PathBuf> {
        let _lock = self.lock(&format!("corpus-{digest}"))?;
        let dir = self.options.dir.join("corpora").join(digest);
        if !dir.exists() {
            let fresh = tempfile::tempdir_in(self.options.dir.join("scratch"))?;
            tar::Archive::new(zstd::Decoder::new(self.client.corpus(job, digest)?)?).unpack(&fresh)?;
            std::fs::create_dir_all(self.options.dir.join("corpora"))?;
            std::fs::rename(fresh.keep(), &dir)?;
        }
        Ok(dir)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BuildError {
    /// The commit is at fault, and would be again.
    #[error("{0}")]
    Commit(String),
    /// This machine or the server is.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl From<LeadsOutside> for BuildError {
    fn from(error: LeadsOutside) -> Self {
        Self::Commit(error.to_string())
    }
}

impl From<std::io::Error> for BuildError {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<ClientError> for BuildError {
    fn from(error: ClientError) -> Self {
        match error {
            // The server found that a submodule's commit, or a large file, is not to be had.
            ClientError::Refused { status: StatusCode::UNPROCESSABLE_ENTITY, .. } => Self::Commit(error.to_string()),
            _ => Self::Other(error.into()),
        }
    }
}

/// The worker works outside the sandbox, so it follows no link that a commit or a step made.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is reached through a symbolic link or `..`, which a worker does not follow")]
pub(crate) struct LeadsOutside(String);

/// A path under `root`, provided that neither `..` nor a symbolic link on the way leads elsewhere.
/// Its last part may be a link, which the caller must not follow.
pub(crate) fn entry_inside(root: &Path, relative: &str) -> Result<PathBuf, LeadsOutside> {
    let mut path = root.to_owned();
    for part in Path::new(relative).components().filter(|part| *part != Component::CurDir) {
        if !matches!(part, Component::Normal(_)) || path.is_symlink() {
            return Err(LeadsOutside(relative.into()));
        }
        path.push(part);
    }
    Ok(path)
}

/// The same, where the last part is no link either.
pub(crate) fn inside(root: &Path, relative: &str) -> Result<PathBuf, LeadsOutside> {
    let path = entry_inside(root, relative)?;
    if path.is_symlink() { Err(LeadsOutside(relative.into())) } else { Ok(path) }
}
