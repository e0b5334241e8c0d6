//! What the rest of opwatch knows of a driver.

use anyhow::Result;
use opwatch_model::Kind;
use opwatch_model::config::Suite;

use super::driver::{Batch, Driver};

/// Makes a driver for a suite whose cases are of a kind.
pub type Open = fn(&Suite, Kind) -> Result<Box<dyn Driver>>;

/// Makes a driver that puts some known bytes after each row that it decodes, or gives `None` if
/// those bytes won't serve. The batch is empty, and says where to try them.
pub type Fence = fn(&Suite, Batch, &[u8]) -> Result<Option<Box<dyn Driver>>>;

/// The kinds that an assembler or a disassembler takes.
pub const ASSEMBLING: &[Kind] = &[Kind::Encode, Kind::Decode, Kind::Reject, Kind::Roundtrip];

/// Each driver's module defines one of these, starting from [`DriverDescriptor::new`].
pub struct DriverDescriptor {
    /// As `driver` has it in a config.
    pub name: &'static str,
    pub open: Open,
    /// The first is the kind of a suite that names none.
    pub kinds: &'static [Kind],
    /// The keys that it takes, of those that only some drivers do.
    pub options: &'static [&'static str],
    /// It has no program of its own, so a suite must give a `command`.
    pub needs_command: bool,
    /// What its `command` must hold.
    pub placeholders: &'static [&'static str],
    /// `command` serves both directions, and `inverse` is not used.
    pub one_command: bool,
    /// The program that runs its usual command.
    pub interpreter: Option<&'static str>,
    /// A variant that it doesn't know makes every case unsupported.
    pub checks_variants: bool,
    /// The most rows that exploration gives to one run of the tool.
    pub explored_rows: usize,
    /// Each row costs a process.
    pub process_per_row: bool,
    /// Its sandbox is given the machine's NVIDIA GPUs.
    pub needs_gpu: bool,
    /// For a tool whose output doesn't say which row a line belongs to.
    pub fence: Option<Fence>,
    /// What makes an x86 variant use Intel's syntax, if it may use another.
    pub intel: Option<&'static str>,
    /// Writes another tool's text as this one takes it.
    pub respell: fn(&str) -> String,
    /// Names the tool, for the header of a table that it has filled in.
    pub describe: fn(&Suite) -> String,
}

impl DriverDescriptor {
    pub const EXPLORED_ROWS: usize = 2500;

    /// An assembler and disassembler with programs of its own.
    pub const fn new(name: &'static str, open: Open) -> Self {
        Self {
            name,
            open,
            kinds: ASSEMBLING,
            options: &[],
            needs_command: false,
            placeholders: &[],
            one_command: false,
            interpreter: None,
            checks_variants: false,
            explored_rows: Self::EXPLORED_ROWS,
            process_per_row: false,
            needs_gpu: false,
            fence: None,
            intel: None,
            respell: str::to_owned,
            describe: |suite| format!("driver {}", suite.driver.as_deref().unwrap_or_default()),
        }
    }
}
