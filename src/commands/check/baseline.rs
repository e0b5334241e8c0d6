//! `opwatch check --baseline`: a gate's verdict against an earlier `check --json`, with no server.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use opwatch_corpus::fold;
use opwatch_corpus::formats::report::{Line, Lines, Standing};
use opwatch_model::findings::gate::{Assembly, Verdict};
use opwatch_model::isa::instruction::identity;
use opwatch_model::plan::Rules;
use opwatch_model::{CaseResult, Status, digest};
use tempfile::NamedTempFile;

use super::comparison::{Comparison, Digest, Rerun, id};

pub struct Baseline {
    file: PathBuf,
    /// Its lines, which are read twice for each suite. The file itself may be a pipe.
    copy: NamedTempFile,
    /// The file names no suites, so its cases stand for those of any.
    pub unnamed: bool,
    /// Of the suite in hand: a digest of the answer of each case that passed at the base, or `None`
    /// where it did not.
    passed: HashMap<Digest, Option<Digest>>,
    /// The cases that pass with the same answer now. Only the others are held in full.
    unchanged: HashSet<Digest>,
    others: Vec<CaseResult>,
    /// All suites.
    compared: bool,
    assembly: Assembly,
}

fn passing_answer(case_result: &CaseResult) -> Option<Digest> {
    (case_result.outcome.status == Status::Pass).then(|| digest([identity(&case_result.outcome.observed)]))
}

fn each_line(file: File, name: &Path, mut take: impl FnMut(Line) -> Result<()>) -> Result<()> {
    let mut lines = Lines::new(BufReader::new(file));
    while let Some(line) = lines.read().map_err(|cause| anyhow!("{}:{}: {cause}", name.display(), lines.number))? {
        take(line)?;
    }
    Ok(())
}

impl Baseline {
    pub fn load(file: &Path) -> Result<Self> {
        let opened = File::open(file).with_context(|| format!("can't read the baseline {}", file.display()))?;
        let (mut copy, mut any, mut unnamed) = (BufWriter::new(NamedTempFile::new()?), false, true);
        each_line(opened, file, |line| {
            writeln!(copy, "{}", serde_json::to_string(&line)?)?;
            unnamed &= line.suite.is_empty();
            any |= line.status != Standing::NotRun;
            Ok(())
        })?;
        ensure!(any, "the baseline {} has no cases", file.display());
        let (copy, (passed, unchanged, others, assembly)) = (copy.into_inner()?, Default::default());
        Ok(Self { file: file.into(), copy, unnamed, passed, unchanged, others, compared: false, assembly })
    }

    fn each_case(&self, suite: &str, mut take: impl FnMut(CaseResult)) -> Result<()> {
        each_line(self.copy.reopen()?, &self.file, |line| {
            Some(line).filter(|line| self.unnamed || line.suite == suite).and_then(Line::case_result).map(&mut take);
            Ok(())
        })
    }

    /// Forgets the suite before, which may have ended half way.
    pub fn begin_suite(&mut self, suite: &str) -> Result<()> {
        let mut passed = HashMap::new();
        self.each_case(suite, |case_result| {
            let answer = passing_answer(&case_result);
            passed.entry(id(&case_result)).or_insert(answer).take_if(|first| Some(*first) != answer);
        })?;
        (self.passed, self.unchanged, self.others) = (passed, HashSet::new(), Vec::new());
        Ok(())
    }

    pub fn add(&mut self, case_result: CaseResult) {
        let (id, answer) = (id(&case_result), passing_answer(&case_result));
        if answer.is_some() && self.passed.get(&id) == Some(&answer) {
            self.unchanged.insert(id);
        } else {
            let place = case_result.locations.first().cloned().unwrap_or_default();
            // It is clipped as the baseline's cases are.
            self.others.extend(Line::new("", &case_result, &place).case_result());
        }
    }

    /// Judges the suite in hand. `expected` says which of the baseline's cases it should have met.
    pub fn end_suite(
        &mut self,
        suite: &str,
        rerun: &Rerun,
        rules: &Rules,
        expected: impl Fn(&CaseResult) -> bool,
    ) -> Result<()> {
        let (now, mut before) = (std::mem::take(&mut self.others), Vec::new());
        for case_result in &now {
            self.unchanged.remove(&id(case_result));
        }
        let met: HashSet<_> = now.iter().map(|case_result| case_result.case.key()).collect();
        self.each_case(suite, |case_result| {
            let counts = !self.unchanged.contains(&id(&case_result))
                && (met.contains(&case_result.case.key()) || expected(&case_result));
            before.extend(counts.then_some(case_result));
        })?;
        self.compared |=
            !self.unchanged.is_empty() || before.iter().any(|case_result| met.contains(&case_result.case.key()));
        let comparison = Comparison::new(fold(before, None), fold(now, None), self.unchanged.len())?;
        comparison.judge(suite, rerun, rules, &mut self.assembly)
    }

    /// `problem` is why a part of the work could not be done.
    pub fn judge(mut self, problem: Option<String>) -> Verdict {
        let apart = format!("none of the cases that ran is in the baseline {}", self.file.display());
        self.assembly.missing = problem.or((!self.compared).then_some(apart)).or(self.assembly.missing);
        self.assembly.conclude(Verdict::empty())
    }
}
