//! Bisection, as a pure function of the commit graph and the runs.
//!
//! [`plan`] keeps no state. Called again after each run, it follows all culprits at once, shares
//! every build among them, and goes on where it was after a restart.

mod analysis;
mod fixes;
mod follow;
pub mod hunks;
mod incremental;
mod jobs;
mod new_cases;
mod probe;
mod repeat;
mod rules;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::analysis::Analysis;
pub use self::incremental::Replanner;
pub use self::jobs::{Purpose, TaskKind};
pub use self::repeat::{FLAKY_FAILURES, FLAKY_RUNS, SCREEN_RUNS};
use self::rules::Aspect;
pub use self::rules::{Follow, Rules};
use crate::base::graph::{Commit, Graph};
use crate::base::named::named;
use crate::results::case::Difference;
use crate::results::cell::{CaseId, CaseSet, Cell, CellDiff};
use crate::results::history::History;

/// A range that someone asked to have bisected.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub good: Commit,
    pub bad: Commit,
    /// Only these cases steer probes in the range.
    pub only: Option<CaseSet>,
    /// No more probes once this many of its commits, the ends included, have been tried.
    pub max_builds: Option<u32>,
}

/// All that a plan depends on.
pub struct Inputs<'a> {
    pub graph: &'a Graph,
    pub history: &'a History,
    pub rules: &'a Rules,
    /// The watched branches' heads. The first that holds a regression decides what fixed it.
    pub heads: &'a [Commit],
    /// Outside the ranges, only changes at these commits are worth any work.
    pub watched: &'a roaring::RoaringBitmap,
    pub ranges: &'a [Range],
    /// Commits that touch none of the project's `paths`.
    pub irrelevant: &'a BTreeSet<Commit>,
    /// Commits being tested right now.
    pub running: &'a BTreeSet<Commit>,
    /// How many jobs could run at once without delaying other work.
    pub slots: usize,
    /// Plan for these cases alone.
    pub only: Option<&'a CaseSet>,
}

/// A piece of work on one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub enum Task {
    /// Run the whole suite.
    Run,
    /// Run the whole suite, on a build from a fresh checkout.
    CleanRun,
    /// Run some cases several times. They may be borrowed from another commit.
    Repeat {
        cases: CaseSet,
        times: u32,
        from: Option<Commit>,
        /// Run them on this commit too, in the same job.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        before: Option<Earlier>,
    },
    /// Say whether some cells of later commits, as numbers, are equivalent to the right answers.
    Explain { cells: Vec<(CaseId, u32)> },
    /// Run cases that this commit lacks, taking them from one that has them. From the commit itself,
    /// they are those that an outside corpus has gained.
    Borrow { cases: CaseSet, from: Commit },
    /// Build a commit that opwatch made itself in place of this one, and run it. No history holds what it gives.
    Trial {
        commit: String,
        /// Tells it from every other trial.
        name: String,
        /// `None` for all of them.
        cases: Option<CaseSet>,
        /// The commit whose corpus is used, if not the trial's own.
        from: Option<Commit>,
    },
    /// Use the commit's build for something that gives no outcomes. The planner never asks for it.
    Analysis { analysis: Analysis },
}

/// The most cells that one job explains.
const EXPLAINED: usize = 20_000;

impl Task {
    /// Whether it runs every case.
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Run | Self::CleanRun)
    }

    /// Explains as many of the cells as one job takes.
    pub(crate) fn explain(cells: Vec<(CaseId, Cell)>) -> Self {
        Self::Explain { cells: cells.into_iter().take(EXPLAINED).map(|(case, cell)| (case, cell.as_own().0)).collect() }
    }
}

/// The older of two commits that are run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Earlier {
    pub commit: Commit,
    /// The commit that lends it the cases.
    pub from: Option<Commit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub commit: Commit,
    pub task: Task,
    /// Lower goes first. Wrong code ranks before other breaks, and breaks before other changes.
    pub rank: u8,
}

named! {
    /// How far the search for a culprit has come.
    pub enum Stage {
        /// Probes are under way.
        Narrowing,
        /// A limit keeps it from narrowing.
        Paused,
        /// The range can't get smaller, and its ends are being run again.
        Confirming,
        /// The ends could not be run again, or the older one did not do the same every time.
        Unconfirmed,
        /// Run side by side, the ends do the same. The machine changed, and no commit is to blame.
        Environment,
        /// Commits that don't build hide the culprit.
        Hidden,
        Found,
    }
}

/// Cases that changed between two tested commits.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub good: Commit,
    pub bad: Commit,
    /// The commits that may have made the change, oldest first.
    pub candidates: Vec<Commit>,
    pub stage: Stage,
    pub cases: CaseSet,
}

