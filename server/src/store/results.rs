//! Each tested commit's folded state, and its differences from its neighbour.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use opwatch_model::base::ids::{ProjectId, SetupId, StateId, SuiteId};
use opwatch_model::{CaseId, CaseSet, Cell, CellDiff, Commit};
use serde::Serialize;

use super::{Db, signed};
use crate::error::Result;

/// How many cases pass, fail, or do neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Totals {
    pub passing: u32,
    pub failing: u32,
    pub other: u32,
}

impl Totals {
    pub fn count(&mut self, cell: Cell) {
        match cell {
            _ if cell == Cell::ABSENT || cell.borrowed() && !cell.failing() => {}
            _ if cell.passing() => self.passing += 1,
            _ if cell.failing() => self.failing += 1,
            _ => self.other += 1,
        }
    }

    pub fn of(cells: impl IntoIterator<Item = Cell>) -> Self {
        let mut totals = Self::default();
        cells.into_iter().for_each(|cell| totals.count(cell));
        totals
    }

    /// Counts a case as another cell than it was counted as.
    pub fn recount(&mut self, was: Cell, now: Cell) {
        let old = Self::of([was]);
        (self.passing, self.failing, self.other) =
            (self.passing - old.passing, self.failing - old.failing, self.other - old.other);
        self.count(now);
    }

    /// The share that passes of the cases that pass or fail. It is 100% only if all of them do.
    pub fn pass_rate(&self) -> Option<String> {
        let judged = u64::from(self.passing) + u64::from(self.failing);
        let tenths = (1000 * u64::from(self.passing)).checked_div(judged)?;
        Some(if tenths % 10 == 0 { format!("{}%", tenths / 10) } else { format!("{}.{}%", tenths / 10, tenths % 10) })
    }

