//! Writing what llvm-mc decodes as a row has it. llvm-mc knows no addresses, and prints numbers in decimal.

use std::borrow::Cow;

use opwatch_model::isa::target::Family;

use crate::base::branches::{self, Reach};
use crate::base::numbers::{self, in_decimal};
use crate::base::row::Row;
use crate::tool::driver::bytes_of;
use crate::tool::program::text_of;

/// The text with its target as an address, or else as `.+0x10`.
fn with_target(row: &Row, family: Family, text: &str) -> Option<String> {
    let reach = branches::reach(family, text).filter(|&reach| reach != Reach::Absolute)?;
    let relative = text
        .rfind(" .")
        .or(text.rfind(",."))
        .and_then(|at| Some((at + 1..text.len(), numbers::parse(text[at + 2..].trim_start())?)));
    let is_in_bytes = relative.is_some();
    let (span, offset) = relative.or_else(|| branches::last_number(text))?;
    let distance = match family {
        Family::X86 => offset.wrapping_add(bytes_of(row).len() as u64),
        Family::Arm => offset.wrapping_add(8),
        Family::Thumb => offset.wrapping_add(4),
        Family::Sparc if !is_in_bytes && !text.starts_with("call") => offset << 2,
        Family::Hexagon => branches::distance(0, offset),
        _ => offset,
    };
    let operand = match reach {
        Reach::Page => format!("{:#x}", (row.origin() & !0xfff).wrapping_add(distance)),
        _ if branches::is_relative(&row.asm) => branches::relative(distance),
        _ => format!("{:#x}", row.origin().wrapping_add(distance)),
    };
    Some(format!("{}{operand}{}", &text[..span.start], &text[span.end..]))
}

pub fn like(row: &Row, family: Family, text: String) -> String {
    let shows_target = row.placed || branches::is_relative(&row.asm) && (row.listed || family != Family::PowerPc);
    let settled = |statement: &str| with_target(row, family, statement).unwrap_or_else(|| statement.to_owned());
    let text = if shows_target { text.split("; ").map(settled).collect::<Vec<_>>().join("; ") } else { text };
    // A listing comes from another program, whose bases and line breaks are its own.
    let plain = |text: &str| in_decimal(text, 64).replace([' ', ';'], "");
    if row.listed && plain(&text) == plain(&row.asm) { row.asm.clone() } else { text }
}

/// A row's text for llvm-mc. It makes any Thumb branch to `.+8` a wide one, so a listing's gets its offset.
pub fn for_assembler(row: &Row, family: Family) -> Cow<'_, str> {
    let text = text_of(row, family);
    let offset = || {
        let (start, distance) =
            text.rsplit_once(" .").filter(|_| family == Family::Thumb && (row.listed || row.placed))?;
        let is_call = start.ends_with("bl") || start.ends_with("blx");
        Some(format!("{start} #{}", numbers::parse(distance).filter(|_| !is_call)?.wrapping_sub(4) as i64))
    };
    offset().map_or(text, Cow::from)
}
