//! Making cases of printed instructions, so that each means the same outside its listing.

use std::sync::LazyLock;

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::target::{Family, Isa};
use regex::Regex;

use crate::base::blocks::governed_by;
use crate::base::branches::{self, Reach};
use crate::base::pattern::regex;
use crate::base::printed::{is_prefixes_alone, is_undecoded, without_tail};
use crate::base::row::{LineError, Row};

/// The name that a disassembler gives an address. A C++ name may have brackets and blanks in it.
static SYMBOL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:([-+#]?)\b(?:0x)?([0-9a-f]+))? <[^ =<].*>"));

static EXTENDER: LazyLock<Regex> = LazyLock::new(|| regex(r"immext\(.*?\); "));

static DATA: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^(?:\.[a-z0-9]|d[bwdqtoyz] |dc\.[bwl] )"));

/// How a tool prints instructions.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Groups of bytes are numbers, and branch targets are addresses: objdump and gdb.
    Words,
    /// The same, but an address always has `0x`: llvm-objdump.
    Llvm,
    /// Bytes are in memory order, and the text is the tool's for that address: ndisasm and cstool.
    Placed,
    /// Bytes are in memory order, and the text is an assembler's input.
    Source,
}

impl Style {
    fn has_words(self) -> bool {
        matches!(self, Self::Words | Self::Llvm)
    }
}

/// An instruction as it was printed.
pub struct Entry<'a> {
    pub line: u32,
    pub address: Option<u64>,
    pub words: &'a str,
    pub text: &'a str,
    pub style: Style,
}

pub struct Gatherer<'a> {
    pub isa: Isa,
    pub variant: &'a str,
    pub rows: Vec<Row>,
    /// What a directive has said of Arm's mode.
    pub is_thumb: Option<bool>,
    /// Whether the last entry was data, and the address after it.
    last: Option<(bool, Option<u64>)>,
    /// How many more instructions belong to the last row.
    awaited: usize,
}

/// Whether a branch still waits for the linker. GNU objdump then prints the symbol's value as its target.
fn is_unlinked(family: Family, word: u32) -> bool {
    match family {
        Family::Aarch64 if word & 0x7c00_0000 == 0x1400_0000 => word & 0x03ff_ffff == 0,
        Family::Aarch64 if word & 0x7e00_0000 == 0x3600_0000 => word & 0x0007_ffe0 == 0,
        Family::Aarch64 if word & 0x1f00_0000 == 0x1000_0000 => word & 0x60ff_ffe0 == 0,
        Family::Aarch64 => word & 0x00ff_ffe0 == 0,
        Family::Arm => word & 0x00ff_ffff == 0x00ff_fffe,
        Family::Thumb => word & 0xffff_afff == 0xf7ff_affe,
        _ => false,
    }
}

impl<'a> Gatherer<'a> {
    pub fn new(variant: &'a str) -> Self {
        Self { isa: Isa::of(variant), variant, rows: Vec::new(), is_thumb: None, last: None, awaited: 0 }
    }

    fn bytes(&self, entry: &Entry) -> Vec<u8> {
        let group = |digits| {
            let mut bytes = hex::decode(digits).unwrap_or_default();
            if entry.style.has_words() && self.isa.big_endian != Some(true) {
                bytes.reverse();
            }
            bytes
        };
        entry.words.split(' ').flat_map(group).collect()
    }

    /// An Arm listing shows by the width of its words which instructions are Thumb's.
    fn mode(&self, entry: &Entry) -> (Family, String) {
        let width = entry.words.find(' ').unwrap_or(entry.words.len());
        let renamed = |old, new| self.variant.replacen(old, new, 1);
        let is_thumb = [4, 8].iter().position(|&own| own == width && entry.style.has_words()).map(|at| at == 0);
        match (self.isa.family, is_thumb.or(self.is_thumb)) {
            (Family::Arm, Some(true)) => (Family::Thumb, renamed("arm", "thumb")),
            (Family::Thumb, Some(false)) => (
                Family::Arm,
                if self.variant.contains(" -mthumb") { renamed(" -mthumb", "") } else { renamed("thumb", "arm") },
            ),
            (family, _) => (family, self.variant.to_owned()),
        }
    }

    pub fn add(&mut self, entry: &Entry) -> Result<(), LineError> {
        let bytes = self.bytes(entry);
        let follows = self.last.is_some_and(|(_, next)| next.zip(entry.address).is_none_or(|(next, own)| next == own));
        let (was_data, next) =
            (self.last.is_some_and(|last| last.0), entry.address.map(|own| own.wrapping_add(bytes.len() as u64)));
        if entry.text.is_empty() {
            match self.rows.last_mut().and_then(|row| row.bytes.as_mut()) {
                _ if follows && was_data => {}
                Some(started) if follows => started.bytes.extend(bytes),
                _ => return Err(LineError(entry.line, "bytes with no instruction".into())),
            }
            self.last = Some((was_data, next));
            return Ok(());
        }
        // objdump dumps a data object as hex, beside the characters that it spells.
        let spelt = bytes.iter().map(|&c| if c.is_ascii_graphic() || c == b' ' { char::from(c) } else { '.' });
        let is_data =
            spelt.collect::<String>().trim() == entry.text || DATA.is_match(entry.text) && !is_undecoded(entry.text);
        self.last = Some((is_data, next));
        if !is_data {
            let row = self.row(entry, bytes);
            self.push(row, follows && !was_data);
        }
        Ok(())
    }

