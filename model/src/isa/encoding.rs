//! Machine code written as hex, and the bits in which two encodings differ.

use std::fmt;

use super::instruction::split_extras;
use super::target::{Family, Isa};

/// An instruction's bytes, in the order in which they were written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub bytes: Vec<u8>,
    /// Written as one number (`0xda10…`), so that its last byte holds bit 0. Otherwise the first
    /// byte does.
    pub word: bool,
}

impl Encoding {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { bytes, word: false }
    }

    /// Reads `d0e0`, `D0 E0`, `0xd0,0xe0`, `[0xd0, 0xe0]`, `\xd0\xe0` or the word `0xd0e0`, in the order written.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_for(text, Isa::default())
    }

    /// The same, with words such as `0xd2800020` put in the order in which the target stores them.
    pub fn parse_for(text: &str, isa: Isa) -> Option<Self> {
        let groups = text.split([' ', '\t', ',', '[', ']', '\\', ':']).filter(|group| !group.is_empty());
        let (mut bytes, mut count, mut prefixed) = (Vec::with_capacity(text.len() / 2), 0, false);
        for group in groups.clone() {
            let digits = ["0x", "0X", "x"].iter().find_map(|prefix| group.strip_prefix(prefix));
            (count, prefixed) = (count + 1, digits.is_some());
            let start = bytes.len();
            for digits in digits.unwrap_or(group).split('_') {
                match digits {
                    "" => return None,
                    digit if prefixed && digit.len() == 1 => bytes.push(u8::from_str_radix(digit, 16).ok()?),
                    digits => bytes.extend(hex::decode(digits).ok()?),
                }
            }
            // These two print their words with no `0x`, and several to an instruction.
            let is_part = matches!((isa.family, group.len()), (Family::Thumb, 4) | (Family::Amdgpu, 8));
            if prefixed || is_part && groups.clone().count() > 1 {
                isa.store(&mut bytes[start..]);
            }
        }
        let word = count == 1 && prefixed && bytes.len() > 1 && !isa.reverses_words();
        (!bytes.is_empty()).then_some(Self { bytes, word })
    }

    /// Reads the encoding that starts an outcome's text, as [`Display`](fmt::Display) wrote it.
    pub fn leading(text: &str) -> Option<Self> {
        let text = split_extras(text).0;
        let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
        let hex = first.strip_prefix("0x").unwrap_or(first);
        let plain = hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        Self::parse(first).filter(|_| plain && (rest.is_empty() || rest.starts_with('(')))
    }

    /// The digits alone.
    pub fn hex(&self) -> String {
        hex::encode(&self.bytes)
    }

    /// A word as one number, and bytes apart, so that a mask of bytes is not misread as a number.
    pub fn spaced(&self) -> String {
        if self.word {
            self.to_string()
        } else {
            self.bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
        }
    }

    /// These bytes with the prefixes, separators, letter case and order of an encoding that somebody wrote.
    pub fn written_like(&self, model: &str, isa: Isa) -> String {
        let same = |text: &String| {
            Self::parse_for(text, isa)
                .is_some_and(|read| read.bytes == self.bytes && (read.word == self.word || read.bytes.len() == 1))
        };
        let orders = std::iter::once(self.bytes.clone()).chain(reorderings(&self.bytes));
        orders
            .filter_map(|bytes| Self::from_bytes(bytes).spelt_like(model))
            .find(same)
            .unwrap_or_else(|| self.to_string())
    }

    fn spelt_like(&self, model: &str) -> Option<String> {
        let (mut digits, mut rest, mut gaps) = (String::new(), model, vec![String::new()]);
        while let Some(next) = rest.chars().next() {
            let prefixed = gaps.last().is_some_and(|gap| !gap.is_empty()) || digits.is_empty();
            let length =
                if prefixed && (rest.starts_with("0x") || rest.starts_with("0X")) { 2 } else { next.len_utf8() };
            if length == 1 && next.is_ascii_hexdigit() {
                digits.push(next);
                gaps.push(String::new());
            } else if let Some(gap) = gaps.last_mut() {
                gap.push_str(&rest[..length]);
            }
            rest = &rest[length..];
        }
        let upper = digits.contains(|digit: char| digit.is_ascii_uppercase());
        let new = if upper { self.hex().to_uppercase() } else { self.hex() };
        // What stood before each digit stays. Further bytes are set apart as the last one was.
        let gap = |at: usize| match at {
            _ if at < digits.len() => &gaps[at],
            _ if at.is_multiple_of(2) && digits.len() > 2 => &gaps[digits.len() - 2],
            _ => "",
        };
        let mut text: String = new.chars().enumerate().map(|(at, digit)| format!("{}{digit}", gap(at))).collect();
        text += &gaps[digits.len()];
        digits.len().is_multiple_of(2).then_some(text)
    }

    /// The number of the lowest bit of the byte at `index`.
    pub fn first_bit(&self, index: usize) -> usize {
        8 * if self.word { self.bytes.len() - 1 - index } else { index }
    }

    /// The bits that differ, or `None` when the lengths do.
    pub fn xor(&self, other: &Self) -> Option<Self> {
        let bytes = self.bytes.iter().zip(&other.bytes).map(|(a, b)| a ^ b).collect();
        (self.bytes.len() == other.bytes.len()).then_some(Self { bytes, word: self.word })
    }

    /// The numbers of the set bits, rising.
    pub fn set_bits(&self) -> Vec<usize> {
        let of_byte = |(index, byte): (usize, &u8)| {
            let (byte, first) = (*byte, self.first_bit(index));
            (0..8).filter(move |bit| byte >> bit & 1 == 1).map(move |bit| first + bit)
        };
        let mut bits: Vec<usize> = self.bytes.iter().enumerate().flat_map(of_byte).collect();
        bits.sort_unstable();
        bits
    }

    /// The set bits in words: `bit 52`, or `bits 3, 8 to 11`.
    pub fn describe_bits(&self) -> String {
        describe_bits(&self.set_bits())
    }

    pub fn get(&self, bit: usize) -> bool {
        self.bytes[self.first_bit(bit / 8) / 8] >> (bit % 8) & 1 == 1
    }

    /// Sets or clears the bit with this number.
    pub fn set(&mut self, bit: usize, on: bool) {
        let index = self.first_bit(bit / 8) / 8;
        self.bytes[index] = self.bytes[index] & !(1 << (bit % 8)) | u8::from(on) << (bit % 8);
    }

    /// The same encoding with some bits inverted.
    pub fn flipped(&self, bits: &[usize]) -> Self {
        let mut flipped = self.clone();
        bits.iter().for_each(|bit| flipped.bytes[self.first_bit(bit / 8) / 8] ^= 1 << (bit % 8));
        flipped
    }
}

