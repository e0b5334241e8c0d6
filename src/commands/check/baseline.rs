//! `opwatch check --baseline`: a gate's verdict against an earlier `check --json`, with no server.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use opwatch_corpus::fold;
use opwatch_corpus::formats::report::{Line, Lines};
use opwatch_model::findings::gate::{Assembly, Verdict};
use opwatch_model::isa::instruction::identity;
use opwatch_model::plan::Rules;
use opwatch_model::{CaseResult, Status, digest};

use super::comparison::{Comparison, Digest, Rerun, id};

/// A case of the baseline, in brief.
struct Listed {
    id: Digest,
    /// A digest of its answer, if it passed.
    answer: Option<Digest>,
    /// Where its line is in the copy.
    start: u64,
    length: usize,
}

pub struct Baseline {
    file: PathBuf,
    /// Its lines, of which those that changed are read again. The file itself may be a pipe.
    copy: File,
    by_suite: HashMap<String, Vec<Listed>>,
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

impl Baseline {
    pub fn load(file: &Path) -> Result<Self> {
        let opened = File::open(file).with_context(|| format!("can't read the baseline {}", file.display()))?;
        let (mut lines, mut copy) = (Lines::new(BufReader::new(opened)), BufWriter::new(tempfile::tempfile()?));
        let (mut by_suite, mut start) = (HashMap::<String, Vec<Listed>>::new(), 0);
        while let Some(line) = lines.read().map_err(|cause| anyhow!("{}:{}: {cause}", file.display(), lines.number))? {
            let (json, listed) = (serde_json::to_vec(&line)?, by_suite.entry(line.suite.to_string()).or_default());
            let Some(case_result) = line.case_result() else { continue };
            listed.push(Listed {
                id: id(&case_result),
                answer: passing_answer(&case_result),
                start,
                length: json.len(),
            });
            copy.write_all(&json)?;
            start += json.len() as u64;
        }
        ensure!(start > 0, "the baseline {} has no cases", file.display());
        let (copy, unnamed) = (copy.into_inner()?, by_suite.keys().all(String::is_empty));
        let (passed, unchanged, others, assembly) = Default::default();
        Ok(Self { file: file.into(), copy, by_suite, unnamed, passed, unchanged, others, compared: false, assembly })
    }

    fn listed(&self, suite: &str) -> &[Listed] {
        self.by_suite.get(if self.unnamed { "" } else { suite }).map_or(&[], Vec::as_slice)
    }

    fn read(&self, listed: &Listed) -> Result<Option<CaseResult>> {
        let mut json = vec![0; listed.length];
        self.copy.read_exact_at(&mut json, listed.start)?;
        Ok(serde_json::from_slice::<Line>(&json)?.case_result())
    }

    /// Forgets the suite before, which may have ended half way.
    pub fn begin_suite(&mut self, suite: &str) {
        let mut passed = HashMap::new();
        for &Listed { id, answer, .. } in self.listed(suite) {
            passed.entry(id).or_insert(answer).take_if(|first| Some(*first) != answer);
        }
        (self.passed, self.unchanged, self.others) = (passed, HashSet::new(), Vec::new());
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
        for listed in self.listed(suite).iter().filter(|listed| !self.unchanged.contains(&listed.id)) {
            before.extend(self.read(listed)?.filter(|old| met.contains(&old.case.key()) || expected(old)));
        }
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
