//! Cutting a file's bytes into the parts that its lines gave, knowing roughly what each gives.

use std::collections::BTreeMap;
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
const WAYS: usize = 3000;
const WORSE: usize = 4 * DIFFERS;

/// A byte that stands before an x86 opcode. If one is lacking between two instructions, it belongs to the second.
fn is_prefix(byte: &u8) -> bool {
    matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0x9b | 0xf0 | 0xf2 | 0xf3)
}

impl Piece<'_> {
    fn lengths(self) -> std::ops::RangeInclusive<usize> {
        match self {
            Self::Instruction(own) | Self::Other(own) => own.len().saturating_sub(SLACK)..=own.len() + SLACK,
            Self::Unknown => 0..=SLACK,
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
            Self::Unknown => usize::from(bytes.is_empty()),
        }
    }
}

/// The likeliest place of each piece in `whole`. What follows the last piece should be `tail`.
pub fn cut(pieces: &[Piece], tail: &[u8], whole: &[u8]) -> Vec<Range<usize>> {
    // For each piece, the places where it may end, each with its cost so far and its start.
    let mut layers: Vec<BTreeMap<usize, (usize, usize)>> = vec![[(0, (0, 0))].into()];
    for piece in pieces {
        let mut next: BTreeMap<usize, (usize, usize)> = BTreeMap::new();
        for (&start, &(before, _)) in &layers[layers.len() - 1] {
            for end in piece.lengths().map(|length| whole.len().min(start + length)) {
                let way = (before + piece.cost(&whole[start..end]), start);
                next.entry(end).and_modify(|known| *known = way.min(*known)).or_insert(way);
            }
        }
        let mut costs: Vec<usize> = next.values().map(|way| way.0).collect();
        costs.sort_unstable();
        let most = costs.get(WAYS).map_or(usize::MAX, |&cost| cost).min(costs[0] + WORSE);
        layers.push(next.into_iter().filter(|(_, way)| way.0 <= most).take(2 * WAYS).collect());
    }
    let finish = |(&end, &(cost, _)): (&usize, &(usize, usize))| {
        (cost + if whole[end..] == *tail { 0 } else { 2 * DIFFERS }, end)
    };
    let mut end = layers[pieces.len()].iter().map(finish).min().map_or(0, |(_, end)| end);
    let back = |layer: &BTreeMap<usize, (usize, usize)>| {
        let own = layer[&end].1..end;
        end = own.start;
        own
    };
    let mut places: Vec<Range<usize>> = layers[1..].iter().rev().map(back).collect();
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
    fn a_lost_prefix_belongs_to_the_instruction_after_it_and_any_other_byte_to_the_one_before() {
        let pieces = [Piece::Instruction(&[1, 2]), Piece::Instruction(&[3, 4])];
        assert_eq!(cut(&pieces, &[], &[1, 2, 0x66, 3, 4]), [0..2, 2..5]);
        assert_eq!(cut(&pieces, &[], &[1, 2, 0, 3, 4]), [0..3, 3..5]);
    }
}