/// Rising bit numbers in words.
pub fn describe_bits(bits: &[usize]) -> String {
    let runs = bits.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    });
    format!("bit{} {}", if bits.len() == 1 { "" } else { "s" }, runs.collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.word { "0x" } else { "" }, self.hex())
    }
}

/// The encodings in two texts: the whole of each, or the `[0x01,0x02]` that LLVM prints in them.
pub fn both(expected: &str, observed: &str) -> Option<(Encoding, Encoding)> {
    let listed = |text: &str| Encoding::parse(text[text.rfind("[0x")?..].split_once(']')?.0).filter(|list| !list.word);
    Encoding::leading(expected)
        .zip(Encoding::leading(observed))
        .or_else(|| listed(expected).zip(listed(observed)).filter(|_| observed.contains("encoding")))
}

/// What some bytes become when their words, of any usual size, are read in the other order.
pub fn reorderings(bytes: &[u8]) -> Vec<Vec<u8>> {
    let units = [bytes.len(), 4, 2].into_iter().filter(|&unit| unit > 1 && bytes.len().is_multiple_of(unit));
    let mut all: Vec<Vec<u8>> =
        units.map(|unit| bytes.chunks(unit).flat_map(|word| word.iter().rev().copied()).collect()).collect();
    all.extend((bytes.len() == 4).then(|| [&bytes[2..], &bytes[..2]].concat()));
    all.retain(|other| other != bytes);
    all.dedup();
    all
}

