//! Sorting a commit's differences from its base into those that fail a gate and those that don't.

use std::collections::BTreeMap;

use super::GateCounts;
use crate::base::graph::Commit;
use crate::base::text::{count, thousands};
use crate::plan::{Earlier, Rules, SCREEN_RUNS, Task};
use crate::results::case::{Difference, Status};
use crate::results::cell::{CaseId, CaseSet, Cell, CellDiff, Change};
use crate::results::history::{CONFIRM_RUNS, History, Proof};

/// Whether so many of the base's cases went untested that the run says too little: over a tenth.
pub fn lacks_too_many(untested: u64, base_cases: u64) -> bool {
    10 * untested > base_cases
}

/// What the base's version of a test gives with the commit's build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseTest {
    Unasked,
    /// `Cell::ABSENT` where the run did not happen.
    Ran(Cell),
    /// There is no way to run it.
    Unavailable,
}

/// One suite at two tested commits.
pub struct Sides<'a> {
    pub history: &'a History,
    pub rules: &'a Rules,
    pub base: Commit,
    pub commit: Commit,
    /// The tests judge themselves, and skip as they please.
    pub reported: bool,
    /// The cells that the runs of each commit gave.
    pub base_cells: &'a [Cell],
    pub cells: &'a [Cell],
    pub base_test: &'a dyn Fn(CaseId) -> BaseTest,
    /// Cases whose failure at the base may be the machine's doing.
    pub doubted: &'a CaseSet,
    /// Whether someone has accepted a break.
    pub intended: &'a dyn Fn(CellDiff) -> bool,
}

/// One suite's part in a verdict. It is final once nothing is wanted.
#[derive(Debug, Default)]
pub struct Classified {
    pub wants: Vec<(Commit, Task)>,
    /// Worst first.
    pub broke: Vec<CellDiff>,
    /// The cases that don't fail the gate, and whose answer may have changed.
    pub changed: Vec<CellDiff>,
    pub counts: GateCounts,
    /// Why too little is known for the suite to pass.
    pub unknown: Option<String>,
}

/// What a case needs before it can be judged.
#[derive(Default)]
struct Needs {
    base_tests: CaseSet,
    /// By how many times, and whether the base lends them.
    reruns: BTreeMap<(u32, bool), CaseSet>,
    /// By the commit whose build is to judge them.
    explanations: BTreeMap<Commit, Vec<(CaseId, Cell)>>,
}

struct Classifier<'a> {
    sides: &'a Sides<'a>,
    classified: Classified,
    needs: Needs,
    /// The cases that have varied lately.
    flaky: CaseSet,
    /// Those whose failure at the base may have been chance, or the machine's doing.
    doubted: CaseSet,
    /// The cases that the base ran, and of which the commit's runs say nothing.
    lost: u64,
    /// The cases that vary at the base, and have always failed at the commit.
    unsure: u64,
}

fn ran(cell: Cell) -> bool {
    !cell.borrowed() && cell.status().is_some_and(|status| status != Status::Unsupported)
}

