//! Cases, each stored once and numbered densely within its suite.
//!
//! Updates find each row's new values by its place among the sorted ids, and not by a join. After a large
//! import PostgreSQL still takes the table for empty, and would join every row with every value.

use std::collections::{BTreeMap, HashMap};

use opwatch_model::base::ids::{InquiryId, SuiteId};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::isa::instruction::opcode;
use opwatch_model::isa::search::squeeze;
use opwatch_model::protocol::{Selection, TEXT_BYTES};
use opwatch_model::{Case, CaseId, CaseKey, CaseResult, CaseSet, Change, Commit, Kind, Location, Outcome};
use serde::{Deserialize, Serialize};

use super::{Db, signed};
use crate::error::Result;

#[derive(Clone, Debug, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[schema(as = Case)]
pub struct StoredCase {
    #[schema(value_type = u32)]
    pub id: CaseId,
    pub kind: Kind,
    pub variant: String,
    pub opcode: String,
    pub input: String,
    pub context: String,
    pub file: String,
    pub line: u32,
    /// The commit at which the file and line hold.
    #[serde(skip)]
    pub seen_at: Commit,
}

impl StoredCase {
    /// The case, less what tells it from a twin.
    pub fn case(&self) -> Case {
        let Self { kind, variant, opcode, input, context, .. } = self.clone();
        Case { kind, variant, input, context, twin: String::new(), opcode }
    }
}

pub async fn ids(db: &mut Db, suite: SuiteId, keys: &[CaseKey]) -> Result<HashMap<CaseKey, CaseId>> {
    let keys: Vec<Vec<u8>> = keys.iter().map(|key| key.0.to_vec()).collect();
    let rows = sqlx::query!("SELECT key, id FROM cases WHERE suite_id = $1 AND key = ANY($2)", suite.0, &keys)
        .fetch_all(db)
        .await?;
    rows.into_iter().map(|row| Ok((CaseKey(row.key[..].try_into()?), row.id as CaseId))).collect()
}

/// The numbers of the cases that are stored already. One whose opcode has been edited, or was unknown, gets the new one.
async fn regroup(
    db: &mut Db,
    suite: SuiteId,
    commit: Commit,
    keys: &[CaseKey],
    case_results: &[CaseResult],
) -> Result<HashMap<CaseKey, CaseId>> {
    let wanted: Vec<Vec<u8>> = keys.iter().map(|key| key.0.to_vec()).collect();
    let query =
        sqlx::query!("SELECT key, id, opcode, seq FROM cases WHERE suite_id = $1 AND key = ANY($2)", suite.0, &wanted);
    let (rows, mut known) = (query.fetch_all(&mut *db).await?, HashMap::new());
    let given: HashMap<&CaseKey, &CaseResult> =
        keys.iter().zip(case_results).take(if rows.is_empty() { 0 } else { keys.len() }).collect();
    let mut regrouped = BTreeMap::new();
    for row in rows {
        let key = CaseKey(row.key[..].try_into()?);
        let CaseResult { case, outcome, .. } = given[&key];
        // Bytes alone keep the opcode of the first build that decoded them, so that a break is filed under it.
        let is_written = outcome.expected != Outcome::NOT_GIVEN
            || case.kind != Kind::Decode
            || case.opcode != opcode(&outcome.observed);
        let is_newer = row.opcode == "?" || is_written && row.seq <= commit as i32;
        if is_newer && case.opcode != "?" && printable(&case.opcode) != row.opcode {
            regrouped.insert(row.id, printable(&clip(&case.opcode, 200)));
        }
        known.insert(key, row.id as CaseId);
    }
    if !regrouped.is_empty() {
        let (ids, opcodes): (Vec<i32>, Vec<String>) = regrouped.into_iter().unzip();
        let query = sqlx::query!(
            "WITH counted AS (UPDATE suites SET regroupings = regroupings + 1 WHERE id = $1)
             UPDATE cases SET opcode = ($3::text[])[width_bucket(id, $2::int[])], seq = greatest(seq, $4)
             WHERE suite_id = $1 AND id = ANY($2)",
            suite.0,
            &ids,
            &opcodes,
            commit as i32
        );
        query.execute(db).await?;
    }
    Ok(known)
}

/// How often a suite's cases have been given other opcodes.
pub async fn regroupings(db: &mut Db, suite: SuiteId) -> Result<i32> {
    Ok(sqlx::query_scalar!("SELECT regroupings FROM suites WHERE id = $1", suite.0).fetch_one(db).await?)
}

