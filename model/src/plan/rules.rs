//! Which changes are worth a build.

use crate::base::named::named;
use crate::results::case::Difference;
use crate::results::cell::{Cell, CellDiff, Change};

named! {
    /// Changes other than breaks that a project may have bisected. A regression's own fix always is.
    pub enum Follow {
        /// Cases that begin to pass.
        Fixes,
        /// Edited expectations.
        Expectations,
        /// Cases that become `unsupported`.
        LostSupport,
        /// Any other change of output, such as one wrong answer for another.
        Output,
        /// New cases that fail or look wrong, which are tried on older builds.
        NewCases,
    }
}

impl Follow {
    pub fn change(self) -> Change {
        match self {
            Self::Fixes => Change::Fixed,
            Self::Expectations => Change::ExpectationChanged,
            Self::LostSupport => Change::LostSupport,
            Self::Output => Change::OutputChanged,
            Self::NewCases => Change::Added,
        }
    }
}

/// A project's choices.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The differences that count as regressions.
    pub counted: Vec<Difference>,
    pub follow: Vec<Follow>,
    /// How many commits of a stretch that doesn't build are tried before giving up on it.
    pub max_skips: u32,
    /// The corpus comes from the tested commit.
    pub corpus_in_tree: bool,
    /// A commit can run cases that it lacked, taking them from a later corpus.
    pub can_borrow: bool,
    /// A case that a run lacks was deleted from the corpus. In a results file it may only be missing.
    pub absent_is_deleted: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            counted: Difference::ALL.iter().copied().filter(|&kind| kind != Difference::EquivalentText).collect(),
            follow: vec![Follow::Fixes, Follow::Expectations, Follow::LostSupport, Follow::NewCases],
            max_skips: 16,
            corpus_in_tree: false,
            can_borrow: false,
            absent_is_deleted: false,
        }
    }
}

/// What is being looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Aspect {
    /// The commit that starts a failing stretch.
    Break,
    /// The commit that ends a regression's failing stretch.
    Heal,
    /// The commit that starts any other passing stretch.
    Fix,
    /// The commit that first gives exactly the newer outcome.
    Exact,
}

impl Aspect {
    pub fn rank(self, worst: Option<Difference>) -> u8 {
        match self {
            Self::Break => worst.unwrap_or(Difference::Other) as u8,
            Self::Heal => 20,
            Self::Exact => 21,
            Self::Fix => 22,
        }
    }

    /// Whether the answer names a commit in a regression, and so needs confirming.
    pub fn blames(self) -> bool {
        matches!(self, Self::Break | Self::Heal)
    }
}

/// Which end of a change a cell resembles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Old,
    New,
    Neither,
}

impl Rules {
    pub(crate) fn counts(&self, cell: Cell) -> bool {
        self.counted.contains(&cell.difference().unwrap_or(Difference::Other))
    }

    /// Passing, or different only in a way that is harmless and that the project doesn't count.
    pub(crate) fn is_good(&self, cell: Cell) -> bool {
        cell.passing() || cell.failing() && cell.difference().is_some_and(Difference::equivalent) && !self.counts(cell)
    }

    pub fn is_bad(&self, cell: Cell) -> bool {
        cell.failing() && self.counts(cell)
    }

    /// Places `cell` against `newer`, the same case's cell after the change.
    pub(super) fn side(&self, aspect: Aspect, cell: Cell, newer: Cell) -> Side {
        match aspect {
            Aspect::Break if cell.expectation() != newer.expectation() => Side::Neither,
            Aspect::Break if self.is_bad(cell) => Side::New,
            Aspect::Break if self.is_good(cell) => Side::Old,
            Aspect::Break => Side::Neither,
            Aspect::Heal | Aspect::Fix if self.is_good(cell) => Side::New,
            Aspect::Exact if cell == newer => Side::New,
            _ => Side::Old,
        }
    }

    /// Whether a diff between neighbours is followed under this aspect.
    pub(super) fn follows(&self, aspect: Aspect, diff: CellDiff) -> bool {
        let asked = |follow| self.follow.contains(&follow);
        match (aspect, diff.change()) {
            (Aspect::Break, _) => self.is_bad(diff.after) && self.side(aspect, diff.before, diff.after) == Side::Old,
            (Aspect::Fix, Some(Change::Fixed)) => {
                asked(Follow::Fixes) && !self.is_good(diff.before) && diff.after.passing()
            }
            (Aspect::Exact, Some(Change::ExpectationChanged)) => asked(Follow::Expectations),
            (Aspect::Exact, Some(Change::Added)) => diff.after.suspect() && asked(Follow::Expectations),
            (Aspect::Exact, Some(Change::LostSupport)) => asked(Follow::LostSupport),
            (Aspect::Exact, Some(Change::OutputChanged)) => asked(Follow::Output),
            _ => false,
        }
    }

    /// Whether a broken case now fails so differently that it may have healed and broken again.
    pub(super) fn fails_anew(&self, diff: CellDiff) -> bool {
        self.is_bad(diff.before) && self.is_bad(diff.after) && !diff.before.fails_like(diff.after)
    }
}
