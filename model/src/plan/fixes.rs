//! Following a break forwards, to the commits that fix it.

use super::rules::Aspect;
use super::{Break, Planner, SCREEN_RUNS, Span, Stage, group};
use crate::base::graph::Commit;
use crate::results::case::Difference;
use crate::results::cell::CaseSet;

impl Planner<'_> {
    /// Finds what became of a break on every watched head that holds it.
    pub(super) fn fate(&mut self, span: Span) -> Break {
        let differences = span.cases.iter().filter_map(|case| self.history.cell(span.bad, case).difference());
        let worst = differences.min().unwrap_or(Difference::Other);
        let (mut open, mut fixes) = (Vec::new(), None);
        for &head in self.inputs.heads {
            if let Some(path) = self.graph.path(span.bad, head) {
                let (failing, found) = self.heal_along(&span, &path);
                if span.stage == Stage::Environment {
                    self.look_again(span.good, &path, &failing);
                }
                open.push((head, failing));
                fixes.get_or_insert(found);
            }
        }
        let mut fixes = fixes.unwrap_or_default();
        fixes.sort_by_key(|fix| fix.bad);
        Break { span, worst, open, fixes }
    }

    /// The machine may have been put right since it broke some cases, and a commit may have broken
    /// them meanwhile. So each new head that still fails them is run beside the last that passed.
    fn look_again(&mut self, good: Commit, path: &[Commit], failing: &CaseSet) {
        let history = self.history;
        let Some(&last) = path.iter().rfind(|&&commit| history.is_tested(commit)) else { return };
        let unseen = |&case: &u32| {
            history.cell(last, case).failing() && history.pair(good, last, case, SCREEN_RUNS - 1).is_none()
        };
        self.focus(last, Aspect::Heal.rank(None));
        self.repeat(Some(good), last, &failing.iter().filter(unseen).collect(), SCREEN_RUNS - 1);
    }

    /// Returns the cases that never pass again along `path`, and where the others do.
    fn heal_along(&mut self, span: &Span, path: &[Commit]) -> (CaseSet, Vec<Span>) {
        let (history, rules) = (self.history, self.inputs.rules);
        let (mut failing, mut fixes, mut previous) = (span.cases.clone(), Vec::new(), span.bad);
        let eventful = history.shifting(&span.cases);
        for &commit in path.iter().filter(|&&commit| history.is_tested(commit)) {
            if history.neighbour(commit) == Some(previous) && !eventful.contains(commit) {
                previous = commit;
                continue;
            }
            let (mut healed, mut altered) = (CaseSet::new(), CaseSet::new());
            for &diff in history.between(previous, commit).iter().filter(|diff| failing.contains(diff.case)) {
                if rules.is_good(diff.after) {
                    healed.insert(diff.case);
                } else if rules.fails_anew(diff) {
                    altered.insert(diff.case);
                }
            }
            failing -= &healed;
            let mut found =
                self.follow_limited(previous, commit, healed.clone(), Aspect::Heal, Aspect::Heal.rank(None));
            let placed = found.iter().fold(CaseSet::new(), |cases, fix| cases | &fix.cases);
            if !healed.is_subset(&placed) {
                let candidates = self.graph.range(previous, commit);
                found.push(Span {
                    good: previous,
                    bad: commit,
                    candidates,
                    stage: Stage::Narrowing,
                    cases: healed - placed,
                });
            }
            fixes.extend(found);
            self.follow_limited(previous, commit, altered, Aspect::Exact, Aspect::Exact.rank(None));
            previous = commit;
            if failing.is_empty() {
                break;
            }
        }
        (failing, group(fixes))
    }
}
