//! Finding a suite's files.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use opwatch_model::config::{Suite, globs};

use super::descriptor::FileName;
use crate::base::files::File;

/// The suite's files, and any others under `root` that running them may need. They are sent to
/// workers, so a link to a file outside `root` is an error.
pub fn with_companions(suite: &Suite, root: &Path) -> Result<Vec<File>> {
    let everything = Suite { include: vec!["*".into()], exclude: Vec::new(), ..suite.clone() };
    let files = list(if super::of(suite)?.scripts().is_some() { &everything } else { suite }, root)?;
    let real_root = root.canonicalize()?;
    for File { path, .. } in files.iter().filter(|file| file.path.is_symlink()) {
        let inside = path.canonicalize()?.starts_with(&real_root);
        ensure!(inside, "{} is a link that leads outside the corpus; copy the file in", path.display());
    }
    Ok(files)
}

/// The suite's files under `root`, by name. Hidden files are left out.
pub fn list(suite: &Suite, root: &Path) -> Result<Vec<File>> {
    if root.is_file() {
        let name = root.file_name().unwrap_or_default().to_string_lossy().into();
        return Ok(vec![File { path: root.to_owned(), name }]);
    }
    ensure!(root.is_dir(), "the corpus {} does not exist", root.display());
    let (include, exclude) = (globs(&suite.include)?, globs(&suite.exclude)?);
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let (reads, mut files) = (super::of(suite)?.reads, Vec::new());
    let usual = |path: &Path| {
        let [stem, extension] =
            [path.file_stem(), path.extension()].map(|part| part.unwrap_or_default().to_string_lossy().to_lowercase());
        reads(&FileName { path, stem: &stem, extension: &extension })
    };
    for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(visible) {
        let path = entry?.into_path();
        let name = path.strip_prefix(root)?;
        let chosen = if include.is_empty() { usual(name) } else { include.is_match(name) };
        if chosen && !exclude.is_match(name) && path.is_file() {
            files.push(File { name: name.to_string_lossy().into(), path });
        }
    }
    if files.is_empty() {
        let wanted = if include.is_empty() {
            format!("is of format `{}`", suite.format)
        } else {
            format!("matches {:?}", suite.include)
        };
        bail!("the suite has no cases: no file in {} {wanted}", root.display());
    }
    Ok(files)
}