pub fn classify(sides: &Sides) -> Classified {
    let &Sides { history, base, commit, .. } = sides;
    let (flaky, aside) = (history.flaky_at(base) | history.flaky_at(commit), history.aside(commit));
    let at_base = history.diffs(base);
    let begun = at_base.iter().filter(|diff| diff.before.passing() && diff.after.failing()).map(|diff| diff.case);
    let single = begun.chain(&flaky).filter(|&case| history.reruns(base, case) == 0);
    let doubted = if sides.reported { CaseSet::new() } else { single.collect::<CaseSet>() | sides.doubted };
    let mut classifier = Classifier {
        sides,
        doubted,
        classified: Classified::default(),
        needs: Needs::default(),
        flaky,
        lost: 0,
        unsure: 0,
    };
    let mut diffs = history.between(base, commit).to_vec();
    let unmoved = |case| CellDiff { case, before: history.cell(base, case), after: history.cell(commit, case) };
    let failing = classifier.doubted.iter().map(unmoved);
    diffs.extend(failing.filter(|diff| diff.before == diff.after && diff.after.failing()));
    diffs.sort_by_key(|diff| diff.case);
    diffs.iter().filter(|diff| !aside.contains(diff.case)).for_each(|&diff| classifier.judge(diff));

    let Classifier { mut classified, needs, lost, unsure, .. } = classifier;
    let counts = &mut classified.counts;
    for (&cell, case) in sides.cells.iter().zip(0..).filter(|(cell, _)| **cell != Cell::ABSENT && !cell.borrowed()) {
        let unmoved = || diffs.binary_search_by_key(&case, |diff| diff.case).is_err();
        counts.cases += 1;
        counts.known += u64::from(cell.failing() && !aside.contains(case) && unmoved());
    }
    counts.flaky += aside.len();
    counts.broke = classified.broke.len() as u64;
    classified.broke.sort_by_key(|diff| diff.after.difference());
    let was_run = |cell: &Cell| ran(*cell) || *cell == Cell::FLAKY;
    let base_cases = sides.base_cells.iter().filter(|cell| was_run(cell)).count() as u64;
    classified.unknown = if lost > 0 {
        Some(format!("{} that the base ran could not be run, or not compared with it", count(lost, "case")))
    } else if unsure > 0 {
        Some(format!("{} that varied at the base failed every time", count(unsure, "case")))
    } else if lacks_too_many(counts.untested, base_cases) {
        Some(format!("it lacks {} of the base's {}", thousands(counts.untested), count(base_cases, "case")))
    } else {
        (!sides.cells.iter().any(was_run)).then(|| "no case ran".into())
    };

    classified.wants.extend(needs.explanations.into_iter().map(|(judge, cells)| (judge, Task::explain(cells))));
    if !needs.base_tests.is_empty() {
        classified.wants.push((commit, Task::Borrow { cases: needs.base_tests, from: base }));
    }
    for ((times, lent), cases) in needs.reruns {
        let before = Some(Earlier { commit: base, from: None });
        classified.wants.push((commit, Task::Repeat { cases, times, from: lent.then_some(base), before }));
    }
    classified
}

