//! Decoding bytes of which nothing is known, through a tool whose output doesn't say whose it is.
//!
//! Such bytes may print no line or several, and two of them can leave a batch's count of lines
//! right. So a known instruction, the fence, follows each row, and must come back in its place.

use opwatch_model::config::{DriverName, Suite};
use opwatch_model::encoding::Encoding;

use super::llvm::{INVALID, Llvm, statement, write_group};
use super::{Answer, Batch, Direction, Driver, Trouble, bytes_of, driver};
use crate::formats::Row;
use crate::host::Exit;

/// A Thumb `it` changes how the next four instructions print. Four of `mov r8, r8` use that up.
const THUMB_FILLER: [[u8; 2]; 4] = [[0xc0, 0x46]; 4];

/// The suite's driver, with the first of `candidates` that can serve as its fence. `None` if it
/// needs no fence, or if none decodes.
pub fn fence(suite: &Suite, batch: Batch, candidates: &[&[u8]]) -> anyhow::Result<Option<Box<dyn Driver>>> {
    let plain = driver(suite)?;
    let row = |bytes: Vec<u8>| Row { bytes: Some(Encoding::from_bytes(bytes)), ..Row::default() };
    let decode = |rows: &[&Row]| match plain.ask(Batch { rows, ..batch }) {
        Err(Trouble::Fatal(error)) => Err(error),
        answers => Ok(answers.unwrap_or_default()),
    };
    // Each is decoded twice running, to see that it leaves nothing behind.
    for &bytes in candidates {
        match suite.driver {
            Some(DriverName::LlvmMc) => {
                let [Answer::Text(twice)] = &decode(&[&row(bytes.repeat(2))])?[..] else { continue };
                let lines: Vec<String> = twice.split("; ").map(str::to_owned).collect();
                let (first, second) = lines.split_at(lines.len() / 2);
                if first == second {
                    let llvm = Llvm::new(suite.command.as_deref());
                    return Ok(Some(Box::new(FencedLlvm { llvm, bytes: bytes.to_vec(), lines: first.to_vec() })));
                }
            }
            Some(DriverName::Lines) => {
                let fence = row(bytes.to_vec());
                if let [answer @ Answer::Text(_), again] = &decode(&[&fence, &fence])?[..]
                    && answer == again
                {
                    return Ok(Some(Box::new(FencedRows { plain: driver(suite)?, fence, answer: answer.clone() })));
                }
            }
            _ => break,
        }
    }
    Ok(None)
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
    bytes: Vec<u8>,
    lines: Vec<String>,
}

impl Driver for FencedLlvm {
    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, Trouble> {
        if batch.direction != Direction::Decode || batch.rows.len() <= 1 {
            return self.llvm.ask(batch);
        }
        let filler = if batch.variant.starts_with("thumb") { &THUMB_FILLER[..] } else { &[] };
        let (mut input, mut after) = (String::new(), String::new());
        filler.iter().for_each(|bytes| write_group(&mut after, bytes));
        write_group(&mut after, &self.bytes);
        for row in batch.rows {
            write_group(&mut input, bytes_of(row));
            input += &after;
        }
        let (output, rejected, finished) = self.llvm.run(batch, "--disassemble", input)?;
        let mut lines = output.lines().filter_map(statement);
        let mut answers = Vec::with_capacity(batch.rows.len());
        for line in (1..).step_by(filler.len() + 2).take(batch.rows.len()) {
            // A row that decodes has a line of its own, even if that reads like the fence.
            let invalid = rejected.contains_key(&line);
            let added = filler.len() + self.lines.len();
            let mut own = Vec::new();
            while own.len() < added + usize::from(!invalid) || !own.ends_with(&self.lines) {
                own.push(lines.next().ok_or_else(|| Trouble::of(&finished, None))?);
            }
            own.truncate(own.len() - added);
            answers.push(if invalid { Answer::Rejected(INVALID.into()) } else { Answer::Text(own.join("; ")) });
        }
        if lines.next().is_some() { Err(Trouble::of(&finished, None)) } else { Ok(answers) }
    }
}