    fn row(&self, entry: &Entry, bytes: Vec<u8>) -> Row {
        let (family, variant) = self.mode(entry);
        let (line, address, asm) = (entry.line, entry.address.unwrap_or_default(), without_tail(entry.text));
        let mut row = Row { line, address, asm, variant, ..Row::default() };
        if is_undecoded(entry.text) {
            row.unsupported = Some("the listing shows no instruction for these bytes");
            row.asm = if row.asm.starts_with(';') { "<UNDEFINED>".into() } else { row.asm };
        } else if entry.style != Style::Source {
            self.settle_target(&mut row, entry, family, &bytes);
        }
        Row { bytes: Some(Encoding::from_bytes(bytes)), ..row }
    }

    /// Makes a branch's target relative. A row with any other address in its text keeps its own address.
    fn settle_target(&self, row: &mut Row, entry: &Entry, family: Family, bytes: &[u8]) {
        let named = SYMBOL.captures(&row.asm).filter(|_| entry.style.has_words());
        let (span, target, reach) = match named.as_ref().and_then(|found| Some((found.get(0)?.range(), found))) {
            Some((span, found)) => {
                let target = found.get(2).and_then(|digits| u64::from_str_radix(digits.as_str(), 16).ok());
                // A number with a sign is a distance already, and so are LoongArch's.
                let is_address = |_: &u64| {
                    found[1].is_empty()
                        && family != Family::LoongArch
                        && (entry.style != Style::Llvm || found[0].starts_with("0x"))
                };
                let lacks_target = target.is_none() && branches::reach(family, &row.asm[..span.start]).is_some();
                if lacks_target || found[0].contains(">,") && family == Family::S390 {
                    return row.unsupported = Some("the listing doesn't give it one target by its address");
                }
                let Some(target) = target.filter(is_address) else {
                    let start = found.get(2).map_or(span.start, |digits| digits.end());
                    return row.asm.replace_range(start..span.end, "");
                };
                (span.clone(), target, branches::reach_of_symbol(family, &row.asm[..span.start]))
            }
            None => {
                row.placed = entry.style == Style::Placed && row.asm.contains("[rel ");
                let Some(reach) = branches::reach(family, &row.asm) else { return };
                let is_address = |span: &str| entry.style == Style::Placed || span.starts_with("0x");
                match branches::last_number(&row.asm).filter(|(span, _)| is_address(&row.asm[span.clone()])) {
                    Some((span, target)) => (span, target, reach),
                    None => return,
                }
            }
        };
        if entry.style == Style::Placed {
            row.placed = true;
            return;
        }
        let mut word = bytes.to_vec();
        Isa { family, ..self.isa }.store(&mut word);
        let unlinked = word.try_into().is_ok_and(|word| is_unlinked(family, u32::from_be_bytes(word)));
        let from = match (family, self.rows.last()) {
            (Family::Thumb, _) if row.asm.starts_with("blx") => row.address & !3,
            (Family::Hexagon, Some(packet)) if self.awaited > 0 => packet.address,
            _ => row.address,
        };
        let operand = match reach {
            Reach::Branch => branches::relative(if unlinked { 0 } else { branches::distance(from, target) }),
            Reach::Near if unlinked => format!("{from:#x}"),
            Reach::Page if unlinked => format!("{:#x}", from & !0xfff),
            _ => format!("{target:#x}"),
        };
        row.placed = reach != Reach::Branch;
        if entry.address.is_none() {
            row.unsupported = Some("its text depends on its address, which the listing doesn't give");
        } else {
            row.asm.replace_range(span, &operand);
        }
    }

    /// A lone prefix, an Arm `it` and the start of a Hexagon packet make one case with what they govern.
    fn push(&mut self, row: Row, follows: bool) {
        let governed = governed_by(&row.asm);
        match self.rows.last_mut().filter(|_| self.awaited > 0 && follows && row.unsupported.is_none()) {
            Some(last) => {
                last.asm = format!("{}{}{}", last.asm, if is_prefixes_alone(&last.asm) { " " } else { "; " }, row.asm);
                // An assembler makes Hexagon's extender itself, from the `##` after it.
                last.asm = EXTENDER.replace(&last.asm, "").into_owned();
                last.bytes.iter_mut().zip(row.bytes).for_each(|(own, more)| own.bytes.extend(more.bytes));
                last.placed |= row.placed;
                self.awaited -= 1;
            }
            None => {
                self.rows.push(row);
                self.awaited = governed;
            }
        }
        let text = self.rows.last().map_or("", |last| &last.asm);
        if text.len() < 1000 && (is_prefixes_alone(text) || text.starts_with("{ ") && !text.contains('}')) {
            self.awaited = 1;
        }
    }
}
