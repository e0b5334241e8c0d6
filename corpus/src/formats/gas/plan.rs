//! Which `.d` files the DejaGnu scripts beside them run for a target, and with which flags.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::target::Target;
use crate::base::host::{Call, Exit, Host};
use crate::base::scrub::gist;
use crate::tool::driver::CouldNotRun;

/// One run of a test.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Planned {
    pub flags: String,
    /// More lines for the file's head, such as `as: -EB`.
    pub options: Vec<String>,
}

/// The runs of each file. With `None`, the folder has no script, and each file is run once as it stands.
pub type Plan = Option<HashMap<PathBuf, Vec<Planned>>>;

pub fn of_folder(folder: &Path, target: &Target, host: &dyn Host, timeout: Duration) -> Result<Plan> {
    let mut scripts: Vec<PathBuf> = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    scripts.retain(|path| path.extension().is_some_and(|extension| extension == "exp"));
    scripts.sort();
    if scripts.is_empty() {
        return Ok(None);
    }
    let lacks_tcl = || CouldNotRun::Missing(format!("tclsh, which reads {}; install Tcl", scripts[0].display()));
    ensure!(host.find("tclsh").is_some(), lacks_tcl());
    let (dir, mut plan) = (tempfile::tempdir()?, HashMap::<_, Vec<_>>::new());
    std::fs::write(dir.path().join("plan.tcl"), include_str!("plan.tcl"))?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let tools = ["as", "nm", "objdump", "readelf"]
        .map(|name| [name.to_uppercase(), target.tool(name).map_or(name.into(), |path| text(&path))]);
    let facts = target.facts().map(|(name, holds)| [name.to_owned(), u8::from(holds).to_string()]);
    for script in scripts {
        let start = ["tclsh".into(), "plan.tcl".into(), text(&script), target.triplet.clone()];
        let argv = [&start[..], tools.as_flattened(), facts.as_flattened()].concat();
        let finished = host.run(Call { argv, cwd: Some(dir.path().into()), timeout, ..Call::default() })?;
        ensure!(
            finished.exit == Exit::Code(0),
            "{} ended with {}: {}",
            script.display(),
            finished.exit,
            gist(&finished.err())
        );
        for line in finished.out().lines() {
            if let ["opwatch", path, flags, options @ ..] = &line.split('\t').collect::<Vec<_>>()[..] {
                // The flags are part of each case's identity, which must not depend on where the tests lie.
                let portable = |own: &&str| own.replace(&text(folder), "$srcdir/$subdir");
                let planned = Planned { flags: portable(flags), options: options.iter().map(portable).collect() };
                let runs = plan.entry(Path::new(path).canonicalize().unwrap_or_default()).or_default();
                runs.extend((!runs.contains(&planned)).then_some(planned));
            }
        }
    }
    Ok(Some(plan))
}
