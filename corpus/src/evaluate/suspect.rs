//! Finding a test that was committed with the wrong answer.
//!
//! A decode case whose text assembles to other bytes is not wrong for that alone: many opcodes have
//! bits that the assembler always sets its own way. It is suspect when the round trip changes bits
//! that its opcode's other cases keep.

use std::collections::HashMap;

use opwatch_model::Outcome;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::opcode;

use super::tool::Tool;
use crate::base::row::Row;
use crate::tool::driver::{Answer, Direction};

/// A bit is kept by an opcode when at least this many of its cases keep it for each that changes it.
const MAJORITY: usize = 3;

/// For the round trips (bytes, and those bytes again) of one opcode and length: the bits that each
/// changes and that the others keep.
fn odd_bits(trips: &[(&[u8], &[u8])]) -> Vec<Vec<u8>> {
    let mut distinct = trips.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let mut kept = vec![0u8; trips[0].0.len()];
    for (byte, bit) in (0..kept.len()).flat_map(|byte| (0..8).map(move |bit| (byte, 1u8 << bit))) {
        let changing = distinct.iter().filter(|(before, after)| (before[byte] ^ after[byte]) & bit != 0).count();
        if changing > 0 && distinct.len() - changing >= MAJORITY * changing {
            kept[byte] |= bit;
        }
    }
    trips
        .iter()
        .map(|(before, after)| (0..kept.len()).map(|byte| (before[byte] ^ after[byte]) & kept[byte]).collect())
        .collect()
}

/// Whether one text's round trip gives `bytes` back and the other's does not, or else loses only
/// some of the bits that the other loses. Those that both lose may be the assembler's own choice.
pub fn truer(one: &[u8], other: &[u8], bytes: &[u8]) -> bool {
    let keeps = |at: usize| (one[at] ^ bytes[at]) & !(other[at] ^ bytes[at]) == 0;
    let comparable = one.len() == bytes.len() && other.len() == bytes.len();
    one != other && !bytes.is_empty() && (one == bytes || comparable && (0..bytes.len()).all(keeps))
}

/// Takes passing decode cases: their bytes, their text and their outcome.
pub fn flag(tool: Tool, mut cases: Vec<(Vec<u8>, String, &mut Outcome)>) {
    let rows: Vec<Row> = cases.iter().map(|(_, text, _)| Row { asm: text.clone(), ..Row::default() }).collect();
    let answers = tool.consult(Direction::Encode, &rows).unwrap_or_default();
    let mut groups: HashMap<_, Vec<(usize, &[u8])>> = HashMap::new();
    for (at, answer) in answers.iter().enumerate() {
        if let Answer::Bytes(again) = answer
            && again.len() == cases[at].0.len()
        {
            groups.entry((opcode(&cases[at].1), again.len())).or_default().push((at, again));
        }
    }
    for group in groups.into_values() {
        let odd = odd_bits(&group.iter().map(|&(at, again)| (&cases[at].0[..], again)).collect::<Vec<_>>());
        for ((at, again), bits) in group.into_iter().zip(odd).filter(|(_, bits)| bits.iter().any(|&byte| byte != 0)) {
            let (outcome, bits) = (&mut *cases[at].2, Encoding::from_bytes(bits).describe_bits());
            outcome.suspect = true;
            outcome.note = format!(
                "this text assembles to {}, changing {bits}, which the opcode's other cases keep",
                hex::encode(again)
            );
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_text_is_truer_only_if_it_wins_bits_back_and_loses_none() {
        let truer = |one: &[u8]| super::truer(one, &[0x40, 0x80], &[0, 0xf2]);
        assert!(truer(&[0, 0xf2]) && truer(&[0x40, 0xf2]));
        assert!(!truer(&[0x40, 0x80]) && !truer(&[0x41, 0xf2]) && !truer(&[0, 0xf2, 0]));
    }

    #[test]
    fn a_bit_that_most_cases_change_is_no_sign() {
        let trips: [(&[u8], &[u8]); 5] = [
            (&[0, 1], &[64, 1]),
            (&[0, 2], &[64, 2]),
            (&[0, 3], &[64, 3]),
            (&[64, 4], &[64, 4]),
            (&[0, 0xf2], &[64, 0x80]),
        ];
        assert_eq!(super::odd_bits(&trips), [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0x72]]);
    }
}
