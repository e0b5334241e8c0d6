//! A corpus that a command prints.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::base::host::{Call, Exit, Host};
use crate::base::request::Request;
use crate::base::scrub::gist;
use crate::tool::driver::{CouldNotRun, missing_program};

/// The name of the file in which the cases are said to stand.
const PRINTED: &str = "generated";

/// Runs the suite's `generate`, if it has one, and makes what that prints the corpus. It is kept in `scratch`.
pub fn generate(request: &mut Request, host: &dyn Host, scratch: &Path) -> Result<()> {
    let Some(command) = request.suite.generate.take() else { return Ok(()) };
    let root = std::path::absolute(&request.root)?;
    ensure!(root.exists(), "the corpus {} does not exist", root.display());
    let env = [("OPWATCH_CORPUS", &*root), ("OPWATCH_CHECKOUT", host.checkout())]
        .map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned()));
    let cwd = root.ancestors().find(|folder| folder.is_dir()).map(Path::to_owned);
    let finished =
        host.run(Call { env: env.into(), cwd, ..Call::shell(&command, &[], request.suite.suite_timeout()) })?;
    host.log(&finished.err());
    if let Some(said) = missing_program(&finished) {
        bail!(CouldNotRun::Missing(said));
    }
    // Cases that were cut off would look deleted.
    ensure!(finished.exit == Exit::Code(0), "`generate` ended with {}: {}", finished.exit, gist(&finished.err()));
    ensure!(!finished.out().trim().is_empty(), "`generate` printed no cases: {}", gist(&finished.err()));
    request.root = scratch.join(PRINTED);
    Ok(std::fs::write(&request.root, finished.stdout)?)
}
