//! Lines of data that show where an instruction's bytes start and end, in the output of any assembler.

use std::ops::Range;

use anyhow::Result;

/// How assemblers spell a line of bytes.
const DIRECTIVES: [&str; 9] = ["db", ".byte", ".db", "dc.b", "defb", "fcb", "byte", "!byte", "#d8"];

/// A marker is these, and then its number in three bytes. That keeps any instruction after it aligned.
const START: [u8; 5] = [0xb7, 0x9e, 0xd3, 0xa5, 0xe9];
const BYTES: usize = 8;

#[derive(Clone, Copy)]
pub struct Markers(&'static str);

impl Markers {
    /// Finds the assembler's directive, and how many bytes it puts before the first line's. `assemble` gives the
    /// code of a source.
    pub fn learn<E>(assemble: impl Fn(&str) -> Result<Option<Vec<u8>>, E>) -> Result<Option<(Self, usize)>, E> {
        for markers in DIRECTIVES.map(Self) {
            if let [(7, before)] = &Self::find(&assemble(&markers.line(7))?.unwrap_or_default())[..] {
                return Ok(Some((markers, before.end)));
            }
        }
        Ok(None)
    }

    pub fn line(self, number: usize) -> String {
        let bytes: Vec<String> = START.iter().chain(&number.to_le_bytes()[..3]).map(u8::to_string).collect();
        format!("\t{} {}\n", self.0, bytes.join(","))
    }

    /// What follows the last of the markers that were found.
    pub fn after<'a>(code: &'a [u8], found: &[(usize, Range<usize>)]) -> &'a [u8] {
        &code[found.last().map_or(0, |(_, before)| before.end + BYTES)..]
    }

    /// Each marker's number, and the bytes between it and the one before.
    pub fn find(code: &[u8]) -> Vec<(usize, Range<usize>)> {
        let (mut found, mut start) = (Vec::new(), 0);
        for at in memchr::memmem::find_iter(code, &START) {
            if let (true, Some(&[low, middle, high])) = (at >= start, code.get(at + START.len()..at + BYTES)) {
                found.push((u32::from_le_bytes([low, middle, high, 0]) as usize, start..at));
                start = at + BYTES;
            }
        }
        found
    }
}
