//! A command that turns a source file into an output file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::driver::{Answer, Batch, BatchFailure, ended, missing_program};
use crate::base::files::File;
use crate::base::host::{Exit, Finished};
use crate::base::pattern::regex;
use crate::base::scrub::scrub;

pub const SOURCE: &str = "{source}";
const OUTPUT: &str = "{output}";

/// `a.s:3:`, `a.s(3)`, `-:3:` and `line 3`.
static PLACE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)(?:\.\w+|^-|stdin>?)(?::| ?\()(\d+)|\bline:? *(\d+)"));

pub struct Assembled {
    pub finished: Finished,
    /// The output file, if the command succeeded and wrote it.
    pub output: Option<Vec<u8>>,
}

/// Runs a command on a source. With no `{output}` in it, what it prints is the output.
pub fn assemble(batch: Batch, command: &str, source: &Path) -> Result<Assembled, BatchFailure> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("output");
    let values =
        [("source", source), ("output", &path)].map(|(name, path)| (name, path.to_string_lossy().into_owned()));
    let mut finished = batch.run_with(command, &[], String::new(), &values)?;
    let output = match finished.exit {
        Exit::Code(0) if !command.contains(OUTPUT) => Some(std::mem::take(&mut finished.stdout)),
        Exit::Code(0) if path.is_file() => Some(File { path, name: "output".into() }.bytes()?),
        _ => None,
    };
    Ok(Assembled { finished, output })
}

impl Assembled {
    fn said(&self) -> String {
        format!("{}\n{}", self.finished.err(), self.finished.out())
    }

    /// The first error for each line that the assembler names, counted from 1. It may give the place on a line of its own.
    pub fn errors(&self) -> BTreeMap<usize, String> {
        let (said, mut errors, mut last) = (self.said(), BTreeMap::new(), "");
        for line in said.lines().filter(|_| ended(&self.finished)) {
            let lower = line.to_lowercase();
            last = if lower.contains("error") {
                line
            } else if lower.contains("warning") {
                ""
            } else {
                last
            };
            let place = PLACE.captures(line).filter(|_| !lower.contains("warning") || lower.contains("error"));
            if let Some((place, number)) = place.and_then(|own| Some((own.get(0)?, own.get(1).or(own.get(2))?))) {
                let rest = line[place.end()..].trim_start_matches(|c: char| !c.is_alphabetic() && !"'`\"".contains(c));
                let number = number.as_str().parse().unwrap_or_default();
                errors.entry(number).or_insert_with(|| as_error(if rest.is_empty() { last } else { rest }));
            }
        }
        errors
    }

    /// What it means that there is no output, if the source had one instruction.
    pub fn failure(&self) -> Result<Answer, BatchFailure> {
        if !ended(&self.finished) || missing_program(&self.finished).is_some() {
            return Err(BatchFailure::of(&self.finished, None));
        }
        let unplaced = || as_error(&crate::base::scrub::gist(&self.said()));
        Ok(Answer::Rejected(self.errors().into_values().next().unwrap_or_else(unplaced)))
    }
}

fn as_error(said: &str) -> String {
    match scrub(said) {
        said if said.to_lowercase().starts_with("error") => said,
        said if said.is_empty() => "error: no output".into(),
        said => format!("error: {said}"),
    }
}
