//! Reading what `objdump -d` prints.

use std::sync::LazyLock;

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::normalise;
use regex::Regex;

use super::pattern::regex;
use super::row::{LineError, Row};

static OBJDUMP: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^\s*([0-9a-fA-F]+):[ \t]+((?:[0-9a-fA-F]{2})+(?: (?:[0-9a-fA-F]{2})+)*)(?:(?: *\t| {2,})\s*(.*?))?\s*$")
});

static OBJDUMP_START: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s+[0-9a-f]+:\t"));

static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:\s+# |\s+// |\t[@;] ).*$"));

static TARGET: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(?:0x)?([0-9a-f]+) <.*>"));

/// Reads the instructions of `objdump -d`, with their bytes in memory order.
pub fn read_objdump(text: &str) -> Result<Vec<Row>, LineError> {
    let mut rows: Vec<Row> = Vec::new();
    let mut big_endian = false;
    for (line, number) in text.lines().zip(1..) {
        if let Some((_, format)) = line.split_once("file format ") {
            big_endian = format.contains("big") || ["m68k", "sparc", "s390"].iter().any(|name| format.contains(name));
        }
        let Some(parts) = OBJDUMP.captures(line) else {
            if OBJDUMP_START.is_match(line) && !line.contains("R_") && !line.contains("out of bounds") {
                return Err(LineError(
                    number,
                    "the instruction has no bytes; was the listing made with --no-show-raw-insn?".into(),
                ));
            }
            continue;
        };
        let group = |digits: &str| {
            let mut bytes = hex::decode(digits).unwrap_or_default();
            if !big_endian {
                bytes.reverse();
            }
            bytes
        };
        let bytes: Vec<u8> = parts[2].split(' ').flat_map(group).collect();
        let address =
            u64::from_str_radix(&parts[1], 16).map_err(|_| LineError(number, "the address is too large".into()))?;
        match (parts.get(3).filter(|asm| !asm.is_empty()), rows.last_mut().and_then(|row| row.bytes.as_mut())) {
            (None, Some(started)) => started.bytes.extend(bytes),
            (None, None) => return Err(LineError(number, "bytes with no instruction".into())),
            (Some(asm), _) => {
                let (asm, bytes) = (relocatable(asm.as_str(), address), Some(Encoding::from_bytes(bytes)));
                rows.push(Row { line: number, asm, bytes, address, ..Row::default() });
            }
        }
    }
    Ok(rows)
}

/// An instruction without its comment, and with a target such as `4010 <f+0x10>` made relative.
fn relocatable(asm: &str, address: u64) -> String {
    let relative = |target: &regex::Captures| {
        let distance = u64::from_str_radix(&target[1], 16).unwrap_or(address).wrapping_sub(address) as i64;
        format!(".{}{:#x}", if distance < 0 { '-' } else { '+' }, distance.unsigned_abs())
    };
    normalise(&TARGET.replace(&COMMENT.replace(asm, ""), relative))
}
