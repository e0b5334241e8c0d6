//! Format `list`: an opcode, an example, or an opcode and some of its words on each line.

use std::collections::BTreeSet;

use opwatch_model::base::text::clip;
use opwatch_model::isa::instruction::parts;
use opwatch_model::results::coverage::{Condition, Inventory, Item, Level};

use crate::base::row::LineError;

const LINE_BYTES: usize = 1000;

/// What a spreadsheet's one column may be headed.
const HEADINGS: [&str; 7] = ["opcode", "opcodes", "mnemonic", "mnemonics", "instruction", "instructions", "asm"];

pub fn read(text: &str) -> Result<Inventory, LineError> {
    let mut items = BTreeSet::new();
    for (line, number) in text.lines().zip(1..) {
        // A spreadsheet quotes a cell that holds its separator, and pads a row with more of them.
        let line = line.trim().trim_end_matches([',', ';', ' ', '\t']);
        let line = line.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(line).trim();
        if HEADINGS.iter().any(|heading| line.eq_ignore_ascii_case(heading)) {
            continue;
        }
        if !line.is_empty() && !line.starts_with('#') {
            items.extend(read_line(line).map_err(|cause| LineError(number, cause))?);
        }
    }
    Ok(Inventory { groups: vec![(Condition::ALWAYS, items)], ..Inventory::default() })
}

fn read_line(line: &str) -> Result<Vec<Item>, String> {
    if line.len() > LINE_BYTES {
        return Err(format!("the line is over the limit of {LINE_BYTES} bytes"));
    }
    let line = line.replace('…', "...");
    let (example, words) = line.split_once("...").unwrap_or((&line, ""));
    let own = parts(example);
    if own.opcode.is_empty() || !own.opcode.chars().all(|c| c.is_ascii_alphanumeric() || "._+-=".contains(c)) {
        return Err(format!("{:?} does not start with an opcode; a comment starts with `#`", clip(&line, 60)));
    }
    if own.operands.starts_with([',', ';']) {
        return Err("put one opcode on each line, in one column".into());
    }
    if !words.is_empty() && !own.operands.is_empty() {
        return Err("`...` goes right after the opcode; in an operand form, write `*`".into());
    }
    let words = words.split([' ', '\t', ',']).filter(|word| !word.is_empty());
    Ok(Item::shown_by(example).into_iter().chain(words.map(|word| Item::new(own.opcode, Level::Flag, word))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(text: &str) -> Vec<String> {
        read(text).unwrap().under("").map(|item| format!("{} {} {}", item.opcode, item.level, item.name)).collect()
    }

    #[test]
    fn lists_as_people_save_them_read_alike() {
        let clean = items("EXIT\nTLDS.LZ ... RG RGBA\nLDG.E R4, [R2+0x10]\n");
        let expected = [
            "EXIT opcode ",
            "LDG opcode ",
            "LDG flag .E",
            "LDG form R#, [R#+#]",
            "TLDS opcode ",
            "TLDS flag .LZ",
            "TLDS flag RG",
            "TLDS flag RGBA",
        ];
        assert_eq!(clean, expected);
        assert_eq!(
            items("# Maxwell\nOpcode,,\n\n EXIT ;\n\"TLDS.LZ … RG, RGBA\",,\n,,\n\"LDG.E\tR4,[R2+0x10]\""),
            clean
        );
    }

    #[test]
    fn each_fault_names_its_line() {
        for (text, cause) in [
            ("add, sub", "one opcode on each line"),
            ("{\"!instanceof\": {}}", "does not start with an opcode"),
            ("add r1, ... r2", "right after the opcode"),
            (&"a".repeat(1001), "over the limit"),
        ] {
            let LineError(line, said) = read(&format!("nop\n{text}")).unwrap_err();
            assert!(line == 2 && said.contains(cause), "{text}: {said}");
        }
    }
}
