//! NVIDIA's machine code, as `cuobjdump -sass` and `nvdisasm -hex` print it.

use std::collections::HashMap;
use std::sync::LazyLock;

use opwatch_model::Kind;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::normalise;
use regex::Regex;

use super::unmarked;
use crate::base::pattern::regex;
use crate::base::row::{LineError, Row};

const TARGET_BYTES: usize = 100;

/// The scheduling bits of an instruction that neither waits nor sets a barrier.
const UNSCHEDULED: u128 = 0x000f_c000 << 96;

static START: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*/\*([0-9a-fA-F]+)\*/(.*)$"));
static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"^(.*?)/\* 0[xX]([0-9a-fA-F]{16}|[0-9a-fA-F]{8}) \*/\s*$"));
static TARGET: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:code for|\.target)\s+(\S.*?)\s*$"));
/// nvdisasm names a branch's target, and may list those of an indirect one.
static LABEL: LazyLock<Regex> = LazyLock::new(|| regex(r"`\((.*?)\)"));
static REMARK: LazyLock<Regex> = LazyLock::new(|| regex(r#"\(\*".*"\*\)"#));

pub fn is_in(text: &str) -> bool {
    text.contains("*/") && unmarked(text).any(|(line, _)| START.is_match(line))
}

/// The text between the address and the word, without the marks of a pair that is issued together.
fn instruction(text: &str) -> String {
    let text = REMARK.replace(text, "");
    let asm = text.trim().trim_start_matches('{').trim_end_matches([';', ' ', '\t']);
    let closes_pair = asm.ends_with('}') && asm.matches('}').count() > asm.matches('{').count();
    normalise(if closes_pair { asm[..asm.len() - 1].trim_end_matches([';', ' ', '\t']) } else { asm })
}

fn is_wide(variant: &str) -> bool {
    let generation = variant.strip_prefix("sm_").map(|name| name.trim_end_matches(char::is_alphabetic).parse::<u32>());
    generation.is_some_and(|own| own.is_ok_and(|generation| generation >= 70))
}

/// Up to sm_62 a word alone on its line schedules the instructions after it, and follows one at an odd multiple
/// of 8. From sm_70 it is the upper half of the instruction before it, at a multiple of 16.
pub fn read(text: &str, variant: &str, kind: Kind) -> Result<Vec<Row>, LineError> {
    let mut rows: Vec<Row> = Vec::new();
    let (mut target, mut control) = (variant.to_owned(), 0u64);
    let (mut labels, mut waiting) = (HashMap::new(), Vec::new());
    for (line, number) in unmarked(text) {
        let fault = |cause: &str| LineError(number, cause.into());
        if let Some(name) = TARGET.captures(line) {
            if name[1].len() > TARGET_BYTES {
                return Err(fault(&format!("the target's name is over the limit of {TARGET_BYTES} bytes")));
            }
            target = name[1].to_owned();
        } else if let Some(start) = START.captures(line) {
            let rest = start.get(2).map_or("", |rest| rest.as_str().trim_start());
            if rest.starts_with('.') {
                continue;
            }
            let whole = WORD.captures(rest).ok_or_else(|| {
                fault("the instruction has no encoding such as `/* 0x4c98078000870001 */`; nvdisasm prints them with `-hex`")
            })?;
            let address = u64::from_str_radix(&start[1], 16).map_err(|_| fault("the address is too large"))?;
            labels.extend(waiting.drain(..).map(|label| (label, address)));
            let (asm, bytes) = (instruction(&whole[1]), Encoding::parse(&format!("0x{}", &whole[2])));
            let reuse = (control >> 17 & 0xf) as u8;
            rows.push(Row { line: number, asm, bytes, variant: target.clone(), address, reuse, ..Row::default() });
            control >>= 21;
        } else if let Some(word) = WORD.captures(line) {
            if !word[1].trim().is_empty() {
                return Err(fault("the instruction needs an address such as `/*0008*/` at the start of its line"));
            }
            let value = u64::from_str_radix(&word[2], 16).unwrap_or_default();
            match rows.last_mut().filter(|row| {
                !row.scheduled && (is_wide(&row.variant) || row.address % 16 == 0 && !row.variant.starts_with("sm_"))
            }) {
                Some(row) => {
                    row.bytes.iter_mut().for_each(|lower| drop(lower.bytes.splice(0..0, value.to_be_bytes())));
                    (row.scheduled, row.reuse) = (true, 0);
                }
                None => control = value,
            }
        } else if let Some(label) = line.trim().strip_suffix(':') {
            waiting.push(label);
        }
    }
    let any_wide = rows.iter().any(|row| row.scheduled && row.variant.is_empty());
    for row in &mut rows {
        if !row.scheduled && (is_wide(&row.variant) || any_wide && row.variant.is_empty()) {
            return Err(LineError(row.line, "the instruction has 128 bits, but its second line is missing".into()));
        }
        if let Some(label) = LABEL.captures(&row.asm) {
            match labels.get(&label[1]) {
                Some(address) => row.asm = row.asm.replace(&label[0], &format!("{address:#x}")),
                None => row.unsupported = Some("it names a label that the listing doesn't place"),
            }
        }
        // The newest listings can show the scheduling, as in `&req={0} ?WAIT5`.
        row.scheduled &= !row.asm.contains(" ?") && !row.asm.contains(" &");
        if kind == Kind::Encode && row.scheduled {
            let plain = Row {
                bytes: Some(Encoding::from_bytes(UNSCHEDULED.to_be_bytes().to_vec())),
                scheduled: true,
                ..Row::default()
            };
            row.bytes
                .iter_mut()
                .for_each(|own| own.bytes = plain.with_unshown_bits(&own.bytes).unwrap_or(own.bytes.clone()));
        }
        if !variant.is_empty() {
            variant.clone_into(&mut row.variant);
        }
    }
    Ok(rows)
}

/// Rows of `cuobjdump -sass` as a listing that reads back the same, each with its own control word.
pub fn write(rows: &[&Row]) -> String {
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
