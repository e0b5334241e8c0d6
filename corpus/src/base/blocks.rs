//! Instructions that change the meaning of those after them.

use opwatch_model::isa::target::{Family, Isa};

/// How many instructions an Arm `it`, `vpt` or `vpst` governs. It is 0 for any other text.
pub fn governed_by(text: &str) -> usize {
    let mnemonic = text.split([' ', '.']).next().unwrap_or_default().to_lowercase();
    let letters = ["it", "vpt", "vpst"].iter().find_map(|start| mnemonic.strip_prefix(start));
    letters.filter(|more| more.len() < 4 && more.chars().all(|c| "te".contains(c))).map_or(0, |more| more.len() + 1)
}

/// Whether some bytes may hold such an instruction.
pub fn may_open_block(isa: Isa, bytes: &[u8]) -> bool {
    let read = if isa.big_endian == Some(true) { u16::from_be_bytes } else { u16::from_le_bytes };
    let opens = |half: u16| half & 0xff00 == 0xbf00 && half & 0xf != 0 || half & 0xef01 == 0xee01;
    isa.family == Family::Thumb && bytes.as_chunks().0.iter().any(|&half| opens(read(half)))
}
