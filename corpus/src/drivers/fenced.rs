//! Decoding bytes of which nothing is known, through a tool whose output doesn't say whose it is.
//!
//! Such bytes may print no line or several, and two of them can leave a batch's count of lines
//! right. So a known instruction, the fence, follows each row, and must come back in its place.

use std::borrow::Cow;

use anyhow::Result;
use opwatch_model::config::{DriverName, Suite};
use opwatch_model::isa::encoding::Encoding;

use super::llvm::{INVALID, Llvm, statement, write_group};
use crate::tool::driver::Answer;
use crate::tool::driver::Batch;
use crate::tool::driver::Direction;
use crate::tool::driver::Driver;
use crate::tool::driver::Trouble;
use crate::tool::driver::bytes_of;
use super::driver;
use crate::base::row::Row;
use crate::base::host::Exit;

/// A Thumb `it` changes how the next four instructions print. Four of `mov r8, r8` use that up.
const THUMB_FILLER: [[u8; 2]; 4] = [[0xc0, 0x46]; 4];

/// An instruction that always decodes to the same lines.
pub struct Known {
    bytes: Vec<u8>,
    lines: Vec<String>,
}

fn row(bytes: Vec<u8>) -> Row {
    Row { bytes: Some(Encoding::from_bytes(bytes)), ..Row::default() }
}

/// Whether the suite's driver needs a fence. The others tell rows apart by address, or by process.
pub fn needed(suite: &Suite) -> bool {
    matches!(suite.driver, Some(DriverName::LlvmMc | DriverName::Lines))
}

/// Decodes some bytes twice running, to see that they decode and leave nothing behind.
pub fn get_to_know(suite: &Suite, batch: Batch, bytes: &[u8]) -> Result<Option<Known>> {
    let rows = match suite.driver {
        Some(DriverName::LlvmMc) => vec![row(bytes.repeat(2))],
        _ => vec![row(bytes.to_vec()); 2],
    };
    let answers = match driver(suite)?.ask(Batch { rows: &rows.iter().collect::<Vec<_>>(), ..batch }) {
        Err(Trouble::Fatal(error)) => return Err(error),
        answers => answers.unwrap_or_default(),
    };
    let lines: Vec<&str> = match &answers[..] {
        [Answer::Text(twice)] => twice.split("; ").collect(),
        [Answer::Text(once), Answer::Text(again)] => vec![once, again],
        _ => return Ok(None),
    };
    let (once, again) = lines.split_at(lines.len() / 2);
    let lines = once.iter().map(|&line| line.to_owned()).collect();
    Ok((once == again).then(|| Known { bytes: bytes.to_vec(), lines }))
}

/// The suite's driver, with a fence after each row that it decodes.
pub fn fenced(suite: &Suite, fence: Known) -> Result<Box<dyn Driver>> {
    Ok(match suite.driver {
        Some(DriverName::LlvmMc) => Box::new(FencedLlvm { llvm: Llvm::new(suite.command.as_deref()), fence }),
        _ => {
            let answer = Answer::Text(fence.lines.concat());
            Box::new(FencedRows { plain: driver(suite)?, fence: row(fence.bytes), answer })
        }
    })
}

/// For a driver that gives each row one line.
struct FencedRows {
    plain: Box<dyn Driver>,
    fence: Row,
    answer: Answer,
}

impl Driver for FencedRows {
    fn can(&self, direction: Direction) -> bool {
        self.plain.can(direction)
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, Trouble> {
        if batch.direction != Direction::Decode || batch.rows.len() <= 1 {
            return self.plain.ask(batch);
        }
        let rows: Vec<&Row> = batch.rows.iter().flat_map(|&row| [row, &self.fence]).collect();
        let answers = self.plain.ask(Batch { rows: &rows, ..batch })?;
        if answers.iter().skip(1).step_by(2).any(|answer| *answer != self.answer) {
            return Err(Trouble::Batch { verdict: Answer::Nonsense(String::new()), hint: None, exit: Exit::Code(0) });
        }
        Ok(answers.into_iter().step_by(2).collect())
    }
}

/// For llvm-mc, which prints as many lines as it finds instructions.
struct FencedLlvm {
    llvm: Llvm,
    fence: Known,
}

impl Driver for FencedLlvm {
    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, Trouble> {
        if batch.direction != Direction::Decode || batch.rows.len() <= 1 {
            return self.llvm.ask(batch);
        }
        let filler = if batch.variant.starts_with("thumb") { &THUMB_FILLER[..] } else { &[] };
        let (mut input, mut after) = (String::new(), String::new());
        filler.iter().for_each(|bytes| write_group(&mut after, bytes));
        write_group(&mut after, &self.fence.bytes);
        for row in batch.rows {
            write_group(&mut input, bytes_of(row));
            input += &after;
        }
        let (output, rejected, finished) = self.llvm.run(batch, "--disassemble", input)?;
        let (mut lines, fence) = (output.lines(), &self.fence.lines);
        let (mut answers, mut own) = (Vec::with_capacity(batch.rows.len()), Vec::<Cow<str>>::new());
        // Half of the lines are the fence's, and need not be tidied again and again.
        let mut fence_line = None;
        for number in (1..).step_by(filler.len() + 2).take(batch.rows.len()) {
            // A row that decodes has a line of its own, even if that reads like the fence.
            let (invalid, added) = (rejected.contains_key(&number), filler.len() + fence.len());
            own.clear();
            while own.len() < added + usize::from(!invalid) || own[own.len() - fence.len()..] != fence[..] {
                let line = lines.next().ok_or_else(|| Trouble::of(&finished, None))?;
                if fence_line == Some(line) {
                    own.push(Cow::Borrowed(&fence[0]));
                } else if let Some(text) = statement(line) {
                    fence_line = fence_line.or((text == fence[0]).then_some(line));
                    own.push(Cow::Owned(text));
                }
            }
            own.truncate(own.len() - added);
            answers.push(match &mut own[..] {
                _ if invalid => Answer::Rejected(INVALID.into()),
                [only] => Answer::Text(std::mem::take(only).into_owned()),
                several => Answer::Text(several.join("; ")),
            });
        }
        if lines.find_map(statement).is_some() { Err(Trouble::of(&finished, None)) } else { Ok(answers) }
    }
}
