//! Judging one suite on a working tree as a server's gate does, and doing the runs that this asks for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwatch_corpus::{Request, Sink, SuiteExt, Summary};
use opwatch_model::findings::gate::{Assembly, BaseTest, Described, Sides, classify};
use opwatch_model::isa::instruction::identity;
use opwatch_model::plan::{Rules, Task};
use opwatch_model::protocol::Selection;
use opwatch_model::results::history::{Evidence, History, RerunResult, Tested};
use opwatch_model::results::verdict::Expectations;
use opwatch_model::{
    Case, CaseId, CaseKey, CaseResult, CaseSet, Cell, CellDiff, Commit, Kind, Location, Outcome, Status, digest,
};

pub type Digest = [u8; 16];

/// A case together with what it expects.
pub fn id(case_result: &CaseResult) -> Digest {
    digest([&case_result.case.key().0[..], identity(&case_result.outcome.expected).as_bytes()])
}

/// How the suite in hand is run again.
pub struct Rerun<'a> {
    pub request: &'a Request,
    /// Files are named from here where they are in it.
    pub checkout: &'a Path,
    pub run: Runner<'a>,
    /// The most times that a case is run.
    pub times: u32,
}

/// Runs a suite, or some of its cases.
pub type Runner<'a> = &'a dyn Fn(&Request, Sink) -> Result<Summary>;

/// The two commits of the history.
const BASE: Commit = 0;
const TREE: Commit = 1;

/// Reruns stop after this long, once there have been [`LEAST_RERUNS`].
const RERUN_TIME: Duration = Duration::from_secs(30);
const LEAST_RERUNS: u32 = 2;

struct Known {
    case: Case,
    place: Location,
    outcomes: Vec<Outcome>,
}

#[derive(Default)]
pub struct Comparison {
    numbers: HashMap<CaseKey, CaseId>,
    cases: Vec<Known>,
    /// At each of the two commits.
    cells: [Vec<Cell>; 2],
    base_tests: HashMap<CaseId, BaseTest>,
    rerun_results: Vec<RerunResult>,
}

impl Comparison {
    /// `unchanged` more cases pass alike on both sides.
    pub fn new(before: Vec<CaseResult>, now: Vec<CaseResult>, unchanged: usize) -> Result<Self> {
        let mut comparison = Self::default();
        for (side, case_results) in [before, now].into_iter().enumerate() {
            for CaseResult { case, outcome, locations } in case_results {
                let next = comparison.cases.len() as CaseId;
                let number = *comparison.numbers.entry(case.key()).or_insert(next);
                if number == next {
                    comparison.cases.push(Known { case, place: Location::default(), outcomes: Vec::new() });
                    comparison.cells.iter_mut().for_each(|cells| cells.push(Cell::ABSENT));
                }
                comparison.cases[number as usize].place = locations.into_iter().next().unwrap_or_default();
                let outcome = comparison.verdict(number, outcome);
                comparison.cells[side][number as usize] = comparison.cell(number, outcome)?;
            }
        }
        let pass = Cell::new(Status::Pass, None, false, 0, 0);
        comparison.cells.iter_mut().for_each(|cells| cells.extend(std::iter::repeat_n(pass, unchanged)));
        Ok(comparison)
    }

    /// A case with no expected answer is held to the one that it gave at the base.
    fn verdict(&self, case: CaseId, ran: Outcome) -> Outcome {
        let (kind, before) = (self.cases[case as usize].case.kind, self.outcome(case, self.cells[0][case as usize]));
        let expectations =
            Expectations { kind, written: None, whole_answers: true, accepted: &[], at_good_end: None, before };
        expectations.judge(&ran).unwrap_or(ran)
    }

    /// The base's build is not at hand to say whether a new answer is equivalent, so none is.
    fn cell(&mut self, case: CaseId, outcome: Outcome) -> Result<Cell> {
        let outcome = if self.cells[0][case as usize].passing() { outcome.unexplained() } else { outcome };
        Cell::of(&mut self.cases[case as usize].outcomes, outcome).context("a case has too many outcomes")
    }

    fn outcome(&self, case: CaseId, cell: Cell) -> Option<&Outcome> {
        self.cases.get(case as usize)?.outcomes.get(usize::from(cell.outcome()?))
    }

    /// A case at one commit, as its corpus gives it.
    fn case_result(&self, commit: Commit, case: CaseId) -> Option<CaseResult> {
        let (known, outcome) =
            (&self.cases[case as usize], self.outcome(case, self.cells[commit as usize][case as usize])?);
        let case = Case { twin: String::new(), ..known.case.clone() };
        Some(CaseResult { case, outcome: outcome.clone(), locations: vec![known.place.clone()] })
    }

    fn history(&self) -> History {
        let tested = |neighbour, before: &[Cell], after| Tested {
            neighbour,
            diffs: CellDiff::between(before, after).into(),
            clean: true,
        };
        let [base, tree] = &self.cells;
        let tested = [(BASE, tested(None, &[], base)), (TREE, tested(Some(BASE), base, tree))].into();
        History::new(Evidence { tested, rerun_results: self.rerun_results.clone(), ..Evidence::default() })
    }

