//! Choosing which commits of a stretch to build.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Planner;
use crate::base::graph::Commit;

/// A line of descent that holds a change. Its last commit is known to be past the change.
pub(super) struct Segment {
    commits: Vec<Commit>,
    /// How many possible culprits each commit stands for: a merge also stands for its branch.
    weights: Vec<u64>,
    rank: u8,
    scope: Option<usize>,
}

impl Planner<'_> {
    /// The runs of commits that are `open`, among all but the last of `path`.
    fn gaps(path: &[Commit], open: impl Fn(Commit) -> bool) -> Vec<Range<usize>> {
        let (mut gaps, mut start) = (Vec::new(), 0);
        for end in (0..path.len()).filter(|&at| at + 1 == path.len() || !open(path[at])) {
            if start < end {
                gaps.push(start..end);
            }
            start = end + 1;
        }
        gaps
    }

    /// The gaps worth a probe. Those at the ends come first, since they find where a stretch that
    /// doesn't build begins and ends. Its inside is tried up to the project's limit.
    fn useful_gaps(&self, path: &[Commit]) -> Vec<Range<usize>> {
        let gaps = Self::gaps(path, |commit| self.history.is_untried(commit));
        let outer: Vec<_> = gaps.iter().filter(|gap| gap.start == 0 || gap.end + 1 == path.len()).cloned().collect();
        let skipped = path.iter().filter(|commit| self.history.evidence.not_run.contains(commit)).count();
        if outer.is_empty() && skipped < self.inputs.rules.max_skips as usize { gaps } else { outer }
    }

    pub(super) fn can_probe(&self, path: &[Commit]) -> bool {
        !self.useful_gaps(path).is_empty()
    }

    /// Notes that `path`, which descends from `below`, needs a probe on behalf of a change that
    /// shows at `bad`.
    pub(super) fn add_segment(&mut self, below: Commit, path: &[Commit], bad: Commit) {
        if !self.active {
            return;
        }
        self.asks += 1;
        if let Some(same) = self.segments.iter_mut().find(|segment| segment.commits == path) {
            same.rank = same.rank.min(self.rank);
            return;
        }
        let scope = self.scope_of(bad);
        let floor = self.floors.get(&bad).copied().or(scope.map(|index| self.scopes[index].range.good));
        let mut suspects: BTreeSet<Commit> = self.graph.range(below, bad).into_iter().collect();
        if let Some(floor) = floor {
            suspects = self.graph.range(floor, bad).into_iter().filter(|commit| suspects.contains(commit)).collect();
        }
        let mut weigh = |commit: Commit| {
            let (mut weight, mut stack) = (0, vec![commit]);
            while let Some(commit) = stack.pop() {
                if suspects.remove(&commit) {
                    weight += u64::from(!self.inputs.irrelevant.contains(&commit));
                    stack.extend(self.graph.parents(commit));
                }
            }
            weight
        };
        let weights = path.iter().map(|&commit| weigh(commit)).collect();
        self.segments.push(Segment { commits: path.to_vec(), weights, rank: self.rank, scope });
    }

    /// Gives every segment one probe, then shares out the idle slots. Returns the commits looked at.
    pub(super) fn choose_probes(&mut self) -> BTreeSet<Commit> {
        let mut segments = std::mem::take(&mut self.segments);
        segments.sort_by_key(|segment| segment.rank);
        let mut chosen: BTreeSet<Commit> =
            self.wants.iter().filter(|want| want.task == super::Task::Run).map(|want| want.commit).collect();
        for segment in &segments {
            let untried = || segment.commits.iter().copied().filter(|&commit| self.history.is_untried(commit));
            let under_way: Vec<Commit> =
                untried().filter(|commit| self.inputs.running.contains(commit) || chosen.contains(commit)).collect();
            let picks =
                if under_way.is_empty() { self.pick(segment, &chosen).into_iter().collect() } else { under_way };
            for commit in picks {
                self.take(segment, commit, &mut chosen);
            }
        }
        let mut more = true;
        while std::mem::take(&mut more) {
            for segment in &segments {
                if let Some(commit) = self.pick(segment, &chosen).filter(|_| self.wants.len() < self.inputs.slots) {
                    more |= self.take(segment, commit, &mut chosen);
                }
            }
        }
        segments
            .iter()
            .flat_map(|segment| {
                self.graph
                    .range(segment.commits[0], segment.commits[segment.commits.len() - 1])
                    .into_iter()
                    .chain([segment.commits[0]])
            })
            .collect()
    }

    /// Asks for a probe, if the range's limit on builds allows it.
    fn take(&mut self, segment: &Segment, commit: Commit, chosen: &mut BTreeSet<Commit>) -> bool {
        if let Some(scope) = segment.scope.filter(|_| !chosen.contains(&commit)) {
            let Some(left) = self.scopes[scope].budget.checked_sub(1) else { return false };
            self.scopes[scope].budget = left;
        }
        (self.active, self.rank) = (true, segment.rank);
        self.want_run(commit);
        chosen.insert(commit)
    }

    /// The commit that best halves the heaviest gap that `chosen` leaves.
    fn pick(&self, segment: &Segment, chosen: &BTreeSet<Commit>) -> Option<Commit> {
        let Segment { commits, weights, .. } = segment;
        let useful = self.useful_gaps(commits);
        let gaps = Self::gaps(commits, |commit| self.history.is_untried(commit) && !chosen.contains(&commit));
        let weight = |gap: &Range<usize>| weights[gap.start..=gap.end].iter().sum::<u64>();
        let gaps = gaps.into_iter().filter(|gap| useful.iter().any(|within| within.contains(&gap.start)));
        let gap = gaps.max_by_key(|gap| (weight(gap), gap.len()))?;
        let total = weight(&gap);
        let heavy: Vec<usize> = (gap.start..=gap.end).filter(|&at| weights[at] > 0).collect();
        let at = match heavy[..] {
            [] => gap.start + gap.len() / 2,
            // One suspect is left among commits that should not matter. Test it and its parent,
            // which shows whether they really don't.
            [only] => only.min(gap.end - 1),
            _ => {
                let mut below = 0;
                let mut imbalance = |at: usize| {
                    below += weights[at];
                    (2 * below).abs_diff(total)
                };
                heavy[..heavy.len() - 1].iter().copied().min_by_key(|&at| imbalance(at))?
            }
        };
        Some(commits[at])
    }
}
