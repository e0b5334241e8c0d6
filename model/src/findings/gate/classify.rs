//! Sorting a commit's differences from its base into those that fail a gate and those that don't.

use std::collections::BTreeMap;

use super::GateCounts;
use crate::base::graph::Commit;
use crate::base::text::{count, thousands};
use crate::plan::{Earlier, Rules, SCREEN_RUNS, Task};
use crate::results::case::{Difference, Status};
use crate::results::cell::{CaseId, CaseSet, Cell, Change, Shift};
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
    pub intended: &'a dyn Fn(Shift) -> bool,
}

/// One suite's part in a verdict. It is final once nothing is wanted.
#[derive(Debug, Default)]
pub struct Sifted {
    pub wants: Vec<(Commit, Task)>,
    /// Worst first.
    pub broke: Vec<Shift>,
    /// The cases that don't fail the gate, and whose answer may have changed.
    pub changed: Vec<Shift>,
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
    opinions: BTreeMap<Commit, Vec<(CaseId, Cell)>>,
}

struct Sieve<'a> {
    sides: &'a Sides<'a>,
    sifted: Sifted,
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

pub fn sift(sides: &Sides) -> Sifted {
    let &Sides { history, base, commit, .. } = sides;
    let (flaky, aside) = (history.flaky_at(base) | history.flaky_at(commit), history.aside(commit));
    let at_base = &history.evidence.tested[&base].shifts;
    let begun = at_base.iter().filter(|shift| shift.before.passing() && shift.after.failing()).map(|shift| shift.case);
    let single = begun.chain(&flaky).filter(|&case| history.reruns(base, case) == 0);
    let doubted = if sides.reported { CaseSet::new() } else { single.collect::<CaseSet>() | sides.doubted };
    let mut sieve =
        Sieve { sides, doubted, sifted: Sifted::default(), needs: Needs::default(), flaky, lost: 0, unsure: 0 };
    let mut shifts = history.between(base, commit).to_vec();
    let unmoved = |case| Shift { case, before: history.cell(base, case), after: history.cell(commit, case) };
    let failing = sieve.doubted.iter().map(unmoved);
    shifts.extend(failing.filter(|shift| shift.before == shift.after && shift.after.failing()));
    shifts.sort_by_key(|shift| shift.case);
    shifts.iter().filter(|shift| !aside.contains(shift.case)).for_each(|&shift| sieve.judge(shift));

    let Sieve { mut sifted, needs, lost, unsure, .. } = sieve;
    let counts = &mut sifted.counts;
    for (&cell, case) in sides.cells.iter().zip(0..).filter(|(cell, _)| **cell != Cell::ABSENT && !cell.borrowed()) {
        let unmoved = || shifts.binary_search_by_key(&case, |shift| shift.case).is_err();
        counts.cases += 1;
        counts.known += u64::from(cell.failing() && !aside.contains(case) && unmoved());
    }
    counts.flaky += aside.len();
    counts.broke = sifted.broke.len() as u64;
    sifted.broke.sort_by_key(|shift| shift.after.difference());
    let was_run = |cell: &Cell| ran(*cell) || *cell == Cell::FLAKY;
    let base_cases = sides.base_cells.iter().filter(|cell| was_run(cell)).count() as u64;
    sifted.unknown = if lost > 0 {
        Some(format!("{} that the base ran could not be run, or not compared with it", count(lost, "case")))
    } else if unsure > 0 {
        Some(format!("{} that varied at the base failed every time", count(unsure, "case")))
    } else if lacks_too_many(counts.untested, base_cases) {
        Some(format!("it lacks {} of the base's {}", thousands(counts.untested), count(base_cases, "case")))
    } else {
        (!sides.cells.iter().any(was_run)).then(|| "no case ran".into())
    };

    sifted.wants.extend(needs.opinions.into_iter().map(|(judge, cells)| (judge, Task::explain(cells))));
    if !needs.base_tests.is_empty() {
        sifted.wants.push((commit, Task::Borrow { cases: needs.base_tests, from: base }));
    }
    for ((times, lent), cases) in needs.reruns {
        let before = Some(Earlier { commit: base, from: None });
        sifted.wants.push((commit, Task::Repeat { cases, times, from: lent.then_some(base), before }));
    }
    sifted
}

