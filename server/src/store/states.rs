//! States: a cell for each case, stored as patches with a snapshot now and then.

use std::sync::{Arc, Mutex};

use hashlink::LruCache;
use opwatch_model::base::ids::{StateId, SuiteId};
use opwatch_model::{Cell, CellDiff};

use super::outline::Outline;
use super::{Db, signed};
use crate::error::{Result, ensure};
use crate::sync::locked;

const MAX_DEPTH: i32 = 256;
const MAX_PATCHED: i32 = 200_000;
const MAX_PATCH: usize = 50_000;
/// A patch this small is not worth looking for a better base.
const SMALL_PATCH: usize = 256;
const CACHED_CELLS: usize = 8 << 20;
const CACHED_STATES: usize = 256;
const CACHED_OUTLINES: usize = 512;

pub type State = Arc<Vec<Cell>>;

/// Reads and writes states, keeping the latest ones in memory. A state's cells never change.
pub struct States {
    cells: Mutex<LruCache<StateId, State>>,
    outlines: Mutex<LruCache<StateId, Arc<Outline>>>,
}

impl Default for States {
    fn default() -> Self {
        Self { cells: Mutex::new(LruCache::new(CACHED_STATES)), outlines: Mutex::new(LruCache::new(CACHED_OUTLINES)) }
    }
}

impl States {
    fn remember(&self, id: StateId, state: State) {
        let mut cache = locked(&self.cells);
        cache.insert(id, state);
        while cache.len() > 2 && cache.iter().map(|(_, state)| state.len()).sum::<usize>() > CACHED_CELLS {
            cache.remove_lru();
        }
    }

    /// For when a transaction that saved states has failed. If Postgres crashed, it may give their ids out again.
    pub fn forget(&self) {
        locked(&self.cells).clear();
    }

    /// Only for a state that has been committed.
    pub async fn outline(&self, db: &mut Db, id: StateId) -> Result<Arc<Outline>> {
        if let Some(outline) = locked(&self.outlines).get(&id).cloned() {
            return Ok(outline);
        }
        let outline = Arc::new(Outline::of(&self.load(db, id).await?));
        locked(&self.outlines).insert(id, outline.clone());
        Ok(outline)
    }

    pub async fn load(&self, db: &mut Db, id: StateId) -> Result<State> {
        if let Some(state) = locked(&self.cells).get(&id).cloned() {
            return Ok(state);
        }
        // A state that leaves the cache meanwhile is not kept alive, since many loads may wait at once.
        let held: Vec<StateId> = locked(&self.cells).iter().map(|(id, _)| *id).collect();
        let cells = match self.rebuild(db, id, &held).await? {
            Some(cells) => cells,
            None => self.rebuild(db, id, &[]).await?.unwrap_or_default(),
        };
        let state: State = cells.into();
        self.remember(id, state.clone());
        Ok(state)
    }