impl Span {
    /// The worst way in which its cases fail at its bad end.
    fn worst(&self, history: &History) -> Difference {
        self.cases
            .iter()
            .filter_map(|case| history.cell(self.bad, case).difference())
            .min()
            .unwrap_or(Difference::Other)
    }

    /// Spans with one key are one regression.
    pub(crate) fn key(&self) -> (Vec<Commit>, bool) {
        (self.candidates.clone(), self.stage == Stage::Environment)
    }
}

/// Cases that broke together, and what became of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Break {
    pub span: Span,
    pub worst: Difference,
    /// The heads that hold the break, each with the cases that still fail there.
    pub open: Vec<(Commit, CaseSet)>,
    /// Where its cases passed again, on the first head that holds it. Oldest first.
    pub fixes: Vec<Span>,
    /// Where its cases left the corpus while they failed, on that head.
    pub deletions: Vec<Span>,
    /// Where its failing cases took another failing outcome, on that head.
    pub alterations: Vec<Span>,
}

impl Break {
    /// What it says of some of its cases.
    pub fn only(&self, cases: &CaseSet) -> Self {
        let part = |span: &Span| Span { cases: &span.cases & cases, ..span.clone() };
        let parts = |spans: &[Span]| spans.iter().map(part).filter(|span| !span.cases.is_empty()).collect();
        Self {
            span: part(&self.span),
            worst: self.worst,
            open: self.open.iter().map(|(head, failing)| (*head, failing & cases)).collect(),
            fixes: parts(&self.fixes),
            deletions: parts(&self.deletions),
            alterations: parts(&self.alterations),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub wants: Vec<Want>,
    pub breaks: Vec<Break>,
    /// Flaky cases that were steady at a commit's parent, and that commit.
    pub made_flaky: BTreeMap<CaseId, Commit>,
    /// The commits among which probes were chosen.
    pub considered: BTreeSet<Commit>,
    /// The cases that work is wanted for, and the new ones that any older commit may yet be asked about.
    unsettled: CaseSet,
}

/// A [`Range`], with its commits worked out.
struct Scope<'a> {
    range: &'a Range,
    base: Option<Commit>,
    commits: roaring::RoaringBitmap,
    /// How many more commits may be tried.
    budget: usize,
}

struct Planner<'a> {
    inputs: &'a Inputs<'a>,
    graph: &'a Graph,
    history: &'a History,
    scopes: Vec<Scope<'a>>,
    /// The commits at which the cases that are planned for may differ from the neighbour.
    shifting: roaring::RoaringBitmap,
    /// Whether the change being followed may ask for work.
    active: bool,
    rank: u8,
    wants: Vec<Want>,
    /// How often work has been asked for, and for which cases.
    asks: usize,
    unsettled: CaseSet,
    segments: Vec<probe::Segment>,
    screened: repeat::Screened,
    /// For a commit on a merged branch, a commit whose ancestors are unlikely to be at fault.
    floors: HashMap<Commit, Commit>,
    /// Cases already being narrowed in a stretch that starts or ends at this commit.
    busy: HashMap<(Aspect, Commit), ((Commit, Commit), CaseSet)>,
    /// The cases that arrived failing or suspect, and at which commits: one on each branch that did not inherit them.
    new_cases: HashMap<CaseId, Vec<Commit>>,
    /// Those of them that once worked, and so have a plan of their own.
    taken: CaseSet,
}

/// Says what to run next, and what is known to have broken.
pub fn plan(inputs: &Inputs) -> Plan {
    let (graph, history) = (inputs.graph, inputs.history);
    let scope = |range| Scope::new(inputs, range);
    let mut planner = Planner {
        inputs,
        graph,
        history,
        scopes: inputs.ranges.iter().map(scope).collect(),
        shifting: inputs.only.map_or_else(|| history.tested().clone(), |cases| history.shifting(cases)),
        active: true,
        rank: 0,
        wants: Vec::new(),
        asks: 0,
        unsettled: CaseSet::new(),
        segments: Vec::new(),
        screened: repeat::Screened::new(history, inputs.only),
        floors: HashMap::new(),
        busy: HashMap::new(),
        new_cases: HashMap::new(),
        taken: CaseSet::new(),
    };
    let links = planner.links();
    let older_breaks = planner.follow_new_cases();
    let mut spans = Vec::new();
    for &(good, bad) in &links {
        planner.ask_explanations(good, bad);
        spans.extend(planner.follow_link(good, bad, Aspect::Break));
        spans.extend(planner.broken_by_edit(good, bad));
    }
    let breaks = group(spans)
        .into_iter()
        .map(|span| planner.on_behalf_of(span.cases.clone(), |planner| planner.fate(span)))
        .collect();
    let breaks = new_cases::join(breaks, older_breaks);
    for &(good, bad) in &links {
        planner.follow_link(good, bad, Aspect::Fix);
        planner.follow_link(good, bad, Aspect::Exact);
        planner.borrow_deleted(good, bad);
    }
    let made_flaky = planner.made_flaky();
    let considered = planner.choose_probes();
    let unsettled = planner.unsettled | planner.new_cases.into_keys().collect::<CaseSet>();
    planner.wants.sort_by_key(|want| (want.rank, want.task == Task::Run, want.commit));
    Plan { wants: planner.wants, breaks, made_flaky, considered, unsettled }
}

