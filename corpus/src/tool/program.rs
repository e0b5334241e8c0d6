//! The source file in which an assembler is given some rows.

use std::borrow::Cow;
use std::sync::LazyLock;

use opwatch_model::isa::target::Family;
use regex::Regex;

use super::driver::bytes_of;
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
    let text =
        row.placed.then(|| unplaced(family, &row.asm, row.address)).flatten().map_or(Cow::from(&row.asm), Cow::from);
    if family != Family::Mips {
        return text;
    }
    // These assemblers fill a branch's delay slot, which a listing shows apart and a single word leaves out.
    let is_printed = row.listed || row.placed;
    let order = if is_printed || bytes_of(row).len() == 4 { "noreorder" } else { "reorder" };
    format!(".set {order}\n{}", if is_printed { MIPS_REGISTER.replace_all(&text, "$1$$$2") } else { Cow::from(&*text) })
        .into()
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
        program.push(start);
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
