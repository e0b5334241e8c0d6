//! One instruction of a corpus, and what can be wrong with its line.

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::agrees;
use opwatch_model::isa::value::Assignment;

use super::numbers;

/// One instruction of a corpus.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub line: u32,
    pub asm: String,
    pub bytes: Option<Encoding>,
    pub variant: String,
    /// The opcode, if the corpus names it.
    pub opcode: String,
    /// The relocations that go with the bytes, if the corpus gives them.
    pub relocations: String,
    /// Where the instruction stands.
    pub address: u64,
    /// The address is part of the case. Any other row is asked as if it stood at 0.
    pub placed: bool,
    /// Its text was printed in a listing, and not written for an assembler.
    pub listed: bool,
    /// Its text is compared as Capstone's tests do, with numbers of this many bits.
    pub numbers: Option<u32>,
    /// Its text may name registers by their role or by their number.
    pub any_register_names: bool,
    /// Why the row can't be put to any tool.
    pub unsupported: Option<&'static str>,
    /// Its bytes hold NVIDIA's scheduling bits, which its text doesn't show.
    pub scheduled: bool,
    /// Maxwell's operand reuse bits, which stand in a control word apart from the instruction.
    pub reuse: u8,
    /// Text that a rejection must hold.
    pub error: String,
    /// The row is to be rejected, whatever the suite's kind.
    pub reject: bool,
    pub inputs: Vec<Assignment>,
    pub outputs: Vec<Assignment>,
}

/// The scheduling bits of a 128-bit NVIDIA instruction: the stall count, the yield flag and the barriers.
const SCHEDULING: u128 = ((1 << 17) - 1) << 105;

impl Row {
    /// A row that gives bytes alone.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self { bytes: Some(Encoding::from_bytes(bytes.to_vec())), ..Self::default() }
    }

    /// The address at which a tool is to take the row.
    pub fn origin(&self) -> u64 {
        if self.placed { self.address } else { 0 }
    }

    /// Whether a decoder's answer is the row's text.
    pub fn is_text(&self, answer: &str) -> bool {
        agrees(&self.asm, answer) || self.numbers.is_some_and(|bits| numbers::agree(&self.asm, answer, bits))
    }

    /// Some bytes with the row's own value in the bits that its text doesn't show.
    pub fn with_unshown_bits(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let [own, other] =
            [&self.bytes.as_ref().filter(|_| self.scheduled)?.bytes[..], bytes].map(<[u8; 16]>::try_from);
        let [own, other] = [own.ok()?, other.ok()?].map(u128::from_be_bytes);
        Some((own & SCHEDULING | other & !SCHEDULING).to_be_bytes().to_vec())
    }
}

/// What is wrong with a file, and on which line.
#[derive(Debug, PartialEq)]
pub struct LineError(pub u32, pub String);

/// The longest line of a table or a listing.
const LINE_BYTES: usize = 1 << 20;

pub fn check_lines(text: &str) -> Result<(), LineError> {
    let long = text.lines().zip(1..).find(|(line, _)| line.len() > LINE_BYTES);
    long.map_or(Ok(()), |(_, at)| Err(LineError(at, format!("the line is over the limit of {} MiB", LINE_BYTES >> 20))))
}
