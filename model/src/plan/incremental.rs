//! Planning again only for the cases that something has happened to.
//!
//! What [`plan`] finds for one case does not depend on any other. So the breaks of the rest can be kept.

use std::collections::BTreeSet;

use super::{Break, Inputs, Plan, Range, Stage, new_cases, plan};
use crate::base::graph::Commit;
use crate::results::cell::CaseSet;

/// What the last plan was made from, apart from the cells.
struct Seen {
    heads: Vec<Commit>,
    watched: CaseSet,
    proposals: CaseSet,
    ranges: Vec<Range>,
    not_run: BTreeSet<Commit>,
}

#[derive(Default)]
pub struct Replanner {
    seen: Option<Seen>,
    /// Those of all the cases, oldest first.
    pub breaks: Vec<Break>,
    /// Every case that has been in one of them. Few have, and so this saves looking through them all.
    broken: CaseSet,
    /// The cases for which work may still be wanted.
    unsettled: CaseSet,
}

impl Replanner {
    /// The cases to plan for, or `None` for all. It also moves the kept breaks on to the new heads.
    fn scope(&mut self, inputs: &Inputs, touched: CaseSet) -> Option<CaseSet> {
        let (seen, graph, history) = (self.seen.as_ref()?, inputs.graph, inputs.history);
        let moves: Vec<(Commit, Commit)> = seen.heads.iter().copied().zip(inputs.heads.iter().copied()).collect();
        let goes_on = |&(old, new): &(Commit, Commit)| graph.first_parents(new).find(|&at| at <= old) == Some(old);
        let evidence = &history.evidence;
        let is_known = seen.heads.len() == inputs.heads.len() && seen.ranges == inputs.ranges;
        if !is_known || !moves.iter().all(goes_on) || !seen.not_run.is_subset(&evidence.not_run) {
            return None;
        }
        let mut cases = touched | &self.unsettled;
        for commit in (&seen.watched ^ inputs.watched) | (&seen.proposals ^ &evidence.proposals) {
            cases.extend(history.diffs(commit).iter().map(|diff| diff.case));
        }
        let brought: CaseSet = moves.iter().flat_map(|&(old, new)| graph.range(old, new)).collect();
        for found in &mut self.breaks {
            if brought.contains(found.span.bad) {
                cases |= &found.span.cases;
            }
            // It has an entry for each head that holds it, in the heads' order.
            let mut moves = moves.iter();
            for (head, _) in &mut found.open {
                *head = moves.find(|(old, _)| old == head)?.1;
            }
        }
        Some(cases)
    }

    /// As [`plan`], but the breaks stay in [`Self::breaks`]. `touched` are the cases whose evidence has changed
    /// since the last time, or `None` if any may have. Also returns whether any break may have changed.
    pub fn plan(&mut self, inputs: &Inputs, touched: Option<CaseSet>) -> (Plan, bool) {
        let only = touched.and_then(|touched| self.scope(inputs, touched));
        let mut planned = plan(&Inputs { only: only.as_ref(), ..*inputs });
        let (mut new, mut changed) = (std::mem::take(&mut planned.breaks), true);
        if let Some(only) = &only {
            let keys: BTreeSet<_> = new.iter().map(|found| found.span.key()).collect();
            let once_broken = only & &self.broken;
            let is_affected = |old: &mut Break| {
                !once_broken.is_disjoint(&old.span.cases) || !keys.is_empty() && keys.contains(&old.span.key())
            };
            let old: Vec<Break> = self.breaks.extract_if(.., is_affected).collect();
            let mut kept: Vec<Break> = old.iter().map(|old| old.only(&(&old.span.cases - only))).collect();
            kept.retain(|rest| !rest.span.cases.is_empty());
            kept.iter_mut().for_each(|rest| rest.worst = rest.span.worst(inputs.history));
            // Cases join a culprit that is already named once their own reruns have ended.
            new.retain(|own| {
                own.span.stage != Stage::Confirming || kept.iter().all(|rest| rest.span.key() != own.span.key())
            });
            new = new_cases::join(kept, new);
            changed = new != old;
        } else {
            self.breaks.clear();
        }

        self.unsettled = std::mem::take(&mut planned.unsettled);
        // A head that holds a break only through a merge may prove to lack it, and differ from its neighbour in nothing.
        let is_untested_merge = |found: &Break, head| {
            let tested = inputs.history.newest_tested(inputs.graph, head);
            !tested.is_some_and(|tested| tested == head || inputs.history.follows(tested, found.span.bad))
        };
        for found in &new {
            self.broken |= &found.span.cases;
            let mut spans = [&found.span].into_iter().chain(&found.fixes).chain(&found.deletions);
            if spans.any(|span| span.stage != Stage::Found)
                || found.open.iter().any(|(head, _)| is_untested_merge(found, *head))
            {
                self.unsettled |= &found.span.cases;
            }
        }
        self.breaks.append(&mut new);
        self.breaks.sort_by(|a, b| a.span.candidates.cmp(&b.span.candidates));
        let (heads, watched, evidence) = (inputs.heads.to_vec(), inputs.watched.clone(), &inputs.history.evidence);
        let (proposals, not_run) = (evidence.proposals.clone(), evidence.not_run.clone());
        self.seen = Some(Seen { heads, watched, proposals, ranges: inputs.ranges.to_vec(), not_run });
        (planned, changed)
    }
}
