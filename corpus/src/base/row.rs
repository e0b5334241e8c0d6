//! One instruction of a corpus, and what can be wrong with its line.

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::value::Assignment;

/// One instruction of a corpus.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub line: u32,
    pub asm: String,
    pub bytes: Option<Encoding>,
    pub variant: String,
    /// Where the instruction stood, in a listing.
    pub address: u64,
    /// Maxwell's operand reuse bits, which stand in a control word apart from the instruction.
    pub reuse: u8,
    /// Text that a rejection must hold.
    pub error: String,
    /// The row is to be rejected, whatever the suite's kind.
    pub reject: bool,
    pub inputs: Vec<Assignment>,
    pub outputs: Vec<Assignment>,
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
