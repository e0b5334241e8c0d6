//! Grouping failures by what is wrong with them, so that thousands read as one finding.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::{CaseId, Cell, Difference, Outcome};

use super::case;
use crate::error::Result;
use crate::store::Db;
use crate::store::cases::CaseRow;
use crate::store::causes::Cause;
use crate::store::setups::Setup;

/// A difference with more masks than this has no mask in common, and is one cause.
const MASKS: usize = 4;

/// No more masks than this are held while cases are read. The commonest stay.
const HELD_MASKS: usize = 1000;

/// With more cases than this, a difference is one cause, with an example from the first few.
const READ_CASES: usize = 100_000;
const SAMPLE: usize = 1000;

fn absorb(group: &mut Cause, other: Cause) {
    let size = |cause: &Cause| {
        (cause.example.case.input.len() + cause.example.case.context.len(), cause.example.case.input.clone())
    };
    group.cases += other.cases;
    group.opcodes =
        group.opcodes.iter().chain(&other.opcodes).cloned().collect::<BTreeSet<_>>().into_iter().take(12).collect();
    if size(&other) < size(group) {
        group.example = other.example;
    }
}

type Groups = BTreeMap<(Difference, Option<String>), Cause>;

fn join(groups: &mut Groups, cause: Cause) {
    match groups.get_mut(&(cause.difference, cause.wrong_bits.clone())) {
        Some(group) => absorb(group, cause),
        None => drop(groups.insert((cause.difference, cause.wrong_bits.clone()), cause)),
    }
}

pub async fn group(db: &mut Db, setup: &Setup, cells: &[(CaseId, Cell)]) -> Result<Vec<Cause>> {
    let mut by_difference: BTreeMap<Option<Difference>, Vec<(CaseId, Cell)>> = BTreeMap::new();
    cells.iter().for_each(|&(case, cell)| by_difference.entry(cell.difference()).or_default().push((case, cell)));
    let mut causes = Vec::new();
    for cells in by_difference.into_values() {
        if cells.len() <= READ_CASES {
            causes.extend(by_mask(db, setup, &cells).await?);
            continue;
        }
        let sample = worst_first(by_mask(db, setup, &cells[..SAMPLE]).await?).into_iter().next();
        causes.extend(sample.map(|cause| Cause { wrong_bits: None, cases: cells.len() as u32, ..cause }));
    }
    Ok(causes)
}

async fn by_mask(db: &mut Db, setup: &Setup, cells: &[(CaseId, Cell)]) -> Result<Vec<Cause>> {
    let mut groups = BTreeMap::new();
    for chunk in cells.chunks(5000) {
        let diffs: Vec<_> = chunk.iter().map(|&(case, cell)| case::standing(case, cell)).collect();
        for row in case::rows(db, setup, &diffs).await? {
            // A case that passes is here because it expects the wrong text.
            let own = |outcome: &Outcome| outcome.difference.unwrap_or(Difference::WrongText);
            let difference = row.outcome.as_ref().map_or(Difference::Other, own);
            join(
                &mut groups,
                Cause {
                    difference,
                    wrong_bits: row.wrong_bits.clone(),
                    cases: 1,
                    opcodes: vec![row.case.opcode.clone()],
                    example: row,
                },
            );
        }
        groups = commonest(groups, HELD_MASKS);
    }
    Ok(commonest(groups, MASKS).into_values().collect())
}

/// Keeps so many masks of each difference, and makes one cause of the rest.
fn commonest(groups: Groups, most: usize) -> Groups {
    let (mut joined, mut masks) = (Groups::new(), BTreeMap::<Difference, usize>::new());
    for mut cause in worst_first(groups.into_values().collect()) {
        let seen = masks.entry(cause.difference).or_default();
        *seen += 1;
        cause.wrong_bits.take_if(|_| *seen > most);
        join(&mut joined, cause);
    }
    joined
}

/// Gives each example that passes, since it expects the wrong text, the good end's answer to show.
pub async fn contrast(db: &mut Db, setup: &Setup, causes: &mut [Cause], good: impl Fn(CaseId) -> Cell) -> Result<()> {
    let passes = |row: &CaseRow| row.suite == setup.suite && row.status() == "pass";
    for row in causes.iter_mut().map(|cause| &mut cause.example).filter(|row| passes(row)) {
        let case = row.case.id;
        row.before = crate::store::outcomes::load(db, setup.suite_id, &[case]).await?.of(case, good(case)).cloned();
    }
    Ok(())
}

pub fn worst_first(mut causes: Vec<Cause>) -> Vec<Cause> {
    causes.sort_by_key(|cause| (cause.difference, cause.wrong_bits.is_none(), std::cmp::Reverse(cause.cases)));
    causes
}