/// Each result's case number, storing the cases that are new. It needs [`super::Lock::Suite`].
pub async fn intern(db: &mut Db, suite: SuiteId, commit: Commit, case_results: &[CaseResult]) -> Result<Vec<CaseId>> {
    let keys: Vec<CaseKey> = case_results.iter().map(|case_result| case_result.case.key()).collect();
    let mut known = regroup(db, suite, commit, &keys, case_results).await?;
    if known.len() < keys.len() {
        let query = sqlx::query_scalar!(
            r#"SELECT coalesce(max(id) + 1, 0) AS "next!" FROM cases WHERE suite_id = $1"#,
            suite.0
        );
        let next = query.fetch_one(&mut *db).await?;
        let mut new: Vec<(&CaseKey, &CaseResult)> = Vec::new();
        for (key, case_result) in keys.iter().zip(case_results) {
            known.entry(*key).or_insert_with(|| {
                new.push((key, case_result));
                next as CaseId + new.len() as CaseId - 1
            });
        }
        let inputs = new.iter().map(|(key, case_result)| (known[*key], &*case_result.case.input)).collect();
        super::answer_keys::add(db, suite, inputs).await?;
        let column = |field: fn(&CaseResult) -> &str| {
            new.iter().map(|(_, case_result)| printable(&clip(field(case_result), TEXT_BYTES))).collect::<Vec<_>>()
        };
        sqlx::query!(
            "INSERT INTO cases (suite_id, id, seq, key, line, kind, variant, input, context, opcode, file, terms)
             SELECT $1, $2::int + n - 1, $3, key, line, kind, variant, input, context, left(opcode, 200), file, terms
             FROM unnest($4::bytea[], $5::int[], $6::text[], $7::text[], $8::text[], $9::text[], $10::text[], $11::text[], $12::text[])
                  WITH ORDINALITY AS new (key, line, kind, variant, input, context, opcode, file, terms, n)",
            suite.0,
            next,
            commit as i32,
            &new.iter().map(|(key, _)| key.0.to_vec()).collect::<Vec<_>>(),
            &signed(new.iter().map(|(_, case_result)| case_result.locations.first().map_or(0, |location| location.line))),
            &column(|case_result| case_result.case.kind.name()),
            &column(|case_result| &case_result.case.variant),
            &column(|case_result| &case_result.case.input),
            &column(|case_result| &case_result.case.context),
            &column(|case_result| &case_result.case.opcode),
            &column(|case_result| case_result.locations.first().map_or("", |location| &location.file)),
            &new.iter().map(|(_, case_result)| format!("{} {}", squeeze(&case_result.case.input), squeeze(&case_result.outcome.expected))).collect::<Vec<_>>(),
        )
        .execute(db)
        .await?;
    }
    Ok(keys.iter().map(|key| known[key]).collect())
}

/// Notes where cases are written at a commit.
pub async fn relocate(db: &mut Db, suite: SuiteId, commit: Commit, places: &[(CaseKey, Location)]) -> Result<()> {
    let keys: Vec<Vec<u8>> = places.iter().map(|(key, _)| key.0.to_vec()).collect();
    let query =
        sqlx::query!("SELECT key, id, file, line FROM cases WHERE suite_id = $1 AND key = ANY($2)", suite.0, &keys);
    let given: HashMap<&[u8], &Location> = places.iter().map(|(key, place)| (&key.0[..], place)).collect();
    let mut moved = BTreeMap::new();
    for row in query.fetch_all(&mut *db).await? {
        let place = given[&row.key[..]];
        let (file, line) = (printable(&clip(&place.file, TEXT_BYTES)), place.line.cast_signed());
        if (&file, line) != (&row.file, row.line) {
            moved.insert(row.id, (file, line));
        }
    }
    if moved.is_empty() {
        return Ok(());
    }
    let (ids, (files, lines)): (Vec<i32>, (Vec<String>, Vec<i32>)) = moved.into_iter().unzip();
    sqlx::query!(
        "UPDATE cases SET file = ($4::text[])[width_bucket(id, $3::int[])], line = ($5::int[])[width_bucket(id, $3)], seq = $2
         WHERE suite_id = $1 AND id = ANY($3)",
        suite.0,
        commit as i32,
        &ids,
        &files,
        &lines
    )
    .execute(db)
    .await?;
    Ok(())
}

