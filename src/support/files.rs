//! Writing to users' files.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

/// Replaces a file's contents in one step, keeping its permissions and any link to it.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let path = path.canonicalize()?;
        let mut fresh = tempfile::NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        fresh.write_all(bytes)?;
        fresh.as_file().set_permissions(path.metadata()?.permissions())?;
        fresh.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("can't write {}", path.display()))
}
