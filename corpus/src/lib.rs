//! Corpus formats and tool drivers: files in, cases out; tool output in, outcomes out.
//!
//! Nothing here starts a process. Tools are reached through a [`Host`].

mod batch;
mod drivers;
pub mod files;
mod formats;
mod host;
mod judge;
mod scrub;
mod selection;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use opwatch_model::config::{Format, Suite};
use opwatch_model::wire::Selection;
use opwatch_model::{CaseKey, Verdict};
use serde::{Deserialize, Serialize};

pub use self::host::{Call, Exit, Finished, Host};
use self::selection::Selector;
pub use self::selection::fold;

/// A suite to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub suite: Suite,
    /// The corpus: a folder, or one file.
    pub root: PathBuf,
    pub only: Option<Selection>,
    /// Cases that crashed or hung last time. Running them alone saves finding them again.
    pub loners: HashSet<CaseKey>,
}

impl Request {
    pub fn new(suite: Suite, root: PathBuf) -> Self {
        Self { suite, root, only: None, loners: HashSet::new() }
    }
}

/// Receives verdicts, one for each location of each case, a file or a variant at a time.
pub type Sink<'a> = &'a mut (dyn FnMut(Vec<Verdict>) + Send);

/// Reads a corpus without running it, to find its faults early.
pub fn validate(suite: &Suite, root: &std::path::Path) -> Result<()> {
    match suite.format {
        Format::Table | Format::Listing => formats::read_rows(suite, root).map(drop),
    }
}

/// Runs a suite. An error means that it could not be run, and says nothing about any case.
pub fn run(request: &Request, host: &dyn Host, sink: Sink) -> Result<()> {
    let suite = &request.suite;
    match suite.format {
        Format::Table | Format::Listing => {
            let rows = formats::read_rows(suite, &request.root)?;
            let selector = request.only.as_ref().map(Selector::new);
            let verdicts = judge::judge(request, host, rows, selector.as_ref())?;
            ensure!(!verdicts.is_empty(), "none of the chosen cases is in the corpus");
            sink(verdicts);
        }
    }
    Ok(())
}
