//! A case's outcome in four bytes, and the change between two of them.

use super::case::{Difference, Outcome, Status};
use crate::base::named::named;
use crate::isa::instruction::identity;

/// A case's number within its suite. Numbers are dense and start at 0.
pub type CaseId = u32;

/// Some of a suite's cases, by their ids.
pub type CaseSet = roaring::RoaringBitmap;

/// From the lowest bit: status (3), difference (4), suspect (1), borrowed (1), which of the case's
/// expectations (7), which of its outcomes (16). Telling what changed needs no text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell(pub u32);

const SUSPECT: u32 = 1 << 7;
const BORROWED: u32 = 1 << 8;
/// The number of an outcome that no run gave.
const ASSUMED: u16 = u16::MAX;
/// The number of the expectation of a case that has none.
const NOT_GIVEN: usize = 127;
/// The differences that a cell has a second number for, from 13, while it [awaits an explanation](Cell::unexplained).
const UNEXPLAINED: [Difference; 2] = [Difference::OtherBytes, Difference::OtherText];

impl Cell {
    /// The corpus has no such case.
    pub const ABSENT: Self = Self(0);
    /// Runs of one commit disagree.
    pub const FLAKY: Self = Self(1 << 16);

    /// `expectation` wraps around: only neighbouring commits' numbers are compared.
    pub fn new(
        status: Status,
        difference: Option<Difference>,
        suspect: bool,
        expectation: usize,
        outcome: u16,
    ) -> Self {
        Self(
            status as u32
                | difference.map_or(0, |d| d as u32) << 3
                | if suspect { SUSPECT } else { 0 }
                | (expectation as u32 & 0x7f) << 9
                | u32::from(outcome) << 16,
        )
    }

    pub fn status(self) -> Option<Status> {
        Status::ALL.get((self.0 & 7).wrapping_sub(1) as usize).copied()
    }

    pub fn difference(self) -> Option<Difference> {
        Difference::ALL.iter().chain(&UNEXPLAINED).nth((self.0 >> 3 & 15).wrapping_sub(1) as usize).copied()
    }

    /// The cell of a verdict that no tool had a part in. An inverse tool has yet to say what other
    /// bytes or other text mean.
    pub fn unexplained(self) -> Self {
        let place = UNEXPLAINED.iter().position(|&own| self.difference() == Some(own));
        place.map_or(self, |place| Self(self.0 & !(15 << 3) | ((Difference::ALL.len() + 1 + place) as u32) << 3))
    }

    pub fn is_unexplained(self) -> bool {
        (self.0 >> 3 & 15) as usize > Difference::ALL.len()
    }

    /// The case has no expected answer.
    #[inline]
    pub fn expects_nothing(self) -> bool {
        self.expectation() as usize == NOT_GIVEN
    }

    /// The case does not fail, but its expectation looks wrong.
    pub fn suspect(self) -> bool {
        self.0 & SUSPECT != 0 && !self.failing()
    }

    /// The case fails, with an answer that is truer to its bytes than the expected one.
    pub fn outdoes_expectation(self) -> bool {
        self.0 & SUSPECT != 0 && self.failing()
    }

    /// The commit's own corpus lacks the case, which was taken from an earlier commit.
    pub fn borrowed(self) -> bool {
        self.0 & BORROWED != 0
    }

    /// The commit's own corpus has the case.
    pub fn listed(self) -> bool {
        self != Self::ABSENT && !self.borrowed()
    }

    pub fn as_borrowed(self) -> Self {
        Self(self.0 | BORROWED)
    }

    pub fn as_own(self) -> Self {
        Self(self.0 & !BORROWED)
    }

    /// The same cell, borrowed if the other is.
    pub fn lent_like(self, other: Self) -> Self {
        Self(self.0 & !BORROWED | other.0 & BORROWED)
    }

