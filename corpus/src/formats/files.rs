//! Finding a suite's files.


use std::io::Read;
use std::path::Path;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use opwatch_model::config::Suite;
use opwatch_model::config::globs;
use crate::base::files::File;
use crate::base::files::usual;

/// The suite's files, and any others under `root` that running them may need. They are sent to
/// workers, so a link to a file outside `root` is an error.
pub fn with_companions(suite: &Suite, root: &Path) -> Result<Vec<File>> {
    let everything = Suite { include: vec!["*".into()], exclude: Vec::new(), ..suite.clone() };
    let files = list(if suite.format.says_how_it_runs() { &everything } else { suite }, root)?;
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
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(visible) {
        let path = entry?.into_path();
        let name = path.strip_prefix(root)?;
        let chosen = if include.is_empty() { usual(suite.format, name) } else { include.is_match(name) };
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
