//! The cases whose runs at a commit disagree, and what counts for them there.

use std::collections::BTreeMap;

use opwatch_model::base::ids::SuiteId;
use opwatch_model::results::history::{CountedCell, CountedCells};
use opwatch_model::{CaseId, CaseSet, Cell, Commit};

use super::{Db, signed};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub commit: Commit,
    pub case: CaseId,
    pub counted_cell: CountedCell,
    /// The case is still called flaky on some branch because of this.
    pub recent: bool,
    /// The commit that made the case flaky.
    pub made_by: Option<Commit>,
}

async fn select(db: &mut Db, suite: SuiteId, commit: Option<Commit>, only_recent: bool) -> Result<Vec<Row>> {
    let query = sqlx::query!(
        "SELECT * FROM flaky_cases WHERE suite_id = $1 AND ($2::int IS NULL OR seq = $2) AND (recent OR NOT $3) ORDER BY seq, case_id",
        suite.0,
        commit.map(u32::cast_signed),
        only_recent
    );
    let rows = query.fetch_all(db).await?.into_iter().map(|row| Row {
        commit: row.seq as Commit,
        case: row.case_id as CaseId,
        counted_cell: CountedCell {
            ran: Cell(row.ran as u32),
            counts_as: Cell(row.counts_as as u32),
            aside: row.aside,
        },
        recent: row.recent,
        made_by: row.made_by.map(i32::cast_unsigned),
    });
    Ok(rows.collect())
}

/// By commit, and then by case.
pub async fn all(db: &mut Db, suite: SuiteId) -> Result<Vec<Row>> {
    select(db, suite, None, false).await
}

/// The cases that are called flaky now, each with the commit that made it so where that is known.
pub async fn recent(db: &mut Db, suite: SuiteId) -> Result<BTreeMap<CaseId, Option<Commit>>> {
    Ok(select(db, suite, None, true).await?.into_iter().map(|row| (row.case, row.made_by)).collect())
}

pub async fn counted_cells(db: &mut Db, suite: SuiteId, commit: Option<Commit>) -> Result<CountedCells> {
    let rows = if commit.is_some() { select(db, suite, commit, false).await? } else { Vec::new() };
    Ok(rows.into_iter().map(|row| (row.case, row.counted_cell)).collect())
}

/// How many cases are set aside at a commit.
pub async fn count_aside(db: &mut Db, suite: SuiteId, commit: Commit) -> Result<u32> {
    let query = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM flaky_cases WHERE suite_id = $1 AND seq = $2 AND aside"#,
        suite.0,
        commit as i32
    );
    Ok(query.fetch_one(db).await? as u32)
}

/// The counted cells of some cases, at every commit.
pub async fn of_cases(db: &mut Db, suite: SuiteId, cases: &CaseSet) -> Result<BTreeMap<Commit, CountedCells>> {
    let query = sqlx::query!(
        "SELECT seq, case_id, ran, counts_as, aside FROM flaky_cases WHERE suite_id = $1 AND case_id = ANY($2)",
        suite.0,
        &signed(cases)
    );
    let mut cells: BTreeMap<Commit, CountedCells> = BTreeMap::new();
    for row in query.fetch_all(db).await? {
        let cell = CountedCell { ran: Cell(row.ran as u32), counts_as: Cell(row.counts_as as u32), aside: row.aside };
        cells.entry(row.seq as Commit).or_default().insert(row.case_id as CaseId, cell);
    }
    Ok(cells)
}

pub async fn replace(db: &mut Db, suite: SuiteId, rows: &[Row]) -> Result<()> {
    sqlx::query!("DELETE FROM flaky_cases WHERE suite_id = $1", suite.0).execute(&mut *db).await?;
    sqlx::query!(
        "INSERT INTO flaky_cases (suite_id, case_id, seq, made_by, ran, counts_as, aside, recent)
         SELECT $1, id, seq, nullif(made, -1), ran, counts_as, aside, recent
         FROM unnest($2::int[], $3::int[], $4::int[], $5::int[], $6::int[], $7::bool[], $8::bool[])
              AS new (id, seq, made, ran, counts_as, aside, recent)",
        suite.0,
        &signed(rows.iter().map(|row| row.case)),
        &signed(rows.iter().map(|row| row.commit)),
        &rows.iter().map(|row| row.made_by.map_or(-1, u32::cast_signed)).collect::<Vec<_>>(),
        &signed(rows.iter().map(|row| row.counted_cell.ran.0)),
        &signed(rows.iter().map(|row| row.counted_cell.counts_as.0)),
        &rows.iter().map(|row| row.counted_cell.aside).collect::<Vec<_>>(),
        &rows.iter().map(|row| row.recent).collect::<Vec<_>>()
    )
    .execute(db)
    .await?;
    Ok(())
}