/// The mask of differing bits, when both texts hold encodings of one length that differ by more than byte order.
pub fn wrong_bits(expected: &str, observed: &str) -> Option<Encoding> {
    let (expected, observed) = both(expected, observed).filter(|(a, b)| !reorderings(&a.bytes).contains(&b.bytes))?;
    expected.xor(&observed).filter(|mask| mask.bytes.iter().any(|&byte| byte != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_bytes_are_written_as_the_old_ones_were() {
        for (old, new, written) in [
            ("0102", "aabbcc", "aabbcc"),
            ("0A 0B", "aabbcc", "AA BB CC"),
            ("[0x01, 0x02]", "aa", "[0xaa]"),
            ("0x01,0x02", "aabbcc", "0xaa,0xbb,0xcc"),
            (r"\x01\x02", "aabb", r"\xaa\xbb"),
            ("0102_0304", "aabbccdd", "aabb_ccdd"),
            ("0x0102", "0xaabb", "0xaabb"),
            // These would be read as a word, or as other bytes.
            ("0x01", "aabb", "aabb"),
            ("0x1,0x2", "aabb", "aabb"),
        ] {
            assert_eq!(Encoding::parse(new).unwrap().written_like(old, Isa::default()), written, "{old}");
        }
    }

    #[test]
    fn words_are_read_and_written_in_the_targets_order() {
        for (variant, text, bytes) in [
            ("aarch64", "0xd2800020", "200080d2"),
            ("aarch64", "0xd280_0020 0xd65f03c0", "200080d2c0035fd6"),
            ("aarch64", "d2800020", "d2800020"),
            ("aarch64", "0x20,0x00,0x80,0xd2", "200080d2"),
            ("thumb", "0xeb010002", "01eb0200"),
            ("thumb", "eb01 0002", "01eb0200"),
            ("amdgcn", "D5030001 00020702", "010003d502070200"),
            ("riscv64", "0x0505001f", "1f000505"),
            ("ppc64le", "0x0600000038600001", "0000000601006038"),
            ("mips", "0x00430821", "00430821"),
            ("x86_64", "0x4801d8", "4801d8"),
        ] {
            let (isa, read) = (Isa::of(variant), Encoding::parse_for(text, Isa::of(variant)).unwrap());
            assert_eq!((&*read.hex(), &*read.written_like(text, isa)), (bytes, text));
        }
        assert_eq!(wrong_bits("d2800020", "200080d2"), None);
    }

    #[test]
    fn usual_spellings_give_the_same_bytes() {
        for text in ["d00e", "D0 0E", "0xd0,0xe", "[0xd0, 0x0e]", "\\xd0\\x0e", "0xD00E"] {
            assert_eq!(Encoding::parse(text).unwrap().bytes, [0xd0, 0x0e], "{text}");
        }
        for text in ["", "d0e", "zz", "0x", "1.5E+10"] {
            assert_eq!(Encoding::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_word_is_numbered_from_its_end_and_bytes_from_their_start() {
        let word = wrong_bits("0xda100560aff7001c", "0xda000560aff7001c").unwrap();
        assert_eq!((word.to_string(), word.describe_bits()), ("0x0010000000000000".into(), "bit 52".into()));
        assert_eq!(wrong_bits("0000", "080f").unwrap().describe_bits(), "bits 3, 8 to 11");
        assert_eq!(wrong_bits("3c04", "80f804"), None);
        assert_eq!(wrong_bits("fadd st1", "dadd st1"), None);
    }
}
