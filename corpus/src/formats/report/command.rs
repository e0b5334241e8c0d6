//! Running a command that has tests of its own, and writes a results file.

use anyhow::{Context, Result, anyhow, bail, ensure};
use opwatch_model::CaseResult;

use crate::base::files::File;
use crate::base::host::{Call, Exit, Host};
use crate::base::request::{Request, Sink, Summary};
use crate::base::scrub;
use crate::tool::driver;
use crate::tool::driver::CouldNotRun;

/// Jobs share a build, and a harness writes into it, so they take turns. The turn lasts while this is held.
pub fn take_turn(request: &Request, host: &dyn Host) -> Result<Option<std::fs::File>> {
    let turn = request.for_history.then(|| std::fs::File::open(host.checkout())).transpose()?;
    turn.iter().try_for_each(std::fs::File::lock)?;
    Ok(turn)
}

impl super::Results {
    /// The results of a request's run.
    pub fn finish(mut self, request: &Request) -> Result<(Vec<CaseResult>, Summary)> {
        let summary = Summary {
            unresolved: self.unresolved(),
            notes: std::mem::take(&mut self.notes),
            problems: Vec::from_iter(
                self.incomplete.take().map(|cause| format!("the results are incomplete: {cause}")),
            ),
        };
        // In a commit's history, the tests that are missing would look removed.
        if let (Some(problem), true) = (summary.problems.first(), request.for_history && request.only.is_none()) {
            bail!("{problem}");
        }
        Ok((self.occurrences(), summary))
    }
}

pub fn run(request: &Request, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let (suite, timeout) = (&request.suite, super::FORMAT.timeout(&request.suite));
    let command = suite.command.as_ref().context("the suite has no `command`, and takes only uploads")?;
    let _turn = take_turn(request, host)?;
    let scratch = tempfile::tempdir()?;
    let path = suite.results.as_ref().map_or(scratch.path().join("results"), |path| host.checkout().join(path));
    if path.symlink_metadata().is_ok() {
        std::fs::remove_file(&path).with_context(|| format!("can't remove the earlier {}", path.display()))?;
    }
    let env = [("OPWATCH_RESULTS", &path), ("OPWATCH_CORPUS", &request.root)]
        .map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned()));
    let finished = host.run(Call { env: env.into(), ..Call::shell(command, &[], timeout) })?;
    host.log(&finished.err());

    let ended = match scrub::gist(&finished.err()) {
        said if said.is_empty() => format!("the command ended with {}", finished.exit),
        said => format!("the command ended with {} ({said})", finished.exit),
    };
    ensure!(finished.exit != Exit::TimedOut, "the command took over its `timeout` of {} s", timeout.as_secs());
    let results = match &suite.results {
        name if path.is_file() => {
            host.log(&finished.out());
            let name = name.as_deref().unwrap_or("$OPWATCH_RESULTS");
            super::read(&File { path, name: name.into() }.bytes()?, name)
        }
        Some(name) => bail!("{ended}, and did not write {name}"),
        None => super::read(&finished.stdout, "standard output"),
    };
    if let (Err(_), Some(said)) = (&results, driver::missing_program(&finished)) {
        bail!(CouldNotRun::Missing(said));
    }
    let finished = results.with_context(|| ended.clone())?.finish(request);
    let (case_results, summary) = finished.map_err(|problem| anyhow!("{problem}; {ended}"))?;
    ensure!(!case_results.is_empty(), "no test ran; {ended}");
    sink(case_results);
    Ok(summary)
}
