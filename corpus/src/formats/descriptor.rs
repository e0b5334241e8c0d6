//! What the rest of opwatch knows of a format.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use opwatch_model::config::Suite;
use opwatch_model::{Case, Kind, Location, Outcome};

use crate::base::files::File;
use crate::base::host::Host;
use crate::base::request::{Request, Sink, Summary};
use crate::base::row::{LineError, Row};
use crate::tool::descriptor::{ASSEMBLING, DriverDescriptor};

/// Each format's module defines one of these.
pub struct FormatDescriptor {
    /// As `format` has it in a config.
    pub name: &'static str,
    /// Whether it reads a file when the suite has no `include`.
    pub reads: fn(&FileName) -> bool,
    /// The keys that it takes, of those that only some formats do.
    pub options: &'static [&'static str],
    pub method: Method,
}

/// A file of a corpus. Its stem and extension are in lower case.
pub struct FileName<'a> {
    pub path: &'a Path,
    pub stem: &'a str,
    pub extension: &'a str,
}

/// How a format's cases get their outcomes.
pub enum Method {
    /// Its files list instructions, and the suite's driver asks the tool.
    Rows(Rows),
    /// Each of its files is a test, which is run as a whole.
    Scripts(Scripts),
    /// The suite's `command` runs tests of its own. Without one, results are uploaded.
    Command(fn(&Request, &dyn Host, Sink) -> Result<Summary>),
    /// The suite's reference makes the cases, and says what is right.
    Reference,
}

/// Takes the rows of a file, one at a time.
pub type TakeRow<'a> = &'a mut dyn FnMut(Row) -> Result<(), LineError>;

/// A file to be read, and what its suite says about its rows.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub kind: Kind,
    /// That of the rows which name none.
    pub variant: &'a str,
    /// Every row is to be refused.
    pub rejects: bool,
    /// The outputs that are not compared.
    pub ignore: &'a [String],
}

impl<'a> Source<'a> {
    /// A text that belongs to no suite.
    pub fn new(text: &'a str, kind: Kind) -> Self {
        Self { path: Path::new(""), text, kind, variant: "", rejects: false, ignore: &[] }
    }
}

pub type Scan = fn(Source, TakeRow) -> Result<(), LineError>;

pub struct Rows {
    pub scan: Scan,
    pub kinds: &'static [Kind],
    /// The kind of a suite that names none.
    pub usual_kind: Option<Kind>,
    /// A row may hold several instructions, and so be over the limit for one.
    pub long_rows: bool,
}

impl Rows {
    /// Rows that each give an instruction's text and bytes.
    pub const fn new(scan: Scan) -> Self {
        Self { scan, kinds: ASSEMBLING, usual_kind: None, long_rows: false }
    }
}

pub struct Scripts {
    pub run: fn(&Request, Vec<File>, &dyn Host, Sink) -> Result<Summary>,
    /// What stands for a file in the suite's `command`. With `None`, the files name their own tools.
    pub placeholder: Option<&'static str>,
    /// For scripts that test instructions, which can then be explored and tried.
    pub instructions: Option<Instructions>,
}

/// Each row, with the place where it stands.
pub type PlacedRows = Vec<(Location, Row)>;

/// The bytes that a case's instruction should have, and its failure as a driver would have shown it.
pub type Failure = (Vec<u8>, Outcome);

pub struct Instructions {
    /// It asks the tool that the scripts run.
    pub driver: &'static DriverDescriptor,
    /// The driver's variant, given a case's.
    pub variant: fn(&str) -> &str,
    pub rows: fn(&Request, &[File], &dyn Host, &mut Summary) -> Result<PlacedRows>,
    pub failure: fn(&Case, &Outcome) -> Option<Failure>,
}

impl FormatDescriptor {
    pub fn rows(&self) -> Option<&Rows> {
        if let Method::Rows(rows) = &self.method { Some(rows) } else { None }
    }

    pub fn scripts(&self) -> Option<&Scripts> {
        if let Method::Scripts(scripts) = &self.method { Some(scripts) } else { None }
    }

    /// Whether its files can be run with no config.
    pub fn names_its_tools(&self) -> bool {
        self.scripts().is_some_and(|scripts| scripts.placeholder.is_none())
    }

    pub fn instructions(&self) -> Option<&Instructions> {
        self.scripts()?.instructions.as_ref()
    }

    /// How long one run of a suite's tool may take.
    pub fn timeout(&self, suite: &Suite) -> Duration {
        suite.timeout.unwrap_or(match self.method {
            Method::Rows(_) | Method::Reference => Duration::from_secs(10),
            Method::Scripts(_) => Duration::from_secs(60),
            Method::Command(_) => suite.suite_timeout(),
        })
    }
}
