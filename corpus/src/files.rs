//! Finding and reading a corpus's files.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use opwatch_model::config::{Format, Suite, globs};

/// The largest corpus file.
pub const FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct File {
    pub path: PathBuf,
    /// The path within the corpus.
    pub name: Arc<str>,
}

impl File {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let context = || format!("can't read {}", self.path.display());
        let file = std::fs::File::open(&self.path).with_context(context)?;
        let too_large = || format!("{} is over the limit of {} MiB", self.path.display(), FILE_BYTES >> 20);
        ensure!(file.metadata()?.len() <= FILE_BYTES, too_large());
        let mut bytes = Vec::new();
        // A pipe or a device has no length to ask for.
        file.take(FILE_BYTES + 1).read_to_end(&mut bytes).with_context(context)?;
        ensure!(bytes.len() as u64 <= FILE_BYTES, too_large());
        Ok(bytes)
    }

    /// The file's text, with every line ending in `\n`.
    pub fn text(&self) -> Result<String> {
        let text = encoding_rs::UTF_8.decode(&self.bytes()?).0.replace("\r\n", "\n");
        Ok(text.replace('\r', "\n"))
    }
}

/// Whether a format reads this file when the suite has no `include`.
fn usual(format: Format, path: &Path) -> bool {
    let lower = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    let (stem, extension) = (lower(path.file_stem()), lower(path.extension()));
    match format {
        Format::Table => ["csv", "tsv", "tab"].contains(&&*extension),
        Format::Capstone => ["yaml", "yml"].contains(&&*extension),
        Format::Offload => extension == "test",
        Format::Report => true,
        Format::Lit => {
            let is_input = path.components().any(|part| part.as_os_str() == "Inputs");
            ["s", "txt", "ll", "test", "c", "mir", "yaml"].contains(&&*extension)
                && !is_input
                && !["readme", "license", "cmakelists"].contains(&&*stem)
        }
        Format::Listing => {
            !["md", "csv", "tsv", "toml"].contains(&&*extension) && !["readme", "license"].contains(&&*stem)
        }
    }
}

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
