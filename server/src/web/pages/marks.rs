//! Marking what differs between two texts.

use opwatch_model::isa::encoding::{Encoding, both, wrong_bits};
use similar::{ChangeTag, TextDiff};

pub struct Piece {
    pub text: String,
    pub differs: bool,
}

pub struct Bit {
    pub number: usize,
    pub old: u8,
    pub new: u8,
}

/// Two texts, cut into the pieces that they share and those that they don't.
pub struct Marks {
    pub old: Vec<Piece>,
    pub new: Vec<Piece>,
    /// For encodings of one length: each byte that differs, from its highest bit.
    pub bytes: Vec<Vec<Bit>>,
    /// `bit 52, mask 0x0010000000000000`.
    pub summary: Option<String>,
}

fn byte_pieces(text: &str, own: &Encoding, other: &Encoding) -> Vec<Piece> {
    let plain = |text: &str| Piece { text: text.to_owned(), differs: false };
    let mut pieces = vec![plain(if own.word { "0x" } else { "" })];
    for (index, byte) in own.bytes.iter().enumerate() {
        pieces.push(Piece { text: format!("{byte:02x}"), differs: other.bytes.get(index) != Some(byte) });
        pieces.extend((!own.word).then(|| plain(" ")));
    }
    pieces.extend(text.find(' ').map(|at| Piece { text: text[at..].to_owned(), differs: true }));
    pieces
}

fn words(text: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()).max(first.len_utf8());
        words.push(&rest[..end]);
        rest = &rest[end..];
    }
    words
}

impl Marks {
    pub fn of(old: &str, new: &str) -> Self {
        let mut marks = Self { old: Vec::new(), new: Vec::new(), bytes: Vec::new(), summary: None };
        let whole = Encoding::leading(old).zip(Encoding::leading(new));
        if let Some((before, after)) = &whole {
            (marks.old, marks.new) = (byte_pieces(old, before, after), byte_pieces(new, after, before));
        } else {
            let (before, after) = (words(old), words(new));
            let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(20)).diff_slices(&before, &after);
            for change in diff.iter_all_changes() {
                let differs = change.tag() != ChangeTag::Equal;
                for (side, absent) in [(&mut marks.old, ChangeTag::Insert), (&mut marks.new, ChangeTag::Delete)] {
                    match side.last_mut() {
                        _ if change.tag() == absent => {}
                        Some(last) if last.differs == differs => last.text += change.value(),
                        _ => side.push(Piece { text: change.value().to_owned(), differs }),
                    }
                }
            }
        }
        let shared = marks.new.iter().any(|piece| !piece.differs && piece.text.contains(char::is_alphanumeric));
        if whole.is_none() && !shared {
            marks.old.iter_mut().chain(&mut marks.new).for_each(|piece| piece.differs = false);
        }
        if let Some(((before, after), mask)) = both(old, new).zip(wrong_bits(old, new)) {
            marks.summary = Some(format!("{}, mask {}", mask.describe_bits(), mask.spaced()));
            for index in (0..mask.bytes.len()).filter(|&index| mask.bytes[index] != 0).take(16) {
                let bit = |bit: usize| Bit {
                    number: before.first_bit(index) + bit,
                    old: before.bytes[index] >> bit & 1,
                    new: after.bytes[index] >> bit & 1,
                };
                marks.bytes.push((0..8).rev().map(bit).collect());
            }
        }
        marks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(pieces: &[Piece]) -> String {
        pieces
            .iter()
            .map(|piece| if piece.differs { format!("<{}>", piece.text) } else { piece.text.clone() })
            .collect()
    }

    #[test]
    fn bytes_bits_and_words_are_marked() {
        let marks = Marks::of("0xda10aa", "0xda00aa");
        assert_eq!(marked(&marks.new), "0xda<00>aa");
        assert_eq!(
            marks.bytes[0].iter().filter(|bit| bit.old != bit.new).map(|bit| bit.number).collect::<Vec<_>>(),
            [12]
        );
        assert_eq!(marked(&Marks::of("3c04", "3c0400").new), "3c 04 <00> ");
        assert_eq!(marked(&Marks::of("shl al,1", "shl al,0x0").new), "shl al,<0x0>");
        assert_eq!(
            Marks::of("x ; encoding: [0x00,0x01]", "x ; encoding: [0x7e,0x01]").summary.unwrap(),
            "bits 1 to 6, mask 7e 00"
        );
    }
}