    pub fn all(&self) -> u32 {
        self.passing + self.failing + self.other
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            passing: self.passing + more.passing,
            failing: self.failing + more.failing,
            other: self.other + more.other,
        };
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Derived {
    /// That of the runs which count.
    pub setup: SetupId,
    pub state: StateId,
    /// A digest of all that the state was worked out from.
    pub sources: Vec<i64>,
    pub neighbour: Option<Commit>,
    pub basis: String,
}

pub async fn of_suite(db: &mut Db, suite: SuiteId) -> Result<BTreeMap<Commit, Derived>> {
    let rows = sqlx::query!(
        "SELECT seq, setup_id, state_id, sources, neighbour, basis FROM results WHERE suite_id = $1",
        suite.0
    )
    .fetch_all(db)
    .await?;
    Ok(rows
        .into_iter()
        .map(|row| {
            (
                row.seq as Commit,
                Derived {
                    setup: SetupId(row.setup_id),
                    state: StateId(row.state_id),
                    sources: row.sources,
                    neighbour: row.neighbour.map(i32::cast_unsigned),
                    basis: row.basis,
                },
            )
        })
        .collect())
}

/// Columns compress far better than rows: case numbers as steps, then old cells, then new ones.
fn pack(diffs: &[CellDiff]) -> Result<Vec<u8>> {
    let steps = diffs.iter().scan(0, |last, diff| Some(diff.case - std::mem::replace(last, diff.case)));
    let words = steps.chain(diffs.iter().map(|diff| diff.before.0)).chain(diffs.iter().map(|diff| diff.after.0));
    Ok(zstd::encode_all(&words.flat_map(u32::to_le_bytes).collect::<Vec<u8>>()[..], 3)?)
}

fn unpack(packed: &[u8], only: Option<&CaseSet>) -> Result<Vec<CellDiff>> {
    let bytes = zstd::decode_all(packed)?;
    let words: &[[u8; 4]] = bytes.as_chunks().0;
    let (count, mut case): (usize, CaseId) = (words.len() / 3, 0);
    let cell = |at: usize| Cell(u32::from_le_bytes(words[at]));
    let diff = |at: usize| {
        case += u32::from_le_bytes(words[at]);
        let wanted = only.is_none_or(|only| only.contains(case));
        wanted.then(|| CellDiff { case, before: cell(count + at), after: cell(2 * count + at) })
    };
    Ok((0..count).filter_map(diff).collect())
}

pub async fn save(
    db: &mut Db,
    suite: SuiteId,
    commit: Commit,
    derived: &Derived,
    diffs: &[CellDiff],
    totals: Totals,
    counts: &super::changes::Counts<'_>,
) -> Result<()> {
    sqlx::query!(
        "INSERT INTO results (suite_id, seq, state_id, sources, neighbour, basis, diffs, passing, failing, other, kinds, setup_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT (suite_id, seq) DO UPDATE
         SET state_id = $3, sources = $4, neighbour = $5, basis = $6, diffs = $7, passing = $8, failing = $9, other = $10, kinds = $11, setup_id = $12",
        suite.0,
        commit as i32,
        derived.state.0,
        &derived.sources,
        derived.neighbour.map(u32::cast_signed),
        derived.basis,
        pack(diffs)?,
        totals.passing as i32,
        totals.failing as i32,
        totals.other as i32,
        super::changes::kinds(counts),
        derived.setup.0
    )
    .execute(&mut *db)
    .await?;
    super::changes::replace(db, suite, commit, counts).await
}

/// For a result whose state and changes stay as they are.
pub async fn set_sources(db: &mut Db, suite: SuiteId, commit: Commit, derived: &Derived) -> Result<()> {
    let (commit, setup) = (commit as i32, derived.setup.0);
    sqlx::query!(
        "UPDATE results SET sources = $3, setup_id = $4 WHERE suite_id = $1 AND seq = $2",
        suite.0,
        commit,
        &derived.sources,
        setup
    )
    .execute(db)
    .await?;
    Ok(())
}

pub async fn totals(db: &mut Db, suite: SuiteId, commit: Commit) -> Result<Totals> {
    let query = sqlx::query!(
        "SELECT passing, failing, other FROM results WHERE suite_id = $1 AND seq = $2",
        suite.0,
        commit as i32
    );
    let row = query.fetch_one(db).await?;
    Ok(Totals { passing: row.passing as u32, failing: row.failing as u32, other: row.other as u32 })
}

pub async fn delete(db: &mut Db, suite: SuiteId, commit: Commit) -> Result<()> {
    sqlx::query!("DELETE FROM results WHERE suite_id = $1 AND seq = $2", suite.0, commit as i32)
        .execute(&mut *db)
        .await?;
    super::changes::replace(db, suite, commit, &BTreeMap::new()).await
}

pub async fn diffs(db: &mut Db, suite: SuiteId, commits: &[Commit]) -> Result<BTreeMap<Commit, Vec<CellDiff>>> {
    diffs_of(db, suite, commits, None).await
}

/// Those of some cases, or of all.
pub async fn diffs_of(
    db: &mut Db,
    suite: SuiteId,
    commits: &[Commit],
    only: Option<&CaseSet>,
) -> Result<BTreeMap<Commit, Vec<CellDiff>>> {
    let query = sqlx::query!(
        "SELECT seq, diffs FROM results WHERE suite_id = $1 AND seq = ANY($2)",
        suite.0,
        &signed(commits.iter().copied())
    );
    let (mut rows, mut diffs) = (query.fetch(db), BTreeMap::new());
    while let Some(row) = rows.try_next().await? {
        diffs.insert(row.seq as Commit, unpack(&row.diffs, only)?);
    }
    Ok(diffs)
}

/// A suite's result at a commit.
#[derive(Clone, Debug)]
pub struct Shown {
    pub suite: SuiteId,
    /// That of the runs which count.
    pub setup: SetupId,
    pub commit: Commit,
    pub state: StateId,
    pub neighbour: Option<Commit>,
    pub totals: Totals,
    /// Whether it has any change, its own or inherited.
    pub changed: bool,
}

/// The results of the project's present suites, at some commits or at all, newest first.
pub async fn shown(db: &mut Db, project: ProjectId, commits: Option<&[Commit]>) -> Result<Vec<Shown>> {
    let commits = commits.map(|commits| signed(commits.iter().copied()));
    let query = sqlx::query!(
        r#"SELECT suite_id AS suite, setup_id AS setup, seq, state_id AS state, neighbour, passing, failing, other, kinds <> 0 AS "changed!"
           FROM results WHERE ($2::int[] IS NULL OR seq = ANY($2))
             AND suite_id IN (SELECT suite_id FROM setups JOIN suites s ON s.id = suite_id WHERE project_id = $1 AND is_current)
           ORDER BY seq DESC, suite_id"#,
        project.0,
        commits.as_deref()
    );
    let rows = query.fetch_all(db).await?.into_iter();
    Ok(rows
        .map(|row| Shown {
            suite: SuiteId(row.suite),
            setup: SetupId(row.setup),
            commit: row.seq as Commit,
            state: StateId(row.state),
            neighbour: row.neighbour.map(i32::cast_unsigned),
            totals: Totals { passing: row.passing as u32, failing: row.failing as u32, other: row.other as u32 },
            changed: row.changed,
        })
        .collect())
}

/// The setup of a suite's result at the newest of some commits that has one, if some case passes there.
pub async fn last_working(db: &mut Db, suite: SuiteId, line: &[Commit]) -> Result<Option<SetupId>> {
    let query = sqlx::query!(
        "SELECT setup_id, passing FROM results WHERE suite_id = $1 AND seq = ANY($2) ORDER BY seq DESC LIMIT 1",
        suite.0,
        &signed(line.iter().copied())
    );
    Ok(query.fetch_optional(db).await?.filter(|row| row.passing > 0).map(|row| SetupId(row.setup_id)))
}

/// A suite's state at a commit.
pub async fn state(db: &mut Db, suite: SuiteId, commit: Commit) -> Result<Option<StateId>> {
    Ok(sqlx::query_scalar!("SELECT state_id FROM results WHERE suite_id = $1 AND seq = $2", suite.0, commit as i32)
        .fetch_optional(db)
        .await?
        .map(StateId))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn diffs_survive_packing() {
        let diffs = [3, 4, 900_000].map(|case| CellDiff { case, before: Cell(case), after: Cell(u32::MAX - case) });
        assert_eq!(unpack(&pack(&diffs).unwrap(), None).unwrap(), diffs);
        assert_eq!(unpack(&pack(&[]).unwrap(), None).unwrap(), []);
        assert_eq!(unpack(&pack(&diffs).unwrap(), Some(&CaseSet::from([4, 5]))).unwrap(), [diffs[1]]);
    }
}
