//! `opwatch check --baseline`: a gate's verdict against an earlier `check --json`, with no server.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use opwatch_corpus::results::{Line, Lines, Standing};
use opwatch_corpus::{Request, Sink, Summary};
use opwatch_model::gate::{BrokenCase, GateState, Judgement, LISTED_CASES};
use opwatch_model::instruction::identity;
use opwatch_model::plan::Rules;
use opwatch_model::wire::Selection;
use opwatch_model::{Case, CaseKey, Difference, Location, Status, Verdict, digest};

/// Reruns stop after this long, once there have been [`LEAST_RERUNS`].
const RERUN_TIME: Duration = Duration::from_secs(30);
const LEAST_RERUNS: u32 = 2;

type Digest = [u8; 16];

/// A case within its suite, and that together with what it expects.
fn digests(suite: &str, key: CaseKey, expected: &str) -> (Digest, Digest) {
    let case = digest([suite.as_bytes(), &key.0]);
    (case, digest([&case, identity(expected).as_bytes()]))
}

/// Repeats of a case have the worst of their statuses.
fn keep_worst(statuses: &mut HashMap<Digest, Status>, id: Digest, status: Status) {
    let severity = |status: Status| (status.failing(), std::cmp::Reverse(status));
    let kept = statuses.entry(id).or_insert(status);
    *kept = std::cmp::max_by_key(*kept, status, |status| severity(*status));
}

pub struct Baseline {
    file: PathBuf,
    /// The differences that count as breaks.
    counted: Vec<Difference>,
    /// The file names no suites, so its cases stand for those of any.
    unnamed: bool,
    cases: HashSet<Digest>,
    before: HashMap<Digest, Status>,
    /// The suite in hand: its cases, those with an edited expectation, and those that newly fail.
    now: HashMap<Digest, Status>,
    edited: HashSet<Digest>,
    suspects: HashMap<Digest, Verdict>,
    /// All suites.
    compared: bool,
    judgement: Judgement,
    opcodes: BTreeSet<String>,
}

impl Baseline {
    pub fn load(file: &Path) -> Result<Self> {
        let opened =
            std::fs::File::open(file).with_context(|| format!("can't read the baseline {}", file.display()))?;
        let mut lines = Lines::new(BufReader::new(opened));
        let (mut cases, mut before, mut unnamed) = (HashSet::new(), HashMap::new(), true);
        while let Some(line) = lines.read().map_err(|cause| anyhow!("{}:{}: {cause}", file.display(), lines.number))? {
            let Standing::Ran(status) = line.status else { continue };
            let [variant, input, context] = [line.variant, line.input, line.context].map(String::from);
            let case = Case { kind: line.kind, variant, input, context, twin: String::new(), opcode: String::new() };
            let (case, id) = digests(&line.suite, case.key(), &line.expected);
            cases.insert(case);
            keep_worst(&mut before, id, status);
            unnamed &= line.suite.is_empty();
        }
        ensure!(!cases.is_empty(), "the baseline {} has no cases", file.display());
        let (now, edited, suspects, opcodes) = Default::default();
        let (file, counted, judgement) = (file.to_owned(), Rules::default().counted, Judgement::empty());
        Ok(Self { file, counted, unnamed, cases, before, now, edited, suspects, compared: false, judgement, opcodes })
    }

    fn digests(&self, suite: &str, verdict: &Verdict) -> (Digest, Digest) {
        digests(if self.unnamed { "" } else { suite }, verdict.case.key(), &verdict.outcome.expected)
    }

    /// Forgets the suite before, which may have ended half way.
    pub fn begin_suite(&mut self, rules: Rules) {
        (self.now, self.edited, self.suspects) = Default::default();
        self.counted = rules.counted;
    }

    pub fn add(&mut self, suite: &str, verdict: Verdict) {
        let ((case, id), status) = (self.digests(suite, &verdict), verdict.outcome.status);
        keep_worst(&mut self.now, id, status);
        match self.before.get(&id) {
            Some(Status::Pass) if status.failing() => {
                if let Entry::Vacant(place) = self.suspects.entry(id) {
                    place.insert(verdict);
                }
            }
            None if self.cases.contains(&case) => drop(self.edited.insert(id)),
            _ => {}
        }
    }