    /// What stands for this cell where runs disagree: the earlier commit's if that ran under the
    /// same expectation, and otherwise a pass.
    pub fn assumed_from(self, earlier: Self) -> Self {
        let fits = (earlier.passing() || earlier.failing()) && earlier.expectation() == self.expectation();
        let pass = Self::new(Status::Pass, None, false, self.expectation() as usize, ASSUMED);
        if fits { earlier } else { pass }.lent_like(self)
    }

    /// The cell of an outcome, which is added to its case's `known` outcomes if it is new. An
    /// expectation that differs from an earlier one only in spacing is the same expectation.
    pub fn of(known: &mut Vec<Outcome>, mut outcome: Outcome) -> Option<Self> {
        if known.iter().all(|earlier| earlier.expected != outcome.expected) && !known.is_empty() {
            let expected = identity(&outcome.expected);
            let fails_by_spacing = outcome.status.failing() && identity(&outcome.observed) == expected;
            if let Some(same) =
                known.iter().find(|earlier| !fails_by_spacing && identity(&earlier.expected) == expected)
            {
                if outcome.observed == outcome.expected {
                    outcome.observed.clone_from(&same.expected);
                }
                outcome.expected.clone_from(&same.expected);
            }
        }
        let mut expectations: Vec<&str> = Vec::new();
        for earlier in known.iter().map(|earlier| &*earlier.expected).take_while(|text| *text != outcome.expected) {
            if !expectations.contains(&earlier) {
                expectations.push(earlier);
            }
        }
        let index = known.iter().position(|earlier| *earlier == outcome).unwrap_or(known.len());
        let number = u16::try_from(index).ok().filter(|&number| number != ASSUMED)?;
        let expectation =
            if outcome.expected == Outcome::NOT_GIVEN { NOT_GIVEN } else { expectations.len() % NOT_GIVEN };
        let cell = Self::new(outcome.status, outcome.difference, outcome.suspect, expectation, number);
        known.extend((index == known.len()).then_some(outcome));
        Some(cell)
    }

    #[inline]
    pub fn expectation(self) -> u32 {
        self.0 >> 9 & 0x7f
    }

    /// Which of the case's stored outcomes this is.
    pub fn outcome(self) -> Option<u16> {
        self.status().map(|_| (self.0 >> 16) as u16)
    }

    pub fn passing(self) -> bool {
        self.status() == Some(Status::Pass)
    }

    pub fn failing(self) -> bool {
        self.status().is_some_and(Status::failing)
    }

    /// Whether two failures of a case are the same. The wording of a rejection or a crash doesn't count.
    pub fn fails_like(self, other: Self) -> bool {
        let wording = matches!(self.difference(), Some(Difference::Rejected | Difference::Crash | Difference::Timeout));
        self.outcome() == other.outcome() || wording && self.difference() == other.difference()
    }

    /// Combines two runs of one commit. The order of runs makes no difference, and a run that
    /// skipped the case says nothing against one that ran it.
    pub fn fold(self, other: Self) -> Self {
        let skipped = |cell: Self| cell.status() == Some(Status::Unsupported);
        if self == Self::ABSENT || other == Self::ABSENT {
            self.max(other)
        } else if skipped(self) != skipped(other) {
            if skipped(self) { other } else { self }
        } else if self == Self::FLAKY || other == Self::FLAKY || self.failing() != other.failing() {
            Self::FLAKY
        } else {
            self.min(other)
        }
    }
}

named! {
    /// How a case differs between two commits.
    pub enum Change {
        Broke,
        Fixed,
        Added,
        Removed,
        LostSupport,
        ExpectationChanged,
        OutputChanged,
    }
}

impl Change {
    /// A phrase for people.
    pub fn describe(self) -> String {
        self.name().replace('-', " ")
    }
}

/// A case whose cell differs between two states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellDiff {
    pub case: CaseId,
    pub before: Cell,
    pub after: Cell,
}

