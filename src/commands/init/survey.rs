//! What a checkout holds.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use opwatch_corpus::regex;
use opwatch_git::Repo;
use opwatch_model::base::text::clip;
use regex::Regex;

/// How much of a file is read to tell what it is.
const HEAD_BYTES: u64 = 64 << 10;

/// A project with more source files than this takes too long to build unasked.
const LARGE: usize = 2500;

static MAIN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^(?:\w+\s+)?main\s*\("));

pub struct Survey {
    pub root: PathBuf,
    /// All that git doesn't ignore, and those of them that it doesn't track.
    pub files: BTreeSet<String>,
    pub untracked: BTreeSet<String>,
    pub is_large: bool,
}

/// A path as a config in `base` names it.
pub fn seen_from(base: &Path, path: &Path) -> String {
    match path.strip_prefix(base).unwrap_or(path).to_string_lossy() {
        same if same.is_empty() => ".".into(),
        // With a colon it would be taken for a URL.
        relative if relative.contains(':') && path.starts_with(base) => format!("./{relative}"),
        other => other.into(),
    }
}

/// A file's folder, which is empty at the top.
pub fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn name_of(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file)
}

impl Survey {
    pub fn take(dir: &Path) -> Result<Self> {
        let git = |dir: &Path, arguments: &[&str]| {
            let output = opwatch_git::run(Repo::open(dir).git().args(arguments), &[])?;
            anyhow::Ok(String::from_utf8_lossy(&output).into_owned())
        };
        let top = git(dir, &["rev-parse", "--show-toplevel"]);
        let top = top.with_context(|| format!("{} is no git working tree", dir.display()))?;
        let root = Path::new(top.trim_end_matches('\n')).canonicalize()?;
        let list = |which| {
            let names = git(&root, &["ls-files", "-z", "--exclude-standard", which])?;
            anyhow::Ok(names.split_terminator('\0').map(String::from).collect::<BTreeSet<_>>())
        };
        let (mut files, untracked) = (list("--cached")?, list("--others")?);
        files.extend(untracked.iter().cloned());
        let mut survey = Self { root, files, untracked, is_large: false };
        survey.is_large = survey.with_extension(&["c", "cc", "cpp"]).count() > LARGE;
        Ok(survey)
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.contains(file)
    }

    /// The files with one of these extensions, outside hidden folders.
    pub fn with_extension<'a>(&'a self, extensions: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let wanted = |file: &&str| {
            let known = |(_, own): (_, &str)| extensions.iter().any(|known| known.eq_ignore_ascii_case(own));
            file.rsplit_once('.').is_some_and(known) && !file.split('/').any(|part| part.starts_with('.'))
        };
        self.files.iter().map(String::as_str).filter(wanted)
    }

    /// The files directly in a folder.
    pub fn beside<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a str> {
        let under =
            self.files.range(folder.to_owned()..).map(String::as_str).take_while(move |file| file.starts_with(folder));
        under.filter(move |file| folder_of(file) == folder)
    }

    /// What the project says that it is: its folder's name, and the start of its README, in lower case.
    pub fn description(&self) -> String {
        let readme = self.beside("").find(|file| file.to_lowercase().starts_with("readme")).map(|file| self.head(file));
        format!("{} {}", self.root.file_name().unwrap_or_default().display(), clip(&readme.unwrap_or_default(), 600))
            .to_lowercase()
    }

    /// The start of a file's text, or nothing if it can't be read.
    pub fn head(&self, file: &str) -> String {
        self.start(file, HEAD_BYTES)
    }

    /// A file's whole lines, up to a size that no source written by hand has.
    pub fn lines(&self, file: &str) -> String {
        let mut text = self.start(file, 64 * HEAD_BYTES);
        text.truncate(if text.len() as u64 >= 64 * HEAD_BYTES { text.rfind('\n').unwrap_or(0) } else { text.len() });
        text
    }

    fn start(&self, file: &str, most: u64) -> String {
        let (path, mut bytes) = (self.root.join(file), Vec::new());
        if path.is_file() {
            let _ = std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes));
        }
        encoding_rs::UTF_8.decode(&bytes).0.into_owned()
    }

    pub fn has_main(&self, file: &str) -> bool {
        MAIN.is_match(&self.lines(file))
    }
}
