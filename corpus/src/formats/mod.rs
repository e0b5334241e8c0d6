//! Corpus formats that give an instruction's text and bytes, and leave the running to a driver.

pub mod capstone;
pub mod listing;
pub mod table;

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use opwatch_model::Location;
use opwatch_model::config::{Format, Suite};
use opwatch_model::encoding::Encoding;
use opwatch_model::value::Assignment;
use opwatch_model::wire::TEXT_BYTES;

use crate::files;

/// One instruction of a corpus.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub line: u32,
    pub asm: String,
    pub bytes: Option<Encoding>,
    pub variant: String,
    /// Where the instruction stood, in a listing.
    pub address: u64,
    /// Maxwell's operand reuse bits, which stand in a control word apart from the instruction.
    pub reuse: u8,
    /// Text that a rejection must hold.
    pub error: String,
    /// The row is to be rejected, whatever the suite's kind.
    pub reject: bool,
    pub inputs: Vec<Assignment>,
    pub outputs: Vec<Assignment>,
}

/// What is wrong with a file, and on which line.
#[derive(Debug, PartialEq)]
pub struct Fault(pub u32, pub String);

/// The longest line of a table or a listing.
const LINE_BYTES: usize = 1 << 20;

fn check_lines(text: &str) -> Result<(), Fault> {
    let long = text.lines().zip(1..).find(|(line, _)| line.len() > LINE_BYTES);
    long.map_or(Ok(()), |(_, at)| Err(Fault(at, format!("the line is over the limit of {} MiB", LINE_BYTES >> 20))))
}

/// Reads YAML of any size that a corpus file may have.
pub fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Fault> {
    let size = text.len().max(100_000);
    let options = serde_saphyr::options! { with_snippet: false, budget: serde_saphyr::budget! { max_nodes: size, max_events: 2 * size } };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| Fault(error.location().map_or(1, |place| place.line() as u32), error.to_string()))
}

/// Gives a row with no answer the one that the suite holds for it.
fn fill_answer(suite: &Suite, row: &mut Row) {
    let Some(answers) = &suite.answers else { return };
    let input = match &row.bytes {
        Some(bytes) if row.asm.is_empty() => bytes.hex(),
        Some(_) => return,
        None => row.asm.clone(),
    };
    match answers.get(&Suite::answer_key(&row.variant, &input)) {
        Some(answer) if answer.is_empty() => row.reject = true,
        Some(answer) if row.bytes.is_none() => row.bytes = Encoding::parse(answer),
        Some(answer) => row.asm = answer.clone(),
        None => {}
    }
}

/// Reads every row of a suite.
pub fn read_rows(suite: &Suite, root: &Path) -> Result<Vec<(Location, Row)>> {
    let mut rows = Vec::new();
    scan_rows(suite, root, |location, row| rows.push((location, row)))?;
    Ok(rows)
}

/// As [`read_rows`], a row at a time.
pub fn scan_rows(suite: &Suite, root: &Path, mut take: impl FnMut(Location, Row)) -> Result<()> {
    let mut empty = true;
    for file in files::list(suite, root)? {
        scan_file(suite, &file, |location, row| {
            empty = false;
            take(location, row);
        })?;
    }
    ensure!(!empty, "the suite has no cases: {} holds no instruction", root.display());
    Ok(())
}

pub fn read_files(suite: &Suite, files: &[files::File]) -> Result<Vec<(Location, Row)>> {
    let mut rows = Vec::new();
    for file in files {
        scan_file(suite, file, |location, row| rows.push((location, row)))?;
    }
    Ok(rows)
}

fn scan_file(suite: &Suite, file: &files::File, mut take: impl FnMut(Location, Row)) -> Result<()> {
    let each = |mut row: Row| {
        let size =
            row.asm.len().max(row.variant.len()).max(row.bytes.as_ref().map_or(0, |bytes| 2 * bytes.bytes.len()));
        if size > TEXT_BYTES && suite.format != Format::Capstone {
            return Err(Fault(row.line, format!("a field is over the limit of {TEXT_BYTES} bytes")));
        }
        if row.variant.is_empty() || suite.format != Format::Table {
            row.variant = suite.variant.clone().unwrap_or(row.variant);
        }
        fill_answer(suite, &mut row);
        take(Location { file: file.name.clone(), line: row.line }, row);
        Ok(())
    };
    let text = file.text()?;
    let answers_optional = suite.answers.is_some() && suite.kind() != opwatch_model::Kind::Execute;
    let scanned = match suite.format {
        Format::Table => table::scan(&text, suite.kind(), answers_optional, each),
        Format::Capstone => capstone::read(&text).and_then(|rows| rows.into_iter().try_for_each(each)),
        _ => listing::read(&text).and_then(|rows| rows.into_iter().try_for_each(each)),
    };
    scanned.map_err(|Fault(line, cause)| anyhow!("{}:{line}: {cause}", file.path.display()))
}
