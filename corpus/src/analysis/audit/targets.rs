//! Operands that tools print on different scales: a branch's target, and RISC-V's upper immediates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use opwatch_model::isa::instruction::{opcode, parts};
use opwatch_model::isa::target::Family;
use regex::Regex;

use crate::base::branches::{self, Reach};
use crate::base::numbers;
use crate::base::pattern::regex;

static LAST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)(?:^|[ ,])((?:[.$]|pc ?)?#?([+-]?) ?(0x[0-9a-f]+|[0-9]+))$"));

/// How ndisasm writes an address that is relative to the next instruction.
static RELATIVE: LazyLock<Regex> = LazyLock::new(|| regex(r"\brel ((?:\w\w:)?)0x([0-9a-f]+)\]"));

/// What the tool adds to the reference's number for a branch: a constant, and a multiple of the instruction's length.
type Offset = (i64, i64);

#[derive(Clone, Copy, Default)]
pub struct Targets {
    family: Family,
    offset: Option<Offset>,
}

pub enum Target {
    /// There is no such operand.
    None,
    /// The tool's text, with the reference's way to write the same target.
    Same(String),
    Other,
    /// The tool's targets follow no rule.
    Unknown,
}

/// The text before the last operand, that operand, and its value.
pub fn split(text: &str) -> Option<(&str, &str, u64)> {
    let found = LAST.captures(text)?;
    let value = numbers::parse(&format!("{}{}", &found[2], found[3].to_lowercase()))?;
    let (before, operand) = text.split_at(found.get(1)?.start());
    Some((before, operand, value))
}

fn reach(family: Family, text: &str) -> Option<Reach> {
    let last = text.ends_with(|c: char| c.is_ascii_hexdigit()).then_some(text)?;
    let reach = if family == Family::Other {
        Some(branches::reach_of_symbol(family, last))
    } else {
        branches::reach(family, last)
    };
    reach.filter(|&reach| reach != Reach::Absolute)
}

impl Targets {
    /// Takes the reference's text, the tool's and the length of some instructions. Each mnemonic has one vote, so
    /// that a fault in a common branch is not taken for the rule.
    pub fn learn<'a>(family: Family, pairs: impl Iterator<Item = (&'a str, &'a str, usize)>) -> Self {
        let mut by_opcode: BTreeMap<String, (usize, BTreeMap<Offset, usize>)> = BTreeMap::new();
        for (right, given, length) in pairs.filter(|own| reach(family, own.0).is_some_and(|own| own != Reach::Page)) {
            let Some(((.., right_value), (.., value))) = split(right).zip(split(given)) else { continue };
            let (seen, offsets) = by_opcode.entry(opcode(right)).or_default();
            *seen += 1;
            for lengths in [0, 1, -1] {
                let rest = i64::from(value.wrapping_sub(right_value) as i32) - lengths * length as i64;
                *offsets.entry((rest, lengths)).or_default() += 1;
            }
        }
        let mut votes: BTreeMap<Offset, BTreeSet<&String>> = BTreeMap::new();
        for (opcode, (seen, offsets)) in &by_opcode {
            let usual = offsets.iter().filter(|(_, times)| 2 * **times > *seen);
            usual.for_each(|(offset, _)| _ = votes.entry(*offset).or_default().insert(opcode));
        }
        // In an unknown instruction set, some of the voters are no branches.
        let is_moved = |offset: Offset, voters: usize| family == Family::Other && offset != (0, 0) && voters > 1;
        let best = votes
            .iter()
            .max_by_key(|(own, voters)| (is_moved(**own, voters.len()), voters.len(), own.0 == 0, own.1 == 0));
        let best = best.filter(|(own, voters)| 2 * voters.len() > by_opcode.len() || is_moved(**own, voters.len()));
        Self { family, offset: best.map(|(offset, _)| *offset) }
    }

    pub fn compare(&self, right: &str, given: &str, length: usize) -> Target {
        if self.family == Family::X86 && given.contains("rel ") {
            let distance = |own: &regex::Captures| {
                u64::from_str_radix(&own[2], 16).unwrap_or_default().wrapping_sub(length as u64) as i32
            };
            return Target::Same(
                RELATIVE.replace(given, |own: &regex::Captures| format!("{}rip{:+}]", &own[1], distance(own))).into(),
            );
        }
        let is_upper = self.family == Family::Riscv && ["lui", "auipc", "c.lui"].contains(&parts(right).opcode);
        let reach = reach(self.family, right);
        if reach.is_none() && !is_upper {
            return Target::None;
        }
        let Some(((_, operand, right_value), (before, _, value))) = split(right).zip(split(given)) else {
            return Target::None;
        };
        let same = || Target::Same(format!("{before}{operand}"));
        let narrow = if matches!(self.family, Family::X86 | Family::Other | Family::Avr) { 16 } else { 32 };
        let equal =
            |a: u64, b: u64| a == b || [narrow, 32].iter().any(|&bits| a >> bits == 0 && a == b & ((1 << bits) - 1));
        let equal = |a, b| equal(a, b) || equal(b, a);
        if is_upper {
            let shifted = |a: u64, b: u64| (a << 12) as u32 == b as u32;
            let is_same =
                shifted(right_value, value) || shifted(value, right_value) || shifted(value, right_value << 12);
            return if is_same { same() } else { Target::None };
        }
        let Some((constant, lengths)) = self.offset else {
            return if value == right_value { same() } else { Target::Unknown };
        };
        let offset = if reach == Some(Reach::Page) { constant & !0xfff } else { constant + lengths * length as i64 };
        if equal(value, right_value.wrapping_add_signed(offset)) || value == right_value {
            same()
        } else {
            Target::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_held_to_the_rule_that_most_branches_follow() {
        let pairs =
            [("jmp 5", "jmp 0x1007", 2), ("je -9", "jz 0xffd", 6), ("jb 1", "jc 0x1004", 2), ("jb 2", "jc 0x1005", 2)];
        let targets = Targets::learn(Family::X86, pairs.into_iter());
        let verdicts = pairs.map(|(right, given, length)| match targets.compare(right, given, length) {
            Target::Same(text) => text,
            other => matches!(other, Target::Other).to_string(),
        });
        assert_eq!(verdicts, ["jmp 5", "jz -9", "true", "true"]);
        let drifting = [("b #4", "b 0x10", 4), ("b #4", "b 0x20", 4), ("bl #8", "bl 0x38", 4), ("bl #8", "bl 0x48", 4)];
        let targets = Targets::learn(Family::Aarch64, drifting.into_iter());
        assert!(matches!(targets.compare("b #4", "b 0x10", 4), Target::Unknown));
    }
}