impl CellDiff {
    /// Every case whose cell differs, in order. A state ends where its cases do.
    pub fn between(before: &[Cell], after: &[Cell]) -> Vec<Self> {
        const STRETCH: usize = 64;
        let (mut diffs, cases) = (Vec::new(), before.len().max(after.len()));
        let at = |state: &[Cell], case| state.get(case).copied().unwrap_or(Cell::ABSENT);
        for stretch in (0..cases).step_by(STRETCH).map(|start| start..cases.min(start + STRETCH)) {
            // With no early exit, the comparison of a stretch is vectorised.
            let differing =
                |(old, new): (&[Cell], &[Cell])| old.iter().zip(new).fold(0, |any, (a, b)| any | (a.0 ^ b.0));
            if before.get(stretch.clone()).zip(after.get(stretch.clone())).map(differing) != Some(0) {
                let diff = |case| Self { case: case as CaseId, before: at(before, case), after: at(after, case) };
                diffs.extend(stretch.map(diff).filter(|diff| diff.before != diff.after));
            }
        }
        diffs
    }

    /// What the diff means, if anything that a person would call a change.
    pub fn change(self) -> Option<Change> {
        let Self { before, after, .. } = self;
        if before == Cell::FLAKY || after == Cell::FLAKY {
            return None;
        }
        let same_expectation = before.expectation() == after.expectation();
        if before.passing() && after.failing() && same_expectation {
            return Some(Change::Broke);
        }
        let listed = |cell: Cell| cell.status().filter(|_| !cell.borrowed());
        Some(match (listed(before), listed(after)) {
            (None, None) => return None,
            (None, Some(_)) => Change::Added,
            (Some(_), None) => Change::Removed,
            (Some(old), Some(Status::Unsupported)) if old != Status::Unsupported => Change::LostSupport,
            (Some(Status::Unsupported), Some(Status::Pass)) => Change::Fixed,
            (_, Some(Status::Pass)) if before.failing() && before.expects_nothing() => Change::Fixed,
            _ if !same_expectation => Change::ExpectationChanged,
            (Some(old), Some(Status::Pass | Status::Xpass)) if !matches!(old, Status::Pass | Status::Xpass) => {
                Change::Fixed
            }
            (_, Some(Status::Pass)) if [before, after].iter().any(|cell| cell.outcome() == Some(ASSUMED)) => {
                return None;
            }
            _ => Change::OutputChanged,
        })
    }

