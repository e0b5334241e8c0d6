//! Changes, counted by commit and opcode.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::{ProjectId, SuiteId};
use opwatch_model::{Change, Commit};

use super::{Db, signed};
use crate::error::Result;

/// Counts of cases by opcode, change, and whether a merge inherited it.
pub type Counts<'a> = BTreeMap<(&'a str, Change, bool), u32>;

const INHERITED: i16 = 8;

fn kind(change: Change, inherited: bool) -> i16 {
    change as i16 + if inherited { INHERITED } else { 0 }
}

/// A bit for each kind of change that is counted.
pub fn kinds(counts: &Counts) -> i32 {
    counts.keys().fold(0, |bits, &(_, change, inherited)| bits | 1 << kind(change, inherited))
}

pub async fn replace(db: &mut Db, suite: SuiteId, commit: Commit, counts: &Counts<'_>) -> Result<()> {
    sqlx::query!("DELETE FROM change_lists WHERE suite_id = $1 AND seq = $2", suite.0, commit as i32)
        .execute(&mut *db)
        .await?;
    sqlx::query!(
        "INSERT INTO change_lists (suite_id, seq, opcodes, kinds, cases) SELECT $1, $2, $3, $4, $5 WHERE cardinality($3::text[]) > 0",
        suite.0,
        commit as i32,
        &counts.keys().map(|(opcode, _, _)| (*opcode).to_owned()).collect::<Vec<_>>(),
        &counts.keys().map(|&(_, change, inherited)| kind(change, inherited)).collect::<Vec<_>>(),
        &signed(counts.values().copied())
    )
    .execute(db)
    .await?;
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Counted {
    pub suite: SuiteId,
    pub commit: Commit,
    pub neighbour: Option<Commit>,
    pub opcode: String,
    pub change: Change,
    pub inherited: bool,
    pub cases: u32,
}

impl Counted {
    fn new((suite, commit, neighbour): (i32, i32, Option<i32>), opcode: String, kind: i16, cases: i32) -> Self {
        let (change, inherited) = (Change::ALL[(kind % INHERITED) as usize], kind >= INHERITED);
        let (commit, neighbour) = (commit as Commit, neighbour.map(i32::cast_unsigned));
        Self { suite: SuiteId(suite), commit, neighbour, opcode, change, inherited, cases: cases as u32 }
    }
}

/// The changes of some opcodes, newest first.
pub async fn of_opcodes(db: &mut Db, project: ProjectId, opcodes: &[String]) -> Result<Vec<Counted>> {
    let query = sqlx::query!(
        r#"SELECT c.suite_id, c.seq, r.neighbour, opcode AS "opcode!", c.kinds[at] AS "kind!", c.cases[at] AS "cases!"
           FROM unnest($2::text[]) AS opcode
           JOIN change_lists c ON c.opcodes @> ARRAY[opcode]
           JOIN LATERAL (SELECT neighbour, suite_id FROM results WHERE suite_id = c.suite_id AND seq = c.seq LIMIT 1) r ON true
           CROSS JOIN unnest(array_positions(c.opcodes, opcode)) AS at
           WHERE r.suite_id IN (SELECT id FROM suites WHERE project_id = $1)
           ORDER BY c.seq DESC, c.suite_id, opcode, at"#,
        project.0,
        opcodes
    );
    let rows = query.fetch_all(db).await?.into_iter();
    Ok(rows.map(|row| Counted::new((row.suite_id, row.seq, row.neighbour), row.opcode, row.kind, row.cases)).collect())
}

/// The changes at those of some commits that have a neighbour, newest first.
pub async fn at(db: &mut Db, project: ProjectId, commits: &[Commit]) -> Result<Vec<Counted>> {
    let query = sqlx::query!(
        "SELECT c.suite_id, c.seq, r.neighbour, c.opcodes, c.kinds, c.cases
         FROM change_lists c JOIN results r USING (suite_id, seq)
         WHERE c.seq = ANY($2) AND neighbour IS NOT NULL
           AND c.suite_id = ANY(ARRAY(SELECT id FROM suites WHERE project_id = $1))
         ORDER BY c.seq DESC, c.suite_id",
        project.0,
        &signed(commits.iter().copied())
    );
    let lists = query.fetch_all(db).await?.into_iter().flat_map(|row| {
        let place = (row.suite_id, row.seq, row.neighbour);
        let changes = row.opcodes.into_iter().zip(row.kinds).zip(row.cases);
        changes.map(move |((opcode, kind), cases)| Counted::new(place, opcode, kind, cases))
    });
    Ok(lists.collect())
}

/// One kind of change at one commit, over all opcodes.
#[derive(Clone, Debug, serde::Serialize, utoipa::ToSchema)]
#[schema(as = ChangeCount)]
pub struct AtCommit {
    #[serde(skip)]
    pub commit: Commit,
    pub change: Change,
    pub cases: u32,
    /// How many more changed in this way, in a branch that the commit merged.
    pub inherited: u32,
    pub opcodes: u32,
    /// The first few.
    pub named: Vec<String>,
}

/// What the commits themselves changed, newest first. A first tested commit changes nothing.
pub async fn at_commits(db: &mut Db, project: ProjectId, commits: &[Commit]) -> Result<Vec<AtCommit>> {
    let mut groups: BTreeMap<_, ([u32; 2], BTreeSet<String>)> = BTreeMap::new();
    for counted in at(db, project, commits).await? {
        let (cases, opcodes) = groups.entry((Reverse(counted.commit), counted.change)).or_default();
        cases[usize::from(counted.inherited)] += counted.cases;
        opcodes.extend((!counted.inherited).then_some(counted.opcode));
    }
    groups.retain(|_, (_, opcodes)| !opcodes.is_empty());
    let sums = groups.into_iter().map(|((Reverse(commit), change), ([cases, inherited], opcodes))| AtCommit {
        commit,
        change,
        cases,
        inherited,
        opcodes: opcodes.len() as u32,
        named: opcodes.into_iter().take(8).collect(),
    });
    Ok(sums.collect())
}

/// The tested commits that themselves made a change, or one of a kind, newest first.
pub async fn commits(db: &mut Db, project: ProjectId, change: Option<Change>) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        r#"SELECT DISTINCT r.seq AS "seq!" FROM results r JOIN suites s ON s.id = suite_id
           WHERE project_id = $1 AND neighbour IS NOT NULL AND kinds & $2 <> 0 ORDER BY 1 DESC"#,
        project.0,
        change.map_or((1 << INHERITED) - 1, |change| 1 << kind(change, false))
    );
    Ok(super::unsigned(query.fetch_all(db).await?))
}
