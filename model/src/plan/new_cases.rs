//! New cases on old builds: a case that arrives failing, or with a suspect expectation, may show a
//! fault that is older than it is.
//!
//! Such a case is first tried on a few commits that are already tested. If it worked on one, it gets
//! a [`History`] of its own, in which only the commits that have tried it count as tested. Planning
//! for that history finds the culprit as it would any other.

use std::collections::{BTreeMap, BTreeSet};

use super::{Break, Earlier, Follow, Inputs, Planner, Rules, Stage, Task, plan};
use crate::base::graph::Commit;
use crate::results::case::{Difference, Status};
use crate::results::cell::{CaseId, CaseSet, Cell, CellDiff};
use crate::results::history::{Evidence, History, RerunResult, Tested, neighbours};

/// The most new cases of one commit that are tried on older builds.
const MOST_NEW_CASES: usize = 10_000;
/// How many tested commits back they are tried.
const FURTHEST: usize = 1024;
/// Only the new cases of this many commits, the newest, start a search.
const SEARCHES: usize = 20;
/// After every break, and before any fix.
const RANK: u8 = 15;

impl Rules {
    /// Whether a new case with this cell may show an older fault.
    fn wants_older_builds(&self, cell: Cell) -> bool {
        let wrong = self.is_bad(cell) && !cell.expects_nothing() || cell.suspect();
        self.follow.contains(&Follow::NewCases) && !cell.borrowed() && wrong
    }

    /// Whether an older build got right what `now` shows to be wrong.
    fn worked(&self, older: Cell, now: Cell) -> bool {
        older.expectation() == now.expectation()
            && if now.suspect() { older.outdoes_expectation() } else { self.is_good(older) }
    }

    /// Where to try a case next, in a line of `length` commits that goes back in time. `tried` gives
    /// its cell at some places, in order, and starts with the cell that is wrong.
    ///
    /// The steps grow fourfold. Where the answer first differs, the gap is halved, since the case
    /// may have worked between the commit that brought the instruction and one that broke it.
    fn next_look(&self, length: usize, tried: &[(usize, Cell)]) -> Option<usize> {
        let (&(_, now), &(deepest, _)) = tried.first().zip(tried.last())?;
        let alike = |cell: Cell| cell.outcome() == now.outcome() || cell.passing() && now.passing();
        let worked = tried.iter().position(|&(_, cell)| self.worked(cell, now)).filter(|&at| at > 0);
        let turn = worked.or_else(|| tried.iter().position(|&(_, cell)| !alike(cell)));
        match turn.map(|at| (tried[at - 1].0, tried[at].0)) {
            Some((newer, older)) if older - newer > 1 => Some(newer.midpoint(older)),
            _ => Some((4 * deepest).max(1).min(length - 1)).filter(|&next| worked.is_none() && next > deepest),
        }
    }
}

