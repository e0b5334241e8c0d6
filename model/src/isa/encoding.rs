//! Machine code written as hex, and the bits in which two encodings differ.

use std::fmt;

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

    /// Reads `d0e0`, `D0 E0`, `0xd0,0xe0`, `[0xd0, 0xe0]`, `\xd0\xe0` or the word `0xd0e0`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = Vec::with_capacity(text.len() / 2);
        let (mut groups, mut prefixed) = (0, false);
        for group in text.split([' ', '\t', ',', '[', ']', '\\', ':', '_']).filter(|group| !group.is_empty()) {
            let digits = ["0x", "0X", "x"].iter().find_map(|prefix| group.strip_prefix(prefix));
            prefixed = digits.is_some();
            groups += 1;
            match digits.unwrap_or(group) {
                "" => return None,
                digit if prefixed && digit.len() == 1 => bytes.push(u8::from_str_radix(digit, 16).ok()?),
                digits => bytes.extend(hex::decode(digits).ok()?),
            }
        }
        let word = groups == 1 && prefixed && bytes.len() > 1;
        (!bytes.is_empty()).then_some(Self { bytes, word })
    }

    /// Reads the encoding that starts an outcome's text, as [`Display`](fmt::Display) wrote it.
    pub fn leading(text: &str) -> Option<Self> {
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

    /// These bytes with the prefixes, separators and letter case of an encoding that somebody wrote.
    pub fn written_like(&self, model: &str) -> String {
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
        let same = Self::parse(&text)
            .is_some_and(|read| read.bytes == self.bytes && (read.word == self.word || read.bytes.len() == 1));
        if same && digits.len().is_multiple_of(2) { text } else { self.to_string() }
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

/// The mask of differing bits, when both texts hold encodings of one length that differ.
pub fn wrong_bits(expected: &str, observed: &str) -> Option<Encoding> {
    let (expected, observed) = both(expected, observed)?;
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
            assert_eq!(Encoding::parse(new).unwrap().written_like(old), written, "{old}");
        }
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
