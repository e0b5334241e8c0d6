//! Giving regressions ids that last while their ranges narrow, split and join.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::base::graph::Commit;
use crate::base::ids::{RegressionId, SuiteId};
use crate::base::named::named;
use crate::plan::{Break, Stage};
use crate::results::case::Difference;
use crate::results::cell::CaseSet;

named! {
    /// Where a regression stands.
    pub enum State {
        /// A watched branch still has it.
        Open,
        Fixed,
        /// No watched branch holds its commits any more.
        Unreachable,
        /// Later runs showed it to be no regression, as when its cases turned out flaky.
        Withdrawn,
        /// It turned out to be part of another regression.
        Merged,
    }
}

named! {
    /// What a person decided about a regression.
    pub enum Triage {
        New,
        Acknowledged,
        Intended,
    }
}

/// What tells one regression from another: its cases by suite, and its candidates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extent {
    pub cases: BTreeMap<SuiteId, CaseSet>,
    /// Sorted.
    pub candidates: Vec<Commit>,
}

impl Extent {
    fn shares_cases(&self, other: &Self) -> bool {
        let shared = |(suite, cases): (&SuiteId, &CaseSet)| {
            other.cases.get(suite).is_some_and(|theirs| !cases.is_disjoint(theirs))
        };
        self.cases.iter().any(shared)
    }
}

/// The breaks of all suites that have the same candidates.
#[derive(Clone, Debug)]
pub struct Finding {
    pub parts: BTreeMap<SuiteId, Break>,
}

impl Finding {
    /// Groups each suite's breaks across suites. Oldest first.
    pub fn group(breaks: impl IntoIterator<Item = (SuiteId, Break)>) -> Vec<Self> {
        let mut groups: BTreeMap<_, Self> = BTreeMap::new();
        for (suite, found) in breaks {
            let group = groups.entry(found.span.key()).or_insert(Self { parts: BTreeMap::new() });
            group.parts.insert(suite, found);
        }
        // A suite that is still confirming joins later, so that a named culprit stays named.
        for parts in groups.values_mut().map(|group| &mut group.parts) {
            if parts.values().any(|found| found.span.stage == Stage::Found) {
                parts.retain(|_, found| found.span.stage != Stage::Confirming);
            }
        }
        groups.into_values().collect()
    }

    fn breaks(&self) -> impl Iterator<Item = &Break> {
        self.parts.values()
    }

    pub fn extent(&self) -> Extent {
        let cases = self.parts.iter().map(|(&suite, found)| (suite, found.span.cases.clone())).collect();
        Extent {
            cases,
            candidates: self.breaks().next().map(|found| found.span.candidates.clone()).unwrap_or_default(),
        }
    }

    pub fn stage(&self) -> Stage {
        self.breaks().map(|found| found.span.stage).min().unwrap_or(Stage::Narrowing)
    }

    pub fn worst(&self) -> Difference {
        self.breaks().map(|found| found.worst).min().unwrap_or(Difference::Other)
    }

    /// The heads on which some case still fails.
    pub fn open_on(&self) -> BTreeSet<Commit> {
        self.breaks()
            .flat_map(|found| &found.open)
            .filter(|(_, failing)| !failing.is_empty())
            .map(|(head, _)| *head)
            .collect()
    }

    pub fn state(&self) -> State {
        if self.breaks().all(|found| found.open.is_empty()) {
            State::Unreachable
        } else if self.open_on().is_empty() {
            State::Fixed
        } else {
            State::Open
        }
    }

    /// The candidates for the commit that made its last case pass, and how sure they are.
    pub fn fix(&self) -> Option<(&[Commit], Stage)> {
        let healed = |found: &Break| found.open.first().is_some_and(|(_, failing)| failing.is_empty());
        let last =
            self.breaks().flat_map(|found| &found.fixes).max_by_key(|fix| (fix.bad, std::cmp::Reverse(fix.stage)))?;
        self.breaks().all(healed).then_some((&last.candidates, last.stage))
    }
}

