//! Making a tool's new answers the expected ones of its tables.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use opwatch_model::config::Suite;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{self, split_extras};
use opwatch_model::isa::target::Isa;
use opwatch_model::isa::value::Assignment;
use opwatch_model::{CaseResult, Difference, Kind, Location, Outcome, Status};

use crate::base::files::{self, File};
use crate::base::host::Host;
use crate::base::request::Request;
use crate::base::row::LineError;
use crate::formats;
use crate::formats::suite::SuiteExt;
use crate::formats::table::{self, Edit};

/// What one suite makes of a row.
struct Reading {
    case_result: CaseResult,
    /// A second run gave the same answer.
    steady: bool,
    /// The row's opcode is among those asked for.
    chosen: bool,
}

/// Whether a row fails, or gives an answer where it expects none.
fn is_open(outcome: &Outcome) -> bool {
    outcome.status.failing() || outcome.status == Status::Pass && outcome.expected == Outcome::NOT_GIVEN
}

impl Reading {
    fn is_wanted(&self) -> bool {
        self.chosen && is_open(&self.case_result.outcome)
    }
}

/// A failing row that was asked for.
pub struct Failure {
    pub line: u32,
    pub input: String,
    pub outcome: Outcome,
    /// Why its answer was not accepted, if it was not.
    pub refusal: Option<&'static str>,
}

pub struct Table {
    pub path: PathBuf,
    /// The file with the accepted answers in it, if there are any.
    pub rewritten: Option<Vec<u8>>,
    pub failures: Vec<Failure>,
}

/// A table as it was read.
struct Source {
    bytes: Vec<u8>,
    /// Each row's readings, by line.
    rows: BTreeMap<u32, Vec<Reading>>,
}

/// Gathers the answers of all suites before it changes anything, since suites may share a table.
#[derive(Default)]
pub struct Acceptance {
    tables: BTreeMap<PathBuf, Source>,
}

fn run(request: &Request, host: &dyn Host) -> Result<BTreeMap<Location, CaseResult>> {
    let mut all = BTreeMap::new();
    let located = |case_result: CaseResult| Some((case_result.locations.first()?.clone(), case_result));
    formats::rows::run(request, host, &mut |case_results| all.extend(case_results.into_iter().filter_map(located)))?;
    Ok(all)
}

impl Acceptance {
    /// Whether a suite's expected answers stand in a column of a table.
    pub fn takes(suite: &Suite) -> bool {
        suite.format == table::FORMAT.name && column(suite.kind()).is_some()
    }

    /// Whether a suite reads a table in which a row that was asked for fails.
    pub fn would_affect(&self, suite: &Suite, root: &Path) -> bool {
        let has_failure = |file: &File| {
            let table = file.path.canonicalize().ok().and_then(|path| self.tables.get(&path));
            table.is_some_and(|table| table.rows.values().flatten().any(Reading::is_wanted))
        };
        formats::files::list(suite, root).is_ok_and(|files| files.iter().any(has_failure))
    }

    /// Runs a suite. Only the answers of `opcodes` will be accepted, or all if it is empty. With `None`, the
    /// suite only has a say in the rows that it shares. Returns the opcodes that the suite has among them.
    pub fn ask<'a>(
        &mut self,
        request: &Request,
        host: &dyn Host,
        opcodes: Option<&'a [String]>,
    ) -> Result<Vec<&'a String>> {
        let mut paths = HashMap::new();
        for file in formats::files::list(&request.suite, &request.root)? {
            let path = file.path.canonicalize()?;
            self.tables.entry(path.clone()).or_insert(Source { bytes: file.bytes()?, rows: BTreeMap::new() });
            paths.insert(file.name, path);
        }
        let first = run(request, host)?;
        let any_fails = first.values().any(|case_result| is_open(&case_result.outcome));
        let second = if any_fails { run(request, host)? } else { BTreeMap::new() };
        let is_of = |name: &String, case_result: &CaseResult| instruction::is_named(&case_result.case.opcode, name);
        let present = opcodes
            .into_iter()
            .flatten()
            .filter(|name| first.values().any(|case_result| is_of(name, case_result)))
            .collect();
        for (location, case_result) in first {
            let steady = second.get(&location).is_none_or(|again| again.outcome == case_result.outcome);
            let chosen =
                opcodes.is_some_and(|names| names.is_empty() || names.iter().any(|name| is_of(name, &case_result)));
            let table = paths.get(&location.file).and_then(|path| self.tables.get_mut(path));
            let table = table.with_context(|| format!("{} appeared while the suite ran", location.file))?;
            table.rows.entry(location.line).or_default().push(Reading { case_result, steady, chosen });
        }
        Ok(present)
    }

    /// The tables that have failing rows.
    pub fn finish(self) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for (path, Source { bytes, rows }) in self.tables {
            let (mut failures, mut edits, columns) = (Vec::new(), Vec::new(), table::columns(&bytes));
            for (&line, readings) in &rows {
                let Some(reading) = readings.iter().find(|reading| reading.is_wanted()) else { continue };
                let CaseResult { case, outcome, .. } = &reading.case_result;
                let lacks_field = outcome.expected == Outcome::NOT_GIVEN
                    && column(case.kind).is_some_and(|column| !columns.iter().any(|own| own == column));
                let refusal =
                    refusal(reading, readings).or(lacks_field.then_some("the table has no column for answers"));
                if let (None, Some(column)) = (refusal, column(case.kind)) {
                    edits.push(Edit {
                        line,
                        column,
                        change: Box::new(|old| respell(case.kind, &case.variant, old, &outcome.observed)),
                    });
                }
                failures.push(Failure { line, input: case.input.clone(), outcome: outcome.clone(), refusal });
            }
            let rewritten = (!edits.is_empty()).then(|| rewrite(&path, &bytes, &edits)).transpose()?;
            tables.extend((!failures.is_empty()).then_some(Table { path, rewritten, failures }));
        }
        Ok(tables)
    }
}