/// The digest of the places that were last reported for a shard. Empty if none were.
pub async fn places_digest(db: &mut Db, suite: SuiteId, shard: i16) -> Result<String> {
    let query =
        sqlx::query_scalar!("SELECT digest FROM case_places WHERE suite_id = $1 AND shard = $2", suite.0, shard);
    Ok(query.fetch_optional(db).await?.unwrap_or_default())
}

pub async fn set_places_digest(db: &mut Db, suite: SuiteId, shard: i16, digest: &str) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO case_places VALUES ($1, $2, $3) ON CONFLICT (suite_id, shard) DO UPDATE SET digest = $3",
        suite.0,
        shard,
        printable(&clip(digest, 100))
    );
    query.execute(db).await?;
    Ok(())
}

/// By number.
pub async fn get(db: &mut Db, suite: SuiteId, ids: &[CaseId]) -> Result<Vec<StoredCase>> {
    let query = sqlx::query!(
        "SELECT id, kind, variant, opcode, input, context, file, line, seq FROM cases WHERE suite_id = $1 AND id = ANY($2) ORDER BY id",
        suite.0,
        &signed(ids.iter().copied())
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        let (id, line, seen_at) = (row.id as CaseId, row.line as u32, row.seq as Commit);
        Ok(StoredCase {
            id,
            kind: row.kind.parse()?,
            variant: row.variant,
            opcode: row.opcode,
            input: row.input,
            context: row.context,
            file: row.file,
            line,
            seen_at,
        })
    })
    .collect()
}

/// The cases, as a worker knows them.
pub async fn selection(db: &mut Db, suite: SuiteId, cases: &CaseSet) -> Result<Selection> {
    let (mut keys, mut files) = (Vec::new(), std::collections::BTreeSet::new());
    for ids in signed(cases).chunks(20_000) {
        let query = sqlx::query!("SELECT key, file FROM cases WHERE suite_id = $1 AND id = ANY($2)", suite.0, ids);
        for row in query.fetch_all(&mut *db).await? {
            keys.push(CaseKey(row.key[..].try_into()?));
            files.insert(row.file);
        }
    }
    Ok(Selection { keys, files: files.into_iter().collect() })
}

/// Cases that share an opcode, a variant and a kind.
pub struct Series {
    pub opcode: String,
    pub variant: String,
    pub kind: String,
    pub ids: Vec<i32>,
}

/// The cases numbered `first` or higher.
pub async fn series_from(db: &mut Db, suite: SuiteId, first: CaseId) -> Result<Vec<Series>> {
    let query = sqlx::query_as!(
        Series,
        r#"SELECT opcode, variant, kind, array_agg(id) AS "ids!" FROM cases WHERE suite_id = $1 AND id >= $2 GROUP BY 1, 2, 3"#,
        suite.0,
        first as i32
    );
    Ok(query.fetch_all(db).await?)
}

/// The first cases whose input or first expectation holds the [squeezed](squeeze) text.
pub async fn search(db: &mut Db, suite: SuiteId, part: &str, limit: i64) -> Result<Vec<CaseId>> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM cases WHERE suite_id = $1 AND terms LIKE $2 ORDER BY id LIMIT $3",
        suite.0,
        super::containing(part),
        limit
    );
    // Common text is found soonest by the index and rare text by a scan, so each search gets a plan of its own.
    Ok(if part.is_empty() { Vec::new() } else { super::unsigned(query.persistent(false).fetch_all(db).await?) })
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CaseRow {
    pub suite: String,
    /// The inquiry that asked it, where its outcome is not from the suite's corpus.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inquiry: Option<InquiryId>,
    #[serde(flatten)]
    pub case: StoredCase,
    /// `None` where the case is absent.
    pub outcome: Option<Outcome>,
    /// The mask of the bits that differ, where the lengths agree.
    pub wrong_bits: Option<String>,
    /// Where the wrong bits lie, if exploration has learned it: `bits 50 to 58, third source`.
    pub fields: Option<String>,
    pub change: Option<Change>,
    /// The outcome before the change.
    pub before: Option<Outcome>,
    /// Its runs have disagreed lately.
    pub flaky: bool,
}

impl CaseRow {
    pub fn status(&self) -> &'static str {
        self.outcome.as_ref().map_or(if self.flaky { "flaky" } else { "absent" }, |outcome| outcome.status.name())
    }
}
