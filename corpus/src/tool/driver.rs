//! How a tool is asked about a batch of instructions, and what it can answer.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use opwatch_model::base::text;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction;
use opwatch_model::isa::target::Isa;
use regex::Regex;

use crate::base::adapters::UNAVAILABLE;
use crate::base::host::{Call, Exit, Finished, Host};
use crate::base::pattern::regex;
use crate::base::row::Row;
use crate::base::scrub;
use crate::base::scrub::gist;

/// The tool can't work at all just now, which says nothing about the commit or any case.
#[derive(Debug, thiserror::Error)]
pub enum CouldNotRun {
    #[error("the tool hangs even with no input, or on input that it has just answered")]
    Hangs,
    #[error("the tool can't be run: {0}")]
    Missing(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Encode,
    Decode,
    Execute,
}

/// What a tool made of one instruction.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Bytes(Vec<u8>),
    /// Bytes, and the relocations that a linker is to apply to them.
    Relocated(Vec<u8>, String),
    /// The right or wrong bytes, and something else about the encoding that is wrong.
    Flawed(Vec<u8>, String),
    Text(String),
    /// Each output's little-endian bytes, by name.
    Values(BTreeMap<String, Vec<u8>>),
    Rejected(String),
    Unsupported(String),
    /// The row has a mistake, which is no fault of the tool.
    Invalid(String),
    /// Output that is no answer.
    Nonsense(String),
    Crashed(String),
    TimedOut,
}

impl Answer {
    pub fn encoded(bytes: Vec<u8>, relocations: &str) -> Self {
        if relocations.is_empty() { Self::Bytes(bytes) } else { Self::Relocated(bytes, relocations.to_owned()) }
    }
}

/// Why a batch has no answers.
#[derive(Debug)]
pub enum BatchFailure {
    /// Some instruction in it is to blame. `answer` is that instruction's answer, once it stands
    /// alone; `hint` is its likely place.
    Batch { answer: Answer, hint: Option<usize>, exit: Exit },
    /// The tool doesn't have the variant.
    Unsupported(String),
    /// No instruction is to blame, and the suite can't go on.
    Fatal(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for BatchFailure {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

/// How a shell ends when it can't find a program.
pub const NOT_FOUND: Exit = Exit::Code(127);

/// What a shell says of a missing program, and an interpreter of a missing script.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?im)^\S+: (line )?\d+: .+: (command not found|not found|No such file or directory)$|^.*can(no|')t open .*No such file.*$",
    )
});

/// What a run said of a program that it lacks. A pipeline ends well even then.
pub fn missing_program(finished: &Finished) -> Option<String> {
    let said = finished.err();
    let named = MISSING.find(&said).filter(|_| ended(finished)).map(|line| gist(line.as_str()));
    named.or_else(|| {
        matches!(finished.exit, Exit::Code(126 | 127)).then(|| format!("{}: {}", finished.exit, gist(&said)))
    })
}

impl BatchFailure {
    /// The same failure, laid on the row at this place.
    pub fn blaming(self, at: usize) -> Self {
        if let Self::Batch { answer, exit, .. } = self { Self::Batch { answer, hint: Some(at), exit } } else { self }
    }