fn rewrite(path: &Path, bytes: &[u8], edits: &[Edit]) -> Result<Vec<u8>> {
    let now = File { path: path.to_owned(), name: "".into() }.bytes()?;
    anyhow::ensure!(now == bytes, "{} was edited while the suites ran; nothing was written", path.display());
    files::edit(bytes, |text| table::rewrite(text, edits))
        .map_err(|LineError(line, cause)| anyhow!("{}:{line}: {cause}", path.display()))
}

/// The column that holds what a kind expects.
fn column(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Encode => Some("bytes"),
        Kind::Decode => Some("asm"),
        Kind::Execute => Some("outputs"),
        Kind::Roundtrip | Kind::Reject | Kind::Test => None,
    }
}

/// Why a failing reading can't become the row's expectation. `all` are the row's readings.
fn refusal(reading: &Reading, all: &[Reading]) -> Option<&'static str> {
    use Difference::{Accepted, Crash, Other, Rejected, Timeout};
    let CaseResult { case, outcome, .. } = &reading.case_result;
    let well_formed = match case.kind {
        Kind::Encode => Encoding::parse(split_extras(&outcome.observed).0).is_some(),
        Kind::Execute => Assignment::parse_all(&outcome.observed).is_ok(),
        _ => !outcome.observed.trim().is_empty() && !outcome.observed.contains('\n'),
    };
    let disagrees = |Reading { case_result: other, .. }: &Reading| {
        let answered = other.outcome.status.failing() || other.outcome.status == Status::Pass;
        if other.case.kind == case.kind {
            answered && other.outcome.observed != outcome.observed
        } else {
            other.outcome.status.failing()
        }
    };
    if !well_formed || matches!(outcome.difference, Some(Crash | Timeout | Rejected | Accepted | Other)) {
        Some("the table can't expect such an answer")
    } else if !reading.steady {
        Some("a second run gave another answer")
    } else if all.iter().any(disagrees) {
        Some("the suites that share the row disagree")
    } else {
        None
    }
}

/// The observed answer, written as the old field was.
fn respell(kind: Kind, variant: &str, old: &str, observed: &str) -> String {
    let bytes = split_extras(observed).0;
    let respelled = match kind {
        Kind::Encode => Encoding::parse(bytes)
            .map(|new| new.written_like(split_extras(old).0, Isa::of(variant)) + &observed[bytes.len()..]),
        Kind::Execute => outputs_like(old, observed),
        _ => None,
    };
    respelled.unwrap_or_else(|| observed.to_owned())
}

/// Outputs that still pass keep their text, so that drift within a tolerance moves nothing.
fn outputs_like(old: &str, observed: &str) -> Option<String> {
    let observed = Assignment::parse_all(observed).ok()?;
    let one = |piece: &str| {
        let Some(own) = Assignment::parse_all(piece).ok()?.pop() else { return Some(piece.to_owned()) };
        let new = observed.iter().find(|new| new.name == own.name)?;
        if own.value.compare(&own.name, &new.bytes()).passes {
            return Some(piece.to_owned());
        }
        let (start, end) = (piece.find('=')? + 1, piece.find('~').unwrap_or(piece.trim_end().len()));
        Some(format!("{}{}{}", &piece[..start], new.value.show(None, ","), &piece[end..]))
    };
    old.split_inclusive(char::is_whitespace).map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outputs_that_fail_are_respelled() {
        let old = "Z:f32=1.0~ulp:2  RAX=5 flags:u8=0x01~mask:0x0f";
        let observed = "flags:u8=0x02~mask:0xf rax=0x5 z:f32=1.0000001~ulp:2";
        assert_eq!(respell(Kind::Execute, "", old, observed), "Z:f32=1.0~ulp:2  RAX=5 flags:u8=2~mask:0x0f");
    }
}
