//! The source file in which an assembler is given some rows.

use std::borrow::Cow;
use std::sync::LazyLock;

use opwatch_model::isa::target::Family;
use regex::Regex;

use super::object::{END, SECTION};
use crate::base::branches::unplaced;
use crate::base::pattern::regex;
use crate::base::row::Row;

/// GNU objdump prints MIPS's registers without the `$` that assemblers need.
static MIPS_REGISTER: LazyLock<Regex> = LazyLock::new(|| regex(r"([ ,(])(zero|at|[vatsk][0-9]|[gsf]p|ra)\b"));

#[derive(Default)]
pub struct Program {
    pub text: String,
    lines: usize,
    /// The line on which each row starts.
    starts: Vec<usize>,
}

/// A row's text as GNU as and llvm-mc take it.
pub fn text_of(row: &Row, family: Family) -> Cow<'_, str> {
    match row.placed.then(|| unplaced(family, &row.asm, row.address)).flatten() {
        Some(moved) if row.listed && family == Family::Mips => {
            MIPS_REGISTER.replace_all(&moved, "$1$$$2").into_owned().into()
        }
        None if row.listed && family == Family::Mips => MIPS_REGISTER.replace_all(&row.asm, "$1$$$2"),
        moved => moved.map_or(Cow::from(&row.asm), Cow::from),
    }
}

/// What must come before the rows. A listing shows MIPS's delay slots, so the assembler must not fill them.
pub fn preamble(rows: &[&Row], family: Family) -> &'static str {
    if family == Family::Mips && rows.iter().any(|row| row.listed) { ".set noreorder\n.set noat\n" } else { "" }
}

impl Program {
    /// Rows for [`super::object::read`]. Unless one stands alone, each has a section of its own.
    pub fn in_sections(
        start: &str,
        rows: &[&Row],
        family: Family,
        alone: bool,
        text_of: fn(&Row, Family) -> Cow<str>,
    ) -> Self {
        let mut program = Self::default();
        program.push(&[start, preamble(rows, family)].concat());
        for (at, row) in rows.iter().enumerate() {
            let section = if alone { String::new() } else { format!(".section {SECTION}{at},\"ax\"\n") };
            let has_pool = matches!(family, Family::Arm | Family::Thumb | Family::Aarch64) && row.asm.contains('=');
            let pool = if has_pool { " .ltorg\n" } else { "" };
            program.add_row(&format!("{section} {}\n{pool}{END}{at}:\n", text_of(row, family)));
        }
        program
    }

    /// Adds whole lines.
    pub fn push(&mut self, lines: &str) {
        self.lines += lines.bytes().filter(|&c| c == b'\n').count();
        self.text += lines;
    }

    pub fn add_row(&mut self, lines: &str) {
        self.starts.push(self.lines + 1);
        self.push(lines);
    }

    /// The place of the row to which a line belongs.
    pub fn row_at(&self, line: usize) -> Option<usize> {
        self.starts.partition_point(|&start| start <= line).checked_sub(1)
    }
}
