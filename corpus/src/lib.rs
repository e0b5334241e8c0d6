//! Corpus formats and tool drivers: files in, cases out; tool output in, outcomes out.
//!
//! Nothing here starts a process. Tools are reached through a [`Host`].

mod adapters;
mod batch;
mod drivers;
mod execute;
pub mod explore;
pub mod files;
mod formats;
#[cfg(test)]
mod fuzz;
pub mod harvest;
mod host;
pub mod inventory;
mod judge;
mod lit;
mod offload;
mod opinion;
pub mod results;
mod scrub;
mod selection;
mod suspect;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use opwatch_model::config::{DriverName, Format, Suite};
use opwatch_model::wire::{Selection, Shard};
use opwatch_model::{CaseKey, Kind, Status, Verdict};
use serde::{Deserialize, Serialize};

pub use self::adapters::INSTALL_OFFLOAD;
use self::drivers::Direction;
pub use self::execute::record;
pub use self::host::{Call, Exit, Finished, Host};
pub use self::opinion::explain_again;
use self::selection::Selector;
pub use self::selection::fold;

/// A table is judged in parts of this many rows, which bounds the memory that it takes.
const ROWS_AT_ONCE: usize = 100_000;

/// The tool can't work at all just now, which says nothing about the commit or any case.
#[derive(Debug, thiserror::Error)]
pub enum CouldNotRun {
    #[error("the tool hangs even with no input, or on input that it has just answered")]
    Hangs,
    #[error("the tool can't be run: {0}")]
    Missing(String),
}

/// A suite to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub suite: Suite,
    /// The corpus: a folder, or one file.
    pub root: PathBuf,
    pub only: Option<Selection>,
    pub shard: Shard,
    /// Cases that crashed or hung last time. Running them alone saves finding them again.
    pub loners: HashSet<CaseKey>,
    /// The verdicts will be compared with those of other commits.
    pub for_history: bool,
    /// The tool under test was just built, and must be found under this folder.
    pub built_in: Option<PathBuf>,
}

impl Request {
    pub fn new(suite: Suite, root: PathBuf) -> Self {
        Self {
            suite,
            root,
            only: None,
            shard: Shard::WHOLE,
            loners: HashSet::new(),
            for_history: false,
            built_in: None,
        }
    }

    /// Refuses the machine's own copy of a tool that the build should have made, since every
    /// commit would then seem to pass.
    fn check_own(&self, tool: &Path) -> Result<(), String> {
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

/// The suite of format `table` that puts rows of one kind to the same tool as `suite` does under
/// `variant`. `None` if that tool can't be asked so.
pub fn as_table(suite: &Suite, variant: &str, kind: Kind) -> Option<Suite> {
    let mut table = Suite {
        kind: Some(kind),
        variant: Some(variant.to_owned()),
        tools: suite.tools.clone(),
        build: suite.build.clone(),
        env: suite.env.clone(),
        timeout: suite.timeout,
        ..Suite::new(&suite.name, Format::Table, suite.corpus.clone())
    };
    if suite.format == Format::Lit {
        // The variant of a pipeline goes on to name its later stages.
        (table.driver, table.variant) = (Some(DriverName::LlvmMc), variant.split(" | ").next().map(str::to_owned));
        return Some(table);
    }
    let driver = suite.driver.filter(|_| suite.kind() != Kind::Execute)?;
    let decodes = |kind| matches!(kind, Kind::Decode | Kind::Roundtrip);
    (table.driver, table.command, table.inverse) = (Some(driver), suite.command.clone(), suite.inverse.clone());
    if decodes(kind) == decodes(suite.kind()) {
        table.answer.clone_from(&suite.answer);
    } else if driver != DriverName::LlvmMc {
        std::mem::swap(&mut table.command, &mut table.inverse);
    }
    let direction = if decodes(kind) { Direction::Decode } else { Direction::Encode };
    drivers::driver(&table).ok()?.can(direction).then_some(table)
}

/// Receives verdicts, one for each location of each case, a file or a suite at a time.
pub type Sink<'a> = &'a mut (dyn FnMut(Vec<Verdict>) + Send);

/// What a run has to say besides its verdicts.
#[derive(Debug, Default)]
pub struct Summary {
    pub notes: Vec<String>,
    /// Files that could not be run, with their line and the cause. Their cases are `unsupported`.
    pub problems: Vec<String>,
    /// How many tests were started, and ended with no result.
    pub unresolved: usize,
}

/// Reads a corpus without running it, to find its faults early.
pub fn validate(suite: &Suite, root: &Path) -> Result<()> {
    if suite.format.says_how_it_runs() || suite.format == Format::Report {
        files::list(suite, root).map(drop)
    } else {
        formats::scan_rows(suite, root, |_, _| {})
    }
}

/// Runs a suite. An error means that it could not be run, and says nothing about any case.
pub fn run(request: &Request, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let suite = &request.suite;
    if suite.format == Format::Report {
        return results::report::run(request, host, sink);
    }
    if suite.format.says_how_it_runs() {
        let mut files = files::list(suite, &request.root)?;
        files.retain(|file| request.shard.holds(&file.name));
        return if files.is_empty() { Ok(Summary::default()) } else { run_files(request, files, host, sink) };
    }
    let mut rows = formats::read_rows(suite, &request.root)?;
    if request.shard != Shard::WHOLE {
        // Rows with one input stay together, so that they are told apart as in a whole run.
        let kind = suite.kind();
        rows.retain(|(_, row)| request.shard.holds(&opwatch_model::instruction::identity(&judge::input_of(kind, row))));
        if rows.is_empty() {
            return Ok(Summary::default());
        }
    }
    let selector = request.only.as_ref().map(Selector::new);
    let (mut rows, mut ran) = (rows.into_iter(), false);
    let mut fault = "none of the chosen cases is in the corpus".to_owned();
    while rows.len() > 0 {
        let verdicts = judge::judge(request, host, rows.by_ref().take(ROWS_AT_ONCE).collect(), selector.as_ref())?;
        // A variant may be too new for the tool, but one that no case can run under is probably misspelt.
        let counts = |verdict: &Verdict| {
            suite.driver != Some(DriverName::LlvmMc) || verdict.outcome.status != Status::Unsupported
        };
        ran |= verdicts.iter().any(counts);
        verdicts.first().into_iter().for_each(|first| fault.clone_from(&first.outcome.observed));
        if ran || rows.len() > 0 {
            sink(verdicts);
        }
    }
    ensure!(ran, "{fault}");
    Ok(Summary::default())
}

/// Runs files that say how they run.
pub fn run_files(request: &Request, files: Vec<files::File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    match request.suite.format {
        Format::Lit => lit::run(request, files, host, sink),
        Format::Offload => offload::run(request, files, host, sink),
        format => bail!("files of format `{format}` don't say how they run; put them in a suite with a driver"),
    }
}

/// Applies a file's XFAIL: its failures are expected, and having none is not.
fn expect_failure(verdicts: &mut [Verdict]) {
    let any_failed = verdicts.iter().any(|verdict| verdict.outcome.status.failing());
    for outcome in verdicts.iter_mut().map(|verdict| &mut verdict.outcome) {
        match outcome.status {
            status if status.failing() => outcome.status = Status::Xfail,
            Status::Pass if !any_failed => outcome.status = Status::Xpass,
            _ => {}
        }
    }
}

/// Compiles a pattern that is part of the source.
fn regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("the pattern is valid")
}
