//! Putting generated inputs to one build, where any number of them may crash it.
//!
//! A suite's run isolates every guilty row. Here a fault can crash thousands of probes, and one
//! example is enough, so the search gives up on a group once its opcode has shown a few.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwatch_model::Kind;
use opwatch_model::config::{DriverName, Suite};
use opwatch_model::encoding::Encoding;

use super::Build;
use crate::batch::Unusable;
use crate::drivers::{Answer, Batch, Direction, Driver, Trouble, driver, fenced};
use crate::formats::Row;
use crate::host::parallel;
use crate::judge::{Tool, require_program};

/// The most rows in one run of a tool. llvm-mc takes as long to start as to decode several thousand.
const ROWS: usize = 2500;
const LLVM_ROWS: usize = 40_000;

/// How many guilty rows of one opcode are isolated in a batch.
const EXAMPLES: usize = 2;

/// How many encodings are tried as the fence.
const FENCES: usize = 8;

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Bytes(&'a [u8]),
    Text(&'a str),
}

pub struct Question<'a> {
    pub input: Input<'a>,
    pub opcode: &'a str,
    /// Neighbours with the same opcode and group are given up together.
    pub group: &'a str,
}

/// One build's tool, set to one variant.
pub struct Asker<'a> {
    build: Build<'a>,
    suite: Suite,
    driver: Box<dyn Driver>,
    pub jobs: usize,
    /// The longest that a run with answers has taken.
    slowest: Mutex<Duration>,
}

impl<'a> Asker<'a> {
    pub fn new(build: Build<'a>, variant: &str, jobs: usize) -> Result<Self> {
        let suite = crate::as_table(&build.request.suite, variant, Kind::Decode)
            .context("the suite has no decoder to explore; an `encode` suite may name one in `inverse`")?;
        let asker = Self { build, driver: driver(&suite)?, suite, jobs, slowest: Mutex::default() };
        asker.require(Direction::Decode)?;
        Ok(asker)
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
        let variant = self.suite.variant.as_deref().unwrap_or_default();
        Batch { host: self.build.host, direction, variant, rows: &[], timeout: self.suite.timeout() }
    }

    /// Gets ready to decode, with a fence from among `known`. Gives the answer that every row would
    /// get if the tool fails even with no input.
    pub fn prepare(&mut self, known: &[&[u8]]) -> Result<Option<Answer>> {
        let mut candidates: Vec<&[u8]> = known.iter().copied().step_by(known.len().div_ceil(FENCES).max(1)).collect();
        // A long instruction is not found inside a row that decodes to several.
        candidates.sort_by_key(|bytes| std::cmp::Reverse(bytes.len()));
        let (first, others) = candidates.split_at(candidates.len().min(1));
        let mut fenced = fenced::fence(&self.suite, self.batch(Direction::Decode), first)?;
        if fenced.is_none() {
            match self.driver.ask(self.batch(Direction::Decode)) {
                Ok(_) => fenced = fenced::fence(&self.suite, self.batch(Direction::Decode), others)?,
                Err(Trouble::Fatal(error)) => return Err(error),
                Err(Trouble::Unsupported(why)) => return Ok(Some(Answer::Unsupported(why))),
                Err(Trouble::Batch { verdict: Answer::Crashed(said), exit, .. }) if exit.signal().is_none() => {
                    return Ok(Some(Answer::Unsupported(format!("the tool fails even with no input: {said}"))));
                }
                Err(Trouble::Batch { verdict: Answer::Nonsense(_), .. }) => {}
                Err(Trouble::Batch { verdict, .. }) => return Ok(Some(verdict)),
            }
        }
        if let Some(fenced) = fenced {
            self.driver = fenced;
        }
        Ok(None)
    }

