//! Driver `exec`: a command for each case, for tools with no batch mode.

use regex::Regex;

use crate::base::host::{Exit, Finished};
use crate::base::parallel::until_error;
use crate::base::row::Row;
use crate::base::scrub::gist;
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{
    Answer, Batch, BatchFailure, CouldNotRun, Direction, Driver, bytes_of, ended, missing_program, read_answer,
};

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    options: &["answer"],
    needs_command: true,
    process_per_row: true,
    ..DriverDescriptor::new("exec", |suite, kind| {
        Ok(Box::new(Exec::new(Commands::new(suite, kind), Commands::own_direction(kind), suite.answer.as_deref())?))
    })
};

/// A line of Capstone's `cstool`: an address, bytes, then the instruction.
const CSTOOL: &str = r"(?m)^ *[0-9a-f]+  (?:[0-9a-f]{2} )+ +(\S.*)$";

pub struct Exec {
    commands: Commands,
    /// Finds the answer in the output of the suite's own direction.
    answer: Option<(Direction, Regex)>,
}

impl Exec {
    pub fn new(commands: Commands, direction: Direction, answer: Option<&str>) -> anyhow::Result<Self> {
        let usual = commands.get(direction).filter(|command| command.contains("cstool")).map(|_| CSTOOL);
        let answer =
            answer.or(usual).map(|pattern| regex::RegexBuilder::new(pattern).multi_line(true).build()).transpose()?;
        Ok(Self { commands, answer: answer.map(|regex| (direction, regex)) })
    }

    fn run(&self, batch: Batch, row: &Row) -> Result<Finished, BatchFailure> {
        let values = [("asm", row.asm.clone()), ("bytes", hex::encode(bytes_of(row)))];
        batch.run_with(self.commands.get(batch.direction).unwrap_or_default(), &[], String::new(), &values)
    }

    fn ask_one(&self, batch: Batch, row: &Row) -> Result<Answer, BatchFailure> {
        let finished = self.run(batch, row)?;
        if finished.exit == Exit::TimedOut && self.run(batch, &Row::default())?.exit == Exit::TimedOut {
            return Err(CouldNotRun::Hangs.into());
        }
        // A tool may say much the same of a file that the instruction names.
        if let Some(said) = missing_program(&finished)
            && (matches!(finished.exit, Exit::Code(126 | 127))
                || finished.stdout.trim_ascii().is_empty()
                    && missing_program(&self.run(batch, &Row::default())?).is_some())
        {
            return Err(CouldNotRun::Missing(said).into());
        }
        if let BatchFailure::Batch { answer, .. } = BatchFailure::of(&finished, None)
            && !ended(&finished)
        {
            return Ok(answer);
        }
        let output = finished.out();
        let found: Vec<&str> = match self.answer.as_ref().filter(|(direction, _)| *direction == batch.direction) {
            Some((_, regex)) => regex
                .captures_iter(&output)
                .filter_map(|found| found.get(1).or(found.get(0)))
                .map(|found| found.as_str().trim())
                .collect(),
            None => output
                .lines()
                .map(str::trim)
                .filter(|line| finished.exit == Exit::Code(0) && !line.is_empty())
                .collect(),
        };
        if found.is_empty() {
            let said = gist(&(finished.err() + output));
            return Ok(Answer::Rejected(if said.to_lowercase().starts_with("error") {
                said
            } else {
                format!("error: no answer {said}").trim_end().to_owned()
            }));
        }
        Ok(read_answer(batch.direction, &found.join(if batch.direction == Direction::Encode { " " } else { "; " })))
    }
}

impl Driver for Exec {
    fn can(&self, direction: Direction) -> bool {
        self.commands.get(direction).is_some()
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        until_error(batch.host.jobs(), batch.rows, |row| {
            self.ask_one(Batch { rows: std::slice::from_ref(row), ..batch }, row)
        })
    }
}
