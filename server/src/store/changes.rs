//! Changes, counted by commit and opcode.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::{Change, Commit};

use super::{Db, signed};

/// Counts of cases by opcode, change, and whether a merge inherited it.
pub type Counts<'a> = BTreeMap<(&'a str, Change, bool), u32>;

pub async fn replace(db: &mut Db, setup: i32, commit: Commit, counts: &Counts<'_>) -> Result<()> {
    sqlx::query!("DELETE FROM changes WHERE setup_id = $1 AND seq = $2", setup, commit as i32)
        .execute(&mut *db)
        .await?;
    sqlx::query!(
        "INSERT INTO changes SELECT $1, $2, * FROM unnest($3::int[], $4::bool[], $5::text[], $6::text[])",
        setup,
        commit as i32,
        &signed(counts.values().copied()),
        &counts.keys().map(|(_, _, inherited)| *inherited).collect::<Vec<_>>(),
        &counts.keys().map(|(opcode, _, _)| (*opcode).to_owned()).collect::<Vec<_>>(),
        &counts.keys().map(|(_, change, _)| change.to_string()).collect::<Vec<_>>()
    )
    .execute(db)
    .await?;
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Counted {
    pub setup: i32,
    pub commit: Commit,
    pub neighbour: Option<Commit>,
    pub opcode: String,
    pub change: Change,
    pub inherited: bool,
    pub cases: u32,
}

/// The changes of some opcodes, and those at some commits that have a neighbour. Newest first.
pub async fn list(db: &mut Db, project: i32, opcodes: &[String], commits: &[Commit]) -> Result<Vec<Counted>> {
    let query = sqlx::query!(
        r#"SELECT c.setup_id, c.seq, neighbour, opcode, change, inherited, cases
           FROM changes c JOIN shown_results r USING (setup_id, seq)
           WHERE (opcode = ANY($2) OR c.seq = ANY($3) AND neighbour IS NOT NULL)
             AND c.setup_id IN (SELECT u.id FROM setups u JOIN suites s ON s.id = u.suite_id WHERE project_id = $1)
           ORDER BY c.seq DESC, c.setup_id, opcode, change, inherited"#,
        project,
        opcodes,
        &signed(commits.iter().copied())
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        let (commit, neighbour) = (row.seq as Commit, row.neighbour.map(i32::cast_unsigned));
        Ok(Counted {
            setup: row.setup_id,
            commit,
            neighbour,
            opcode: row.opcode,
            change: row.change.parse()?,
            inherited: row.inherited,
            cases: row.cases as u32,
        })
    })
    .collect()
}

/// One kind of change at one commit, over all opcodes.
#[derive(Clone, Debug, serde::Serialize, utoipa::ToSchema)]
#[schema(as = ChangeCount)]
pub struct AtCommit {
    #[serde(skip)]
    pub commit: Commit,
    pub change: Change,
    pub cases: u32,
    pub opcodes: u32,
    /// The first few.
    pub named: Vec<String>,
}

/// What the commits themselves changed, newest first. A first tested commit changes nothing.
pub async fn at_commits(db: &mut Db, project: i32, commits: &[Commit]) -> Result<Vec<AtCommit>> {
    let query = sqlx::query!(
        r#"SELECT c.seq, change, sum(cases)::int AS "cases!", count(DISTINCT opcode)::int AS "opcodes!", (array_agg(DISTINCT opcode))[1:8] AS "named!"
           FROM changes c JOIN shown_results r USING (setup_id, seq)
           WHERE c.seq = ANY($2) AND neighbour IS NOT NULL AND NOT inherited
             AND c.setup_id IN (SELECT u.id FROM setups u JOIN suites s ON s.id = u.suite_id WHERE project_id = $1)
           GROUP BY c.seq, change ORDER BY c.seq DESC"#,
        project,
        &signed(commits.iter().copied())
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(AtCommit {
            commit: row.seq as Commit,
            change: row.change.parse()?,
            cases: row.cases as u32,
            opcodes: row.opcodes as u32,
            named: row.named,
        })
    })
    .collect()
}

/// The tested commits that made a change, or one of a kind, newest first.
pub async fn commits(db: &mut Db, project: i32, change: Option<Change>, with_inherited: bool) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        r#"SELECT DISTINCT r.seq AS "seq!" FROM shown_results r JOIN suites s ON s.id = suite_id
           WHERE project_id = $1 AND neighbour IS NOT NULL AND EXISTS (
               SELECT FROM changes c WHERE c.setup_id = r.setup_id AND c.seq = r.seq AND ($3 OR NOT inherited) AND change = coalesce($2, change))
           ORDER BY 1 DESC"#,
        project,
        change.map(Change::name),
        with_inherited
    );
    Ok(super::unsigned(query.fetch_all(db).await?))
}