    /// Applies a state's patches to a snapshot, or to one of `held`. `None` if that has left the cache.
    async fn rebuild(&self, db: &mut Db, id: StateId, held: &[StateId]) -> Result<Option<Vec<Cell>>> {
        let query = sqlx::query!(
            r#"WITH RECURSIVE chain AS (
                   SELECT id, base_id, snapshot IS NOT NULL AS whole FROM states WHERE id = $1
                   UNION ALL
                   SELECT s.id, s.base_id, s.snapshot IS NOT NULL FROM chain c JOIN states s ON s.id = c.base_id
                   WHERE NOT c.whole AND c.id <> ALL($2))
               SELECT s.id, patch_cases, patch_cells, CASE WHEN s.id <> ALL($2) THEN snapshot END AS snapshot
               FROM chain JOIN states s USING (id) ORDER BY id"#,
            id.0,
            &held.iter().map(|id| id.0).collect::<Vec<_>>()
        );
        let chain = query.fetch_all(db).await?;
        ensure!(!chain.is_empty(), "state {id} is missing");
        let mut cells = Vec::new();
        for link in chain {
            if held.contains(&StateId(link.id)) {
                let Some(state) = locked(&self.cells).peek(&StateId(link.id)).cloned() else { return Ok(None) };
                cells = state.to_vec();
            } else if let Some(snapshot) = link.snapshot {
                cells = snapshot.as_chunks().0.iter().map(|&bytes| Cell(u32::from_be_bytes(bytes))).collect();
            } else {
                for (case, cell) in link.patch_cases.into_iter().zip(link.patch_cells) {
                    set(&mut cells, case as u32, Cell(cell as u32));
                }
            }
        }
        Ok(Some(cells))
    }

    /// The one of `bases` that the cells differ least from, with its cells and the differences.
    async fn nearest(
        &self,
        db: &mut Db,
        bases: &[StateId],
        cells: &[Cell],
    ) -> Result<Option<(StateId, State, Vec<CellDiff>)>> {
        let mut best: Option<(StateId, State, Vec<CellDiff>)> = None;
        for &base in bases {
            if best.as_ref().is_some_and(|(_, _, patch)| patch.len() <= SMALL_PATCH) {
                break;
            }
            let old = self.load(db, base).await?;
            let patch = CellDiff::between(&old, cells);
            if best.as_ref().is_none_or(|(_, _, least)| patch.len() < least.len()) {
                best = Some((base, old, patch));
            }
        }
        Ok(best)
    }

    /// Stores cells against one of some states that are likely to resemble them, the likeliest
    /// first. If they are that state's own, returns it.
    pub async fn save(&self, db: &mut Db, suite: SuiteId, bases: &[StateId], mut cells: Vec<Cell>) -> Result<StateId> {
        let whole = |cells: &[Cell]| cells.iter().flat_map(|cell| cell.0.to_be_bytes()).collect::<Vec<u8>>();
        let mut patched = None;
        if let Some((base, old, patch)) = self.nearest(db, bases, &cells).await? {
            if patch.is_empty() {
                return Ok(base);
            }
            if patch.len() <= MAX_PATCH {
                let chain =
                    sqlx::query!("SELECT depth, patched FROM states WHERE id = $1", base.0).fetch_one(&mut *db).await?;
                // The base gets the snapshot, so that its other children gain from it too.
                if chain.depth >= MAX_DEPTH || chain.patched + patch.len() as i32 > MAX_PATCHED {
                    let query = sqlx::query!(
                        "UPDATE states SET snapshot = $2, depth = 0, patched = 0 WHERE id = $1",
                        base.0,
                        &whole(&old)
                    );
                    query.execute(&mut *db).await?;
                }
                let query = sqlx::query_scalar!(
                    "INSERT INTO states (suite_id, base_id, depth, patched, patch_cases, patch_cells)
                     SELECT suite_id, id, depth + 1, patched + cardinality($2::int[]), $2, $3 FROM states WHERE id = $1 RETURNING id",
                    base.0,
                    &signed(patch.iter().map(|diff| diff.case)),
                    &signed(patch.iter().map(|diff| diff.after.0))
                );
                patched = Some(query.fetch_one(&mut *db).await?);
            }
        }
        let id = match patched {
            Some(id) => id,
            None => {
                let query = sqlx::query_scalar!(
                    "INSERT INTO states (suite_id, depth, patched, patch_cases, patch_cells, snapshot) VALUES ($1, 0, 0, '{}', '{}', $2) RETURNING id",
                    suite.0,
                    &whole(&cells)
                );
                query.fetch_one(db).await?
            }
        };
        cells.shrink_to_fit();
        self.remember(StateId(id), cells.into());
        Ok(StateId(id))
    }
}

/// Sets a cell, growing the state to hold it.
pub fn set(cells: &mut Vec<Cell>, case: u32, cell: Cell) {
    if cells.len() <= case as usize {
        cells.resize(case as usize + 1, Cell::ABSENT);
    }
    cells[case as usize] = cell;
}

/// Combines each cell of `more` that is not absent with the cell that its case has.
pub fn merge(cells: &mut Vec<Cell>, more: &[Cell], combine: impl Fn(Cell, Cell) -> Cell) {
    cells.resize(cells.len().max(more.len()), Cell::ABSENT);
    for (cell, &other) in cells.iter_mut().zip(more).filter(|(_, other)| **other != Cell::ABSENT) {
        *cell = combine(*cell, other);
    }
}

pub fn get(cells: &[Cell], case: u32) -> Cell {
    cells.get(case as usize).copied().unwrap_or(Cell::ABSENT)
}
