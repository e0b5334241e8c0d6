//! A plain list, with one input on each line.

use opwatch_model::Kind;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{is_directive, normalise, parts, split_label};
use opwatch_model::isa::target::Isa;

use super::{lines, nasm, sass};
use crate::base::row::{LineError, Row};
use crate::formats::descriptor::Source;

/// `None` if the file is no such list. Any text could pass for instructions, so those need a source file's name.
pub fn read(Source { path, text, variant, kind, .. }: Source) -> Option<Result<Vec<Row>, LineError>> {
    let is_source = path.extension().is_some_and(|own| ["s", "asm"].iter().any(|name| own.eq_ignore_ascii_case(name)));
    let is_comment =
        |line: &str| line.is_empty() || ["#", ";", "//", "```"].iter().any(|start| line.starts_with(start));
    let mut lines = text.lines().map(str::trim).zip(1..).filter(|(text, _)| !is_comment(text)).peekable();
    lines.peek()?;
    let isa = Isa::of(variant);
    let bytes = |(text, line)| Some(Row { line, bytes: Some(Encoding::parse_for(text, isa)?), ..Row::default() });
    let instruction = |(text, line): (&str, u32)| {
        if is_directive(parts(text).opcode) || split_label(text).is_some_and(|(_, after)| after.is_empty()) {
            let cause = "each line is a case of its own, so a directive or label goes on its instruction's line, as \
                         in `.code16; push %bx`";
            return Err(LineError(line, cause.into()));
        }
        Ok(Row { line, asm: normalise(text), ..Row::default() })
    };
    let is_listing = || sass::is_in(text) || nasm::is_in(text) || lines::are_in(text);
    match kind {
        Kind::Encode | Kind::Reject if is_source && !is_listing() => Some(lines.map(instruction).collect()),
        Kind::Decode | Kind::Reject => lines.map(bytes).collect::<Option<_>>().map(Ok),
        _ => None,
    }
}