impl Classifier<'_> {
    fn judge(&mut self, mut diff: CellDiff) {
        let &Sides { history, rules, base, commit, reported, .. } = self.sides;
        if reported && diff.before == Cell::ABSENT {
            // The base's report may have left the test out.
            diff.before = history.owner(base, diff.case).map_or(Cell::ABSENT, |at| history.cell(at, diff.case));
        }
        if let Some(judge) = history.judge_for(base, commit, diff) {
            // No build of an uploaded suite can be asked.
            if reported && history.evidence.not_repeatable.contains(&judge) {
                return self.fail(diff);
            }
            return self.needs.explanations.entry(judge).or_default().push((diff.case, diff.after));
        }
        let CellDiff { before, after, .. } = diff;
        let counts = &mut self.classified.counts;
        if !ran(before) {
            counts.added_failing += u64::from(after.failing() && !after.borrowed());
            counts.fixed += u64::from(diff.change() == Some(Change::Fixed));
            return;
        }
        let worked = rules.is_good(before) || before.status() == Some(Status::Xpass);
        let edited = before.expectation() != after.expectation();
        // A timeout at the base may have been a stall, which the reruns will show.
        let doubtful =
            !reported && (before.difference() == Some(Difference::Timeout) || self.doubted.contains(diff.case));
        if !ran(after) {
            self.withdrawn(diff, worked);
        } else if rules.is_bad(after) && (worked || edited || doubtful) {
            self.broken(diff);
        } else if worked && after.status() == Some(Status::Xfail) && rules.counts(after)
            || edited && (self.sides.intended)(diff)
        {
            self.fail(diff);
        } else if edited && !before.expects_nothing() {
            self.edited(diff);
        } else {
            let passes = |cell: Cell| matches!(cell.status(), Some(Status::Pass | Status::Xpass));
            counts.fixed += u64::from(passes(after) && !passes(before));
            counts.intended += u64::from(after.failing() && passes(before));
            counts.known += u64::from(after.failing() && !passes(before));
            self.note_answer(diff);
        }
    }

    fn note_answer(&mut self, diff: CellDiff) {
        self.classified.changed.extend((!self.sides.reported).then_some(diff));
    }

    /// `None` while it is being asked for.
    fn base_test(&mut self, case: CaseId) -> Option<BaseTest> {
        let test = Some((self.sides.base_test)(case)).filter(|test| *test != BaseTest::Unasked);
        self.needs.base_tests.extend(test.is_none().then_some(case));
        test
    }

    /// The commit expects something else of a case, and does not fail it.
    fn edited(&mut self, diff: CellDiff) {
        self.classified.counts.expectation_changed += 1;
        match self.base_test(diff.case) {
            Some(BaseTest::Ran(cell)) if cell.passing() && diff.before.passing() => {}
            Some(BaseTest::Ran(cell)) if ran(cell) => self.note_answer(CellDiff { after: cell, ..diff }),
            Some(_) => self.note_answer(diff),
            None => {}
        }
    }

    /// The commit deletes or skips a case, which is sometimes done because it fails.
    fn withdrawn(&mut self, diff: CellDiff, worked: bool) {
        let &Sides { history, rules, base, commit, reported, .. } = self.sides;
        let skipped = diff.after.status() == Some(Status::Unsupported) && !diff.after.borrowed();
        match self.base_test(diff.case) {
            Some(BaseTest::Ran(cell)) if ran(cell) => {
                // The history holds a deleted case's run, with a good build's explanation of it.
                let held = Some(history.cell(commit, diff.case)).filter(|held| held.borrowed() && ran(held.as_own()));
                let diff = CellDiff { after: held.unwrap_or(cell), ..diff };
                if let Some(judge) = history.judge_for(base, commit, diff) {
                    self.needs.explanations.entry(judge).or_default().push((diff.case, diff.after));
                    return;
                }
                let after = history.evidence.explanation(commit, diff.case, diff.after).unwrap_or(diff.after);
                let diff = CellDiff { after, ..diff };
                match (worked && rules.is_bad(after), held) {
                    (true, Some(_)) => self.broken(diff),
                    (true, None) => self.fail(diff),
                    _ if after.failing() || diff.before.failing() => self.note_answer(diff),
                    _ => {}
                }
            }
            Some(test) => {
                self.classified.counts.untested += 1;
                self.lost += u64::from(worked && !reported && (skipped || test != BaseTest::Unavailable));
            }
            None => {}
        }
    }

    fn fail(&mut self, diff: CellDiff) {
        if (self.sides.intended)(diff) {
            self.classified.counts.intended += 1;
            self.note_answer(diff);
        } else {
            self.classified.broke.push(diff);
        }
    }

    /// A case fails at the commit. It fails the gate if reruns beside the base bear that out.
    fn broken(&mut self, diff: CellDiff) {
        let (&Sides { history, base, commit, intended, .. }, CellDiff { case, before, after }) = (self.sides, diff);
        let times = if self.flaky.contains(case) { CONFIRM_RUNS } else { SCREEN_RUNS } - 1;
        let edited = before.expectation() != after.expectation();
        let failed_before = self.sides.rules.is_bad(before) && !edited;
        let counts = &mut self.classified.counts;
        let Some(pair) = history.pair(base, commit, case, times).filter(|_| !intended(diff)) else {
            return match () {
                () if intended(diff) => self.fail(diff),
                () if !history.evidence.not_repeatable.contains(&commit) => {
                    self.needs.reruns.entry((times, after.borrowed())).or_default().insert(case);
                }
                () if history.is_aside(base, case) => self.unsure += 1,
                () if failed_before || after.difference() == Some(Difference::Timeout) && !self.sides.reported => {
                    self.lost += 1
                }
                () => self.fail(diff),
            };
        };
        // Where the base varies, a case that fails there three times in four fails 20 times running by a chance of 0.3%.
        let base_mostly_fails = 4 * pair.older.failures > 3 * pair.older.runs;
        match pair.proof {
            _ if pair.newer.always_failed() != Some(true) => counts.flaky += 1,
            _ if edited || !base_mostly_fails => self.fail(diff),
            _ if failed_before && pair.older.always_failed().is_some() => {
                counts.known += 1;
                self.note_answer(diff);
            }
            Proof::Differs => self.fail(diff),
            Proof::Alike if pair.masks => self.lost += 1,
            Proof::Alike => counts.environment += 1,
            Proof::Varies => self.unsure += 1,
        }
    }
}
