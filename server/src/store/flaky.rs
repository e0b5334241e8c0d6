//! The cases whose runs at a commit disagree, and what counts for them there.

use std::collections::BTreeMap;

use opwatch_model::results::history::{Ruling, Rulings, overrule};
use opwatch_model::{CaseId, Cell, Commit, Shift};

use super::{Db, signed};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub commit: Commit,
    pub case: CaseId,
    pub ruling: Ruling,
    /// The case is still called flaky on some branch because of this.
    pub recent: bool,
    /// The commit that made the case flaky.
    pub made_by: Option<Commit>,
}

async fn select(db: &mut Db, setup: i32, commit: Option<Commit>, only_recent: bool) -> Result<Vec<Row>> {
    let query = sqlx::query!(
        "SELECT * FROM flaky_cases WHERE setup_id = $1 AND ($2::int IS NULL OR seq = $2) AND (recent OR NOT $3) ORDER BY seq, case_id",
        setup,
        commit.map(u32::cast_signed),
        only_recent
    );
    let rows = query.fetch_all(db).await?.into_iter().map(|row| Row {
        commit: row.seq as Commit,
        case: row.case_id as CaseId,
        ruling: Ruling { ran: Cell(row.ran as u32), counts_as: Cell(row.counts_as as u32), aside: row.aside },
        recent: row.recent,
        made_by: row.made_by.map(i32::cast_unsigned),
    });
    Ok(rows.collect())
}

/// By commit, and then by case.
pub async fn all(db: &mut Db, setup: i32) -> Result<Vec<Row>> {
    select(db, setup, None, false).await
}

/// The cases that are called flaky now, each with the commit that made it so where that is known.
pub async fn recent(db: &mut Db, setup: i32) -> Result<BTreeMap<CaseId, Option<Commit>>> {
    Ok(select(db, setup, None, true).await?.into_iter().map(|row| (row.case, row.made_by)).collect())
}

pub async fn rulings(db: &mut Db, setup: i32, commit: Option<Commit>) -> Result<Rulings> {
    let rows = if commit.is_some() { select(db, setup, commit, false).await? } else { Vec::new() };
    Ok(rows.into_iter().map(|row| (row.case, row.ruling)).collect())
}

/// How many cases are set aside at a commit.
pub async fn count_aside(db: &mut Db, setup: i32, commit: Commit) -> Result<u32> {
    let query = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM flaky_cases WHERE setup_id = $1 AND seq = $2 AND aside"#,
        setup,
        commit as i32
    );
    Ok(query.fetch_one(db).await? as u32)
}

/// A commit's shifts from its neighbour, as they count.
pub async fn counted_shifts(db: &mut Db, setup: i32, neighbour: Option<Commit>, commit: Commit) -> Result<Vec<Shift>> {
    let ran = super::results::shifts(db, setup, &[commit]).await?.remove(&commit).unwrap_or_default();
    Ok(overrule(&ran, &rulings(db, setup, neighbour).await?, &rulings(db, setup, Some(commit)).await?))
}

pub async fn replace(db: &mut Db, setup: i32, rows: &[Row]) -> Result<()> {
    sqlx::query!("DELETE FROM flaky_cases WHERE setup_id = $1", setup).execute(&mut *db).await?;
    sqlx::query!(
        "INSERT INTO flaky_cases (setup_id, case_id, seq, made_by, ran, counts_as, aside, recent)
         SELECT $1, id, seq, nullif(made, -1), ran, counts_as, aside, recent
         FROM unnest($2::int[], $3::int[], $4::int[], $5::int[], $6::int[], $7::bool[], $8::bool[])
              AS new (id, seq, made, ran, counts_as, aside, recent)",
        setup,
        &signed(rows.iter().map(|row| row.case)),
        &signed(rows.iter().map(|row| row.commit)),
        &rows.iter().map(|row| row.made_by.map_or(-1, u32::cast_signed)).collect::<Vec<_>>(),
        &signed(rows.iter().map(|row| row.ruling.ran.0)),
        &signed(rows.iter().map(|row| row.ruling.counts_as.0)),
        &rows.iter().map(|row| row.ruling.aside).collect::<Vec<_>>(),
        &rows.iter().map(|row| row.recent).collect::<Vec<_>>()
    )
    .execute(db)
    .await?;
    Ok(())
}
