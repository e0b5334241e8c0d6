//! Finding a suite's files.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use opwatch_model::config::{Suite, globs};

use super::descriptor::FileName;
use crate::base::files::File;

/// The files under `root` that are chosen, by name. Hidden files are left out.
fn walk(root: &Path, is_chosen: impl Fn(&Path) -> bool) -> Result<Vec<File>> {
    if root.is_file() {
        let name = root.file_name().unwrap_or_default().to_string_lossy().into();
        return Ok(vec![File { path: root.to_owned(), name }]);
    }
    ensure!(root.is_dir(), "the corpus {} does not exist", root.display());
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(visible) {
        let path = entry?.into_path();
        let name = path.strip_prefix(root)?;
        if is_chosen(name) && path.is_file() {
            files.push(File { name: name.to_string_lossy().into(), path });
        }
    }
    Ok(files)
}

/// Files that are sent to workers, so that a link to a file outside `root` is an error.
fn to_send(files: Vec<File>, root: &Path, what: &str) -> Result<Vec<File>> {
    let real_root = root.canonicalize()?;
    for File { path, .. } in files.iter().filter(|file| file.path.is_symlink()) {
        let inside = path.canonicalize()?.starts_with(&real_root);
        ensure!(inside, "{} is a link that leads outside the {what}; copy the file in", path.display());
    }
    Ok(files)
}

/// The suite's files, and any others under `root` that running them may need.
pub fn with_companions(suite: &Suite, root: &Path) -> Result<Vec<File>> {
    let stand_alone = super::of(suite)?.scripts().is_none() && suite.generate.is_none();
    to_send(if stand_alone { list(suite, root)? } else { walk(root, |_| true)? }, root, "corpus")
}

/// The files of a project's glue. What Python leaves there when it runs them is no edit.
pub fn of_glue(dir: &Path) -> Result<Vec<File>> {
    ensure!(dir.is_dir(), "the glue {} is not a folder", dir.display());
    let mut entries = walkdir::WalkDir::new(dir).min_depth(1).into_iter().flatten();
    if let Some(link) = entries.find(|entry| entry.path_is_symlink() && entry.path().is_dir()) {
        bail!("{} is a link to a folder; copy the folder in", link.path().display());
    }
    to_send(walk(dir, |name| name.iter().all(|part| part != "__pycache__"))?, dir, "glue")
}

/// Says whether the suite reads a file, by its name under the corpus. A command that prints the cases may read any.
pub fn chooser(suite: &Suite) -> Result<impl Fn(&Path) -> bool> {
    let (include, exclude, reads) = (globs(&suite.include)?, globs(&suite.exclude)?, super::of(suite)?.reads);
    let usual = move |path: &Path| {
        let [stem, extension] =
            [path.file_stem(), path.extension()].map(|part| part.unwrap_or_default().to_string_lossy().to_lowercase());
        suite.generate.is_some() || reads(&FileName { path, stem: &stem, extension: &extension })
    };
    Ok(move |name: &Path| {
        !exclude.is_match(name) && if include.is_empty() { usual(name) } else { include.is_match(name) }
    })
}

/// The suite's files under `root`, by name.
pub fn list(suite: &Suite, root: &Path) -> Result<Vec<File>> {
    let files = walk(root, chooser(suite)?)?;
    if files.is_empty() {
        let wanted = if suite.include.is_empty() {
            format!("is of format `{}`", suite.format)
        } else {
            format!("matches {:?}", suite.include)
        };
        bail!("the suite has no cases: no file in {} {wanted}", root.display());
    }
    Ok(files)
}
