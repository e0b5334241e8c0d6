//! `[[project.suite]]`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

use super::reference::{Reference, one_or_several};
use super::{KeyError, check_inside, minutes, require};
use crate::isa::instruction;
use crate::results::case::Kind;
use crate::results::shard::Shard;

/// Fields left at their default are not serialised, so that a new key changes no stored setup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// The name of a format. The corpus crate knows which there are, and what each takes.
    #[serde(default = "by_reference")]
    pub format: String,
    /// It may be left out where a command finds the tests.
    #[serde(default)]
    pub corpus: CorpusSource,
    /// A command that prints the cases. It runs in the corpus's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// For format `report`: the file of the checkout that the command writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<String>,
    /// The command for the other direction: the decoder of an `encode` suite, and the reverse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inverse: Option<String>,
    /// For kind `execute`: arguments for the simulator or its adapter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// For driver `exec`: a regex whose first group is the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// For format `lit`: more substitutions, and more features.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub substitutions: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// Whether passing decode cases are assembled again, to find expectations that look wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_trips: Option<bool>,
    /// The variant of the cases that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// The variants of the files in some folders of the corpus, in place of `variant`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variants: BTreeMap<String, String>,
    /// For format `steps`: the outputs that are not compared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<String>,
    /// Replaces the project's build command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Answers for the rows of a table that give none, by [`Suite::answer_key`]. An empty
    /// answer is a rejection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<BTreeMap<String, String>>,
    /// Only a worker with all of these runs the suite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// How many jobs share a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<u16>,
    /// With `false`, gates leave the suite out. It is no part of the setup.
    #[serde(skip_serializing)]
    pub gate: Option<bool>,
    /// Explore between tested builds. Neither this nor its budget is part of the setup.
    #[serde(default, skip_serializing)]
    pub explore: bool,
    #[serde(skip_serializing)]
    pub explore_budget: Option<u32>,
    /// The tools that this one is compared with. The first makes the inputs.
    #[serde(default, rename = "reference", deserialize_with = "one_or_several", skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
    /// How many inputs each audit of a server tries. It is no part of the setup.
    #[serde(skip_serializing)]
    pub audit_budget: Option<u32>,
    /// For one run of the tool.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// For the whole suite.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub suite_timeout: Option<Duration>,
}

fn by_reference() -> String {
    Suite::BY_REFERENCE.into()
}

/// Where a suite's files come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "CorpusKeys", into = "CorpusKeys")]
pub enum CorpusSource {
    /// Outside the repository.
    Dir(PathBuf),
    /// In the tested commit, or in a fixed one.
    Tree { path: String, pin: Option<String> },
}

