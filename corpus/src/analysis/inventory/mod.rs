//! Readers of inventories: the lists of what an instruction set has.

mod explored;
mod list;
mod tblgen;

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use opwatch_model::config::Suite;
use opwatch_model::results::coverage::{Inventory, InventoryFormat};

pub use self::explored::of_exploration;
use crate::base::host::{Call, Exit, Host};
use crate::base::row::LineError;
use crate::base::{files, scrub};

/// The most opcodes, flags and forms in one inventory.
const MOST_ITEMS: usize = 200_000;

/// Reads a file. Faults are reported under `name`.
pub fn read(path: &Path, name: &str, format: InventoryFormat) -> Result<Inventory> {
    let read = match format {
        InventoryFormat::List => list::read(&files::File { path: path.to_owned(), name: name.into() }.text()?),
        InventoryFormat::Tblgen => {
            tblgen::read(std::fs::File::open(path).with_context(|| format!("can't read {name}"))?)
        }
    };
    let inventory = read.map_err(|LineError(line, cause)| anyhow!("{name}:{line}: {cause}"))?;
    ensure!(inventory.size() > 0, "{name} lists no instruction");
    ensure!(inventory.size() <= MOST_ITEMS, "{name} is over the limit of {MOST_ITEMS} opcodes, flags and forms");
    Ok(inventory)
}

/// Reads what a command prints. That goes by way of a file, since it may be too large to hold.
pub fn of_command(command: &str, format: InventoryFormat, suite: &Suite, host: &dyn Host) -> Result<Inventory> {
    let output = tempfile::NamedTempFile::new()?;
    let call = Call::shell(&format!("exec >\"$OPWATCH_OUTPUT\"\n{command}"), &[], suite.suite_timeout());
    let env = vec![("OPWATCH_OUTPUT".to_owned(), output.path().to_string_lossy().into_owned())];
    let finished = host.run(Call { env, ..call })?;
    host.log(&finished.err());
    ensure!(finished.exit == Exit::Code(0), "the command failed ({}): {}", finished.exit, scrub::gist(&finished.err()));
    read(output.path(), "its output", format)
}
