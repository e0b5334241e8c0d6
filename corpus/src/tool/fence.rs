//! Decoding bytes of which nothing is known, through a tool whose output doesn't say whose it is.
//!
//! Such bytes may print no line or several, and two of them can leave a batch's count of lines
//! right. So a known instruction, the fence, follows each row, and must come back in its place.

use anyhow::Result;

use super::driver::{Answer, Batch, BatchFailure, Direction, Driver};
use crate::base::host::Exit;
use crate::base::row::Row;

/// An instruction that always decodes to the same lines.
pub struct Known {
    pub bytes: Vec<u8>,
    pub lines: Vec<String>,
}

impl Known {
    /// Decodes rows that hold some bytes twice running, to see that they decode and leave nothing behind.
    pub fn learn(driver: &dyn Driver, batch: Batch, rows: &[&Row], bytes: &[u8]) -> Result<Option<Self>> {
        let answers = match driver.ask(Batch { rows, ..batch }) {
            Err(BatchFailure::Fatal(error)) => return Err(error),
            answers => answers.unwrap_or_default(),
        };
        let lines: Vec<&str> = match &answers[..] {
            [Answer::Text(twice)] => twice.split("; ").collect(),
            [Answer::Text(once), Answer::Text(again)] => vec![once, again],
            _ => return Ok(None),
        };
        let (once, again) = lines.split_at(lines.len() / 2);
        let lines = once.iter().map(|&line| line.to_owned()).collect();
        Ok((once == again).then(|| Self { bytes: bytes.to_vec(), lines }))
    }
}

/// Fences a driver that gives each row one line.
pub fn by_rows(plain: Box<dyn Driver>, batch: Batch, bytes: &[u8]) -> Result<Option<Box<dyn Driver>>> {
    let fence = Row::of_bytes(bytes);
    let known = Known::learn(&*plain, batch, &[&fence, &fence], bytes)?;
    Ok(known.map(|known| Box::new(FencedRows { plain, fence, answer: Answer::Text(known.lines.concat()) }) as _))
}

struct FencedRows {
    plain: Box<dyn Driver>,
    fence: Row,
    answer: Answer,
}

impl Driver for FencedRows {
    fn can(&self, direction: Direction) -> bool {
        self.plain.can(direction)
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if batch.direction != Direction::Decode || batch.rows.len() <= 1 {
            return self.plain.ask(batch);
        }
        let rows: Vec<&Row> = batch.rows.iter().flat_map(|&row| [row, &self.fence]).collect();
        let answers = self.plain.ask(Batch { rows: &rows, ..batch })?;
        if answers.iter().skip(1).step_by(2).any(|answer| *answer != self.answer) {
            return Err(BatchFailure::Batch {
                answer: Answer::Nonsense(String::new()),
                hint: None,
                exit: Exit::Code(0),
            });
        }
        Ok(answers.into_iter().step_by(2).collect())
    }
}
