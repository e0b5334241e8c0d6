//! Driver `lines`: one input a line on standard input, one answer a line on standard output.

use opwatch_model::Kind;
use opwatch_model::isa::instruction::identity;

use crate::base::host::Exit;
use crate::base::row::Row;
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of, ended, read_answer};
use crate::tool::fence;
use crate::tool::simulator::Simulator;

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    kinds: &[Kind::Encode, Kind::Decode, Kind::Reject, Kind::Roundtrip, Kind::Execute],
    needs_command: true,
    fence: Some(|suite, batch, bytes| {
        fence::by_rows(Box::new(Lines(Commands::new(suite, Kind::Decode))), batch, bytes)
    }),
    describe: |suite| format!("`{}`", suite.command.as_deref().unwrap_or_default()),
    ..DriverDescriptor::new("lines", |suite, kind| match kind {
        Kind::Execute => Ok(Box::new(Simulator::new(suite))),
        _ => Ok(Box::new(Lines(Commands::new(suite, kind)))),
    })
};

pub struct Lines(pub Commands);

impl Driver for Lines {
    fn can(&self, direction: Direction) -> bool {
        self.0.get(direction).is_some()
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let line = |row: &&Row| match batch.direction {
            Direction::Encode => format!("{}\n", row.asm),
            _ => format!("{}\n", hex::encode(bytes_of(row))),
        };
        let command = self.0.get(batch.direction).unwrap_or_default();
        let finished = batch.run(command, &[], batch.rows.iter().map(line).collect())?;
        let answers: Vec<Answer> = finished.out().lines().map(|line| read_answer(batch.direction, line)).collect();
        // A tool may report rejections in its exit status too. Any other failure may have cut an answer short.
        let explained =
            finished.exit == Exit::Code(0) || answers.iter().any(|answer| matches!(answer, Answer::Rejected(_)));
        if !ended(&finished) || !explained || answers.len() != batch.rows.len() {
            let stopped_at =
                Some(answers.len()).filter(|&count| count < batch.rows.len() && finished.exit != Exit::Code(0));
            return Err(BatchFailure::of(&finished, stopped_at));
        }
        match (0..answers.len()).find(|&at| shifted(batch.rows, &answers, at)) {
            Some(_) => Err(BatchFailure::of(&finished, None)),
            None => Ok(answers),
        }
    }
}

/// Whether a wrong answer is the right one for a row nearby. That is how a batch looks when one
/// instruction printed nothing and another printed two lines.
fn shifted(rows: &[&Row], answers: &[Answer], at: usize) -> bool {
    let fits = |row: &Row| match &answers[at] {
        Answer::Bytes(bytes) => bytes == bytes_of(row),
        Answer::Text(text) => identity(text) == identity(&row.asm),
        _ => false,
    };
    !fits(rows[at]) && rows[at.saturating_sub(4)..rows.len().min(at + 5)].iter().any(|row| fits(row))
}
