//! Putting a source file to the tool, whole or with some of its lines changed.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use regex::Regex;

use crate::base::files::File;
use crate::base::image::{code_of, unspelled};
use crate::base::pattern::regex;
use crate::base::statements::Statements;
use crate::tool::assembler::{Assembled, assemble};
use crate::tool::driver::{Answer, Batch, BatchFailure, CouldNotRun};
use crate::tool::marker::Markers;
use crate::tool::salvage::{Attempt, Keeps, Salvaged, salvage};

/// The markers that serve each variant.
pub type Learned = Mutex<HashMap<String, Option<Markers>>>;

/// Padding up to an address, for which markers leave no room.
static PADDING: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?im)^[ \t]*\.?(?:times|ds|defs|fill|space|skip|resb?)\b[^;\n]*-\s*\(?[$*.].*$"));

pub struct Source<'a> {
    /// It has no rows.
    pub batch: Batch<'a>,
    pub command: &'a str,
    pub learned: &'a Learned,
    pub file: &'a File,
    pub text: &'a str,
    pub statements: Statements<'a>,
    /// How long [`Self::assemble`] took.
    pub taken: Cell<Duration>,
}

impl Source<'_> {
    /// Assembles a text under the file's name. With `None`, the file itself.
    fn run(&self, text: Option<&str>, timeout: Duration) -> Result<Assembled, BatchFailure> {
        let (batch, own) = (Batch { timeout, ..self.batch }, std::path::absolute(&self.file.path)?);
        let Some(text) = text else {
            // A tool may write its source's path into its output, so that is the same in every checkout.
            return assemble(batch, self.command, own.strip_prefix(batch.host.checkout()).unwrap_or(&own));
        };
        let (dir, lower) = (tempfile::tempdir()?, text.to_lowercase());
        let copy = dir.path().join(own.file_name().unwrap_or_default());
        std::fs::write(&copy, text)?;
        if lower.contains("include") || lower.contains("incbin") {
            for entry in
                own.parent().unwrap_or(Path::new("/")).read_dir()?.flatten().filter(|entry| entry.path() != own)
            {
                std::os::unix::fs::symlink(entry.path(), dir.path().join(entry.file_name()))?;
            }
        }
        assemble(batch, self.command, &copy)
    }

    /// `line_of` gives the line on which an instruction stands, counted from 1.
    fn attempt(
        &self,
        text: Option<&str>,
        timeout: Duration,
        line_of: impl Fn(usize) -> usize,
    ) -> Result<Attempt<Vec<u8>>> {
        let attempt = self.run(text, timeout).and_then(|mut assembled| {
            let mut errors = assembled.errors();
            let named: BTreeMap<usize, String> =
                (0..self.statements.all.len()).filter_map(|at| Some((at, errors.remove(&line_of(at))?))).collect();
            Ok(match assembled.output.take() {
                Some(output) => Attempt::Made(output),
                None if named.is_empty() => Attempt::Failed(assembled.failure()?),
                None => Attempt::Refused(named),
            })
        });
        attempt.or_else(Attempt::failed)
    }

    /// The output, without the instructions that stand in its way.
    pub fn assemble(&self) -> Result<Salvaged<Vec<u8>>> {
        let (all, started) = (&self.statements.all, Instant::now());
        let salvaged = salvage(all.len(), self.batch.timeout, |keeps: Keeps, timeout| {
            let text = || self.statements.rewrite(self.text, |at, _| (!keeps(at)).then(|| all[at].label.into()));
            self.attempt((!(0..all.len()).all(keeps)).then(text).as_deref(), timeout, |at| all[at].line + 1)
        })?;
        let hangs_on_nothing = || {
            anyhow::Ok(matches!(self.attempt(Some(""), self.batch.timeout, |_| 0)?, Attempt::Failed(Answer::TimedOut)))
        };
        ensure!(!matches!(salvaged, Err(Answer::TimedOut)) || !hangs_on_nothing()?, CouldNotRun::Hangs);
        self.taken.set(started.elapsed());
        Ok(salvaged)
    }

    fn markers(&self) -> Result<Option<Markers>> {
        let mut known = self.learned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&markers) = known.get(self.batch.variant) {
            return Ok(markers);
        }
        let code = |line: &str| match self.attempt(Some(line), self.batch.timeout, |_| 0)? {
            Attempt::Made(output) => anyhow::Ok(Some(code_of(&unspelled(output)))),
            _ => Ok(None),
        };
        let markers = Markers::learn(code)?.map(|(markers, _)| markers);
        known.insert(self.batch.variant.into(), markers);
        Ok(markers)
    }

    /// The lines that pad up to an address. No instruction after one can be traced.
    pub fn padding(&self) -> impl Iterator<Item = usize> {
        let is_instruction = |line: usize| self.statements.all.binary_search_by_key(&line, |own| own.line).is_ok();
        self.text
            .lines()
            .enumerate()
            .filter(move |&(line, text)| PADDING.is_match(text) && !is_instruction(line))
            .map(|own| own.0)
    }

    /// The output with marker `2 * n` before instruction `n`, and the next one after it.
    pub fn with_markers(&self, gone: &BTreeMap<usize, Answer>) -> Result<Option<Vec<u8>>> {
        let all = &self.statements.all;
        let Some(markers) = self.markers()?.filter(|_| !all.is_empty()) else { return Ok(None) };
        // Markers may keep an assembler from ever settling on the sizes of its branches.
        let limit = self.batch.timeout.min(20 * self.taken.get() + Duration::from_secs(3));
        let mut lines: Vec<&str> = self.text.lines().collect();
        self.padding().for_each(|line| lines[line] = "");
        let text = lines.join("\n") + "\n";
        let salvaged = salvage(all.len(), limit, |keeps: Keeps, timeout| {
            let marked = |at: usize, line: &str| {
                let (label, own) = line.split_at(all[at].label.len());
                let own = if keeps(at) && !gone.contains_key(&at) { own } else { "" };
                Some(format!("{label}\n{}\t{own}\n{}", markers.line(2 * at), markers.line(2 * at + 1).trim_end()))
            };
            self.attempt(Some(&self.statements.rewrite(&text, marked)), timeout, |at| all[at].line + 3 * at + 3)
        });
        Ok(salvaged?.ok().map(|(output, _)| output))
    }
}
