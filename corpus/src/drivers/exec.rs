//! Driver `exec`: a command for each case, for tools with no batch mode.

use opwatch_model::isa::target::Isa;
use regex::Regex;

use super::cstool;
use crate::base::host::{Exit, Finished};
use crate::base::parallel::until_error;
use crate::base::row::Row;
use crate::base::scrub::gist;
use crate::tool::by_hand;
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
        let commands = Commands::of_any_tool(suite, kind);
        let pattern = |pattern| regex::RegexBuilder::new(pattern).multi_line(true).build();
        let answer = suite.answer.as_deref().map(pattern).transpose()?;
        Ok(Box::new(Exec { commands, answer: answer.zip(suite.command.clone()) }))
    })
};

struct Exec {
    commands: Commands,
    /// Finds the answer in the output of the suite's `command`, which goes with it.
    answer: Option<(Regex, String)>,
}

impl Exec {
    fn command(&self, direction: Direction) -> &str {
        self.commands.get(direction).unwrap_or_default()
    }

    fn run(&self, batch: Batch, row: &Row, flags: &[&str]) -> Result<Finished, BatchFailure> {
        let (command, values) =
            (self.command(batch.direction), [("asm", row.asm.clone()), ("bytes", hex::encode(bytes_of(row)))]);
        // cstool takes its flags before the variant, and the address after the bytes.
        let command = &command.replacen("{variant}", &[flags, &["{variant}"]].concat().join(" "), 1);
        let takes_address = row.placed && command.contains("cstool") && command.trim_end().ends_with("{bytes}");
        let address = takes_address.then(|| format!("{:#x}", row.address));
        batch.run_with(command, address.as_deref().as_slice(), String::new(), &values)
    }

    fn ask_one(&self, batch: Batch, row: &Row, flags: &[&str]) -> Result<Answer, BatchFailure> {
        let finished = self.run(batch, row, flags)?;
        if finished.exit == Exit::TimedOut && self.run(batch, &Row::default(), &[])?.exit == Exit::TimedOut {
            return Err(CouldNotRun::Hangs.into());
        }
        // A tool may say much the same of a file that the instruction names.
        if let Some(said) = missing_program(&finished)
            && (matches!(finished.exit, Exit::Code(126 | 127))
                || finished.stdout.trim_ascii().is_empty()
                    && missing_program(&self.run(batch, &Row::default(), &[])?).is_some())
        {
            return Err(CouldNotRun::Missing(said).into());
        }
        if let BatchFailure::Batch { answer, .. } = BatchFailure::of(&finished, None)
            && !ended(&finished)
        {
            return Ok(answer);
        }
        let output = finished.out();
        let command = self.command(batch.direction);
        let printed = Some(&output).filter(|_| command.contains("cstool")).map(|output| cstool::read(row, output));
        let found: Vec<&str> = match self.answer.as_ref().filter(|(_, own)| own == command) {
            None if let Some(printed) = &printed => printed.as_deref().into_iter().collect(),
            Some((regex, _)) => regex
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
        Ok(read_answer(
            batch.direction,
            Isa::of(batch.variant),
            &found.join(if batch.direction == Direction::Encode { " " } else { "; " }),
        ))
    }
}

impl Driver for Exec {
    fn can(&self, direction: Direction) -> bool {
        self.commands.get(direction).is_some()
    }

    fn by_hand(&self, batch: Batch) -> Option<String> {
        Some(by_hand::filled(self.command(batch.direction), batch))
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let command = self.command(batch.direction);
        // Given no bytes, cstool lists the names that it knows.
        let usage = (command.contains("cstool") && command.contains("{variant}"))
            .then(|| self.run(batch, &Row::default(), &[]));
        let usage = usage.transpose()?.map(|finished| finished.out().into_owned()).unwrap_or_default();
        let words = cstool::words(batch.variant, &usage).map_err(BatchFailure::Unsupported)?;
        until_error(batch.host.jobs(), batch.rows, |row| {
            let answer = self.ask_one(
                Batch { rows: std::slice::from_ref(row), variant: &words.name, ..batch },
                row,
                &words.flags,
            )?;
            Ok(if usage.is_empty() { answer } else { cstool::settle(row, answer) })
        })
    }
}
