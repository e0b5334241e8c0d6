//! A state reduced to which cases pass and fail, which is small enough to keep for every release.

use opwatch_model::{CaseId, CaseSet, Cell};

use super::results::Totals;

/// The cases that [`Totals`] counts.
#[derive(Default)]
pub struct Outline {
    pub counted: CaseSet,
    pub failing: CaseSet,
    other: CaseSet,
}

impl Outline {
    pub fn of(cells: &[Cell]) -> Self {
        let mut outline = Self::default();
        outline.counted.insert_range(0..cells.len() as CaseId);
        for (&cell, case) in cells.iter().zip(0..).filter(|(cell, _)| !cell.passing() || cell.borrowed()) {
            match Totals::of([cell]) {
                Totals { failing: 1, .. } => outline.failing.insert(case),
                Totals { other: 1, .. } => outline.other.insert(case),
                _ => outline.counted.remove(case),
            };
        }
        outline
    }

    pub fn totals(&self, cases: &CaseSet) -> Totals {
        let [all, failing, other] =
            [&self.counted, &self.failing, &self.other].map(|own| cases.intersection_len(own) as u32);
        Totals { passing: all - failing - other, failing, other }
    }
}
