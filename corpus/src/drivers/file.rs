//! Driver `file`: an assembler that turns a source file into a binary file.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use opwatch_model::Kind;
use opwatch_model::isa::instruction::{is_directive, opcode, split_label};

use super::lines::Lines;
use crate::base::image::{code_of, unspelled};
use crate::base::parallel::until_error;
use crate::base::row::Row;
use crate::tool::apart::leaves_state;
use crate::tool::assembler::{Assembled, SOURCE, assemble};
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of};
use crate::tool::marker::Markers;

/// Where in the code each row's bytes lie.
type Places = HashMap<usize, Range<usize>>;

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    kinds: &[Kind::Encode, Kind::Reject],
    needs_command: true,
    placeholders: &[SOURCE],
    ..DriverDescriptor::new("file", |suite, _| {
        let decoder = Lines(Commands { encode: None, decode: suite.inverse.clone() });
        Ok(Box::new(SourceFile {
            command: suite.command.clone().unwrap_or_default(),
            decoder,
            learned: Mutex::default(),
        }))
    })
};

/// An assembler may name only its first error. After so many, all the rows run alone.
const ROUNDS: usize = 100;

/// The assembler's markers, and the size of what its output starts with.
type Learned = Option<(Markers, usize)>;

struct SourceFile {
    command: String,
    decoder: Lines,
    /// By variant and preamble.
    learned: Mutex<HashMap<(String, String), Learned>>,
}

/// The lines of directives that a row starts with, and the rest of it.
fn split_preamble(asm: &str) -> (&str, &str) {
    let is_setting = |line: &&str| line.ends_with('\n') && is_directive(line) && !line.contains(',');
    asm.split_at(asm.split_inclusive('\n').take_while(is_setting).map(str::len).sum())
}

/// Some assemblers take whatever stands in the first column for a label.
fn indented(text: &str) -> String {
    text.lines().map(|line| format!("{}{line}\n", if split_label(line).is_some() { "" } else { "\t" })).collect()
}

/// Rows that start with the same directives.
#[derive(Clone, Copy)]
struct Group<'a> {
    command: &'a str,
    batch: Batch<'a>,
    preamble: &'a str,
    learned: Learned,
}

