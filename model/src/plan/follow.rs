//! Following a change along first parents, and from a merge into its branch.

use std::collections::BTreeMap;

use super::rules::{Aspect, Side};
use super::{Planner, Span, Stage};
use crate::base::graph::Commit;
use crate::results::cell::{CaseId, CaseSet};

/// One change on its way through the merges of a range that first parents can't narrow further.
struct Inquiry {
    aspect: Aspect,
    good: Commit,
    bad: Commit,
    /// The cases that no branch has claimed.
    cases: CaseSet,
    candidates: Vec<Commit>,
    /// What was found on the branches.
    spans: Vec<Span>,
    /// A branch needs a run before anything more can be said.
    waiting: bool,
}

impl Planner<'_> {
    /// Finds where `cases` changed between two tested commits with no tested one on the path
    /// between them, and asks for the runs that would say more.
    pub(super) fn narrow(&mut self, good: Commit, bad: Commit, cases: CaseSet, aspect: Aspect) -> Vec<Span> {
        let cases = self.steady(cases, aspect);
        let Some(path) = self.graph.path(good, bad).filter(|_| !cases.is_empty()) else { return Vec::new() };
        let single = path.len() == 1 && self.graph.parents(bad).len() == 1;
        if single && !aspect.blames() {
            return Vec::new();
        }
        let cases = self.screen(good, bad, cases, aspect);
        let mut span = Span { good, bad, candidates: path.clone(), stage: Stage::Narrowing, cases };
        if span.cases.is_empty() {
            return Vec::new();
        }
        if self.can_probe(&path) {
            span.cases = self.claim(aspect, &span, path[0]);
            if span.cases.is_empty() {
                return Vec::new();
            }
            span.stage = self.open_stage(bad);
            span.candidates = self.graph.range(good, bad);
            self.add_segment(good, &path, bad);
            return vec![span];
        }
        let Span { cases, .. } = span;
        let mut inquiry =
            Inquiry { aspect, good, bad, cases, candidates: Vec::new(), spans: Vec::new(), waiting: false };
        self.examine(&mut inquiry, good, &path);
        let Inquiry { cases, mut candidates, mut spans, waiting, .. } = inquiry;
        if !cases.is_empty() {
            candidates.sort_unstable();
            candidates.dedup();
            let span = Span { good, bad, candidates, stage: Stage::Found, cases };
            match waiting {
                true => {
                    spans.push(Span { stage: self.open_stage(bad), candidates: self.graph.range(good, bad), ..span })
                }
                false if aspect.blames() => spans.extend(self.confirm(span)),
                false => spans.push(span),
            }
        }
        spans
    }

    fn open_stage(&self, bad: Commit) -> Stage {
        let spent = self.scope_of(bad).is_some_and(|index| self.scopes[index].budget == 0);
        if self.active && !spent { Stage::Narrowing } else { Stage::Paused }
    }

    /// Leaves out the cases that an overlapping stretch is already narrowing: its probes will say
    /// whether this one needs any of its own.
    fn claim(&mut self, aspect: Aspect, span: &Span, first: Commit) -> CaseSet {
        let aspect = if aspect == Aspect::Heal { Aspect::Fix } else { aspect };
        let (ends, mut cases) = ((span.good, span.bad), span.cases.clone());
        for commit in [first, span.bad] {
            if let Some((_, taken)) = self.busy.get(&(aspect, commit)).filter(|(other, _)| *other != ends) {
                cases -= taken;
            }
        }
        for commit in [first, span.bad].into_iter().filter(|_| self.active && !cases.is_empty()) {
            self.busy.entry((aspect, commit)).or_insert((ends, CaseSet::new())).1 |= &cases;
        }
        cases
    }

    /// Makes candidates of `commits`, a line of descent from `previous`, and looks into the
    /// branches that they merge.
    fn examine(&mut self, inquiry: &mut Inquiry, mut previous: Commit, commits: &[Commit]) {
        for &commit in commits {
            inquiry.candidates.push(commit);
            for &parent in self.graph.parents(commit).iter().filter(|&&parent| parent != previous) {
                self.enter_branch(inquiry, parent);
            }
            previous = commit;
        }
    }

    fn enter_branch(&mut self, inquiry: &mut Inquiry, tip: Commit) {
        let (graph, history) = (self.graph, self.history);
        if inquiry.cases.is_empty() || inquiry.waiting || inquiry.candidates.contains(&tip) {
            return;
        }
        let own = graph.range(inquiry.good, tip);
        let branch: Vec<Commit> =
            graph.first_parents(tip).take_while(|commit| own.binary_search(commit).is_ok()).collect();
        let Some(&oldest) = branch.last() else { return };
        if history.is_untried(tip) {
            return self.wait_for(inquiry, tip);
        }
        let newest_tested = branch.iter().position(|&commit| history.is_tested(commit));
        if let Some(at) = newest_tested {
            self.follow_branch(inquiry, branch[at], &branch[at..]);
        }
        // Commits above the newest tested one don't build, or have yet to be tried.
        let mut above = branch[..newest_tested.unwrap_or(branch.len())].to_vec();
        above.reverse();
        if above.is_empty() || inquiry.cases.is_empty() || inquiry.waiting {
            return;
        }
        let below = newest_tested.map(|at| branch[at]).or(graph.parents(oldest).first().copied()).unwrap_or(oldest);
        let path: Vec<Commit> = above.iter().copied().chain([inquiry.bad]).collect();
        if self.can_probe(&path) {
            self.add_segment(below, &path, inquiry.bad);
            inquiry.waiting = true;
        } else {
            self.examine(inquiry, below, &above);
        }
    }

    fn wait_for(&mut self, inquiry: &mut Inquiry, commit: Commit) {
        self.add_segment(inquiry.good, &[commit, inquiry.bad], inquiry.bad);
        inquiry.waiting = true;
    }

    /// Hands to a branch the cases that really changed on it. A case that the branch shows only
    /// because it forked early (before the instruction was supported, or before an old fault was
    /// fixed) stays with the merge. `branch` runs from the tested commit `tip` back to the fork.
    fn follow_branch(&mut self, inquiry: &mut Inquiry, tip: Commit, branch: &[Commit]) {
        let (history, rules) = (self.history, self.inputs.rules);
        let (aspect, good, bad) = (inquiry.aspect, inquiry.good, inquiry.bad);
        let side = |commit, case| rules.side(aspect, history.cell(commit, case), history.cell(bad, case));
        let tested_on =
            |line: &[Commit]| line.iter().copied().filter(|&commit| history.is_tested(commit)).collect::<Vec<_>>();
        let mut along_branch = tested_on(branch);
        along_branch.extend(along_branch.last().and_then(|&oldest| history.neighbour(oldest)));
        let line_from =
            |base| std::iter::once(base).chain(self.graph.path(base, tip).unwrap_or_default()).collect::<Vec<_>>();
        let from_bases: Vec<Vec<Commit>> = self.graph.merge_bases(good, tip).into_iter().map(line_from).collect();
        let back_to_bases = from_bases.iter().map(|line| tested_on(line).into_iter().rev().collect());

        let mut unexplained: CaseSet = inquiry.cases.iter().filter(|&case| side(tip, case) == Side::New).collect();
        for line in std::iter::once(along_branch).chain(back_to_bases) {
            let mut links: BTreeMap<(Commit, Commit), CaseSet> = BTreeMap::new();
            for (link, case) in unexplained.iter().filter_map(|case| Some((stretch_start(&line, case, side)?, case))) {
                links.entry(link).or_default().insert(case);
            }
            for ((old, new), mut cases) in links {
                self.floors.insert(new, good);
                for span in self.narrow(old, new, cases.clone(), aspect) {
                    // What the good end already holds is an older change, which a merge brought to the branch.
                    if span.candidates.iter().all(|&commit| self.graph.is_ancestor(commit, good)) {
                        cases -= span.cases;
                    } else {
                        inquiry.spans.push(span);
                    }
                }
                inquiry.cases -= &cases;
                unexplained -= cases;
            }
        }
        // The merge bases say whether the branch ever had the case right.
        for line in from_bases.iter().filter(|_| !unexplained.is_empty()) {
            let unbuilt = line.iter().take_while(|&&commit| !history.is_tested(commit)).count();
            let mut tries = line[..unbuilt].iter().take(rules.max_skips as usize + 1);
            if let Some(&commit) = tries.find(|&&commit| history.is_untried(commit)) {
                return self.wait_for(inquiry, commit);
            } else if unbuilt > 0 {
                inquiry.candidates.extend(self.graph.range(good, line[unbuilt]));
            }
        }
    }
}

/// In a line of tested commits, newest first, the pair at which the case took its newer side.
fn stretch_start(line: &[Commit], case: CaseId, side: impl Fn(Commit, CaseId) -> Side) -> Option<(Commit, Commit)> {
    let pair = line.windows(2).find(|pair| side(pair[1], case) != Side::New)?;
    (side(pair[1], case) == Side::Old).then_some((pair[1], pair[0]))
}
