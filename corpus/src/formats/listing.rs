//! Format `listing`: a disassembly as `cuobjdump -sass` or `objdump -d` prints it, or a plain list of inputs.

use std::path::Path;
use std::sync::LazyLock;

use opwatch_model::Kind;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::normalise;
use regex::Regex;

use super::descriptor::{FormatDescriptor, Method, Rows};
use crate::base::objdump::read_objdump;
use crate::base::pattern::regex;
use crate::base::row;
use crate::base::row::{LineError, Row};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "listing",
    reads: |file| {
        !["md", "csv", "tsv", "toml"].contains(&file.extension) && !["readme", "license"].contains(&file.stem)
    },
    options: &[],
    method: Method::Rows(Rows { inputs, ..Rows::new(|text, _, _, take| read(text)?.into_iter().try_for_each(take)) }),
};

const TARGET_BYTES: usize = 100;

static SASS_START: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*/\*([0-9a-fA-F]+)\*/(.*)$"));
static SASS_WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"^(.*?)/\* 0[xX]([0-9a-fA-F]{16}|[0-9a-fA-F]{8}) \*/\s*$"));
/// How a line of either disassembler starts.
static ADDRESSED: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(/\*[0-9a-fA-F]+\*/|[0-9a-f]+:\s+[0-9a-f]{2,}\s)"));

pub fn read(text: &str) -> Result<Vec<Row>, LineError> {
    row::check_lines(text)?;
    let rows = if text.lines().any(|line| SASS_START.is_match(line)) { read_sass(text)? } else { read_objdump(text)? };
    if rows.is_empty() {
        return Err(LineError(
            1,
            "no line is an instruction of `cuobjdump -sass` or `objdump -d`; choose files with `include`".into(),
        ));
    }
    Ok(rows)
}

/// An instruction or an encoding on each line. Any text could pass for instructions, so those need a source
/// file's name.
fn inputs(path: &Path, text: &str, kind: Kind) -> Option<Vec<Row>> {
    let is_source = path.extension().is_some_and(|own| ["s", "asm"].iter().any(|name| own.eq_ignore_ascii_case(name)));
    let is_comment = |line: &str| line.is_empty() || ["#", ";", "//"].iter().any(|start| line.starts_with(start));
    let lines = text.lines().map(str::trim).zip(1..).filter(|(text, _)| !is_comment(text));
    match kind {
        Kind::Decode => lines
            .map(|(text, line)| Some(Row { line, bytes: Some(Encoding::parse(text)?), ..Row::default() }))
            .collect(),
        Kind::Encode if is_source && !text.lines().any(|line| ADDRESSED.is_match(line)) => {
            Some(lines.map(|(text, line)| Row { line, asm: normalise(text), ..Row::default() }).collect())
        }
        _ => None,
    }
    .filter(|rows: &Vec<Row>| !rows.is_empty())
}