impl Group<'_> {
    /// Assembles the preamble and some lines after it. Gives the code too, if there is any.
    fn run(&self, rows: &[&Row], lines: &str) -> Result<(Assembled, Option<Vec<u8>>), BatchFailure> {
        let dir = tempfile::tempdir()?;
        let source = dir.path().join("batch.asm");
        std::fs::write(&source, indented(self.preamble) + lines)?;
        let mut assembled = assemble(Batch { rows, ..self.batch }, self.command, &source)?;
        let code = assembled.output.take().map(|file| code_of(&unspelled(file)));
        Ok((assembled, code))
    }

    fn alone(&self, at: usize) -> Result<Answer, BatchFailure> {
        let row = self.batch.rows[at];
        let end = self.learned.map(|(markers, _)| markers.line(0)).unwrap_or_default();
        let answer = match self.run(&[row], &(indented(split_preamble(&row.asm).1) + &end))? {
            (_, Some(code)) => {
                let end = Markers::find(&code).first().map_or(code.len(), |(_, before)| before.end);
                Ok(Answer::Bytes(code[self.learned.map_or(0, |(_, start)| start).min(end)..end].to_vec()))
            }
            (assembled, None) => assembled.failure(),
        };
        answer.map_err(|failure| failure.blaming(at))
    }

    /// Where each row's bytes lie when they are assembled in this order, after `lead` markers, and the code. Rows that
    /// the assembler complains of are left out.
    fn together(
        &self,
        markers: Markers,
        mut order: Vec<usize>,
        lead: usize,
    ) -> Result<(Places, Vec<u8>), BatchFailure> {
        let (unnumbered, first_line) = (self.batch.rows.len(), self.preamble.lines().count() + lead + 1);
        for _ in 0..ROUNDS {
            let line = |&at: &usize| indented(split_preamble(&self.batch.rows[at].asm).1) + &markers.line(at);
            let lines = markers.line(unnumbered).repeat(lead) + &order.iter().map(line).collect::<String>();
            let (assembled, code) = self.run(&[], &lines)?;
            if let Some(code) = code {
                return Ok((Markers::find(&code).into_iter().collect(), code));
            }
            let (errors, before, mut lines) = (assembled.errors(), order.len(), (first_line..).step_by(2));
            order.retain(|_| lines.next().is_some_and(|line| !errors.contains_key(&line)));
            if order.is_empty() {
                break;
            } else if order.len() == before {
                return Err(BatchFailure::of(&assembled.finished, None));
            }
        }
        Ok(Default::default())
    }

    /// The bytes of the rows that give the same in two places, with other neighbours in each.
    fn settled(&self, rows: &[usize]) -> Result<BTreeMap<usize, Vec<u8>>, BatchFailure> {
        let can_share = |&&at: &&usize| {
            !self.batch.rows[at].placed
                && !self.batch.rows[at].reject
                && !leaves_state(split_preamble(&self.batch.rows[at].asm).1)
        };
        let mut order: Vec<usize> = rows.iter().filter(can_share).copied().collect();
        let Some((markers, _)) = self.learned.filter(|_| order.len() > 2) else { return Ok(BTreeMap::new()) };
        let (first, code) = self.together(markers, order.clone(), 1)?;
        order.retain(|at| first.contains_key(at));
        if order.is_empty() {
            return Ok(BTreeMap::new());
        }
        order.reverse();
        let (second, again) = self.together(markers, order.clone(), 4)?;
        let agreed = |at: usize| {
            let (one, other) = (first.get(&at)?.clone(), second.get(&at)?.clone());
            (one.start != other.start && code[one.clone()] == again[other]).then(|| (at, code[one].to_vec()))
        };
        Ok(order.into_iter().filter_map(agreed).collect())
    }

    fn answer(&self, rows: &[usize]) -> Result<Vec<(usize, Answer)>, BatchFailure> {
        let mut settled = self.settled(rows)?;
        // Two places may be alike in a way that address 0 is not. So one wrong answer of each opcode is checked.
        let mut wrong: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (&at, bytes) in &settled {
            let row = self.batch.rows[at];
            if row.bytes.is_some() && bytes != bytes_of(row) {
                wrong.entry(opcode(&row.asm)).or_default().push(at);
            }
        }
        for rows in wrong.into_values() {
            if self.alone(rows[0])? != Answer::Bytes(settled[&rows[0]].clone()) {
                rows.iter().for_each(|at| drop(settled.remove(at)));
            }
        }
        let answer = |&at: &usize| {
            Ok((at, settled.get(&at).map_or_else(|| self.alone(at), |own| Ok(Answer::Bytes(own.clone())))?))
        };
        until_error(if settled.len() < rows.len() { self.batch.host.jobs() } else { 1 }, rows, answer)
    }
}

impl SourceFile {
    fn group<'a>(&'a self, batch: Batch<'a>, preamble: &'a str) -> Result<Group<'a>, BatchFailure> {
        let (group, key) = (
            Group { command: &self.command, batch, preamble, learned: None },
            (batch.variant.to_owned(), preamble.to_owned()),
        );
        let mut known = self.learned.lock().unwrap_or_else(PoisonError::into_inner);
        let code = |line: &str| match group.run(&[], line)? {
            (_, Some(code)) => Ok(Some(code)),
            (assembled, None) => assembled.failure().map(|_| None),
        };
        let learned = known.get(&key).copied().map_or_else(|| Markers::learn(code), Ok)?;
        known.insert(key, learned);
        Ok(Group { learned, ..group })
    }
}

impl Driver for SourceFile {
    fn can(&self, direction: Direction) -> bool {
        direction == Direction::Encode || self.decoder.can(direction)
    }

    fn is_concurrent(&self) -> bool {
        self.decoder.0.decode.is_none()
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if batch.direction == Direction::Decode {
            return self.decoder.ask(batch);
        }
        let mut by_preamble: BTreeMap<&str, Vec<usize>> = BTreeMap::from([("", Vec::new())]);
        batch
            .rows
            .iter()
            .enumerate()
            .for_each(|(at, row)| by_preamble.entry(split_preamble(&row.asm).0).or_default().push(at));
        let mut answers = BTreeMap::new();
        for (preamble, rows) in by_preamble {
            answers.extend(self.group(batch, preamble)?.answer(&rows)?);
        }
        // A command that is mistyped refuses everything, which says nothing about any instruction.
        let bare = self.group(batch, "")?;
        if answers.values().all(|answer| matches!(answer, Answer::Rejected(_))) {
            let probe = bare.learned.map(|(markers, _)| markers.line(0)).unwrap_or_default();
            if let (assembled, None) = bare.run(&[], &probe)? {
                return Err(BatchFailure::of(&assembled.finished, None));
            }
        }
        Ok(answers.into_values().collect())
    }
}
