//! Giving regressions ids that last while their ranges narrow, split and join.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::base::graph::Commit;
use crate::base::ids::{RegressionId, SuiteId, TrackId};
use crate::base::named::named;
use crate::plan::{Break, Span, Stage};
use crate::results::case::Difference;
use crate::results::cell::CaseSet;

named! {
    /// Where a regression stands.
    pub enum State {
        /// A watched branch still has it.
        Open,
        Fixed,
        /// The last of its failing cases were deleted from the corpus.
        Deleted,
        /// Its new answers were accepted, or written into the corpus.
        Accepted,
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
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub cases: BTreeMap<SuiteId, CaseSet>,
    /// Sorted.
    pub candidates: Vec<Commit>,
    /// `None` for a regression that was withdrawn or merged.
    pub stage: Option<Stage>,
    /// Somebody has marked it, or linked a bug to it.
    pub triaged: bool,
    /// The names of the watched branches that still have it.
    pub open_on: BTreeSet<String>,
}

impl Extent {
    fn shares_cases(&self, other: &Self) -> bool {
        let shared = |(suite, cases): (&SuiteId, &CaseSet)| {
            other.cases.get(suite).is_some_and(|theirs| !cases.is_disjoint(theirs))
        };
        self.cases.iter().any(shared)
    }

    /// Whether this regression stays as it is until a finding that overlaps it has been narrowed. If it
    /// took the finding's cases now, a later split could give its id and triage to cases of another break.
    fn waits_for(&self, finding: &Self) -> bool {
        let would_grow = || self.stage.is_some() && !finding.is_within(&[self]);
        finding.stage == Some(Stage::Narrowing) && (self.stage == Some(Stage::Found) || self.triaged && would_grow())
    }

    /// Whether each of its cases is in one of the others.
    fn is_within(&self, others: &[&Self]) -> bool {
        let theirs = |suite| others.iter().filter_map(move |other| other.cases.get(suite));
        self.cases.iter().all(|(suite, cases)| theirs(suite).fold(cases.clone(), |rest, own| rest - own).is_empty())
    }
}

/// The breaks of all suites that have the same candidates.
#[derive(Clone, Debug)]
pub struct Finding {
    pub parts: BTreeMap<TrackId, Break>,
}

impl Finding {
    /// Groups each suite's breaks across suites. Oldest first.
    pub fn group(breaks: impl IntoIterator<Item = (TrackId, Break)>) -> Vec<Self> {
        let mut groups: BTreeMap<_, Self> = BTreeMap::new();
        for (track, found) in breaks {
            let group = groups.entry(found.span.key()).or_insert(Self { parts: BTreeMap::new() });
            group.parts.insert(track, found);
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

    pub fn candidates(&self) -> &[Commit] {
        self.breaks().next().map_or(&[], |found| &found.span.candidates)
    }

    /// A case that a corpus and an inquiry both have is one case.
    pub fn cases(&self) -> BTreeMap<SuiteId, CaseSet> {
        let mut cases: BTreeMap<SuiteId, CaseSet> = BTreeMap::new();
        self.parts.iter().for_each(|(track, found)| *cases.entry(track.suite).or_default() |= &found.span.cases);
        cases
    }

    /// Keeps the cases of each triaged regression apart from others that prove to have its culprit,
    /// since nobody has looked at those.
    pub fn keep_triage_apart(mut self, known: &[(RegressionId, Extent)]) -> Vec<Self> {
        let mut apart = Vec::new();
        for (_, old) in known.iter().filter(|(_, old)| old.triaged && old.stage == Some(Stage::Found)) {
            if old.candidates != self.candidates() {
                continue;
            }
            apart.push(self.split_off(|track, _| old.cases.get(&track.suite).cloned().unwrap_or_default()));
        }
        apart.into_iter().chain([self]).filter(|finding| !finding.parts.is_empty()).collect()
    }

    /// Takes some cases of each part away. Either finding may be left with no parts.
    pub fn split_off(&mut self, chosen: impl Fn(TrackId, &Break) -> CaseSet) -> Self {
        let mut own = Self { parts: BTreeMap::new() };
        for (track, found) in std::mem::take(&mut self.parts) {
            let inside = chosen(track, &found) & &found.span.cases;
            for (side, cases) in [(&mut *self, &found.span.cases - &inside), (&mut own, inside)] {
                side.parts.extend((!cases.is_empty()).then(|| (track, found.only(&cases))));
            }
        }
        own
    }

    pub fn extent(&self, open_on: BTreeSet<String>) -> Extent {
        let cases = self.cases();
        Extent { cases, candidates: self.candidates().to_vec(), stage: Some(self.stage()), triaged: false, open_on }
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
        } else if !self.open_on().is_empty() {
            State::Open
        } else {
            self.last_change().map_or(State::Fixed, |(state, _)| state)
        }
    }

    /// The last fix or deletion of its cases. Where one commit does both, it is a fix.
    fn last_change(&self) -> Option<(State, &Span)> {
        let fixes = self.breaks().flat_map(|found| &found.fixes).map(|span| (State::Fixed, span));
        let deletions = self.breaks().flat_map(|found| &found.deletions).map(|span| (State::Deleted, span));
        fixes.chain(deletions).max_by_key(|(state, span)| (span.bad, std::cmp::Reverse((*state, span.stage))))
    }

    /// The candidates for the commit that made its last case pass or deleted it, and how sure they are.
    pub fn end(&self) -> Option<(&[Commit], Stage)> {
        let ended = |found: &Break| found.open.first().is_some_and(|(_, failing)| failing.is_empty());
        // While another branch has it, only the state could tell a deletion from a fix.
        let (_, last) = self.last_change().filter(|(state, _)| *state == State::Fixed || *state == self.state())?;
        self.breaks().all(ended).then_some((&last.candidates, last.stage))
    }
}

/// Which id a finding gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Keeps(RegressionId),
    /// A new id, linked to the regression that it was part of.
    SplitFrom(RegressionId),
    New,
    /// None for now: known regressions already tell what it does.
    Unrecorded,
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
    let exact = |finding: &Extent| {
        overlapping(finding)
            .into_iter()
            .find(|(_, old)| old.candidates == finding.candidates && !old.waits_for(finding))
    };
    let unmoved: Vec<Option<RegressionId>> =
        findings.iter().map(|finding| exact(finding).map(|(id, _)| *id).filter(|id| taken.insert(*id))).collect();
    let (mut identities, mut waiting) = (Vec::new(), BTreeSet::new());
    for (index, finding) in findings.iter().enumerate() {
        let (held, alike): (Vec<_>, Vec<_>) =
            overlapping(finding).into_iter().partition(|(_, old)| old.waits_for(finding));
        waiting.extend(held.iter().map(|(id, _)| *id));
        // A regression that has ended on a branch says nothing of a break that the branch has now.
        let standing_in = held.iter().map(|(_, old)| old).filter(|old| finding.open_on.is_subset(&old.open_on));
        if finding.is_within(&standing_in.collect::<Vec<_>>()) {
            identities.push(Identity::Unrecorded);
            continue;
        }
        let alike: Vec<RegressionId> = alike.into_iter().map(|(id, _)| *id).collect();
        let kept = unmoved[index].or(alike.iter().copied().find(|id| !taken.contains(id)));
        taken.extend(kept);
        identities.push(
            kept.map(Identity::Keeps).or(alike.first().copied().map(Identity::SplitFrom)).unwrap_or(Identity::New),
        );
        for id in alike {
            merged.entry(id).or_insert(index);
        }
    }
    taken.extend(waiting);
    merged.retain(|id, _| !taken.contains(id));
    let vanished =
        known.iter().map(|(id, _)| *id).filter(|id| !taken.contains(id) && !merged.contains_key(id)).collect();
    Reconciled { identities, merged, vanished }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extent(cases: &[u32], candidates: std::ops::RangeInclusive<Commit>) -> Extent {
        Extent {
            cases: [(SuiteId(1), cases.iter().collect())].into(),
            candidates: candidates.collect(),
            stage: Some(Stage::Narrowing),
            triaged: false,
            open_on: ["main".to_owned()].into(),
        }
    }

    #[test]
    fn a_regression_that_a_branch_no_longer_has_hides_no_break_there() {
        for open_on in [BTreeSet::new(), ["dev".to_owned()].into()] {
            let known = [(RegressionId(1), Extent { stage: Some(Stage::Found), open_on, ..extent(&[1], 5..=5) })];
            let result = reconcile(&known, &[extent(&[1], 1..=9)]);
            assert_eq!((result.identities, result.vanished), (vec![Identity::New], Vec::new()));
        }
    }

    #[test]
    fn a_confirmed_regression_waits_while_a_wider_search_holds_its_culprit() {
        let found = |case, culprit| Extent { stage: Some(Stage::Found), ..extent(&[case], culprit..=culprit) };
        let known = [(RegressionId(1), found(1, 5)), (RegressionId(2), found(2, 7))];
        let alone = |identity| Reconciled { identities: vec![identity], merged: BTreeMap::new(), vanished: Vec::new() };
        assert_eq!(reconcile(&known, &[extent(&[1, 2], 1..=9)]), alone(Identity::Unrecorded));
        assert_eq!(reconcile(&known, &[extent(&[1, 2, 3], 1..=9)]), alone(Identity::New));
        let ended = reconcile(&known, &[found(3, 2), found(1, 5), found(2, 7)]).identities;
        assert_eq!(ended, [Identity::New, Identity::Keeps(RegressionId(1)), Identity::Keeps(RegressionId(2))]);
    }

    #[test]
    fn a_waiting_regression_is_not_merged_into_the_search_that_it_waits_for() {
        let (found, search) = (Extent { stage: Some(Stage::Found), ..extent(&[1], 5..=5) }, extent(&[1, 2], 1..=9));
        let result = reconcile(&[(RegressionId(1), found), (RegressionId(2), search.clone())], &[search]);
        assert_eq!((&result.identities[..], result.merged.len()), (&[Identity::Keeps(RegressionId(2))][..], 0));
    }

    #[test]
    fn a_triaged_search_narrows_but_takes_no_more_cases() {
        let known = [(RegressionId(1), Extent { triaged: true, ..extent(&[1], 1..=9) })];
        assert_eq!(reconcile(&known, &[extent(&[1], 1..=4)]).identities, [Identity::Keeps(RegressionId(1))]);
        assert_eq!(reconcile(&known, &[extent(&[1, 2], 1..=9)]).identities, [Identity::New]);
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