impl Planner<'_> {
    /// Returns the breaks of the new cases that once worked, which no other search then looks for.
    pub(super) fn follow_new_cases(&mut self) -> Vec<Break> {
        let (history, mut breaks) = (self.history, Vec::new());
        for (age, (from, cases)) in self.arrivals().into_iter().rev().enumerate() {
            let asked = history.evidence.borrowed.range(..from).filter(|(_, asked)| !asked.is_disjoint(&cases));
            let asked: BTreeMap<Commit, &CaseSet> = asked.map(|(&commit, asked)| (commit, asked)).collect();
            let ran_before =
                |&case: &CaseId| history.neighbour(from).is_some_and(|old| history.cell(old, case).listed());
            let known: CaseSet = cases.iter().filter(ran_before).collect();
            let mut worked = Vec::new();
            if !asked.is_empty() || age < SEARCHES {
                worked = self.look_back(from, &(cases - &known), &asked);
            }
            for (cases, looking) in worked.into_iter().chain((!known.is_empty()).then_some((known, false))) {
                breaks.extend(self.bisect_new_cases(from, &cases, looking));
                self.taken |= cases;
            }
        }
        breaks
    }

    /// The cases worth a search, by the oldest tested commit of each branch that shows them wrong.
    fn arrivals(&mut self) -> BTreeMap<Commit, CaseSet> {
        let (rules, mut arrivals) = (self.inputs.rules, BTreeMap::<Commit, CaseSet>::new());
        let arrives = |diff: &&CellDiff| match diff.before.listed() {
            _ if !(diff.after.failing() || diff.after.suspect()) || !rules.wants_older_builds(diff.after) => false,
            false => rules.can_borrow,
            true => !rules.corpus_in_tree && diff.after.suspect() && rules.worked(diff.before, diff.after),
        };
        for commit in self.shifting.clone() {
            let diffs = self.history.neighbour(commit).map(|old| self.diffs(old, commit)).unwrap_or_default();
            let mut arrived = diffs.iter().filter(arrives).map(|diff| diff.case).peekable();
            if arrived.peek().is_none() {
                continue;
            }
            let only = self.focus(commit, RANK);
            let chosen = |case: &CaseId| self.active && only.as_ref().is_none_or(|only| only.contains(*case));
            let mut holds = BTreeMap::new();
            let new = arrived.filter(chosen).filter(|&case| {
                let mut earlier = self.new_cases.get(&case).into_iter().flatten();
                let is_inherited =
                    earlier.any(|&old| *holds.entry(old).or_insert_with(|| self.graph.is_ancestor(old, commit)));
                !is_inherited || self.left_passing(commit, case)
            });
            for case in new.take(MOST_NEW_CASES).collect::<Vec<_>>() {
                self.new_cases.entry(case).or_default().push(commit);
                arrivals.entry(commit).or_default().insert(case);
            }
        }
        arrivals
    }

    /// Whether a case passed when it was last in the corpus, before a commit. It may have broken unseen since.
    fn left_passing(&self, commit: Commit, case: CaseId) -> bool {
        let history = self.history;
        let earlier = std::iter::successors(history.neighbour(commit), |&commit| history.neighbour(commit));
        earlier.map(|commit| history.cell(commit, case)).find(|cell| cell.listed()).is_some_and(Cell::passing)
    }

    /// Asks for the next look at each case. Returns the cases that have worked, in sets that were
    /// tried on the same commits, each with whether a look at it is still wanted.
    fn look_back(&mut self, from: Commit, cases: &CaseSet, asked: &BTreeMap<Commit, &CaseSet>) -> Vec<(CaseSet, bool)> {
        let (history, rules) = (self.history, self.inputs.rules);
        let in_reach = |commit: Commit| self.inputs.watched.contains(commit) || self.scope_of(commit).is_some();
        let back = |&commit: &Commit| history.neighbour(commit).filter(|_| in_reach(commit));
        // Commits that were tried stay in the line, however many have been tested since.
        let oldest = asked.keys().next().copied().unwrap_or(from);
        let line = std::iter::successors(Some(from), back).enumerate();
        let line: Vec<Commit> =
            line.take_while(|&(at, commit)| at <= FURTHEST || commit >= oldest).map(|(_, commit)| commit).collect();
        let places: Vec<(usize, Commit)> =
            line.iter().copied().enumerate().filter(|(at, commit)| *at == 0 || asked.contains_key(commit)).collect();

        let mut looks: BTreeMap<Commit, CaseSet> = BTreeMap::new();
        let mut worked: BTreeMap<Vec<Commit>, (CaseSet, bool)> = BTreeMap::new();
        for case in cases {
            let own = places.iter().filter(|(at, commit)| *at == 0 || asked[commit].contains(case));
            let tried: Vec<(usize, Cell)> = own.map(|&(at, commit)| (at, history.cell(commit, case))).collect();
            let next = rules.next_look(line.len(), &tried);
            if let Some(at) = next {
                looks.entry(line[at]).or_default().insert(case);
            }
            if tried[1..].iter().any(|&(_, cell)| rules.worked(cell, tried[0].1)) {
                let commits = asked.iter().filter(|(_, asked)| asked.contains(case)).map(|(&commit, _)| commit);
                let (alike, looking) = worked.entry(commits.collect()).or_default();
                alike.insert(case);
                *looking |= next.is_some();
            }
        }
        self.focus(from, RANK);
        for (commit, cases) in looks {
            self.want(commit, Task::Borrow { cases, from });
        }
        worked.into_values().collect()
    }

    /// Plans for the cases' own history, and asks for what that plan wants. While `looking`, commits
    /// that are already built are still being tried, so no new one is.
    fn bisect_new_cases(&mut self, from: Commit, cases: &CaseSet, looking: bool) -> Vec<Break> {
        let (history, inputs, mut later) = (self.history, self.inputs, CaseSet::from([from]));
        for commit in from + 1..self.graph.len() {
            if self.graph.parents(commit).iter().any(|&parent| later.contains(parent)) {
                later.insert(commit);
            }
        }
        let rules = &Rules { follow: Vec::new(), corpus_in_tree: false, can_borrow: false, ..inputs.rules.clone() };
        let watched = &self.scopes.iter().fold(inputs.watched.clone(), |commits, scope| commits | &scope.commits);
        let own = &self.own_history(from, cases, &later);
        let mut planned = plan(&Inputs { history: own, rules, watched, ranges: &[], slots: 1, only: None, ..*inputs });

        let (scope, mut spent) = (self.scope_of(from), false);
        let lacks_them = |commit| inputs.rules.can_borrow && !later.contains(commit);
        for want in planned.wants {
            let task = match want.task {
                Task::Run if looking && lacks_them(want.commit) => continue,
                Task::Run if history.is_tested(want.commit) => Task::Borrow { cases: cases.clone(), from },
                Task::Run if scope.is_some_and(|at| self.scopes[at].budget == 0) => {
                    spent = true;
                    continue;
                }
                Task::Run => {
                    scope.into_iter().for_each(|at| self.scopes[at].budget -= 1);
                    Task::Run
                }
                Task::Repeat { cases, times, from: own, before } => {
                    let lender = |commit, own| if lacks_them(commit) { Some(from) } else { own };
                    let before = before.map(|old| Earlier { from: lender(old.commit, old.from), ..old });
                    Task::Repeat { cases, times, from: lender(want.commit, own), before }
                }
                task => task,
            };
            (self.active, self.rank) = (true, want.rank);
            self.want(want.commit, task);
        }
        for found in planned.breaks.iter_mut().filter(|found| spent && found.span.stage == Stage::Narrowing) {
            found.span.stage = Stage::Paused;
        }
        planned.breaks
    }

    /// The history of some cases alone. `later` holds `from` and its descendants; any other commit
    /// is untested until it has tried them. A suspect case is judged by the right answer, not the expected one.
    fn own_history(&self, from: Commit, cases: &CaseSet, later: &CaseSet) -> History {
        let (history, real) = (self.history, &self.history.evidence);
        let judged = |commit: Commit, case: CaseId| {
            let cell = history.cell(commit, case);
            let cell = if later.contains(commit) { cell } else { cell.as_own() };
            let (now, expectation) = (history.cell(from, case), cell.expectation() as usize);
            let as_lent = |new: Cell| new.lent_like(cell);
            match cell {
                _ if !now.suspect() || cell.expectation() != now.expectation() => cell,
                _ if cell.outdoes_expectation() => as_lent(Cell::new(Status::Pass, None, false, expectation, 0)),
                _ if cell.passing() || cell.difference().is_some_and(Difference::equivalent) => {
                    as_lent(Cell::new(Status::Fail, Some(Difference::WrongText), false, expectation, 0))
                }
                _ => cell,
            }
        };
        let mut evidence = Evidence {
            not_run: real.not_run.clone(),
            explanations: real.explanations.clone(),
            not_repeatable: real.not_repeatable.clone(),
            borrowed: real.borrowed.clone(),
            proposals: real.proposals.clone(),
            earlier_tools: real.earlier_tools.clone(),
            joined: real.joined.clone(),
            ..Evidence::default()
        };
        let mut known = BTreeSet::new();
        for &commit in real.tested.keys() {
            let lacks = |case: CaseId| history.cell(commit, case) == Cell::ABSENT;
            if later.contains(commit) || !cases.iter().any(lacks) {
                known.insert(commit);
            } else if real.borrowed.get(&commit).is_some_and(|asked| cases.is_subset(asked)) {
                evidence.not_run.insert(commit);
            }
        }
        for (commit, neighbour) in neighbours(self.graph, &known) {
            let touched = match neighbour.filter(|&neighbour| history.neighbour(commit) == Some(neighbour)) {
                Some(_) => {
                    history.diffs(commit).iter().map(|diff| diff.case).filter(|&case| cases.contains(case)).collect()
                }
                None => cases.clone(),
            };
            let diff = |case| {
                let before = neighbour.map_or(Cell::ABSENT, |neighbour| judged(neighbour, case));
                CellDiff { case, before, after: judged(commit, case) }
            };
            let diffs = touched.iter().map(diff).filter(|diff| diff.before != diff.after).collect();
            evidence.tested.insert(commit, Tested { neighbour, diffs, clean: real.tested[&commit].clean });
        }
        for rerun_result in real.rerun_results.iter().filter(|rerun_result| !rerun_result.cases.is_disjoint(cases)) {
            let mut own = RerunResult {
                cases: &rerun_result.cases & cases,
                failed: &rerun_result.failed & cases,
                ..rerun_result.clone()
            };
            let reversed = |&case: &CaseId| {
                history.cell(rerun_result.commit, case).failing() != judged(rerun_result.commit, case).failing()
                    && !rerun_result.mixed.contains_key(&case)
            };
            own.failed ^= own.cases.iter().filter(reversed).collect::<CaseSet>();
            evidence.rerun_results.push(own);
        }
        History::new(evidence)
    }
}

/// Adds the new cases' breaks to the others, joining those that have the same candidates. Oldest first.
pub(super) fn join(breaks: Vec<Break>, more: Vec<Break>) -> Vec<Break> {
    let mut joined: BTreeMap<_, Break> = BTreeMap::new();
    for found in breaks.into_iter().chain(more) {
        let Some(same) = joined.get_mut(&found.span.key()) else {
            joined.insert(found.span.key(), found);
            continue;
        };
        same.span.cases |= found.span.cases;
        // A culprit that other cases have confirmed stays named.
        let stages = [same.span.stage, found.span.stage];
        same.span.stage = if stages.contains(&Stage::Found) { Stage::Found } else { stages[0].min(stages[1]) };
        same.worst = same.worst.min(found.worst);
        same.open.iter_mut().zip(found.open).for_each(|((_, failing), (_, more))| *failing |= more);
        same.fixes = super::group(same.fixes.drain(..).chain(found.fixes).collect());
        same.fixes.sort_by_key(|fix| fix.bad);
        same.deletions = super::group(same.deletions.drain(..).chain(found.deletions).collect());
        same.alterations = super::group(same.alterations.drain(..).chain(found.alterations).collect());
    }
    joined.into_values().collect()
}
