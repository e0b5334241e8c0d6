//! For each case, the commits at which its cell changes.

use crate::base::graph::Commit;
use crate::results::cell::{CaseId, Cell, CellDiff};

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    commit: Commit,
    cell: Cell,
    next: u32,
}

/// A list for each case, newest first. The lists share one array, since most of a million hold one entry or none.
#[derive(Default)]
pub(super) struct Index {
    firsts: Vec<u32>,
    entries: Vec<Entry>,
    free: Vec<u32>,
}

impl Index {
    fn places(&self, case: CaseId) -> impl Iterator<Item = usize> {
        let present = |place: u32| (place != END).then_some(place as usize);
        let first = self.firsts.get(case as usize).copied().and_then(present);
        std::iter::successors(first, move |&place| present(self.entries[place].next))
    }

    pub fn of(&self, case: CaseId) -> impl Iterator<Item = (Commit, Cell)> {
        self.places(case).map(|place| (self.entries[place].commit, self.entries[place].cell))
    }

    /// The link that leads to a case's entry for a commit, or to where that would be.
    fn link(&mut self, case: CaseId, commit: Commit) -> &mut u32 {
        match self.places(case).take_while(|&place| self.entries[place].commit > commit).last() {
            Some(newer) => &mut self.entries[newer].next,
            None => &mut self.firsts[case as usize],
        }
    }

    pub fn add(&mut self, commit: Commit, diffs: &[CellDiff]) {
        self.firsts.resize(self.firsts.len().max(diffs.last().map_or(0, |diff| diff.case as usize + 1)), END);
        for diff in diffs {
            let place = self.free.pop().unwrap_or(self.entries.len() as u32);
            let entry =
                Entry { commit, cell: diff.after, next: std::mem::replace(self.link(diff.case, commit), place) };
            match self.entries.get_mut(place as usize) {
                Some(old) => *old = entry,
                None => self.entries.push(entry),
            }
        }
    }

    /// Takes back what [`Self::add`] was given.
    pub fn remove(&mut self, commit: Commit, diffs: &[CellDiff]) {
        for diff in diffs {
            let place = *self.link(diff.case, commit);
            *self.link(diff.case, commit) = self.entries[place as usize].next;
            self.free.push(place);
        }
    }
}
