//! Giving each row of a batch the text that it would have at its own address, wherever it stands.

use std::sync::LazyLock;

use opwatch_model::isa::target::Family;
use regex::Regex;

use crate::base::branches::{self, Reach};
use crate::base::pattern::regex;
use crate::base::row::Row;

/// How far a batch is moved to see which numbers move with it.
pub const SHIFT: u64 = 0x1000;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"\b0x([0-9a-f]+)\b"));

/// Where a row was decoded.
#[derive(Clone, Copy)]
pub struct Position {
    pub family: Family,
    /// How wide an address is.
    pub bits: u32,
    /// The address of the row's first byte.
    pub start: u64,
    /// Whether a target is written as `.+0x10`.
    pub relative: bool,
}

impl Position {
    /// Rewrites the numbers that differ between two decodings of a row's instruction at `address`, the second made
    /// [`SHIFT`] further on.
    pub fn rebase(self, row: &Row, address: u64, text: &str, shifted: &str) -> String {
        let (mut others, unused) = (NUMBER.find_iter(shifted), 64 - self.bits);
        let replace = |found: &regex::Captures| {
            let moved = others.next().is_some_and(|other| other.as_str() != &found[0]);
            let Some(target) = u64::from_str_radix(&found[1], 16).ok().filter(|_| moved) else {
                return found[0].to_owned();
            };
            if self.relative && branches::reach(self.family, text) != Some(Reach::Page) {
                return branches::relative(((target.wrapping_sub(address) << unused) as i64 >> unused) as u64);
            }
            format!("{:#x}", target.wrapping_sub(self.start).wrapping_add(row.origin()) << unused >> unused)
        };
        NUMBER.replace_all(text, replace).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_that_move_are_rebased() {
        let (at, row) = (Position { family: Family::X86, bits: 16, start: 0x40, relative: false }, Row::default());
        assert_eq!(at.rebase(&row, 0x40, "cbz 0x5, 0x48", "cbz 0x5, 0x1048"), "cbz 0x5, 0x8");
        assert_eq!(at.rebase(&row, 0x40, "jmp 0x3e", "jmp 0x103e"), "jmp 0xfffe");
        assert_eq!(Position { relative: true, ..at }.rebase(&row, 0x42, "jmp 0xfffe", "jmp 0xffe"), "jmp .-0x44");
        assert_eq!(at.rebase(&Row { address: 0x100, placed: true, ..row }, 0x40, "jmp 0x3e", "jmp 0x103e"), "jmp 0xfe");
    }
}
