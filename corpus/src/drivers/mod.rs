//! Drivers: how each kind of tool is asked about a batch of instructions.

mod lines;
mod maxas;

use std::time::Duration;

use anyhow::{Result, anyhow};
use opwatch_model::config::{DriverName, Suite};
use opwatch_model::encoding::Encoding;

use crate::formats::Row;
use crate::host::{Call, Exit, Finished, Host};
use crate::scrub::gist;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Encode,
    Decode,
}

/// What a tool made of one instruction.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Bytes(Vec<u8>),
    /// The right or wrong bytes, and something else about the encoding that is wrong.
    Flawed(Vec<u8>, String),
    Text(String),
    Rejected(String),
    /// Output that is no answer.
    Nonsense(String),
    Crashed(String),
    TimedOut,
}

/// Why a batch has no answers.
#[derive(Debug)]
pub enum Trouble {
    /// Some instruction in it is to blame. `verdict` is that instruction's answer, once it stands
    /// alone; `hint` is its likely place.
    Batch { verdict: Answer, hint: Option<usize>, exit: Exit },
    /// No instruction is to blame, and the suite can't go on.
    Fatal(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Trouble {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

impl Trouble {
    /// For a tool that ended without giving the answers asked for.
    pub fn of(finished: &Finished, hint: Option<usize>) -> Self {
        let said = gist(&finished.err());
        let verdict = match finished.exit {
            Exit::TimedOut => Answer::TimedOut,
            Exit::Code(0) => Answer::Nonsense(crate::scrub::scrub(&finished.out().trim().replace('\n', " ⏎ "))),
            exit if said.is_empty() => Answer::Crashed(exit.to_string()),
            exit => Answer::Crashed(format!("{exit}: {said}")),
        };
        Self::Batch { verdict, hint, exit: finished.exit }
    }
}

/// Instructions of one variant, to be put to the tool together.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub host: &'a dyn Host,
    pub direction: Direction,
    pub variant: &'a str,
    pub rows: &'a [&'a Row],
    pub timeout: Duration,
}

impl Batch<'_> {
    /// Runs a shell command that may name `{variant}`. A tool that is stopped or killed is trouble.
    pub fn run(&self, command: &str, arguments: &[&str], stdin: String) -> Result<Finished, Trouble> {
        let command = command.replace("{variant}", "\"$OPWATCH_VARIANT\"");
        let mut call = Call::shell(&command, arguments, self.timeout).feeding(stdin);
        call.env.push(("OPWATCH_VARIANT".into(), self.variant.into()));
        let finished = self.host.run(call)?;
        if finished.exit != Exit::Code(0) || !finished.stderr.is_empty() {
            let said = opwatch_model::text::clip(&finished.err(), 2000);
            self.host.log(&format!("$ {command} ({} in the batch): {}\n{said}", self.rows.len(), finished.exit));
        }
        Ok(finished)
    }
}

/// Whether the tool ended by itself, whatever its status.
pub fn ended(finished: &Finished) -> bool {
    matches!(finished.exit, Exit::Code(_)) && finished.exit.signal().is_none()
}

/// A row's bytes, which are there whenever it is to be decoded.
pub fn bytes_of(row: &Row) -> &[u8] {
    row.bytes.as_ref().map_or(&[], |encoding| &encoding.bytes)
}

/// Reads a line that holds an answer.
pub fn read_answer(direction: Direction, line: &str) -> Answer {
    let line = line.trim();
    if line.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error")) {
        return Answer::Rejected(crate::scrub::scrub(line));
    }
    match (direction, Encoding::parse(line)) {
        (Direction::Encode, Some(encoding)) => Answer::Bytes(encoding.bytes),
        (Direction::Decode, _) if !line.is_empty() => Answer::Text(opwatch_model::instruction::normalise(line)),
        _ => Answer::Nonsense(crate::scrub::scrub(line)),
    }
}

pub trait Driver: Sync {
    fn can(&self, direction: Direction) -> bool;

    /// One answer for each row, in order. An empty batch succeeds only if the tool can run at all.
    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, Trouble>;
}

pub fn driver(suite: &Suite) -> Result<Box<dyn Driver>> {
    Ok(match suite.driver.ok_or_else(|| anyhow!("the suite has no driver"))? {
        DriverName::Lines => Box::new(lines::Lines(Commands::new(suite))),
        DriverName::Maxas => Box::new(maxas::Maxas::new(suite)),
    })
}

/// A suite's `command` and `inverse`, by direction.
pub struct Commands {
    pub encode: Option<String>,
    pub decode: Option<String>,
}

impl Commands {
    fn new(suite: &Suite) -> Self {
        use opwatch_model::Kind::{Decode, Roundtrip};
        let (command, inverse) = (suite.command.clone(), suite.inverse.clone());
        match crate::formats::kind(suite) {
            Decode | Roundtrip => Self { encode: inverse, decode: command },
            _ => Self { encode: command, decode: inverse },
        }
    }

    pub fn get(&self, direction: Direction) -> Option<&str> {
        match direction {
            Direction::Encode => self.encode.as_deref(),
            Direction::Decode => self.decode.as_deref(),
        }
    }
}
