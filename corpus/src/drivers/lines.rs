//! Driver `lines`: one input a line on standard input, one answer a line on standard output.

use opwatch_model::Kind;
use opwatch_model::isa::instruction::identity;
use opwatch_model::isa::target::Isa;

use crate::base::host::{Exit, Finished};
use crate::base::row::Row;
use crate::tool::apart::{apart, leaves_state};
use crate::tool::by_hand;
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, available, bytes_of, ended, read_answer};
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
        _ => Ok(Box::new(Lines(Commands::of_any_tool(suite, kind)))),
    })
};

pub struct Lines(pub Commands);

impl Driver for Lines {
    fn can(&self, direction: Direction) -> bool {
        self.0.get(direction).is_some()
    }

    fn by_hand(&self, batch: Batch) -> Option<String> {
        let command = by_hand::filled(self.0.get(batch.direction)?, batch);
        Some(format!("{} | ({command})", by_hand::echo(&by_hand::input(batch))))
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let is_told_address = self.0.get(batch.direction).is_some_and(|command| command.contains("{address}"));
        let stands_alone =
            |row: &Row| row.placed && is_told_address || batch.direction == Direction::Encode && leaves_state(&row.asm);
        apart(batch, 1, stands_alone, &|batch| self.ask_together(batch), &|batch| self.ask_alone(batch))
    }
}

impl Lines {
    fn run(&self, batch: Batch) -> Result<(Vec<Answer>, Finished), BatchFailure> {
        let line = |row: &&Row| match batch.direction {
            Direction::Encode => format!("{}\n", row.asm),
            _ => format!("{}\n", hex::encode(bytes_of(row))),
        };
        let (command, isa) = (self.0.get(batch.direction).unwrap_or_default(), Isa::of(batch.variant));
        let finished = batch.run(command, &[], batch.rows.iter().map(line).collect())?;
        let finished = available(finished)?;
        let answers = finished.out().lines().map(|line| read_answer(batch.direction, isa, line)).collect();
        Ok((answers, finished))
    }

    /// All the bytes that a row's lines give are its answer. A label or a directive may give none.
    fn ask_alone(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if !batch.rows[0].asm.contains('\n') || batch.direction != Direction::Encode {
            return self.ask_together(batch);
        }
        let ((answers, finished), mut all, mut relocations) = (self.run(batch)?, Vec::new(), Vec::new());
        for answer in answers.into_iter().filter(|_| ended(&finished)) {
            match answer {
                Answer::Bytes(bytes) => all.extend(bytes),
                Answer::Relocated(bytes, own) => {
                    all.extend(bytes);
                    relocations.push(own);
                }
                Answer::Nonsense(said) if said.is_empty() => {}
                other => return Ok(vec![other]),
            }
        }
        let answer = Answer::encoded(all, &relocations.join(", "));
        if finished.exit == Exit::Code(0) { Ok(vec![answer]) } else { Err(BatchFailure::of(&finished, None)) }
    }

    fn ask_together(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let (answers, finished) = self.run(batch)?;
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
