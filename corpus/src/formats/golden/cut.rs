//! Cutting a file's bytes into the parts that its lines gave, knowing roughly what each gives.

use std::ops::Range;

/// What a stretch of a source is thought to give.
#[derive(Clone, Copy, Debug)]
pub enum Piece<'a> {
    Instruction(&'a [u8]),
    /// An instruction of which nothing is known.
    Unknown,
    /// Data or padding.
    Other(&'a [u8]),
}

/// The cost of one instruction that differs. The other costs only break ties, or say that data differs more easily.
const DIFFERS: usize = 32;

/// The longest instruction, and the most by which a piece is taken to be off.
const SLACK: usize = 16;

/// So many ways to cut are followed at once, and none that costs this much more than the best.
const WAYS: usize = 2000;
const WORSE: usize = 4 * DIFFERS;

/// Only from so many of the best is every length of the next piece tried.
const BEST_WAYS: usize = 24;

/// A way to cut up to some piece: where that ends, the cost so far, and the way before it.
#[derive(Clone, Copy, Default)]
struct Way {
    end: usize,
    cost: usize,
    before: usize,
}

/// A byte that stands before an x86 opcode. If one is lacking between two instructions, it belongs to the second.
fn is_prefix(byte: &u8) -> bool {
    matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0x9b | 0xf0 | 0xf2 | 0xf3)
}

impl Piece<'_> {
    fn lengths(self, all: bool) -> impl Iterator<Item = usize> {
        let slack = if all { SLACK } else { 0 };
        match self {
            Self::Instruction(own) | Self::Other(own) => {
                (own.len().saturating_sub(slack)..=own.len() + slack).step_by(1)
            }
            // Ways that lie side by side reach every end between them with the shortest and the longest alone.
            Self::Unknown => (0..=SLACK).step_by(if all { 1 } else { SLACK }),
        }
    }

    /// How unlikely it is to have these bytes.
    fn cost(self, bytes: &[u8]) -> usize {
        match self {
            Self::Instruction(own) | Self::Other(own) if own == bytes => 0,
            Self::Instruction(own) => {
                let shared = |a: &mut dyn Iterator<Item = (&u8, &u8)>| a.take_while(|(a, b)| a == b).count();
                let (start, end) =
                    (shared(&mut own.iter().zip(bytes)), shared(&mut own.iter().rev().zip(bytes.iter().rev())));
                let lacks_prefix = bytes.strip_suffix(own).is_some_and(|lead| lead.iter().all(is_prefix));
                let likeness = 2 * usize::from(start > 0) + usize::from(end > 0) + 2 * usize::from(lacks_prefix);
                DIFFERS + 2 * own.len().abs_diff(bytes.len()).min(4) - likeness
            }
            Self::Other(own) => DIFFERS / 2 + own.len().abs_diff(bytes.len()).min(4),
            Self::Unknown => 0,
        }
    }
}

/// The likeliest place of each piece in `whole`. What follows the last piece should be `tail`.
pub fn cut(pieces: &[Piece], tail: &[u8], whole: &[u8]) -> Vec<Range<usize>> {
    // For each piece, the ways that are followed, the best first.
    let mut layers = vec![vec![Way::default()]];
    for piece in pieces {
        let mut next = Vec::new();
        for (before, way) in layers[layers.len() - 1].iter().enumerate() {
            let ends = piece.lengths(before < BEST_WAYS).map(|length| whole.len().min(way.end + length));
            next.extend(ends.map(|end| Way { end, cost: way.cost + piece.cost(&whole[way.end..end]), before }));
        }
        next.sort_unstable_by_key(|way| (way.end, way.cost, way.before));
        next.dedup_by_key(|way| way.end);
        next.sort_by_key(|way| way.cost);
        next.truncate(next.partition_point(|way| way.cost <= next[0].cost + WORSE).min(WAYS));
        next.shrink_to_fit();
        layers.push(next);
    }
    let in_all = |way: &&Way| way.cost + if whole[way.end..] == *tail { 0 } else { 2 * DIFFERS };
    let mut way = layers.pop().and_then(|last| last.iter().min_by_key(in_all).copied()).unwrap_or_default();
    let back = |layer: &Vec<Way>| {
        let end = way.end;
        way = layer[way.before];
        way.end..end
    };
    let mut places: Vec<Range<usize>> = layers.iter().rev().map(back).collect();
    places.reverse();
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instruction_of_another_size_leaves_the_others_in_their_places() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let right: Vec<Vec<u8>> = (0..rng.u8(1..30))
                .map(|at| (0..rng.u8(1..6)).map(|byte| 0x80 + at * 4 % 128 + byte / 2).collect())
                .collect();
            let wrong = |own: &Vec<u8>| match rng.u8(..12) {
                0 => None,
                1 => Some([&[0x66], &own[..]].concat()),
                2 => Some(vec![1; rng.usize(1..9)]),
                _ => Some(own.clone()),
            };
            let given: Vec<Option<Vec<u8>>> = right.iter().map(wrong).collect();
            let pieces: Vec<Piece> =
                given.iter().map(|own| own.as_deref().map_or(Piece::Unknown, Piece::Instruction)).collect();
            let whole = right.concat();
            let agree = cut(&pieces, &[], &whole)
                .into_iter()
                .zip(&given)
                .map(|(place, own)| own.as_deref() == Some(&whole[place]));
            assert!(
                agree.eq(right.iter().zip(&given).map(|(right, own)| Some(right) == own.as_ref())),
                "{right:x?} {given:x?}"
            );
        }
    }

    #[test]
    fn the_place_is_found_again_after_many_unknown_pieces() {
        let whole: Vec<u8> = (0..100u8).flat_map(|at| [0xc5, at, 1, 2, 3]).chain([7, 7, 8, 9]).collect();
        let pieces = [&[Piece::Unknown; 100][..], &[Piece::Instruction(&[6, 7]), Piece::Instruction(&[8, 9])]].concat();
        assert_eq!(cut(&pieces, &[], &whole)[100..], [500..502, 502..504]);
    }

    #[test]
    fn a_lost_prefix_belongs_to_the_instruction_after_it_and_any_other_byte_to_the_one_before() {
        let pieces = [Piece::Instruction(&[1, 2]), Piece::Instruction(&[3, 4])];
        assert_eq!(cut(&pieces, &[], &[1, 2, 0x66, 3, 4]), [0..2, 2..5]);
        assert_eq!(cut(&pieces, &[], &[1, 2, 0, 3, 4]), [0..3, 3..5]);
    }
}
