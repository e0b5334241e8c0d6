//! Running the formats that give an instruction's text and bytes, and leave the rest to a driver.


use crate::base::row::Row;
use crate::base::row::Fault;
use std::path::Path;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::ensure;
use opwatch_model::Location;
use opwatch_model::config::Format;
use opwatch_model::config::Suite;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::protocol::TEXT_BYTES;
use crate::base::files;
use super::capstone;
use super::listing;
use super::table;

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
    for file in super::files::list(suite, root)? {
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
