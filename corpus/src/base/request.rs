//! A suite to run, and what comes back from it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use opwatch_model::config::Suite;
use opwatch_model::protocol::Selection;
use opwatch_model::results::shard::Shard;
use opwatch_model::{CaseKey, CaseResult, Location};
use serde::{Deserialize, Serialize};

use super::row::Row;

/// A suite to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub suite: Suite,
    /// The corpus: a folder, or one file.
    pub root: PathBuf,
    pub only: Option<Selection>,
    pub shard: Shard,
    /// Cases that crashed or hung last time. Running them alone saves finding them again.
    pub run_alone: HashSet<CaseKey>,
    /// The results will be compared with those of other commits.
    pub for_history: bool,
    /// The tool under test was just built, and must be found under this folder.
    pub built_in: Option<PathBuf>,
    /// Whether the inverse tool is asked what a wrong answer means.
    pub explains: bool,
    /// The rows of `only` once they have been read, or those that a reference has made.
    #[serde(skip)]
    pub chosen_rows: Option<Vec<(Location, Row)>>,
}

impl Request {
    pub fn new(suite: Suite, root: PathBuf) -> Self {
        Self {
            suite,
            root,
            only: None,
            shard: Shard::WHOLE,
            run_alone: HashSet::new(),
            for_history: false,
            built_in: None,
            explains: true,
            chosen_rows: None,
        }
    }

    /// Refuses the machine's own copy of a tool that the build should have made, since every
    /// commit would then seem to pass.
    pub(crate) fn check_own(&self, tool: &Path) -> Result<(), String> {
        match &self.built_in {
            Some(checkout) if !tool.starts_with(checkout) => Err(format!(
                "missing tool {}: the build made none, and only {} was found; see `tools`",
                tool.file_name().unwrap_or_default().display(),
                tool.display()
            )),
            _ => Ok(()),
        }
    }
}

/// Receives results, one for each location of each case, a file or a suite at a time.
pub type Sink<'a> = &'a mut (dyn FnMut(Vec<CaseResult>) + Send);

/// What a run has to say besides its results.
#[derive(Debug, Default)]
pub struct Summary {
    pub notes: Vec<String>,
    /// Files that could not be run, with their line and the cause. Their cases are `unsupported`.
    pub problems: Vec<String>,
    /// How many tests were started, and ended with no result.
    pub unresolved: usize,
}
