//! Comparing texts whose numbers may be written in either base.

use std::sync::LazyLock;

use opwatch_model::isa::instruction::{normalise, split_extras};
use regex::{Captures, Regex};

use super::pattern::regex;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"-?0x[0-9a-fA-F]+|-[0-9]+"));

/// A number such as `16`, `0x10` or `-0x10`, wrapped to 64 bits.
pub fn parse(text: &str) -> Option<u64> {
    let digits = text.trim_start_matches(['-', '+']);
    let size = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    Some(if text.starts_with('-') { size.wrapping_neg() } else { size })
}

/// The text with its numbers in decimal, and negative ones wrapped to a width.
pub fn in_decimal(text: &str, bits: u32) -> String {
    let decimal = |found: &Captures| match parse(&found[0]) {
        Some(value) if found[0].starts_with('-') => (value & u64::MAX >> (64 - bits)).to_string(),
        Some(value) => value.to_string(),
        None => found[0].to_owned(),
    };
    NUMBER.replace_all(text, decimal).into_owned()
}

/// Whether an answer is the expected text, in any letter case and with numbers in either base.
pub fn agree(expected: &str, answer: &str, bits: u32) -> bool {
    let plain = |text: &str| in_decimal(&normalise(text), bits).to_lowercase();
    plain(expected) == plain(split_extras(answer).0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_reads_alike_in_either_base_and_sign() {
        assert_eq!(super::in_decimal("add #0x10, -1, -0x2, r1-r3", 16), "add #16, 65535, 65534, r1-r3");
        assert_eq!(super::in_decimal("0x10000000000000000", 64), "0x10000000000000000");
    }
}