    /// Runs what newly fails again, and sets aside as flaky what then passes.
    fn rerun(&mut self, suite: &str, request: &Request, run: Runner, most: u32) -> Result<()> {
        let started = Instant::now();
        for done in 0..most {
            if self.suspects.is_empty() || done >= LEAST_RERUNS && started.elapsed() > RERUN_TIME {
                break;
            }
            let suspects = || self.suspects.values();
            let files: BTreeSet<&str> = suspects().flat_map(|one| &one.locations).map(|place| &*place.file).collect();
            let only = Selection {
                keys: suspects().map(|verdict| verdict.case.key()).collect(),
                files: files.into_iter().map(String::from).collect(),
            };
            let loners = suspects().filter(|one| one.outcome.status != Status::Fail).map(|one| one.case.key());
            let request = Request { only: Some(only), loners: loners.take(200).collect(), ..request.clone() };
            let mut again = HashMap::new();
            run(&request, &mut |verdicts| {
                for verdict in verdicts {
                    keep_worst(&mut again, self.digests(suite, &verdict).1, verdict.outcome.status);
                }
            })
            .context("the cases that broke could not be run again")?;
            let flaky = self.suspects.extract_if(|id, _| again.get(id) == Some(&Status::Pass));
            self.judgement.counts.flaky += flaky.count() as u64;
        }
        Ok(())
    }

    /// Judges the suite in hand. Files are named from `checkout` where they are in it.
    pub fn end_suite(
        &mut self,
        suite: &str,
        request: &Request,
        checkout: &Path,
        run: Runner,
        reruns: u32,
    ) -> Result<()> {
        let counts = &mut self.judgement.counts;
        for (id, now) in self.now.drain() {
            let before = self.before.get(&id).copied();
            counts.cases += 1;
            self.compared |= now != Status::Unsupported && (before.is_some() || self.edited.contains(&id));
            match (before, now) {
                (None, _) if self.edited.contains(&id) => counts.expectation_changed += 1,
                (None, _) => counts.added_failing += u64::from(now.failing()),
                (Some(Status::Pass), _) | (Some(Status::Xpass), Status::Pass | Status::Xpass) => {}
                (Some(_), Status::Pass | Status::Xpass) => counts.fixed += 1,
                (Some(_), _) => counts.known += u64::from(now.failing()),
            }
        }
        let allowed =
            |verdict: &Verdict| !self.counted.contains(&verdict.outcome.difference.unwrap_or(Difference::Other));
        counts.intended += self.suspects.extract_if(|_, verdict| allowed(verdict)).count() as u64;
        self.rerun(suite, request, run, reruns)?;
        for (_, verdict) in self.suspects.drain() {
            self.judgement.counts.broke += 1;
            self.opcodes.insert(verdict.case.opcode.clone());
            self.judgement.broken.push(broken(request, checkout, &verdict));
        }
        Ok(())
    }

    /// `problem` is why a part of the work could not be done.
    pub fn judge(self, problem: Option<String>) -> Judgement {
        let Self { file, compared, mut judgement, opcodes, .. } = self;
        let order = |case: &BrokenCase| (case.difference, case.file.clone(), case.line, case.variant.clone());
        judgement.broken.sort_by_cached_key(order);
        judgement.broken.truncate(LISTED_CASES);
        let apart = (!compared).then(|| format!("none of the cases that ran is in the baseline {}", file.display()));
        let (state, reason) = match problem.or(apart) {
            reason if judgement.counts.broke > 0 => (GateState::Fail, reason.unwrap_or_default()),
            Some(reason) => (GateState::NoVerdict, reason),
            None => (GateState::Pass, String::new()),
        };
        Judgement { state, reason, opcodes: opcodes.into_iter().collect(), ..judgement }
    }
}

/// Runs a suite, or some of its cases.
pub type Runner<'a> = &'a dyn Fn(&Request, Sink) -> Result<Summary>;

fn broken(request: &Request, checkout: &Path, verdict: &Verdict) -> BrokenCase {
    let place = verdict.locations.first().cloned().unwrap_or(Location { file: "".into(), line: 0 });
    let line = Line::new(&request.suite.name, verdict, &place);
    let path = if request.root.is_file() { request.root.clone() } else { request.root.join(&*line.file) };
    BrokenCase {
        suite: line.suite.into(),
        file: path.strip_prefix(checkout).map_or(line.file.into(), |path| path.to_string_lossy().into()),
        line: line.line,
        kind: line.kind,
        variant: line.variant.into(),
        opcode: line.opcode.into(),
        input: line.input.into(),
        expected: line.expected.into(),
        observed: line.observed.into(),
        status: verdict.outcome.status,
        difference: line.difference,
        wrong_bits: line.wrong_bits,
    }
}
