//! Putting generated inputs to one build.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwatch_model::Kind;
use opwatch_model::config::Suite;

use super::isolate::{Input, Question};
use super::{Build, isolate};
use crate::base::row::Row;
use crate::drivers;
use crate::evaluate::judge::direction;
use crate::evaluate::tool::{Tool, require_program};
use crate::formats::suite::SuiteExt;
use crate::formats::{self, table};
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver};
use crate::tool::isolate::Unusable;

const WITNESSES: usize = 3;

/// How many times the usual rows a quick tool is given.
const WIDENED: u32 = 6;

/// The most rows that one run of a simulator is given.
const EXECUTED_ROWS: usize = 500;

/// How many encodings are tried as the fence.
const FENCES: usize = 8;

/// One build's tool, set to one variant.
pub struct Asker<'a> {
    build: Build<'a>,
    suite: Suite,
    pub descriptor: &'static DriverDescriptor,
    driver: Box<dyn Driver>,
    pub jobs: usize,
    /// The most rows of one run.
    rows: usize,
    /// How many opcodes are shown to crash on one change, before the others are taken to.
    pub witnesses: usize,
    /// How many rows each change has been found guilty in.
    guilty_changes: Mutex<HashMap<u32, usize>>,
    /// The longest that a run with answers has taken.
    slowest: Mutex<Duration>,
}

impl<'a> Asker<'a> {
    pub fn new(build: Build<'a>, variant: &str, jobs: usize) -> Result<Self> {
        Self::of(build, Kind::Decode, variant, jobs)
    }

    /// For inputs of a kind, and for those of the other direction if the tool has it.
    pub fn of(build: Build<'a>, kind: Kind, variant: &str, jobs: usize) -> Result<Self> {
        let suite = build
            .request
            .suite
            .asking("", kind)
            .context("the suite has no decoder to explore; an `encode` suite may name one in `inverse`")?;
        let variant = formats::of(&build.request.suite)?.instructions().map_or(variant, |own| (own.variant)(variant));
        let (descriptor, suite) = (drivers::of(&suite)?, Suite { variant: Some(variant.to_owned()), ..suite });
        let driver = (descriptor.open)(&suite, kind)?;
        let (guilty_changes, slowest) = Default::default();
        let rows = if kind == Kind::Execute { EXECUTED_ROWS } else { descriptor.explored_rows };
        let asker =
            Self { build, descriptor, driver, suite, jobs, rows, witnesses: WITNESSES, guilty_changes, slowest };
        asker.require(direction(kind, &Row::default()))?;
        Ok(asker)
    }

    pub fn variant(&self) -> &str {
        self.suite.variant.as_deref().unwrap_or_default()
    }

    /// Where the program is that the driver looks for, if it looks for one.
    pub fn program(&self, direction: Direction) -> Option<PathBuf> {
        self.driver.locate(self.build.host, &self.driver.program(direction, self.variant())?)
    }

    /// A shell command that gives a row to the tool, with no opwatch.
    pub fn by_hand(&self, direction: Direction, row: &Row) -> Option<String> {
        let driver = (self.descriptor.open)(&self.suite, self.suite.kind()).ok()?;
        driver.by_hand(Batch { rows: &[row], ..self.batch(direction) })
    }

    fn require(&self, direction: Direction) -> Result<()> {
        let Batch { host, variant, timeout, .. } = self.batch(direction);
        let tool = Tool { driver: &*self.driver, host, variant, timeout, unusable: Unusable::IsError };
        require_program(self.build.request, tool, direction)
    }

    pub fn can_encode(&self) -> bool {
        self.driver.can(Direction::Encode) && self.require(Direction::Encode).is_ok()
    }

