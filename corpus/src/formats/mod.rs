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
    let rows = read_files(suite, &files::list(suite, root)?)?;
    ensure!(!rows.is_empty(), "the suite has no cases: {} holds no instruction", root.display());
    Ok(rows)
}

pub fn read_files(suite: &Suite, files: &[files::File]) -> Result<Vec<(Location, Row)>> {
    let mut rows = Vec::new();
    for file in files {
        let text = file.text()?;
        let read = match suite.format {
            Format::Table => table::read(
                &text,
                suite.kind(),
                suite.answers.is_some() && suite.kind() != opwatch_model::Kind::Execute,
            ),
            Format::Capstone => capstone::read(&text),
            _ => listing::read(&text),
        };
        for mut row in read.map_err(|Fault(line, cause)| anyhow!("{}:{line}: {cause}", file.path.display()))? {
            let size =
                row.asm.len().max(row.variant.len()).max(row.bytes.as_ref().map_or(0, |bytes| 2 * bytes.bytes.len()));
            ensure!(
                size <= TEXT_BYTES || suite.format == Format::Capstone,
                "{}:{}: a field is over the limit of {TEXT_BYTES} bytes",
                file.path.display(),
                row.line
            );
            if row.variant.is_empty() || suite.format != Format::Table {
                row.variant = suite.variant.clone().unwrap_or(row.variant);
            }
            fill_answer(suite, &mut row);
            rows.push((Location { file: file.name.clone(), line: row.line }, row));
        }
    }
    Ok(rows)
}
