//! Format `listing`: instructions as a disassembler or an assembler lists them, or a plain list of inputs.

mod explorer;
mod gather;
mod lines;
mod nasm;
mod plain;
pub mod sass;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use opwatch_model::Kind;
use regex::Regex;

use super::descriptor::{FormatDescriptor, Method, Rows};
use crate::base::pattern::regex;
use crate::base::row;
use crate::base::row::{LineError, Row};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "listing",
    reads: |file| {
        !["md", "csv", "tsv", "toml"].contains(&file.extension) && !["readme", "license"].contains(&file.stem)
    },
    options: &[],
    method: Method::Rows(Rows::new(|source, take| {
        row::check_lines(source.text)?;
        let rows = plain::read(source).unwrap_or_else(|| read(source.text, source.variant, source.kind))?;
        if rows.is_empty() {
            let cause = "no line is an instruction with its bytes; choose files with `include`, or name a plain list of \
                     instructions `*.s`";
            return Err(LineError(1, cause.into()));
        }
        rows.into_iter().try_for_each(take)
    })),
};

/// What a reporter puts before or after a line to point at it, and what a lit test puts before a check.
static MARKS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"^\s*(?:[-=>+*!~|→⇒►•]+\s*|(?://|[#;@])\s*[A-Z][A-Z0-9_-]*:\s)+",
        r"(?:\s(?:<-+|<==+|<<<+|←|⇐|!!+|\((?:wrong|incorrect)\))|\*\*+)(?:\s.*)?$",
    ]
    .map(regex)
});

/// Each line without its marks, and its number.
fn unmarked(text: &str) -> impl Iterator<Item = (&str, u32)> {
    let bare = |line| {
        let start = MARKS[0].find(line).map_or(0, |mark| mark.end());
        let rest: &str = &line[start..];
        &rest[..MARKS[1].find(rest).map_or(rest.len(), |mark| mark.start())]
    };
    text.lines().map(bare).zip(1..)
}

/// The instructions of a listing, with their bytes in memory order. `variant` is the suite's.
pub fn read(text: &str, variant: &str, kind: Kind) -> Result<Vec<Row>, LineError> {
    let mut rows = if sass::is_in(text) {
        sass::read(text, variant, kind)?
    } else if nasm::is_in(text) {
        nasm::read(text, variant)?
    } else if !lines::are_in(text) && explorer::is_in(text) {
        explorer::read(text, variant)?
    } else {
        lines::read(text, variant, kind)?
    };
    rows.iter_mut().for_each(|row| row.listed = true);
    Ok(rows)
}
