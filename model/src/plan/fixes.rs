//! Following a break forwards, to the commits that fix it, alter it or delete its cases.

use super::rules::Aspect;
use super::{Break, Planner, SCREEN_RUNS, Span, Stage, group};
use crate::base::graph::Commit;
use crate::results::cell::CaseSet;

/// What became of a break's cases on the way to one head.
#[derive(Default)]
struct Fate {
    failing: CaseSet,
    fixes: Vec<Span>,
    deletions: Vec<Span>,
    alterations: Vec<Span>,
}

impl Planner<'_> {
    /// Finds what became of a break on every watched head that holds it.
    pub(super) fn fate(&mut self, span: Span) -> Break {
        let (mut open, mut first) = (Vec::new(), None);
        for &head in self.inputs.heads {
            if let Some((steps, last)) = self.steps(&span, head) {
                let fate = self.fate_along(&span, &steps);
                if span.stage == Stage::Environment && last != span.bad {
                    self.look_again(span.good, last, &fate.failing);
                }
                open.push((head, fate.failing.clone()));
                first.get_or_insert(fate);
            }
        }
        let Fate { fixes, deletions, alterations, .. } = first.unwrap_or_default();
        let mut fixes = group(fixes);
        fixes.sort_by_key(|fix| fix.bad);
        Break {
            worst: span.worst(self.history),
            span,
            open,
            fixes,
            deletions: group(deletions),
            alterations: group(alterations),
        }
    }

    /// On the way from a break to a head: the pairs of tested commits between which its cases may change, and
    /// the last tested commit. `None` if the head does not hold the break.
    fn steps(&self, span: &Span, head: Commit) -> Option<(Vec<(Commit, Commit)>, Commit)> {
        let (history, eventful) = (self.history, self.history.shifting(&span.cases));
        let newest = self
            .graph
            .first_parents(head)
            .take_while(|&commit| commit >= span.bad)
            .find(|&commit| history.is_tested(commit));
        if let Some(last) = newest.filter(|&last| history.follows(last, span.bad)) {
            let on_the_way = eventful.iter().filter(|&commit| commit > span.bad && history.follows(last, commit));
            return Some((on_the_way.filter_map(|commit| Some((history.neighbour(commit)?, commit))).collect(), last));
        }
        let mut tested = vec![span.bad];
        tested.extend(self.graph.path(span.bad, head)?.into_iter().filter(|&commit| history.is_tested(commit)));
        let steps = tested.windows(2).map(|pair| (pair[0], pair[1]));
        let steps = steps.filter(|&(old, new)| history.neighbour(new) != Some(old) || eventful.contains(new));
        Some((steps.collect(), tested[tested.len() - 1]))
    }

    /// The machine may have been put right since it broke some cases, and a commit may have broken
    /// them meanwhile. So each new head that still fails them is run beside the last that passed.
    fn look_again(&mut self, good: Commit, last: Commit, failing: &CaseSet) {
        let history = self.history;
        let unseen = |&case: &u32| {
            history.cell(last, case).failing() && history.pair(good, last, case, SCREEN_RUNS - 1).is_none()
        };
        self.focus(last, Aspect::Heal.rank(None));
        self.repeat(Some(good), last, &failing.iter().filter(unseen).collect(), SCREEN_RUNS - 1);
    }

    /// The cases that a commit fixed under an earlier config, and that fail there in another way under today's.
    /// The fix stands, and the new failure is the config's.
    pub(super) fn broken_by_edit(&self, good: Commit, bad: Commit) -> Option<Span> {
        let history = self.history;
        if history.evidence.same_tool(good, bad) {
            return None;
        }
        let diffs = self.diffs(good, bad);
        let failing = diffs.iter().filter(|diff| diff.before.failing() && diff.after.failing());
        let cases: CaseSet = failing.map(|diff| diff.case).filter(|&case| history.once_passed(bad, case)).collect();
        let stage = Stage::Environment;
        (!cases.is_empty()).then(|| Span { good, bad, candidates: self.graph.range(good, bad), stage, cases })
    }

    fn fate_along(&mut self, span: &Span, steps: &[(Commit, Commit)]) -> Fate {
        let (history, rules) = (self.history, self.inputs.rules);
        let mut fate = Fate { failing: span.cases.clone(), ..Fate::default() };
        // A deleted case is still followed, since a revert may bring it back failing.
        let mut absent = CaseSet::new();
        for &(previous, commit) in steps {
            if let Some(span) = self.broken_by_edit(previous, commit) {
                let stage = if span.candidates.len() == 1 { Stage::Found } else { Stage::Hidden };
                let cases = &span.cases & &fate.failing;
                fate.failing -= &cases;
                fate.fixes.extend((!cases.is_empty()).then_some(Span { stage, cases, ..span }));
            }
            let [mut healed, mut deleted, mut altered] = Default::default();
            for &diff in history.between(previous, commit).iter() {
                if diff.after.listed() && absent.remove(diff.case) && !rules.is_good(diff.after) {
                    fate.failing.insert(diff.case);
                    for deletion in &mut fate.deletions {
                        deletion.cases.remove(diff.case);
                    }
                }
                let cases: &mut CaseSet = match diff {
                    _ if !fate.failing.contains(diff.case) => continue,
                    _ if rules.is_good(diff.after) => &mut healed,
                    _ if rules.absent_is_deleted && diff.before.listed() && !diff.after.listed() => &mut deleted,
                    _ if rules.fails_anew(diff) => &mut altered,
                    _ => continue,
                };
                cases.insert(diff.case);
            }
            fate.failing -= &healed | &deleted;
            absent |= &deleted;
            fate.fixes.extend(self.locate(previous, commit, healed, Aspect::Heal));
            fate.deletions.extend(self.locate(previous, commit, deleted, Aspect::Exact));
            fate.alterations.extend(self.locate_alterations(previous, commit, altered));
            if fate.failing.is_empty() && absent.is_empty() {
                break;
            }
        }
        fate.deletions.retain(|deletion| !deletion.cases.is_empty());
        fate
    }

    /// Finds the commits that gave broken cases other outcomes. Each is rerun before it is named, since a
    /// wrong answer that varies from run to run would seem to change at every commit.
    fn locate_alterations(&mut self, old: Commit, new: Commit, cases: CaseSet) -> Vec<Span> {
        let history = self.history;
        let mut spans = self.locate(old, new, self.steady(cases, Aspect::Exact), Aspect::Exact);
        spans.retain_mut(|span| {
            if span.stage != Stage::Found || !history.evidence.same_tool(span.good, span.bad) {
                return false;
            }
            let unscreened = |&case: &u32| history.reruns(span.bad, case) + 1 < SCREEN_RUNS;
            let waiting: CaseSet = span.cases.iter().filter(unscreened).collect();
            self.focus(new, Aspect::Exact.rank(None));
            self.repeat(None, span.bad, &waiting, SCREEN_RUNS - 1);
            span.cases -= waiting;
            !span.cases.is_empty()
        });
        spans
    }

    /// Follows a change between two tested commits. Each of the cases is in one of the spans.
    fn locate(&mut self, good: Commit, bad: Commit, cases: CaseSet, aspect: Aspect) -> Vec<Span> {
        let mut spans = self.follow_limited(good, bad, cases.clone(), aspect, aspect.rank(None));
        let rest = spans.iter().fold(cases, |rest, span| rest - &span.cases);
        if !rest.is_empty() {
            let candidates = self.graph.range(good, bad);
            spans.push(Span { good, bad, candidates, stage: Stage::Narrowing, cases: rest });
        }
        // A change that blames nobody needs no reruns, so its candidates alone say how sure it is.
        for span in spans.iter_mut().filter(|_| !aspect.blames()) {
            span.stage = match span.stage {
                _ if !self.history.evidence.same_tool(span.good, span.bad) && span.candidates.len() == 1 => {
                    Stage::Environment
                }
                _ if span.candidates.len() == 1 => Stage::Found,
                Stage::Found => Stage::Hidden,
                stage => stage,
            };
        }
        spans
    }
}
