//! Files that Git LFS holds outside the repository.
//!
//! `.lfsconfig` is part of the tested code, and could send git-lfs, with credentials, to any address. So
//! git-lfs only ever downloads, in a repository that has no such file, and takes no part in a checkout.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::access::origin;
use crate::{Remote, Repo, run, text};

/// A pointer is shorter than this.
const POINTER_BYTES: usize = 1024;

/// Keeps a git-lfs that this machine's user has set up out of a checkout.
pub(crate) const NO_FILTER: [&str; 8] = [
    "-c",
    "filter.lfs.process=",
    "-c",
    "filter.lfs.smudge=",
    "-c",
    "filter.lfs.clean=",
    "-c",
    "filter.lfs.required=false",
];

/// A file for which a commit holds only a pointer.
#[derive(Clone, Debug)]
pub struct LargeFile {
    pub path: PathBuf,
    /// The SHA-256 of its content.
    pub oid: String,
}

fn is_oid(text: &str) -> bool {
    text.len() == 64 && crate::is_id(text)
}

/// The object that a blob points to, if it is a pointer.
fn pointed_to(blob: &[u8]) -> Option<&str> {
    let mut lines = str::from_utf8(blob).ok()?.lines();
    lines.next().filter(|first| first.starts_with("version "))?;
    lines.find_map(|line| line.strip_prefix("oid sha256:")).filter(|oid| is_oid(oid))
}

/// The contents of a repository's large files, in the folder where git-lfs keeps them.
pub struct LargeFileStore(PathBuf);

impl LargeFileStore {
    fn path(&self, oid: &str) -> Result<PathBuf> {
        ensure!(is_oid(oid), "{oid:?} names no LFS object");
        Ok(self.0.join("objects").join(&oid[..2]).join(&oid[2..4]).join(oid))
    }

    pub fn has(&self, oid: &str) -> bool {
        self.path(oid).is_ok_and(|path| path.is_file())
    }

    pub fn open(&self, oid: &str) -> Result<File> {
        File::open(self.path(oid)?).with_context(|| format!("the repository lacks the LFS object {oid}"))
    }

    pub fn add(&self, oid: &str, mut content: impl Read) -> Result<()> {
        let path = self.path(oid)?;
        fs::create_dir_all(path.parent().unwrap_or(&self.0))?;
        let mut fresh = tempfile::NamedTempFile::new_in(&self.0)?;
        std::io::copy(&mut content, &mut fresh)?;
        fresh.persist(path)?;
        Ok(())
    }
}

impl Repo {
    /// The git directory, which all of a repository's work trees share.
    fn common(&self) -> Result<Self> {
        if self.is_git_dir() {
            return Ok(self.clone());
        }
        Ok(Self::open(self.dir.join(text(self.git().args(["rev-parse", "--git-common-dir"]), b"")?.trim_end())))
    }

    pub fn large_file_store(&self) -> Result<LargeFileStore> {
        Ok(LargeFileStore(self.common()?.dir.join("lfs")))
    }

    /// The files under a path of a commit that have the attribute `filter=lfs`, and hold a pointer.
    pub fn large_files(&self, sha: &str, under: &str) -> Result<Vec<LargeFile>> {
        let repo = self.common()?;
        // Most repositories have none, and this is the quick way to find that out.
        let search = repo.git().args(["grep", "--quiet", "-F", "filter=lfs", sha, "--", "*.gitattributes"]).output()?;
        if search.status.code() == Some(1) {
            return Ok(Vec::new());
        }
        let under = if under.is_empty() { "." } else { under };
        let listed = run(repo.git().args(["--literal-pathspecs", "ls-tree", "-r", "-l", "-z", sha, "--", under]), b"")?;
        let small: HashMap<&[u8], (&str, usize)> = listed.split(|&byte| byte == 0).filter_map(small_file).collect();

        let folder = tempfile::tempdir()?;
        let with_index = |arguments: &[&str], input: &[u8]| {
            run(repo.git().env("GIT_INDEX_FILE", folder.path().join("index")).args(arguments), input)
        };
        with_index(&["read-tree", sha], b"")?;
        let paths: Vec<u8> = small.keys().flat_map(|path| path.iter().copied().chain([0])).collect();
        let attributes = with_index(&["check-attr", "--cached", "--stdin", "-z", "filter"], &paths)?;
        let fields: Vec<&[u8]> = attributes.split(|&byte| byte == 0).collect();
        let marked = fields.as_chunks().0.iter().filter(|[_, _, filter]| *filter == b"lfs");
        let marked: Vec<_> = marked.filter_map(|[path, _, _]| small.get_key_value(path)).collect();

        let ids: String = marked.iter().map(|(_, (id, _))| format!("{id}\n")).collect();
        let blobs = run(repo.git().args(["cat-file", "--batch=%(objectname)"]), ids.as_bytes())?;
        let (mut at, mut files) = (0, Vec::new());
        for (path, (id, size)) in marked {
            // Each is its id and its content, with a line end after both.
            let start = at + id.len() + 1;
            let blob = blobs.get(start..start + size).context("git gave too little of a file")?;
            files.extend(
                pointed_to(blob).map(|oid| LargeFile { path: OsStr::from_bytes(path).into(), oid: oid.into() }),
            );
            at = start + size + 1;
        }
        Ok(files)
    }

