//! Driver `llvm-mc`.

pub mod diagnostics;
mod fenced;
mod spelling;
mod target;

use std::collections::BTreeMap;

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{normalise, without_comment};
use opwatch_model::isa::target::Isa;

use self::diagnostics::rejections;
pub use self::target::Target;
use crate::base::blocks::may_open_block;
use crate::base::host::{Exit, Finished};
use crate::base::row::Row;
use crate::tool::apart::{Ask, apart, leaves_state};
use crate::tool::by_hand;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of, ended, until_accepted};
use crate::tool::object;
use crate::tool::program::Program;

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    one_command: true,
    checks_variants: true,
    // It takes as long to start as to decode several thousand rows.
    explored_rows: 40_000,
    fence: Some(fenced::open),
    intel: Some("--x86-asm-syntax=intel --output-asm-variant=1"),
    ..DriverDescriptor::new("llvm-mc", |suite, _| Ok(Box::new(Llvm::new(suite.command.as_deref()))))
};

pub struct Llvm {
    command: String,
}

/// The start of the label before each row, which tells whose output follows.
const MARK: &str = "opwatch_row_";

/// The answer to bytes that don't decode.
pub(super) const INVALID: &str = "error: invalid instruction encoding";

impl Llvm {
    pub fn new(command: Option<&str>) -> Self {
        Self { command: command.unwrap_or("llvm-mc").to_owned() }
    }

    /// The rejections by line, and the run.
    pub(super) fn run(
        &self,
        batch: Batch,
        mode: &[&str],
        input: String,
    ) -> Result<(BTreeMap<u32, String>, Finished), BatchFailure> {
        let flags = Target::parse(&batch.variant.split_whitespace().collect::<Vec<_>>()).flags();
        // Naming the frames of a crash takes far longer than a whole batch does.
        let command = format!("export LLVM_DISABLE_SYMBOLIZATION=1; {}", self.command);
        let finished = batch.run(
            &command,
            &flags.iter().map(String::as_str).chain(mode.iter().copied()).collect::<Vec<_>>(),
            input,
        )?;
        if let Some(unknown) = finished.err().lines().find(|line| line.contains("is not a recognized processor")) {
            return Err(BatchFailure::Unsupported(unknown.split(" (").next().unwrap_or(unknown).to_owned()));
        }
        let rejected = rejections(&finished.err());
        if !ended(&finished) || finished.exit != Exit::Code(0) && rejected.is_empty() {
            return Err(BatchFailure::of(&finished, None));
        }
        Ok((rejected, finished))
    }

    /// The rejections, by the place of their row.
    fn assemble(
        &self,
        batch: Batch,
        mode: &[&str],
        program: &Program,
    ) -> Result<(BTreeMap<usize, String>, Finished), BatchFailure> {
        let (rejected, finished) = self.run(batch, mode, program.text.clone())?;
        let placed = rejected
            .into_iter()
            .rev()
            .map(|(line, said)| Some((program.row_at(line as usize)?, object::without_sections(&said))));
        Ok((placed.collect::<Option<_>>().ok_or_else(|| BatchFailure::of(&finished, None))?, finished))
    }

    /// Has an object file written, in which fixups are applied or become relocations.
    fn encode_object(&self, batch: Batch, alone: bool) -> Result<Vec<Answer>, BatchFailure> {
        let (family, dir) = (Isa::of(batch.variant).family, tempfile::tempdir()?);
        let path = dir.path().join("batch.o").to_string_lossy().into_owned();
        until_accepted(batch, |rows| {
            let program = Program::in_sections("", rows, family, alone, spelling::for_assembler);
            let (rejected, finished) = self.assemble(batch, &["--filetype=obj", "-o", &path], &program)?;
            if !rejected.is_empty() {
                return Ok(Err(rejected));
            }
            let answers = object::read(&std::fs::read(&path).unwrap_or_default(), (!alone).then_some(rows.len()));
            answers.map(Ok).ok_or_else(|| BatchFailure::of(&finished, None))
        })
    }