    /// For a tool that ended without giving the answers asked for.
    pub fn of(finished: &Finished, hint: Option<usize>) -> Self {
        let said = gist(&finished.err());
        if let Some(said) = missing_program(finished) {
            return Self::Batch { answer: Answer::Crashed(said), hint, exit: NOT_FOUND };
        }
        let answer = match finished.exit {
            Exit::TimedOut => Answer::TimedOut,
            Exit::Code(0) => Answer::Nonsense(scrub::scrub(&finished.out().trim().replace('\n', " ⏎ "))),
            exit if said.is_empty() => Answer::Crashed(exit.to_string()),
            exit => Answer::Crashed(format!("{exit}: {said}")),
        };
        Self::Batch { answer, hint, exit: finished.exit }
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
    /// Runs a shell command that may name `{variant}`, and the `{address}` of the first row.
    pub fn run(&self, command: &str, arguments: &[&str], stdin: String) -> Result<Finished, BatchFailure> {
        self.run_with(command, arguments, stdin, &[])
    }

    /// Each `{name}` in the command becomes a quoted variable, so that no value is read as shell code.
    pub fn run_with(
        &self,
        command: &str,
        arguments: &[&str],
        stdin: String,
        values: &[(&str, String)],
    ) -> Result<Finished, BatchFailure> {
        let (mut command, mut env) = (command.to_owned(), Vec::new());
        let address = format!("{:#x}", self.rows.first().map_or(0, |row| row.origin()));
        for (name, value) in values.iter().cloned().chain([("variant", self.variant.to_owned()), ("address", address)])
        {
            let variable = format!("OPWATCH_{}", name.to_uppercase());
            command = substitute(&command, &format!("{{{name}}}"), &format!("\"${variable}\""));
            env.push((variable, value));
        }
        let call = Call { env, ..Call::shell(&command, arguments, self.timeout).feeding(stdin) };
        let finished = self.host.run(call)?;
        if finished.exit != Exit::Code(0) || !finished.stderr.is_empty() {
            let said = text::clip(&finished.err(), 2000);
            self.host.log(&format!("$ {command} ({} in the batch): {}\n{said}", self.rows.len(), finished.exit));
        }
        Ok(finished)
    }
}

/// Replaces a placeholder with a quoted word, whatever quotes it stands in.
pub fn substitute(command: &str, placeholder: &str, word: &str) -> String {
    let (mut out, mut quote, mut pieces) = (String::new(), None, command.split(placeholder).peekable());
    while let Some(piece) = pieces.next() {
        for c in piece.chars().filter(|c| "'\"".contains(*c)) {
            quote = if quote == Some(c) { None } else { quote.or(Some(c)) };
        }
        out += piece;
        if pieces.peek().is_some() {
            let reopen = quote.map(String::from).unwrap_or_default();
            out += &format!("{reopen}{word}{reopen}");
        }
    }
    out
}

/// For assemblers that give no output once they reject a line: drops the rows that an attempt says
/// are rejected, by their place in it, until one gives answers.
pub fn until_accepted(
    batch: Batch,
    attempt: impl Fn(&[&Row]) -> Result<Result<Vec<Answer>, BTreeMap<usize, String>>, BatchFailure>,
) -> Result<Vec<Answer>, BatchFailure> {
    let mut answers: Vec<Option<Answer>> = vec![None; batch.rows.len()];
    loop {
        let open: Vec<usize> = (0..answers.len()).filter(|&at| answers[at].is_none()).collect();
        match attempt(&open.iter().map(|&at| batch.rows[at]).collect::<Vec<_>>())? {
            Ok(given) => {
                open.into_iter().zip(given).for_each(|(at, answer)| answers[at] = Some(answer));
                return Ok(answers.into_iter().flatten().collect());
            }
            Err(rejected) => {
                rejected.into_iter().for_each(|(at, said)| answers[open[at]] = Some(Answer::Rejected(said)))
            }
        }
    }
}

/// Stops the suite if an adapter says that it can't work at all, and why.
pub fn available(finished: Finished) -> Result<Finished, BatchFailure> {
    match finished.exit {
        Exit::Code(UNAVAILABLE) => Err(anyhow::anyhow!("{}", finished.err().trim()).into()),
        _ => Ok(finished),
    }
}

/// Whether the tool ended by itself, whatever its status.
pub fn ended(finished: &Finished) -> bool {
    matches!(finished.exit, Exit::Code(_)) && finished.exit.signal().is_none()
}

/// The outcome of an assembler's run that failed: the rows that it rejects, by their place.
pub fn rejected_by<T>(
    finished: &Finished,
    rejected: BTreeMap<usize, String>,
) -> Result<Result<T, BTreeMap<usize, String>>, BatchFailure> {
    if rejected.is_empty() || !ended(finished) { Err(BatchFailure::of(finished, None)) } else { Ok(Err(rejected)) }
}

/// A row's bytes, which are there whenever it is to be decoded.
pub fn bytes_of(row: &Row) -> &[u8] {
    row.bytes.as_ref().map_or(&[], |encoding| &encoding.bytes)
}

/// Reads a line that holds an answer.
pub fn read_answer(direction: Direction, isa: Isa, line: &str) -> Answer {
    let line = line.trim();
    if line.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error")) {
        return Answer::Rejected(scrub::scrub(line));
    }
    let (bytes, relocations) = instruction::split_extras(line);
    match (direction, Encoding::parse_for(bytes, isa)) {
        (Direction::Encode, Some(encoding)) => Answer::encoded(encoding.bytes, &instruction::normalise(relocations)),
        (Direction::Decode, _) if !line.is_empty() => Answer::Text(instruction::normalise(line)),
        _ => Answer::Nonsense(scrub::scrub(line)),
    }
}

pub trait Driver: Send + Sync {
    fn can(&self, direction: Direction) -> bool {
        direction != Direction::Execute
    }

    /// The program that it looks for on `PATH`, unless the suite names a command of its own.
    fn program(&self, _direction: Direction, _variant: &str) -> Option<String> {
        None
    }

    fn locate(&self, host: &dyn Host, program: &str) -> Option<PathBuf> {
        host.find(program)
    }

    /// The most rows that one run of the tool is given.
    fn batch_rows(&self) -> usize {
        5000
    }

    /// Whether several runs of the tool may overlap. A suite's own script may write to a file of a fixed name.
    fn is_concurrent(&self) -> bool {
        false
    }

    /// A shell command that gives the batch's one row to the tool, for a bug report.
    fn by_hand(&self, _batch: Batch) -> Option<String> {
        None
    }

    /// One answer for each row, in order. An empty batch succeeds only if the tool can run at all.
    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure>;
}
