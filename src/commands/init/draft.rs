//! The config that is being drafted, and its text.

use std::collections::BTreeSet;
use std::path::Path;

use opwatch_corpus::formats::files;
use opwatch_model::config::{CorpusSource, Suite};

use super::build::Build;
use super::survey::{Survey, folder_of, seen_from};

pub const GLUE: &str = "opwatch-glue";

const UPLOADS: &str = r#"
# With no `command`, a suite takes the results files that your CI uploads with `opwatch import`.
[[project.suite]]
name = "ci"
format = "report"
# command = "make check"    # prints TAP, JUnit XML, lit's JSON, or Automake's or DejaGnu's results
"#;

/// A suite for the config.
pub struct Proposal {
    pub name: String,
    /// What it runs, for people: "12 tables of instructions".
    pub found: String,
    /// Its keys but the name, as TOML.
    pub keys: String,
    /// It runs only once the user has taken a further step.
    pub waits: bool,
}

impl Proposal {
    pub fn new(name: &str, found: impl Into<String>, keys: String) -> Self {
        Self { name: name.into(), found: found.into(), keys, waits: false }
    }
}

#[derive(Default)]
pub struct Draft {
    pub build: Build,
    pub suites: Vec<Proposal>,
    /// What looked like tests and is in no suite, with the reason.
    pub left_out: Vec<String>,
    /// Files to go beside the config, each with its text.
    pub files: Vec<(String, String)>,
    /// What the user must do before every suite runs.
    pub next: Vec<String>,
    /// Some suite gives a verdict for each instruction.
    pub has_instructions: bool,
}

pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A text as one word of a shell command.
pub fn word(text: &str) -> String {
    shlex::try_quote(text).map(Into::into).unwrap_or_default()
}

/// The deepest folder that holds all these files.
pub fn common_folder<'a>(files: &[&'a str]) -> &'a str {
    let holds_all = |folder: &&str| files.iter().all(|file| Path::new(file).starts_with(folder));
    std::iter::successors(Some(folder_of(files[0])), |folder| Some(folder_of(folder)))
        .find(holds_all)
        .unwrap_or_default()
}

fn list(key: &str, globs: &BTreeSet<String>) -> String {
    let lines: String = globs.iter().map(|glob| format!("    {},\n", quoted(glob))).collect();
    if globs.is_empty() { String::new() } else { format!("{key} = [\n{lines}]\n") }
}

/// The keys that choose these files, and any of their kind that are added later.
pub fn corpus(survey: &Survey, base: &Path, format: &str, files: &[&str]) -> String {
    let (folder, escape) = (common_folder(files), |name: &str| globset::escape(name));
    let root = survey.root.join(folder).components().collect::<std::path::PathBuf>();
    let keys = if files.iter().any(|file| survey.untracked.contains(*file)) {
        format!("corpus = {{ dir = {} }}    # not committed, so read from the disk\n", quoted(&seen_from(base, &root)))
    } else {
        format!("corpus = {{ tree = {} }}    # from each tested commit\n", quoted(&seen_from(&survey.root, &root)))
    };
    let names: BTreeSet<&str> = files.iter().map(|file| file[folder.len()..].trim_start_matches('/')).collect();
    let listed = |include: &BTreeSet<String>| {
        let suite =
            Suite { include: include.iter().cloned().collect(), ..Suite::new("", format, CorpusSource::default()) };
        files::list(&suite, &root).unwrap_or_default().iter().map(|file| file.name.to_string()).collect::<BTreeSet<_>>()
    };
    let (mut include, usual) = (BTreeSet::new(), listed(&BTreeSet::new()));
    if usual.len() != names.len() || names.iter().any(|name| !usual.contains(*name)) {
        let by_extension = |name: &&str| {
            Path::new(name)
                .extension()
                .map_or_else(|| escape(name), |own| format!("*.{}", escape(&own.to_string_lossy())))
        };
        include = names.iter().map(by_extension).collect();
    }
    let mut others = if include.is_empty() { usual } else { listed(&include) };
    // A source with no golden file is left out by itself.
    others.retain(|name| {
        !names.contains(&**name)
            && (format != "golden" || opwatch_corpus::formats::golden::beside(&root.join(name)).is_some())
    });
    let has_test = |folder: &str| names.range(folder..).next().is_some_and(|name| name.starts_with(folder));
    let widest = |name: &String| {
        let unused = name.match_indices('/').map(|(at, _)| &name[..=at]).find(|folder| !has_test(folder));
        unused.map_or_else(|| escape(name), |folder| format!("{}*", escape(folder)))
    };
    let exclude: BTreeSet<String> = others.iter().map(widest).collect();
    if exclude.len() > names.len() + 10 {
        return keys + &list("include", &names.iter().map(|name| escape(name)).collect());
    }
    keys + &list("include", &include) + &list("exclude", &exclude)
}

impl Draft {
    /// Adds a suite that gives a verdict for each instruction.
    pub fn add(&mut self, proposal: Proposal) {
        self.has_instructions = true;
        self.suites.push(proposal);
    }

    pub fn text(&self, survey: &Survey, base: &Path) -> String {
        let folder = survey.root.file_name().unwrap_or_default().to_string_lossy();
        let name = folder.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
        let name = name.trim_start_matches(['-', '_', '.']);
        let name = if name.is_empty() { "project" } else { &name[..name.len().min(64)] };
        let build = match &*self.build.command {
            "" => "# build = \"make\"".into(),
            command => format!("build = {}", quoted(command)),
        };
        let glue = self
            .files
            .iter()
            .find(|(name, _)| name.starts_with(GLUE))
            .map(|_| format!("glue = \"{GLUE}\"    # sent to workers, and found at $OPWATCH_GLUE\n"));
        let suite = |own: &Proposal| {
            format!("\n# Runs {}.\n[[project.suite]]\nname = {}\n{}", own.found, quoted(&own.name), own.keys)
        };
        let suites: String = self.suites.iter().map(suite).collect();
        format!(
            "# `opwatch check` tries this on the working tree, and `opwatch up` watches the repository.\n\
             # Relative paths start at this file. docs/configuration.md describes every key.\n\n\
             [[project]]\nname = {}\nrepo = {}    # or its URL\n\
             # branches = [\"main\"]    # by default, the repository's own default\n\
             backfill = 10    # past commits to test at first, or \"all\"\n\
             {build}    # run in the checkout\n{}{}{}",
            quoted(name),
            quoted(&seen_from(base, &survey.root)),
            self.build.keys,
            glue.unwrap_or_default(),
            if suites.is_empty() { UPLOADS } else { &suites },
        )
    }
}
