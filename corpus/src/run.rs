//! Running a suite of any format.

use std::path::Path;

use anyhow::{Context, Result};
use opwatch_model::config::Suite;

use crate::analysis::audit;
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::request::{Request, Sink, Summary};
use crate::formats::descriptor::Method;
use crate::formats::{self, files, rows};
use crate::tool::driver::CouldNotRun;

/// Why a suite has no outcomes.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// It is no evidence about the commit, and is worth another try.
    #[error(transparent)]
    CouldNotRun(CouldNotRun),
    #[error(transparent)]
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for RunError {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().map_or_else(Self::Failed, Self::CouldNotRun)
    }
}

/// Reads a corpus without running it, to find its faults early.
pub fn validate(suite: &Suite, root: &Path) -> Result<()> {
    match formats::of(suite)?.method {
        Method::Rows(_) if suite.generate.is_none() => rows::scan_rows(suite, root, |_, _| {}),
        _ => files::list(suite, root).map(drop),
    }
}

/// Runs a suite. An error means that it could not be run, and says nothing about any case.
pub fn run(request: &Request, host: &dyn Host, sink: Sink) -> Result<Summary> {
    match &formats::of(&request.suite)?.method {
        Method::Rows(_) => rows::run(request, host, sink),
        Method::Reference => audit::sample::run(request, host, sink),
        Method::Command(run) => run(request, host, sink),
        Method::Scripts(scripts) => {
            let mut files = files::list(&request.suite, &request.root)?;
            files.retain(|file| request.shard.holds(&file.name));
            if files.is_empty() { Ok(Summary::default()) } else { (scripts.run)(request, files, host, sink) }
        }
    }
}

/// Reads or makes a request's rows once, for a suite that is to be run again and again.
pub fn read_chosen(request: &mut Request, host: &dyn Host) -> Result<()> {
    if request.suite.is_by_reference() {
        request.chosen_rows = Some(audit::sample::rows(request, host)?);
    }
    rows::read_chosen(request, host.jobs())
}

/// Runs files that name their own tools.
pub fn run_files(request: &Request, files: Vec<File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let format = formats::of(&request.suite)?;
    let scripts = format.scripts().with_context(|| {
        format!("files of format `{}` don't say how they run; put them in a suite with a driver", format.name)
    })?;
    (scripts.run)(request, files, host, sink)
}
