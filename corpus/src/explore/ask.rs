//! Putting generated inputs to one build, where any number of them may crash it.
//!
//! A suite's run isolates every guilty row. Here a fault can crash thousands of probes, and one
//! example is enough, so the search gives up on a group once its opcode has shown a few.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwatch_model::Kind;
use opwatch_model::config::{DriverName, Suite};
use opwatch_model::encoding::Encoding;

use super::Build;
use crate::batch::Unusable;
use crate::drivers::fenced::{self, Known};
use crate::drivers::{Answer, Batch, Direction, Driver, Trouble, driver};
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
    /// Some of the corpus's encodings, and the one that is the fence.
    candidates: Vec<Vec<u8>>,
    fence: Option<Known>,
    wary: OnceLock<Option<Box<dyn Driver>>>,
    /// The longest that a run with answers has taken.
    slowest: Mutex<Duration>,
}

impl<'a> Asker<'a> {
    pub fn new(build: Build<'a>, variant: &str, jobs: usize) -> Result<Self> {
        let suite = crate::as_table(&build.request.suite, variant, Kind::Decode)
            .context("the suite has no decoder to explore; an `encode` suite may name one in `inverse`")?;
        let (candidates, fence, wary, slowest) = Default::default();
        let asker = Self { build, driver: driver(&suite)?, suite, jobs, candidates, fence, wary, slowest };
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
        let tried = if fenced::needed(&self.suite) { FENCES } else { 0 };
        let spread = known.iter().step_by(known.len().div_ceil(FENCES).max(1)).take(tried);
        self.candidates = spread.map(|bytes| bytes.to_vec()).collect();
        // A long instruction is not found inside a row that decodes to several.
        self.candidates.sort_by_key(|bytes| std::cmp::Reverse(bytes.len()));
        let (first, others) = self.candidates.split_at(self.candidates.len().min(1));
        self.fence = self.first_known(first)?;
        if self.fence.is_none() {
            match self.driver.ask(self.batch(Direction::Decode)) {
                Ok(_) | Err(Trouble::Batch { verdict: Answer::Nonsense(_), .. }) => {
                    self.fence = self.first_known(others)?
                }
                Err(Trouble::Fatal(error)) => return Err(error),
                Err(Trouble::Unsupported(why)) => return Ok(Some(Answer::Unsupported(why))),
                Err(Trouble::Batch { verdict: Answer::Crashed(said), exit, .. }) if exit.signal().is_none() => {
                    return Ok(Some(Answer::Unsupported(format!("the tool fails even with no input: {said}"))));
                }
                Err(Trouble::Batch { verdict, .. }) => return Ok(Some(verdict)),
            }
        }
        if let Some(fence) = &self.fence {
            self.driver = fenced::fenced(&self.suite, fence.clone())?;
        }
        Ok(None)
    }

    /// The first of some encodings that decodes, and not to the fence's text.
    fn first_known(&self, candidates: &[Vec<u8>]) -> Result<Option<Known>> {
        for bytes in candidates {
            let known = fenced::get_to_know(&self.suite, self.batch(Direction::Decode), bytes)?;
            if known.as_ref().is_some_and(|known| self.fence.as_ref().is_none_or(|fence| fence.lines != known.lines)) {
                return Ok(known);
            }
        }
        Ok(None)
    }

    /// The driver for a batch that has crashed, if there is a better one than the usual.
    fn wary(&self) -> Option<&dyn Driver> {
        let make = || {
            let fence = self.fence.clone().filter(|_| self.suite.driver == Some(DriverName::LlvmMc))?;
            // What a row leaves of the pad is decoded too, and plain bytes are the least likely to crash.
            let mut pads = self.candidates.clone();
            pads.sort_by_key(|bytes| (bytes.len(), bytes.iter().map(|byte| byte.count_ones()).sum::<u32>()));
            pads.extend((0..8).map(|bit| Encoding::from_bytes(fence.bytes.clone()).flipped(&[bit]).bytes));
            Some(fenced::padded(&self.suite, fence, self.first_known(&pads).ok()??))
        };
        self.wary.get_or_init(make).as_deref()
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
            let mut search =
                Search { asker: self, driver: &*self.driver, questions, rows: &rows, answers, guilty: HashMap::new() };
            search.run().map(|()| search.answers)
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
    driver: &'a dyn Driver,
    questions: &'a [Question<'a>],
    rows: &'a [Row],
    answers: Vec<Option<Answer>>,
    guilty: HashMap<&'a str, usize>,
}

impl Search<'_> {
    fn run(&mut self) -> Result<()> {
        let all = 0..self.rows.len();
        if all.len() == 1 || matches!(self.questions[0].input, Input::Text(_)) {
            return self.settle(all, false).map(drop);
        }
        let Some(verdict) = self.attempt(all.clone())? else { return Ok(()) };
        let Some(wary) = (verdict != Answer::TimedOut).then(|| self.asker.wary()).flatten() else {
            return self.settle(all, true).map(drop);
        };
        self.driver = wary;
        self.settle(all.clone(), false)?;
        // A decoder that crashes on an instruction cut short does so for most opcodes, so few are tried.
        let short: Vec<usize> = all.filter(|&at| matches!(self.answers[at], Some(Answer::Unsupported(_)))).collect();
        short.into_iter().take(EXAMPLES).try_for_each(|at| self.settle(at..at + 1, false).map(drop))
    }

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
        let answers = match self.driver.ask(batch) {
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
