//! Giving each row of a batch the answer that it would have alone, wherever it stands.

use std::sync::LazyLock;

use regex::Regex;

use super::driver;
use crate::base::pattern::regex;
use crate::base::row::Row;

/// How far a batch is moved to see which answers move with it.
pub const SHIFT: u64 = 0x1000;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"\b0x([0-9a-f]+)\b"));

/// Rows laid out with padding between them, and where each starts. After a row that doesn't decode,
/// the padding brings a disassembler back into step.
pub fn lay_out(rows: &[&Row], padding: u8) -> (Vec<u8>, Vec<u64>) {
    let (mut image, mut starts) = (Vec::new(), Vec::new());
    for row in rows {
        starts.push(image.len() as u64);
        image.extend(driver::bytes_of(row));
        image.resize((image.len() + 16).next_multiple_of(16), padding);
    }
    (image, starts)
}

/// Rewrites the numbers that differ between two decodings of one instruction, the second made
/// [`SHIFT`] further on: as they would be at address 0, or as `.+0x10` if `relative`.
pub fn rebase(text: &str, shifted: &str, start: u64, relative: bool) -> String {
    let mut others = NUMBER.find_iter(shifted);
    let replace = |found: &regex::Captures| {
        let moved = others.next().is_some_and(|other| other.as_str() != &found[0]);
        match u64::from_str_radix(&found[1], 16).map(|target| target.wrapping_sub(start)) {
            Ok(distance) if moved && relative => {
                format!(".{}{:#x}", if (distance as i64) < 0 { '-' } else { '+' }, (distance as i64).unsigned_abs())
            }
            Ok(distance) if moved => format!("{distance:#x}"),
            _ => found[0].to_owned(),
        }
    };
    NUMBER.replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_numbers_that_move_are_rebased() {
        assert_eq!(super::rebase("cbz 0x5, 0x48", "cbz 0x5, 0x1048", 0x40, false), "cbz 0x5, 0x8");
        assert_eq!(super::rebase("jmp 0x3e", "jmp 0x103e", 0x40, true), "jmp .-0x2");
    }
}