    /// Fetches those of a commit's large files that are not here yet.
    pub fn fetch_large_files(&self, remote: &Remote, sha: &str) -> Result<()> {
        let store = self.large_file_store()?;
        let mut missing = self.large_files(sha, "")?;
        missing.retain(|file| !store.has(&file.oid));
        if missing.is_empty() {
            return Ok(());
        }
        let fetched =
            match remote.url().strip_prefix("file://").or(origin(remote.url()).is_none().then(|| remote.url())) {
                // git-lfs can't read a bare repository under `safe.bareRepository = explicit`.
                Some(path) => Self::open(path)
                    .large_file_store()
                    .and_then(|own| missing.iter().try_for_each(|file| store.add(&file.oid, own.open(&file.oid)?))),
                None => self.download(remote, sha, &store),
            };
        // git-lfs also fetches, and may fail on, what only looks like a pointer.
        match missing.iter().find(|file| !store.has(&file.oid)) {
            None => Ok(()),
            Some(file) => {
                Err(fetched.err().unwrap_or_else(|| anyhow::anyhow!("git-lfs left it out"))).with_context(|| {
                    format!(
                        "can't fetch the LFS file {} (to build with pointers, set `lfs = false`)",
                        file.path.display()
                    )
                })
            }
        }
    }

    fn download(&self, remote: &Remote, sha: &str, store: &LargeFileStore) -> Result<()> {
        run(crate::git().args(["lfs", "version"]), b"")
            .ok()
            .context("install git-lfs where the repository is fetched")?;
        let folder = tempfile::tempdir()?;
        let empty = self.borrower(&folder.path().join("git"), sha)?;
        fs::create_dir_all(&store.0)?;
        let remote = remote.clone().with("remote.origin.url", remote.url());
        let remote = remote.with("lfs.storage", store.0.to_string_lossy()).with("lfs.transfer.maxretries", "2");
        remote.run(empty.git().args(["lfs", "fetch", "--include=", "--exclude=", "origin", sha])).map(drop)
    }

    /// Puts the contents of large files in place of their pointers, which have just been checked out in `tree`.
    pub(crate) fn place_large_files(&self, files: &[LargeFile], tree: &Path) -> Result<()> {
        for file in files {
            let (path, shown) = (tree.canonicalize()?.join(&file.path), file.path.display());
            ensure!(path.canonicalize()? == path, "the LFS file {shown} is reached through a symbolic link");
            let content = self.large_file_store()?.open(&file.oid);
            let mut content = content.with_context(|| format!("can't check out {shown}; `git lfs fetch` gets it"))?;
            let permissions = path.metadata()?.permissions();
            fs::remove_file(&path)?;
            let mut placed = File::create_new(&path)?;
            std::io::copy(&mut content, &mut placed)?;
            placed.set_permissions(permissions)?;
        }
        Ok(())
    }
}

/// The path, id and size in an entry of `ls-tree -l`, if it is a plain file that could be a pointer.
fn small_file(entry: &[u8]) -> Option<(&[u8], (&str, usize))> {
    let tab = entry.iter().position(|&byte| byte == b'\t')?;
    let fields: Vec<&str> = str::from_utf8(&entry[..tab]).ok()?.split_whitespace().collect();
    let ["100644" | "100755", _, id, size] = fields[..] else { return None };
    Some((&entry[tab + 1..], (id, size.parse().ok().filter(|&size| size < POINTER_BYTES)?)))
}