impl Sieve<'_> {
    fn judge(&mut self, mut shift: Shift) {
        let &Sides { history, rules, base, commit, reported, .. } = self.sides;
        if reported && shift.before == Cell::ABSENT {
            // The base's report may have left the test out.
            shift.before = history.owner(base, shift.case).map_or(Cell::ABSENT, |at| history.cell(at, shift.case));
        }
        if let Some(judge) = history.judge_for(base, commit, shift) {
            // No build of an uploaded suite can be asked.
            if reported && history.evidence.not_repeatable.contains(&judge) {
                return self.fail(shift);
            }
            return self.needs.opinions.entry(judge).or_default().push((shift.case, shift.after));
        }
        let Shift { before, after, .. } = shift;
        let counts = &mut self.sifted.counts;
        if !ran(before) {
            counts.added_failing += u64::from(after.failing() && !after.borrowed());
            counts.fixed += u64::from(shift.change() == Some(Change::Fixed));
            return;
        }
        let worked = rules.is_good(before) || before.status() == Some(Status::Xpass);
        let edited = before.expectation() != after.expectation();
        // A timeout at the base may have been a stall, which the reruns will show.
        let doubtful =
            !reported && (before.difference() == Some(Difference::Timeout) || self.doubted.contains(shift.case));
        if !ran(after) {
            self.withdrawn(shift, worked);
        } else if rules.is_bad(after) && (worked || edited || doubtful) {
            self.broken(shift);
        } else if worked && after.status() == Some(Status::Xfail) && rules.counts(after) {
            self.fail(shift);
        } else if edited {
            self.edited(shift);
        } else {
            let passes = |cell: Cell| matches!(cell.status(), Some(Status::Pass | Status::Xpass));
            counts.fixed += u64::from(passes(after) && !passes(before));
            counts.intended += u64::from(after.failing() && passes(before));
            counts.known += u64::from(after.failing() && !passes(before));
            self.note_answer(shift);
        }
    }

    fn note_answer(&mut self, shift: Shift) {
        self.sifted.changed.extend((!self.sides.reported).then_some(shift));
    }

    /// `None` while it is being asked for.
    fn base_test(&mut self, case: CaseId) -> Option<BaseTest> {
        let test = Some((self.sides.base_test)(case)).filter(|test| *test != BaseTest::Unasked);
        self.needs.base_tests.extend(test.is_none().then_some(case));
        test
    }

    /// The commit expects something else of a case, and does not fail it.
    fn edited(&mut self, shift: Shift) {
        self.sifted.counts.expectation_changed += 1;
        match self.base_test(shift.case) {
            Some(BaseTest::Ran(cell)) if cell.passing() && shift.before.passing() => {}
            Some(BaseTest::Ran(cell)) if ran(cell) => self.note_answer(Shift { after: cell, ..shift }),
            Some(_) => self.note_answer(shift),
            None => {}
        }
    }

    /// The commit deletes or skips a case, which is sometimes done because it fails.
    fn withdrawn(&mut self, shift: Shift, worked: bool) {
        let &Sides { history, rules, base, commit, reported, .. } = self.sides;
        let skipped = shift.after.status() == Some(Status::Unsupported) && !shift.after.borrowed();
        match self.base_test(shift.case) {
            Some(BaseTest::Ran(cell)) if ran(cell) => {
                // The history holds a deleted case's run, with a good build's opinion of it.
                let held = Some(history.cell(commit, shift.case)).filter(|held| held.borrowed() && ran(held.as_own()));
                let shift = Shift { after: held.unwrap_or(cell), ..shift };
                if let Some(judge) = history.judge_for(base, commit, shift) {
                    self.needs.opinions.entry(judge).or_default().push((shift.case, shift.after));
                    return;
                }
                let after = history.evidence.opinion(commit, shift.case, shift.after).unwrap_or(shift.after);
                let shift = Shift { after, ..shift };
                match (worked && rules.is_bad(after), held) {
                    (true, Some(_)) => self.broken(shift),
                    (true, None) => self.fail(shift),
                    _ if after.failing() || shift.before.failing() => self.note_answer(shift),
                    _ => {}
                }
            }
            Some(test) => {
                self.sifted.counts.untested += 1;
                self.lost += u64::from(worked && !reported && (skipped || test != BaseTest::Unavailable));
            }
            None => {}
        }
    }

    fn fail(&mut self, shift: Shift) {
        if (self.sides.intended)(shift) {
            self.sifted.counts.intended += 1;
            self.note_answer(shift);
        } else {
            self.sifted.broke.push(shift);
        }
    }

    /// A case fails at the commit. It fails the gate if reruns beside the base bear that out.
    fn broken(&mut self, shift: Shift) {
        let (&Sides { history, base, commit, intended, .. }, Shift { case, before, after }) = (self.sides, shift);
        let times = if self.flaky.contains(case) { CONFIRM_RUNS } else { SCREEN_RUNS } - 1;
        let edited = before.expectation() != after.expectation();
        let failed_before = self.sides.rules.is_bad(before) && !edited;
        let counts = &mut self.sifted.counts;
        let Some(pair) = history.pair(base, commit, case, times).filter(|_| !intended(shift)) else {
            return match () {
                () if intended(shift) => self.fail(shift),
                () if !history.evidence.not_repeatable.contains(&commit) => {
                    self.needs.reruns.entry((times, after.borrowed())).or_default().insert(case);
                }
                () if history.is_aside(base, case) => self.unsure += 1,
                () if failed_before || after.difference() == Some(Difference::Timeout) && !self.sides.reported => {
                    self.lost += 1
                }
                () => self.fail(shift),
            };
        };
        // Where the base varies, a case that fails there three times in four fails 20 times running by a chance of 0.3%.
        let base_mostly_fails = 4 * pair.older.failures > 3 * pair.older.runs;
        match pair.proof {
            _ if pair.newer.always_failed() != Some(true) => counts.flaky += 1,
            _ if edited || !base_mostly_fails => self.fail(shift),
            _ if failed_before && pair.older.always_failed().is_some() => {
                counts.known += 1;
                self.note_answer(shift);
            }
            Proof::Differs => self.fail(shift),
            Proof::Alike if pair.masks => self.lost += 1,
            Proof::Alike => counts.environment += 1,
            Proof::Varies => self.unsure += 1,
        }
    }
}