    /// Runs the baseline's version of some cases, where a table can hold them.
    fn run_base_tests(&mut self, rerun: &Rerun, cases: &CaseSet) -> Result<()> {
        self.base_tests.extend(cases.iter().map(|case| (case, BaseTest::Unavailable)));
        let (suite, kind) = (&rerun.request.suite, rerun.request.suite.kind());
        let fits = suite.driver.is_some() && matches!(kind, Kind::Encode | Kind::Decode);
        let Some(table) = suite.asking(&suite.name, kind).filter(|_| fits) else { return Ok(()) };
        let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
        let mut rows = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_path(&file)?;
        rows.write_record(["asm", "bytes", "variant"])?;
        let mut asked = HashMap::new();
        for (number, case_result) in cases.iter().filter_map(|case| Some((case, self.case_result(BASE, case)?))) {
            let (CaseResult { case, outcome, .. }, id) = (&case_result, id(&case_result));
            let [asm, bytes] =
                if kind == Kind::Encode { [&case.input, &outcome.expected] } else { [&outcome.expected, &case.input] };
            if case.kind == kind {
                rows.write_record([asm, bytes, &case.variant])?;
                asked.insert(id, number);
            }
        }
        rows.flush()?;
        let mut ran = Vec::new();
        if !asked.is_empty() {
            let request = Request { suite: table, root: file.path().into(), ..rerun.request.clone() };
            (rerun.run)(&request, &mut |case_results| ran.extend(case_results))
                .context("the baseline's cases could not be run")?;
        }
        for case_result in ran {
            if let Some(&case) = asked.get(&id(&case_result)) {
                let cell = self.cell(case, case_result.outcome)?;
                self.base_tests.insert(case, BaseTest::Ran(cell));
            }
        }
        Ok(())
    }

    /// Runs failing cases again until each has passed once, or there have been enough runs. The
    /// base can't be run, and is taken to do as it did.
    fn repeat(&mut self, rerun: &Rerun, cases: CaseSet, times: u32) -> Result<()> {
        let failing = cases.iter().filter_map(|case| Some((case, self.case_result(TREE, case)?)));
        let mut failing: HashMap<_, _> =
            failing.map(|(case, case_result)| (id(&case_result), (case, case_result))).collect();
        let (started, mut mixed) = (Instant::now(), BTreeMap::new());
        for done in 0..rerun.times {
            if failing.is_empty() || done >= LEAST_RERUNS && started.elapsed() > RERUN_TIME {
                break;
            }
            let case_results = || failing.values().map(|(_, case_result)| case_result);
            let files: BTreeSet<String> = case_results().map(|one| one.locations[0].file.to_string()).collect();
            let only = Selection {
                keys: case_results().map(|one| one.case.key()).collect(),
                files: files.into_iter().collect(),
            };
            let run_alone = case_results().filter(|one| one.outcome.status != Status::Fail).map(|one| one.case.key());
            let request =
                Request { only: Some(only), run_alone: run_alone.take(200).collect(), ..rerun.request.clone() };
            let mut passes = HashMap::new();
            let mut note = |mut again: CaseResult| {
                if let Some(&case) = self.numbers.get(&again.case.key()) {
                    again.outcome = self.verdict(case, again.outcome);
                }
                *passes.entry(id(&again)).or_insert(true) &= again.outcome.status == Status::Pass;
            };
            (rerun.run)(&request, &mut |case_results| case_results.into_iter().for_each(&mut note))
                .context("the cases that broke could not be run again")?;
            mixed.extend(failing.extract_if(|id, _| passes.get(id) == Some(&true)).map(|(_, (case, _))| (case, 1)));
        }
        let rerun_result = RerunResult {
            times,
            cases: cases.clone(),
            job: (self.rerun_results.len() as i64 + 1).into(),
            ..RerunResult::default()
        };
        let failed = cases.iter().filter(|&case| self.cells[0][case as usize].failing()).collect();
        self.rerun_results.push(RerunResult { commit: BASE, failed, older: true, ..rerun_result.clone() });
        let failed = cases.iter().filter(|case| !mixed.contains_key(case)).collect();
        self.rerun_results.push(RerunResult { commit: TREE, failed, mixed, ..rerun_result });
        Ok(())
    }

    /// Adds the suite to a verdict.
    pub fn judge(mut self, suite: &str, rerun: &Rerun, rules: &Rules, assembly: &mut Assembly) -> Result<()> {
        let classified = loop {
            let classified = classify(&Sides {
                history: &self.history(),
                rules,
                base: BASE,
                commit: TREE,
                reported: rerun.request.suite.is_report(),
                base_cells: &self.cells[0],
                cells: &self.cells[1],
                base_test: &|case| self.base_tests.get(&case).copied().unwrap_or(BaseTest::Unasked),
                doubted: &CaseSet::new(),
                intended: &|_| false,
            });
            match classified.wants.first().map(|(_, task)| task.clone()) {
                Some(Task::Borrow { cases, .. }) => self.run_base_tests(rerun, &cases)?,
                Some(Task::Repeat { cases, times, .. }) => self.repeat(rerun, cases, times)?,
                Some(task) => anyhow::bail!("a check can't do {task:?}"),
                None => break classified,
            }
        };
        let describe = |diff: CellDiff| {
            let (Known { case, place, .. }, root) = (&self.cases[diff.case as usize], &rerun.request.root);
            let path = if root.is_file() { root.clone() } else { root.join(&*place.file) };
            let file =
                path.strip_prefix(rerun.checkout).map_or(place.file.clone(), |path| path.to_string_lossy().into());
            Some(Described {
                id: None,
                case: case.clone(),
                place: Location { file, line: place.line },
                before: self.outcome(diff.case, diff.before).cloned(),
                after: self.outcome(diff.case, diff.after)?.clone(),
            })
        };
        assembly.add(suite, &classified, |diff| &self.cases[diff.case as usize].case.opcode, describe);
        Ok(())
    }
}