    /// The same between any two commits, of which neither need be the earlier. Swapping them gives the
    /// mirror: a break for a fix, and a removal for an addition.
    pub fn contrast(self) -> Option<Change> {
        if self.before.status() == self.after.status() {
            return self.change();
        }
        match (self.change(), Self { before: self.after, after: self.before, ..self }.change()) {
            (Some(Change::Broke), _) => Some(Change::Broke),
            (_, Some(Change::Broke)) => Some(Change::Fixed),
            (None, _) | (_, None) => None,
            (own @ Some(Change::LostSupport), _) => own,
            (_, Some(Change::Fixed)) => Some(Change::Broke),
            (own, _) => own,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn cell(status: Status, expectation: usize, outcome: u16) -> Cell {
        Cell::new(status, None, false, expectation, outcome)
    }

    #[test]
    fn only_a_pass_under_the_same_expectation_can_break() {
        let change = |before, after| CellDiff { case: 0, before, after }.change();
        let pass = cell(Status::Pass, 0, 0);
        let fail = cell(Status::Fail, 0, 1);
        assert_eq!(change(pass, fail), Some(Change::Broke));
        assert_eq!(change(pass, fail.as_borrowed()), Some(Change::Broke));
        assert_eq!(change(fail, pass), Some(Change::Fixed));
        assert_eq!(change(Cell::ABSENT, fail), Some(Change::Added));
        assert_eq!(change(pass, pass.as_borrowed()), Some(Change::Removed));
        assert_eq!(change(pass.as_borrowed(), Cell::ABSENT), None);
        assert_eq!(change(pass, cell(Status::Fail, 1, 1)), Some(Change::ExpectationChanged));
        assert_eq!(change(pass, cell(Status::Unsupported, 0, 1)), Some(Change::LostSupport));
        assert_eq!(change(fail, cell(Status::Crash, 0, 2)), Some(Change::OutputChanged));
        assert_eq!(change(pass, Cell::FLAKY), None);
    }

    #[test]
    fn a_contrast_the_other_way_round_is_its_mirror() {
        use Change::*;
        let numbers = [(0, 0), (0, 1), (1, 2), (NOT_GIVEN, 3), (0, ASSUMED)];
        let own =
            Status::ALL.iter().flat_map(|&status| numbers.map(|(expected, outcome)| cell(status, expected, outcome)));
        let cells: Vec<Cell> =
            own.flat_map(|cell| [cell, cell.as_borrowed()]).chain([Cell::ABSENT, Cell::FLAKY]).collect();
        let contrast = |before, after| CellDiff { case: 0, before, after }.contrast();
        for (&a, &b) in cells.iter().flat_map(|a| cells.iter().map(move |b| (a, b))).filter(|(a, b)| a != b) {
            let is_mirror = match (contrast(a, b), contrast(b, a)) {
                (Some(LostSupport), Some(other)) | (Some(other), Some(LostSupport)) => other != Broke,
                (Some(Broke), Some(Fixed)) | (Some(Fixed), Some(Broke)) => true,
                (Some(Added), Some(Removed)) | (Some(Removed), Some(Added)) => true,
                (there, back) => there == back && matches!(there, None | Some(ExpectationChanged | OutputChanged)),
            };
            assert!(is_mirror, "{a:x?} and {b:x?}");
        }
    }

    #[test]
    fn spacing_after_a_comma_is_no_edit() {
        let mut known = Vec::new();
        let mut cell = |outcome| Cell::of(&mut known, outcome).unwrap();
        let before = cell(Outcome::new(Status::Pass, "add a, b", "add a, b"));
        assert_eq!(cell(Outcome::new(Status::Pass, "add a,b", "add a,b")), before);
        let after = cell(Outcome::failed(Difference::Crash, "add a,b", "signal 11"));
        assert_eq!(CellDiff { case: 0, before, after }.change(), Some(Change::Broke));
        let after = cell(Outcome::new(Status::Pass, "add a, c", "add a, c"));
        assert_eq!(CellDiff { case: 0, before, after }.change(), Some(Change::ExpectationChanged));
    }

    #[test]
    fn a_skip_clears_no_failure() {
        let fail = cell(Status::Fail, 0, 1);
        assert_eq!(fail.fold(cell(Status::Unsupported, 0, 0)), fail);
    }

    #[test]
    fn every_field_survives_packing() {
        for &status in Status::ALL {
            for &difference in Difference::ALL {
                let cell = Cell::new(status, Some(difference), true, 127, 65535);
                assert_eq!((cell.status(), cell.difference()), (Some(status), Some(difference)));
                assert_eq!((cell.expectation(), cell.outcome()), (127, Some(65535)));
                assert_eq!(cell.unexplained().difference(), Some(difference));
                assert_eq!(cell.unexplained().is_unexplained(), UNEXPLAINED.contains(&difference));
                assert!(cell.suspect() != cell.outdoes_expectation() && !cell.borrowed());
            }
        }
    }

    fn any_cell() -> impl Strategy<Value = Cell> {
        let present = (0..7usize, 0..3u16).prop_map(|(status, outcome)| cell(Status::ALL[status], 0, outcome));
        prop_oneof![1 => Just(Cell::ABSENT), 1 => Just(Cell::FLAKY), 6 => present]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn runs_fold_alike_in_any_order(a in any_cell(), b in any_cell(), c in any_cell()) {
            prop_assert_eq!(a.fold(b), b.fold(a));
            prop_assert_eq!(a.fold(b).fold(c), a.fold(b.fold(c)));
            prop_assert_eq!(a.fold(a), a);
        }
    }
}