    /// Decodes bytes, or encodes text. A question that was given up has no answer.
    pub fn ask(&self, questions: &[Question]) -> Result<Vec<Option<Answer>>> {
        // The batches don't depend on `jobs`, so neither does what is given up.
        let most = if self.suite.driver == Some(DriverName::LlvmMc) { LLVM_ROWS } else { ROWS };
        let size = questions.len().div_ceil(questions.len().div_ceil(most).max(1)).max(1);
        let jobs = if self.suite.driver == Some(DriverName::Exec) { 1 } else { self.jobs };
        let batches = parallel(jobs, &questions.chunks(size).collect::<Vec<_>>(), |questions| {
            let row = |question: &Question| match question.input {
                Input::Bytes(bytes) => Row { bytes: Some(Encoding::from_bytes(bytes.to_vec())), ..Row::default() },
                Input::Text(text) => Row { asm: text.to_owned(), ..Row::default() },
            };
            let rows: Vec<Row> = questions.iter().map(row).collect();
            let answers = vec![None; rows.len()];
            let mut search = Search { asker: self, questions, rows: &rows, answers, guilty: HashMap::new() };
            search.settle(0..rows.len(), false).map(|_| search.answers)
        });
        let mut answers = Vec::with_capacity(questions.len());
        for batch in batches {
            answers.extend(batch?);
        }
        Ok(answers)
    }
}

/// The search for the guilty rows of one batch.
struct Search<'a> {
    asker: &'a Asker<'a>,
    questions: &'a [Question<'a>],
    rows: &'a [Row],
    answers: Vec<Option<Answer>>,
    guilty: HashMap<&'a str, usize>,
}

impl Search<'_> {
    /// Runs some rows and keeps their answers, or gives the answer of whichever is guilty.
    fn attempt(&mut self, range: Range<usize>) -> Result<Option<Answer>> {
        let asker = self.asker;
        let decoding = matches!(self.questions[0].input, Input::Bytes(_));
        let rows: Vec<&Row> = self.rows[range.clone()].iter().collect();
        let mut batch =
            Batch { rows: &rows, ..asker.batch(if decoding { Direction::Decode } else { Direction::Encode }) };
        let slowest = || asker.slowest.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // Cutting a part short just splits it again.
        if range.len() > 1 && range.len() < self.rows.len() {
            batch.timeout = batch.timeout.min(4 * *slowest() + Duration::from_secs(1));
        }
        let started = Instant::now();
        let answers = match asker.driver.ask(batch) {
            Ok(answers) => answers,
            Err(Trouble::Unsupported(why)) => vec![Answer::Unsupported(why); rows.len()],
            Err(Trouble::Batch { verdict, .. }) => return Ok(Some(verdict)),
            Err(Trouble::Fatal(error)) => return Err(error),
        };
        anyhow::ensure!(
            answers.len() == rows.len(),
            "the driver gave {} answers to {} rows",
            answers.len(),
            rows.len()
        );
        let mut slowest = slowest();
        *slowest = started.elapsed().max(*slowest);
        self.answers.splice(range, answers.into_iter().map(Some));
        Ok(None)
    }

    /// Answers what it can of a range, which may be known to hold a guilty row. Says whether it does.
    fn settle(&mut self, range: Range<usize>, troubled: bool) -> Result<bool> {
        let (Range { start, end }, questions) = (range.clone(), self.questions);
        let opcode = questions[start].opcode;
        if !troubled || range.len() == 1 {
            let Some(verdict) = self.attempt(range.clone())? else { return Ok(false) };
            if range.len() == 1 {
                *self.guilty.entry(opcode).or_default() += if verdict == Answer::TimedOut { EXAMPLES } else { 1 };
                self.answers[start] = Some(verdict);
                return Ok(true);
            }
        }
        let middle = start.midpoint(end);
        let border = |apart: &dyn Fn(&Question, &Question) -> bool| {
            (start + 1..end)
                .filter(|&at| apart(&questions[at - 1], &questions[at]))
                .min_by_key(|at| at.abs_diff(middle))
        };
        let cut = match border(&|a, b| a.opcode != b.opcode).or_else(|| border(&|a, b| a.group != b.group)) {
            Some(border) => border,
            None if self.guilty.get(opcode).is_some_and(|&found| found >= EXAMPLES) => return Ok(true),
            None => middle,
        };
        let before = self.settle(start..cut, false)?;
        self.settle(cut..end, !before)?;
        Ok(true)
    }
}
