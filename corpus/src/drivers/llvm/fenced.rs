//! Exploring with llvm-mc, with a known instruction after each row.

use std::borrow::Cow;

use anyhow::Result;
use opwatch_model::config::Suite;

use super::{INVALID, Llvm, statement, write_group};
use crate::base::row::Row;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of};
use crate::tool::fence::Known;

/// A Thumb `it` changes how the next four instructions print. Four of `mov r8, r8` use that up.
const THUMB_FILLER: [[u8; 2]; 4] = [[0xc0, 0x46]; 4];

/// For llvm-mc, which prints as many lines as it finds instructions.
struct FencedLlvm {
    llvm: Llvm,
    fence: Known,
}

impl Driver for FencedLlvm {
    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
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
        let (rejected, finished) = self.llvm.run(batch, &["--disassemble"], input)?;
        let output = finished.out();
        let (mut lines, fence) = (output.lines(), &self.fence.lines);
        let (mut answers, mut own) = (Vec::with_capacity(batch.rows.len()), Vec::<Cow<str>>::new());
        // Half of the lines are the fence's, and need not be tidied again and again.
        let mut fence_line = None;
        for number in (1..).step_by(filler.len() + 2).take(batch.rows.len()) {
            // A row that decodes has a line of its own, even if that reads like the fence.
            let (invalid, added) = (rejected.contains_key(&number), filler.len() + fence.len());
            own.clear();
            while own.len() < added + usize::from(!invalid) || own[own.len() - fence.len()..] != fence[..] {
                let line = lines.next().ok_or_else(|| BatchFailure::of(&finished, None))?;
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
        if lines.find_map(statement).is_some() { Err(BatchFailure::of(&finished, None)) } else { Ok(answers) }
    }
}

pub fn open(suite: &Suite, batch: Batch, bytes: &[u8]) -> Result<Option<Box<dyn Driver>>> {
    let llvm = Llvm::new(suite.command.as_deref());
    let known = Known::learn(&llvm, batch, &[&Row::of_bytes(&bytes.repeat(2))], bytes)?;
    Ok(known.map(|fence| Box::new(FencedLlvm { llvm, fence }) as _))
}
