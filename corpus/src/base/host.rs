//! How tools are run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

/// Runs programs on behalf of formats and drivers.
pub trait Host: Sync {
    /// Runs a program to its end. An error means that the suite must stop.
    fn run(&self, call: Call) -> Result<Finished>;
    /// Where a program is on the tools' `PATH`.
    fn find(&self, program: &str) -> Option<PathBuf>;
    /// Adds to the tool log.
    fn log(&self, text: &str);
    /// How many programs may run at once.
    fn jobs(&self) -> usize;
    /// The folder in which programs run.
    fn checkout(&self) -> &Path {
        Path::new(".")
    }
    /// A host for another tool than the suite's, which sees neither the suite's `tools` nor its `env`.
    fn other(&self, _: Elsewhere) -> Result<Box<dyn Host>> {
        anyhow::bail!("no second tool can be run here")
    }
}

/// Where another tool runs.
pub struct Elsewhere<'a> {
    pub cwd: &'a Path,
    /// Comes first on `PATH`.
    pub tools: Option<&'a Path>,
    pub env: &'a BTreeMap<String, String>,
    /// The suite's own variables.
    pub without: &'a BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub argv: Vec<String>,
    pub stdin: Vec<u8>,
    pub env: Vec<(String, String)>,
    /// The checkout, unless given.
    pub cwd: Option<PathBuf>,
    pub timeout: Duration,
    /// Standard error goes where standard output does.
    pub merge_stderr: bool,
}

impl Call {
    /// A shell command, with more arguments that the shell leaves as they are.
    pub fn shell(command: &str, arguments: &[&str], timeout: Duration) -> Self {
        let script = if arguments.is_empty() { command.to_owned() } else { format!("{} \"$@\"", command.trim_end()) };
        let argv = ["sh", "-c", &script, "sh"].iter().chain(arguments).map(|word| (*word).to_owned()).collect();
        Self { argv, timeout, ..Self::default() }
    }

    pub fn feeding(self, stdin: impl Into<Vec<u8>>) -> Self {
        Self { stdin: stdin.into(), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    /// It was stopped for printing more than the limit.
    Flooded,
}

impl Exit {
    /// The signal that ended the program, or that a shell says ended its command.
    pub fn signal(self) -> Option<i32> {
        match self {
            Self::Signal(signal) => Some(signal),
            Self::Code(code @ 129..=159) => Some(code - 128),
            _ => None,
        }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.signal(), self) {
            (Some(signal), _) => write!(f, "signal {signal}"),
            (None, Self::Code(code) | Self::Signal(code)) => write!(f, "exit status {code}"),
            (None, Self::TimedOut) => f.write_str("timed out"),
            (None, Self::Flooded) => f.write_str("too much output"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Finished {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Finished {
    pub fn out(&self) -> std::borrow::Cow<'_, str> {
        encoding_rs::UTF_8.decode_without_bom_handling(&self.stdout).0
    }

    pub fn err(&self) -> std::borrow::Cow<'_, str> {
        encoding_rs::UTF_8.decode_without_bom_handling(&self.stderr).0
    }
}