/// Which id a finding gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Keeps(RegressionId),
    /// A new id, linked to the regression that it was part of.
    SplitFrom(RegressionId),
    New,
}

/// The result of [`reconcile`].
#[derive(Debug, PartialEq, Eq)]
pub struct Reconciled {
    /// One for each finding.
    pub identities: Vec<Identity>,
    /// Known regressions that are now part of the finding at this index.
    pub merged: BTreeMap<RegressionId, usize>,
    /// Known regressions that no finding resembles.
    pub vanished: Vec<RegressionId>,
}

/// Matches findings, oldest first, to the regressions already known. When a regression splits, its
/// oldest part keeps the id. When two join, the one earlier in `known` does.
pub fn reconcile(known: &[(RegressionId, Extent)], findings: &[Extent]) -> Reconciled {
    let mut taken: BTreeSet<RegressionId> = BTreeSet::new();
    let mut merged = BTreeMap::new();
    let mut by_candidate: HashMap<Commit, Vec<usize>> = HashMap::new();
    for (at, (_, old)) in known.iter().enumerate() {
        old.candidates.iter().for_each(|&commit| by_candidate.entry(commit).or_default().push(at));
    }
    let overlapping = |finding: &Extent| {
        let near: BTreeSet<usize> =
            finding.candidates.iter().filter_map(|commit| by_candidate.get(commit)).flatten().copied().collect();
        near.into_iter().map(|at| &known[at]).filter(|(_, old)| old.shares_cases(finding)).collect::<Vec<_>>()
    };
    let exact =
        |finding: &Extent| overlapping(finding).into_iter().find(|(_, old)| old.candidates == finding.candidates);
    let unmoved: Vec<Option<RegressionId>> =
        findings.iter().map(|finding| exact(finding).map(|(id, _)| *id).filter(|id| taken.insert(*id))).collect();
    let mut identities = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        let alike: Vec<RegressionId> = overlapping(finding).into_iter().map(|(id, _)| *id).collect();
        let kept = unmoved[index].or(alike.iter().copied().find(|id| !taken.contains(id)));
        taken.extend(kept);
        identities.push(
            kept.map(Identity::Keeps).or(alike.first().copied().map(Identity::SplitFrom)).unwrap_or(Identity::New),
        );
        for id in alike {
            merged.entry(id).or_insert(index);
        }
    }
    merged.retain(|id, _| !taken.contains(id));
    let vanished =
        known.iter().map(|(id, _)| *id).filter(|id| !taken.contains(id) && !merged.contains_key(id)).collect();
    Reconciled { identities, merged, vanished }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extent(cases: &[u32], candidates: std::ops::RangeInclusive<Commit>) -> Extent {
        Extent { cases: [(SuiteId(1), cases.iter().collect())].into(), candidates: candidates.collect() }
    }

    #[test]
    fn the_oldest_part_of_a_split_keeps_the_id() {
        let found = [extent(&[2], 1..=5), extent(&[9], 4..=5), extent(&[1], 6..=10)];
        let result = reconcile(&[(RegressionId(7), extent(&[1, 2], 1..=10))], &found);
        assert_eq!(
            result.identities,
            [Identity::Keeps(RegressionId(7)), Identity::New, Identity::SplitFrom(RegressionId(7))]
        );
    }

    #[test]
    fn regressions_that_meet_at_one_culprit_become_one() {
        let known = [
            (RegressionId(1), extent(&[1], 1..=4)),
            (RegressionId(2), extent(&[2], 3..=8)),
            (RegressionId(3), extent(&[1], 20..=21)),
        ];
        let result = reconcile(&known, &[extent(&[1, 2], 3..=3)]);
        assert_eq!(
            result,
            Reconciled {
                identities: vec![Identity::Keeps(RegressionId(1))],
                merged: [(RegressionId(2), 0)].into(),
                vanished: vec![RegressionId(3)]
            }
        );
    }
}