    fn batch(&self, direction: Direction) -> Batch<'_> {
        let (variant, timeout) = (self.variant(), table::FORMAT.timeout(&self.suite));
        Batch { host: self.build.host, direction, variant, rows: &[], timeout }
    }

    /// Gets ready to decode, with a fence from among `known`. Gives the answer that every row would
    /// get if the tool fails even with no input.
    pub fn prepare(&mut self, known: &[&[u8]]) -> Result<Option<Answer>> {
        let mut candidates: Vec<_> = known.iter().step_by(known.len().div_ceil(FENCES).max(1)).take(FENCES).collect();
        // A long instruction is not found inside a row that decodes to several.
        candidates.sort_by_key(|bytes| std::cmp::Reverse(bytes.len()));
        let empty = self.batch(Direction::Decode);
        let mut fences = candidates.iter().filter_map(|bytes| Some(self.descriptor.fence?(&self.suite, empty, bytes)));
        let mut fence = fences.next().transpose()?.flatten();
        if fence.is_none() {
            match self.driver.ask(empty) {
                Ok(_) | Err(BatchFailure::Batch { answer: Answer::Nonsense(_), .. }) => {
                    fence = fences.find_map(Result::transpose).transpose()?
                }
                Err(BatchFailure::Fatal(error)) => return Err(error),
                Err(BatchFailure::Unsupported(why)) => return Ok(Some(Answer::Unsupported(why))),
                Err(BatchFailure::Batch { answer: Answer::Crashed(said), exit, .. }) if exit.signal().is_none() => {
                    return Ok(Some(Answer::Unsupported(format!("the tool fails even with no input: {said}"))));
                }
                Err(BatchFailure::Batch { answer, .. }) => return Ok(Some(answer)),
            }
        }
        if let Some(fence) = fence {
            self.driver = fence;
        }
        Ok(None)
    }

    /// Gives a tool that has proved quick more rows at a time, since starting it may be most of its work.
    pub fn widen(&mut self) {
        let (slowest, timeout) = (*lock(&self.slowest), self.batch(Direction::Decode).timeout);
        if !slowest.is_zero() && self.suite.kind() != Kind::Execute && WIDENED * 3 * slowest < timeout {
            self.rows = self.rows.max(WIDENED as usize * DriverDescriptor::EXPLORED_ROWS);
        }
    }

    /// Decodes bytes, encodes text or runs an instruction. A question that was given up has no answer.
    pub fn ask(&self, questions: &[Question]) -> Result<Vec<Option<Answer>>> {
        let plan = isolate::Plan {
            rows: self.rows,
            // Such a driver runs a batch's rows side by side itself.
            jobs: if self.descriptor.process_per_row { 1 } else { self.jobs },
            witnesses: self.witnesses,
        };
        let run = |rows: &[usize], retry| self.run(rows.iter().map(|&at| questions[at].input), retry);
        isolate::answer(questions, plan, &mut lock(&self.guilty_changes), &run)
    }

    fn run<'b>(&self, inputs: impl Iterator<Item = Input<'b>>, retry: bool) -> Result<isolate::Attempt> {
        let row = |input| match input {
            Input::Bytes(bytes) => Row::of_bytes(bytes),
            Input::Text(text) => Row { asm: text.to_owned(), ..Row::default() },
            Input::State(row) => row.clone(),
        };
        let rows: Vec<Row> = inputs.map(row).collect();
        let direction = match &rows[0] {
            row if !row.outputs.is_empty() => Direction::Execute,
            row if row.bytes.is_some() => Direction::Decode,
            _ => Direction::Encode,
        };
        let rows: Vec<&Row> = rows.iter().collect();
        let mut batch = Batch { rows: &rows, ..self.batch(direction) };
        // Cutting a part short just splits it again.
        if retry && rows.len() > 1 {
            batch.timeout = batch.timeout.min(4 * *lock(&self.slowest) + Duration::from_secs(1));
        }
        let started = Instant::now();
        let answers = match self.driver.ask(batch) {
            Ok(answers) => answers,
            Err(BatchFailure::Unsupported(why)) => vec![Answer::Unsupported(why); rows.len()],
            Err(BatchFailure::Batch { answer, .. }) => return Ok(Err(answer)),
            Err(BatchFailure::Fatal(error)) => return Err(error),
        };
        anyhow::ensure!(
            answers.len() == rows.len(),
            "the driver gave {} answers to {} rows",
            answers.len(),
            rows.len()
        );
        let mut slowest = lock(&self.slowest);
        *slowest = started.elapsed().max(*slowest);
        Ok(Ok(answers))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