/// Up to sm_62 a word alone on its line schedules the instructions after it. From sm_70 it is the
/// upper half of the instruction before it.
fn read_sass(text: &str) -> Result<Vec<Row>, LineError> {
    let mut rows: Vec<Row> = Vec::new();
    let (mut variant, mut control, mut wide) = (String::new(), 0u64, false);
    for (line, number) in text.lines().zip(1..) {
        if let Some(name) = line.trim().strip_prefix("code for ") {
            if name.len() > TARGET_BYTES {
                return Err(LineError(number, format!("the target's name is over the limit of {TARGET_BYTES} bytes")));
            }
            let generation: String = name.chars().filter(char::is_ascii_digit).collect();
            (variant, wide) =
                (name.trim().to_owned(), generation.parse().is_ok_and(|generation: u32| generation >= 70));
        } else if let Some(start) = SASS_START.captures(line) {
            let whole = SASS_WORD.captures(start.get(2).map_or("", |rest| rest.as_str()));
            let whole = whole.ok_or_else(|| {
                LineError(number, "the instruction has no encoding such as `/* 0x4c98078000870001 */`".into())
            })?;
            let asm = whole[1].trim().trim_start_matches('{').trim_end_matches([';', ' ', '\t']);
            let closes_pair = asm.ends_with('}') && asm.matches('}').count() > asm.matches('{').count();
            let asm = if closes_pair { asm[..asm.len() - 1].trim_end_matches([';', ' ', '\t']) } else { asm };
            rows.push(Row {
                line: number,
                asm: normalise(asm),
                bytes: Encoding::parse(&format!("0x{}", &whole[2])),
                variant: variant.clone(),
                address: u64::from_str_radix(&start[1], 16)
                    .map_err(|_| LineError(number, "the address is too large".into()))?,
                reuse: (control >> 17 & 0xf) as u8,
                ..Row::default()
            });
            control >>= 21;
        } else if let Some(word) = SASS_WORD.captures(line).filter(|word| word[1].trim().is_empty()) {
            let value = u64::from_str_radix(&word[2], 16).unwrap_or_default();
            match rows.last_mut().and_then(|row| row.bytes.as_mut()) {
                Some(lower) if wide && lower.bytes.len() <= 8 => drop(lower.bytes.splice(0..0, value.to_be_bytes())),
                _ => control = value,
            }
        }
    }
    Ok(rows)
}

/// Rows of `cuobjdump -sass` as a listing that reads back the same, each with its own control word.
pub fn write_sass(rows: &[&Row]) -> String {
    let mut text = String::new();
    for rows in rows.chunk_by(|a, b| a.variant == b.variant) {
        text += &format!("code for {}\n", rows[0].variant);
        for row in rows {
            let hex = row.bytes.as_ref().map(Encoding::hex).unwrap_or_default();
            let (upper, lower) = hex.split_at(hex.len().saturating_sub(16));
            let line = format!("  /*{:04x}*/  {};  /* 0x{lower} */\n", row.address, row.asm);
            text += &match upper {
                "" => format!("  /* {:#018x} */\n{line}", u64::from(row.reuse) << 17),
                upper => format!("{line}  /* 0x{upper} */\n"),
            };
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> Vec<String> {
        read(text)
            .unwrap()
            .iter()
            .map(|row| format!("{} {} {} {}", row.line, row.asm, row.bytes.as_ref().unwrap(), row.reuse))
            .collect()
    }

    #[test]
    fn maxwell_control_words_give_reuse_bits() {
        let text = "code for sm_50\n /* 0x0000004000000000 */\n /*0008*/ { MOV R1, R2 ; /* 0x0000000000000001 */\n \
                    /*0010*/ @P0 DEPBAR {1}  } /* 0x0000000000000002 */\n";
        assert_eq!(summary(text), ["3 MOV R1, R2 0x0000000000000001 0", "4 @P0 DEPBAR {1} 0x0000000000000002 1"]);
    }

    #[test]
    fn a_wide_instruction_takes_the_word_after_it() {
        let text = "code for sm_80\n /*0000*/ NOP ; /* 0x0000000000007918 */\n /* 0x000fc00000000000 */\n";
        assert_eq!(summary(text), ["2 NOP 0x000fc000000000000000000000007918 0"]);
    }

    #[test]
    fn objdump_lines_wrap_and_branches_become_relative() {
        let text = "0000000000000000 <f>:\n   0:\t48 b8 01 02 03 04 05 \tmovabs $0x807060504030201,%rax\n   7:\t06 07 08 \n   \
                    a:\teb f4                \tjmp    0 <f>\n  10:\td503201f \tnop\t// none\n";
        assert_eq!(
            summary(text),
            ["2 movabs $0x807060504030201,%rax 48b80102030405060708 0", "4 jmp .-0xa ebf4 0", "5 nop 1f2003d5 0"]
        );
    }

    #[test]
    fn a_cut_line_is_an_error() {
        assert_eq!(read("\n /*0008*/ MOV R1, R2 ; /* 0x4c98").unwrap_err().0, 2);
        assert_eq!(read("   0:\tpush %rbp\n").unwrap_err().0, 1);
    }
}
