//! Each case's distinct outcomes, stored once, in packs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Context;
use futures_util::TryStreamExt;
use opwatch_model::base::ids::SuiteId;
use opwatch_model::{CaseId, Cell, Difference, Outcome, Status};
use serde::{Deserialize, Serialize};

use super::Db;
use crate::error::Result;

const BLOCK: CaseId = 64;

/// With this many new outcomes in a block, one row for all is smaller than a row each.
const DENSE: usize = 8;

/// An outcome as it is stored. Text that can be had from elsewhere is left out.
#[derive(Serialize, Deserialize)]
struct Packed {
    #[serde(rename = "c")]
    case: CaseId,
    #[serde(rename = "i")]
    index: u16,
    #[serde(rename = "s")]
    status: Status,
    #[serde(rename = "d", skip_serializing_if = "Option::is_none")]
    difference: Option<Difference>,
    /// `None` means that of the case's outcome numbered `like`.
    #[serde(rename = "e", skip_serializing_if = "Option::is_none")]
    expected: Option<String>,
    /// `None` means the first.
    #[serde(rename = "l", skip_serializing_if = "Option::is_none")]
    like: Option<usize>,
    /// `None` means the same as expected.
    #[serde(rename = "o", skip_serializing_if = "Option::is_none")]
    observed: Option<String>,
    #[serde(rename = "n", default, skip_serializing_if = "String::is_empty")]
    note: String,
    #[serde(rename = "x", default, skip_serializing_if = "std::ops::Not::not")]
    suspect: bool,
}

fn block_slot(case: CaseId) -> i32 {
    -1 - (case / BLOCK) as i32
}

/// Every known outcome of some cases.
pub struct Outcomes(HashMap<CaseId, Vec<Outcome>>);

impl Outcomes {
    /// The outcome that a cell stands for.
    pub fn of(&self, case: CaseId, cell: Cell) -> Option<&Outcome> {
        self.all(case).get(usize::from(cell.outcome()?))
    }

    /// In the order in which they were first seen.
    pub fn all(&self, case: CaseId) -> &[Outcome] {
        self.0.get(&case).map_or(&[], Vec::as_slice)
    }
}

pub async fn load(db: &mut Db, suite: SuiteId, cases: &[CaseId]) -> Result<Outcomes> {
    let slots: BTreeSet<i32> = cases.iter().flat_map(|&case| [case as i32, block_slot(case)]).collect();
    let slots: Vec<i32> = slots.into_iter().collect();
    let packs = sqlx::query!(
        "SELECT slot, outcomes FROM outcome_packs WHERE suite_id = $1 AND slot = ANY($2)",
        suite.0,
        &slots
    );
    let mut known: HashMap<CaseId, Vec<Outcome>> = cases.iter().map(|&case| (case, Vec::new())).collect();
    let mut packed: Vec<Packed> = Vec::new();
    let mut zstd = zstd::bulk::Decompressor::new()?;
    let mut packs = packs.fetch(db);
    while let Some(pack) = packs.try_next().await? {
        let size = zstd::zstd_safe::get_frame_content_size(&pack.outcomes).ok().flatten().unwrap_or(0);
        let pack = if pack.slot < 0 { zstd.decompress(&pack.outcomes, size as usize)? } else { pack.outcomes };
        packed.extend(
            serde_json::from_slice::<Vec<Packed>>(&pack)?.into_iter().filter(|entry| known.contains_key(&entry.case)),
        );
    }
    packed.sort_by_key(|entry| entry.index);
    for Packed { case, status, difference, expected, like, observed, note, suspect, .. } in packed {
        let list = known.entry(case).or_default();
        let earlier = || Some(list.get(like.unwrap_or(0))?.expected.clone());
        let expected = expected.or_else(earlier).context("an earlier outcome of a case is missing")?;
        let observed = observed.unwrap_or_else(|| expected.clone());
        list.push(Outcome { status, expected, observed, difference, note, suspect });
    }
    Ok(Outcomes(known))
}

/// The cell of each outcome, storing those that are new. It needs [`super::Lock::Suite`].
pub async fn intern(db: &mut Db, suite: SuiteId, outcomes: Vec<(CaseId, Outcome)>) -> Result<Vec<Cell>> {
    let Outcomes(mut known) = load(db, suite, &outcomes.iter().map(|(case, _)| *case).collect::<Vec<_>>()).await?;
    let mut blocks: BTreeMap<i32, Vec<Packed>> = BTreeMap::new();
    let mut cells = Vec::new();
    for (case, outcome) in outcomes {
        let list = known.entry(case).or_default();
        let stored = list.len();
        let cell = Cell::of(list, outcome)
            .context("a case has had over 65,535 different outcomes; is there a timestamp in its output?")?;
        cells.push(cell);
        if let Some(new) = list.get(stored) {
            let (index, Outcome { status, expected, observed, difference, note, suspect }) =
                (stored as u16, new.clone());
            let observed = Some(observed).filter(|observed| *observed != expected);
            let like = list[..stored].iter().position(|earlier| earlier.expected == expected);
            let (expected, like) = (like.is_none().then_some(expected), like.filter(|&like| like > 0));
            blocks.entry(block_slot(case)).or_default().push(Packed {
                case,
                index,
                status,
                difference,
                expected,
                like,
                observed,
                note,
                suspect,
            });
        }
    }
    let texts = blocks
        .values()
        .flatten()
        .flat_map(|new| new.expected.iter().chain(&new.observed).map(|text| (new.case, text.as_str())));
    let texts = texts.filter(|(_, text)| *text != Outcome::NOT_GIVEN).collect();
    super::answer_keys::add(db, suite, texts).await?;
    let (mut slots, mut packs) = (Vec::new(), Vec::new());
    let mut zstd = zstd::bulk::Compressor::new(3)?;
    for (slot, entries) in blocks {
        let dense = entries.len() >= DENSE;
        for pack in entries.chunks(if dense { entries.len() } else { 1 }) {
            slots.push(if dense { slot } else { pack[0].case as i32 });
            let json = serde_json::to_vec(pack)?;
            packs.push(if dense { zstd.compress(&json)? } else { json });
        }
    }
    sqlx::query!("INSERT INTO outcome_packs SELECT $1, * FROM unnest($2::int[], $3::bytea[])", suite.0, &slots, &packs)
        .execute(db)
        .await?;
    Ok(cells)
}