    /// Most rows need only `--show-encoding`, which goes on after an error and works for every target.
    fn encode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let (family, mut program) = (Isa::of(batch.variant).family, Program::default());
        for (index, row) in batch.rows.iter().enumerate() {
            program.add_row(&format!("{MARK}{index}:\n{}\n", spelling::for_assembler(row, family)));
        }
        let (rejected, finished) = self.assemble(batch, &["--show-encoding"], &program)?;
        let output = finished.out();
        let sections: Vec<&str> = output.split(MARK).skip(1).collect();
        if sections.len() != batch.rows.len() {
            return Err(BatchFailure::of(&finished, None));
        }
        let answer = |(at, section): (usize, &str)| match rejected.get(&at) {
            Some(said) => Some(Answer::Rejected(said.clone())),
            None if section.contains("fixup A")
                || batch.rows[at].asm.contains(", =")
                || batch.rows[at].asm.contains(",=") =>
            {
                None
            }
            None => {
                let lists = section.split("encoding: [").skip(1).filter_map(|rest| rest.split(']').next());
                Some(Answer::Bytes(
                    lists.map(|list| Some(Encoding::parse(list)?.bytes)).collect::<Option<Vec<_>>>()?.concat(),
                ))
            }
        };
        let answers: Vec<Option<Answer>> = sections.into_iter().enumerate().map(answer).collect();
        let open: Vec<&Row> =
            batch.rows.iter().zip(&answers).filter(|(_, own)| own.is_none()).map(|(row, _)| *row).collect();
        // Only ELF has as many sections as there may be rows.
        let is_elf = !["apple", "darwin", "macos", "ios", "win", "mingw", "uefi"]
            .iter()
            .any(|name| batch.variant.contains(name));
        let mut fixed = match open.is_empty() {
            true => Vec::new(),
            false => {
                self.apart(Batch { rows: &open, ..batch }, |_| !is_elf, &|batch| self.encode_object(batch, false))?
            }
        }
        .into_iter();
        Ok(answers.into_iter().filter_map(|answer| answer.or_else(|| fixed.next())).collect())
    }

    fn apart(
        &self,
        batch: Batch,
        stands_alone: impl Fn(&Row) -> bool,
        together: Ask,
    ) -> Result<Vec<Answer>, BatchFailure> {
        apart(batch, batch.host.jobs(), stands_alone, together, &|batch| self.encode_object(batch, true))
    }

    fn decode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let mut input = String::new();
        batch.rows.iter().for_each(|row| write_group(&mut input, bytes_of(row)));
        let (rejected, finished) = self.run(batch, &["--disassemble"], input)?;
        let output = finished.out();
        let mut lines: Vec<String> = output.lines().filter_map(statement).collect();
        if batch.rows.len() == 1 && !lines.is_empty() {
            lines = vec![lines.join("; ")];
        } else if lines.len() + rejected.len() != batch.rows.len() {
            // Each row that decodes gives a line or more, so the counts agree only when each gives one.
            return Err(BatchFailure::of(&finished, None));
        }
        let (mut lines, family) = (lines.into_iter(), Isa::of(batch.variant).family);
        let answer = |(row, line): (&&Row, u32)| match rejected.get(&line) {
            Some(_) => Answer::Rejected(INVALID.into()),
            None => lines
                .next()
                .map_or(Answer::Nonsense(String::new()), |text| Answer::Text(spelling::like(row, family, text))),
        };
        Ok(batch.rows.iter().zip(1..).map(answer).collect())
    }
}

/// Bytes in brackets are decoded by themselves, so no row can take its neighbour's.
pub(super) fn write_group(input: &mut String, bytes: &[u8]) {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    input.push('[');
    for (at, byte) in bytes.iter().enumerate() {
        input.push_str(if at == 0 { "0x" } else { " 0x" });
        input.extend([digit(byte >> 4), digit(byte & 15)]);
    }
    input.push_str("]\n");
}

/// The instruction on a line of the disassembler's output.
pub(super) fn statement(line: &str) -> Option<String> {
    let mut text = normalise(line);
    if text.bytes().any(|c| b";/#@!".contains(&c)) {
        text.truncate(without_comment(&text).len());
    }
    (!text.is_empty() && !text.starts_with(['#', ';']) && text != ".text" && !text.starts_with(".section"))
        .then_some(text)
}

impl Driver for Llvm {
    fn program(&self, _: Direction, _: &str) -> Option<String> {
        Some(self.command.clone()).filter(|command| command == "llvm-mc")
    }

    /// It takes as long to start as to answer several thousand rows.
    fn batch_rows(&self) -> usize {
        12_500
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn by_hand(&self, batch: Batch) -> Option<String> {
        let flags = by_hand::words(&Target::parse(&batch.variant.split_whitespace().collect::<Vec<_>>()).flags());
        let (mut input, mut mode) = (batch.rows[0].asm.clone(), "--show-encoding");
        if batch.direction == Direction::Decode {
            (input, mode) = (String::new(), "--disassemble");
            write_group(&mut input, bytes_of(batch.rows[0]));
        }
        Some(format!("{} | {}{flags} {mode}", by_hand::echo(&input), self.command))
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if batch.direction == Direction::Encode {
            return self.apart(batch, |row| leaves_state(&row.asm), &|batch| self.encode(batch));
        }
        let (isa, decode) = (Isa::of(batch.variant), &|batch: Batch| self.decode(batch));
        // A row of several instructions prints several lines, which can't be told from its neighbours'.
        apart(
            batch,
            batch.host.jobs(),
            |row| may_open_block(isa, bytes_of(row)) || row.asm.contains("; "),
            decode,
            decode,
        )
    }
}