impl Default for CorpusSource {
    /// The whole checkout.
    fn default() -> Self {
        Self::Tree { path: ".".into(), pin: None }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CorpusKeys {
    dir: Option<PathBuf>,
    tree: Option<String>,
    pin: Option<String>,
}

impl TryFrom<CorpusKeys> for CorpusSource {
    type Error = &'static str;

    fn try_from(keys: CorpusKeys) -> Result<Self, Self::Error> {
        match keys {
            CorpusKeys { dir: Some(dir), tree: None, pin: None } => Ok(Self::Dir(dir)),
            CorpusKeys { dir: None, tree: Some(path), pin } => Ok(Self::Tree { path, pin }),
            _ => Err("`corpus` takes either `dir`, or `tree` with an optional `pin`"),
        }
    }
}

impl From<CorpusSource> for CorpusKeys {
    fn from(source: CorpusSource) -> Self {
        match source {
            CorpusSource::Dir(dir) => Self { dir: Some(dir), tree: None, pin: None },
            CorpusSource::Tree { path, pin } => Self { dir: None, tree: Some(path), pin },
        }
    }
}

const GLOB_BYTES: usize = 1 << 10;

#[derive(Debug, thiserror::Error)]
pub enum GlobError {
    #[error("a glob is over the limit of {GLOB_BYTES} bytes")]
    TooLong,
    #[error(transparent)]
    Wrong(#[from] globset::Error),
}

/// Compiles patterns in which `*` also matches `/`.
pub fn globs(patterns: &[String]) -> Result<GlobSet, GlobError> {
    // The library recurses once for each `{` that is open.
    if patterns.iter().any(|pattern| pattern.len() > GLOB_BYTES) {
        return Err(GlobError::TooLong);
    }
    Ok(GlobSet::new(patterns.iter().map(|pattern| Glob::new(pattern)).collect::<Result<Vec<_>, _>>()?)?)
}

impl Suite {
    /// The format of a suite that names none, whose reference makes its cases.
    pub const BY_REFERENCE: &str = "reference";
    pub const MOST_AUDITED: u32 = 5_000_000;
    const MOST_REFERENCES: usize = 4;

    /// A suite with every optional key left out.
    pub fn new(name: &str, format: &str, corpus: CorpusSource) -> Self {
        let keys = serde_json::json!({ "name": name, "format": format, "corpus": corpus });
        serde_json::from_value(keys).expect("these are all the required keys")
    }

    pub fn is_by_reference(&self) -> bool {
        self.format == Self::BY_REFERENCE
    }

    pub fn answer_key(variant: &str, input: &str) -> String {
        format!("{variant}\t{}", instruction::identity(input))
    }

    /// The variant of a file of the corpus: that of the nearest folder in `variants`, or else `variant`.
    pub fn variant_of(&self, file: &str) -> &str {
        let holding = self.variants.iter().filter(|(folder, _)| Path::new(file).starts_with(folder));
        let nearest = holding.max_by_key(|(folder, _)| folder.len()).map(|(_, variant)| variant);
        nearest.or(self.variant.as_ref()).map_or("", String::as_str)
    }

    /// Its texts that may name a program.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        let commands = self.command.iter().chain(&self.inverse).chain(&self.generate).chain(&self.args);
        let commands = commands.chain(self.references.iter().flat_map(|own| own.command.iter().chain(&own.inverse)));
        commands.chain(self.substitutions.values()).chain(self.env.values()).map(String::as_str)
    }

    /// How many encodings each exploration generates, if the suite is explored.
    pub fn exploration(&self) -> Option<u32> {
        self.explore.then_some(self.explore_budget.unwrap_or(1_000_000))
    }

    pub fn suite_timeout(&self) -> Duration {
        self.suite_timeout.unwrap_or(minutes::<60>())
    }

    /// Checks what holds for every format and driver.
    pub(crate) fn check(&self) -> Result<(), KeyError> {
        globs(&self.include).map_err(|error| ("include", error.to_string()))?;
        globs(&self.exclude).map_err(|error| ("exclude", error.to_string()))?;
        self.tools.iter().try_for_each(|tools| check_inside("tools", tools))?;
        if let CorpusSource::Tree { path, .. } = &self.corpus {
            check_inside("corpus", path)?;
        }
        let is_plain =
            |folder: &String| Path::new(folder).components().all(|part| matches!(part, Component::Normal(_)));
        require(self.variants.keys().all(is_plain), "variants", || {
            "the keys of `variants` are folders or files inside the corpus, such as \"x86/64\"".into()
        })?;
        let fits = |budget| self.explore && (1..=5_000_000).contains(&budget);
        require(self.explore_budget.is_none_or(fits), "explore_budget", || {
            "`explore_budget` takes a number from 1 to 5,000,000, and needs `explore = true`".into()
        })?;
        let fits = |budget| !self.references.is_empty() && (1..=Self::MOST_AUDITED).contains(&budget);
        require(self.audit_budget.is_none_or(fits), "audit_budget", || {
            "`audit_budget` takes a number from 1 to 5,000,000, and needs a `reference`".into()
        })?;
        require(self.references.len() <= Self::MOST_REFERENCES, "reference", || {
            format!("a suite has at most {} references", Self::MOST_REFERENCES)
        })?;
        require(self.timeout.is_none_or(|timeout| !timeout.is_zero()), "timeout", || "`timeout` is zero".into())?;
        let most = Shard::MOST;
        require(self.shards.is_none_or(|shards| (1..=most).contains(&shards)), "shards", || {
            format!("`shards` takes a number from 1 to {most}")
        })?;
        self.answer
            .iter()
            .try_for_each(|answer| regex::Regex::new(answer).map(drop))
            .map_err(|error| ("answer", error.to_string()))?;
        self.results.iter().try_for_each(|results| check_inside("results", results))
    }
}