impl<'a> Scope<'a> {
    fn new(inputs: &Inputs, range: &'a Range) -> Self {
        let base = inputs.graph.merge_base(range.good, range.bad);
        let commits: roaring::RoaringBitmap = inputs.graph.range(range.good, range.bad).into_iter().collect();
        let ends: BTreeSet<Commit> = base.into_iter().chain([range.good]).collect();
        let tried = commits.iter().chain(ends).filter(|&commit| !inputs.history.is_untried(commit)).count();
        let budget = range.max_builds.map_or(usize::MAX, |most| (most as usize).saturating_sub(tried));
        Self { range, base, commits, budget }
    }
}

impl Planner<'_> {
    /// The pairs of tested commits to compare: along each range, then each commit and its
    /// neighbour. Newest first, so that a merge is met before its branch.
    fn links(&mut self) -> Vec<(Commit, Commit)> {
        let mut links = Vec::new();
        let ends: Vec<_> = self.scopes.iter().map(|scope| (scope.base, scope.range.good, scope.range.bad)).collect();
        for (base, good, bad) in ends {
            for commit in [bad, good].into_iter().chain(base) {
                self.want_run(commit);
            }
            let Some(base) = base else { continue };
            self.want_buildable_ends(base, bad);
            let path = std::iter::once(base).chain(self.graph.path(base, bad).unwrap_or_default());
            let tested: Vec<Commit> = path.filter(|&commit| self.history.is_tested(commit)).collect();
            let pairs = tested.windows(2).rev().map(|pair| (pair[0], pair[1]));
            links.extend(pairs.filter(|&(old, new)| self.history.neighbour(new) != Some(old)));
        }
        let commits = &self.shifting - &self.history.evidence.proposals;
        links.extend(commits.iter().rev().filter_map(|commit| Some((self.history.neighbour(commit)?, commit))));
        links
    }

    /// How the cases that are planned for differ between two tested commits.
    fn diffs(&self, old: Commit, new: Commit) -> Arc<[CellDiff]> {
        let all = self.history.between(old, new);
        match self.inputs.only {
            Some(only) => all.iter().copied().filter(|diff| only.contains(diff.case)).collect(),
            None => all,
        }
    }

    /// Where an end of a range doesn't build, steps inwards until a commit does.
    fn want_buildable_ends(&mut self, base: Commit, bad: Commit) {
        let mut path = vec![base];
        path.extend(self.graph.path(base, bad).unwrap_or_default());
        for _ in 0..2 {
            let steps = (0..=self.inputs.rules.max_skips.min(20)).map(|n| (1usize << n) - 1);
            let mut tries = steps.map_while(|step| path.get(step).copied());
            if let Some(commit) = tries.find(|commit| !self.history.evidence.not_run.contains(commit)) {
                self.want_run(commit);
            }
            path.reverse();
        }
    }

    fn scope_of(&self, commit: Commit) -> Option<usize> {
        self.scopes.iter().rposition(|scope| scope.commits.contains(commit))
    }

    /// Sets what work asked for on behalf of a change that ends at `bad` is worth. Returns the
    /// cases that may steer it.
    fn focus(&mut self, bad: Commit, rank: u8) -> Option<CaseSet> {
        let scope = self.scope_of(bad).map(|index| &self.scopes[index]);
        self.active = scope.is_some() || self.inputs.watched.contains(bad);
        self.rank = rank;
        scope.and_then(|scope| scope.range.only.clone())
    }

    /// Follows the changes of one aspect between two tested commits.
    fn follow_link(&mut self, good: Commit, bad: Commit, aspect: Aspect) -> Vec<Span> {
        let rules = self.inputs.rules;
        let diffs = self.diffs(good, bad);
        let history = self.history;
        let waits = |diff: CellDiff| diff.after.is_unexplained() && history.judge_for(good, bad, diff).is_some();
        let followed = || diffs.iter().filter(|diff| rules.follows(aspect, **diff) && !waits(**diff));
        let cases: CaseSet = followed().map(|diff| diff.case).collect();
        let worst = followed().filter_map(|diff| diff.after.difference()).min();
        self.on_behalf_of(cases.clone(), |planner| planner.follow_limited(good, bad, cases, aspect, aspect.rank(worst)))
    }

    /// Notes the cases as unsettled if following them asks for any work.
    fn on_behalf_of<T>(&mut self, cases: CaseSet, follow: impl FnOnce(&mut Self) -> T) -> T {
        let (before, found) = (self.asks, follow(self));
        if self.asks > before {
            self.unsettled |= cases;
        }
        found
    }

    /// [`Self::narrow`], asking for work only for the cases that the range's limits allow.
    fn follow_limited(&mut self, good: Commit, bad: Commit, cases: CaseSet, aspect: Aspect, rank: u8) -> Vec<Span> {
        if cases.is_empty() {
            return Vec::new();
        }
        let Some(only) = self.focus(bad, rank) else { return self.narrow(good, bad, cases, aspect) };
        let mut spans = self.narrow(good, bad, &cases & &only, aspect);
        self.active = false;
        spans.extend(self.narrow(good, bad, cases - only, aspect));
        spans
    }

    /// A build can't judge its own change, so one at which the case passed says whether a new
    /// answer is equivalent.
    fn ask_explanations(&mut self, old: Commit, new: Commit) {
        let mut by_judge: BTreeMap<Commit, Vec<(CaseId, Cell)>> = BTreeMap::new();
        for &diff in self.diffs(old, new).iter() {
            if let Some(judge) = self.history.judge_for(old, new, diff) {
                self.unsettled.insert(diff.case);
                by_judge.entry(judge).or_default().push((diff.case, diff.after));
            }
        }
        self.focus(new, 0);
        by_judge.into_iter().for_each(|(judge, cells)| self.want(judge, Task::explain(cells)));
    }

    /// Runs the cases that a commit deleted once more, since a test is sometimes deleted because
    /// it fails. Between such a commit and a later failure they are run at every probe.
    fn borrow_deleted(&mut self, old: Commit, new: Commit) {
        if !self.inputs.rules.corpus_in_tree || !self.history.evidence.same_tool(old, new) {
            return;
        }
        let history = self.history;
        for diff in self.diffs(old, new).iter() {
            if self.new_cases.get(&diff.case).is_some_and(|arrivals| new < arrivals[0]) {
                continue;
            }
            let commit = if diff.after == Cell::ABSENT && diff.before.passing() && !diff.before.borrowed() {
                new
            } else if diff.before == Cell::ABSENT && diff.after.borrowed() && diff.after.failing() {
                old
            } else {
                continue;
            };
            let Some(from) = history.owner(old, diff.case) else { continue };
            if !history.evidence.borrowed.get(&commit).is_some_and(|asked| asked.contains(diff.case)) {
                self.focus(new, Aspect::Exact.rank(None));
                self.unsettled.insert(diff.case);
                self.want(commit, Task::Borrow { cases: CaseSet::from([diff.case]), from });
            }
        }
    }

    fn want_run(&mut self, commit: Commit) {
        if self.history.is_untried(commit) {
            self.want(commit, Task::Run);
        }
    }

    /// Asks for work, joining it to a like task on the same commit.
    fn want(&mut self, commit: Commit, task: Task) {
        if !self.active {
            return;
        }
        self.asks += 1;
        for want in self.wants.iter_mut().rev().filter(|want| want.commit == commit) {
            match (&mut want.task, &task) {
                (
                    Task::Repeat { cases, times, from, before },
                    Task::Repeat { cases: more, times: again, from: source, before: beside },
                ) if (*times, *from, *before) == (*again, *source, *beside) => *cases |= more,
                (Task::Borrow { cases, from }, Task::Borrow { cases: more, from: source }) if from == source => {
                    *cases |= more
                }
                (known, _) if *known == task => {}
                _ => continue,
            }
            want.rank = want.rank.min(self.rank);
            return;
        }
        self.wants.push(Want { commit, task, rank: self.rank });
    }
}

/// Joins the spans that have the same candidates. Oldest first.
fn group(spans: Vec<Span>) -> Vec<Span> {
    let mut groups: BTreeMap<_, Span> = BTreeMap::new();
    for span in spans {
        if let Some(group) = groups.get_mut(&span.key()) {
            group.cases |= span.cases;
            group.stage = group.stage.min(span.stage);
        } else {
            groups.insert(span.key(), span);
        }
    }
    groups.into_values().collect()
}
