//! Finding a case by its whole input or by any answer that it has had, at eight bytes for each.

use std::collections::BTreeMap;

use opwatch_model::base::ids::SuiteId;
use opwatch_model::isa::search::keys;
use opwatch_model::{CaseId, digest};

use super::Db;
use crate::error::Result;

/// How many cases get their keys in one step of [`catch_up`].
const STEP: i32 = 5000;

/// A key's bucket, and its part of an entry.
fn place(key: &str) -> (i16, i64) {
    let number = u128::from_le_bytes(digest([key]));
    ((number >> 32) as i16 & 15, i64::from(number as i32))
}

pub(super) async fn add(db: &mut Db, suite: SuiteId, texts: Vec<(CaseId, &str)>) -> Result<()> {
    let entries = texts.into_iter().flat_map(|(case, text)| keys(text).into_iter().map(move |key| (case, place(&key))));
    let (buckets, entries): (Vec<i16>, Vec<i64>) =
        entries.map(|(case, (bucket, digest))| (bucket, digest << 32 | i64::from(case))).unzip();
    if !entries.is_empty() {
        let query = sqlx::query!(
            "INSERT INTO answer_keys SELECT $1, bucket, array_agg(entry ORDER BY entry) FROM unnest($2::smallint[], $3::bigint[]) AS new (bucket, entry) GROUP BY 2",
            suite.0,
            &buckets,
            &entries
        );
        query.execute(db).await?;
    }
    Ok(())
}

/// The cases that have some of the keys. Each has a weight, in which a key counts for more than all those after it.
pub async fn find(db: &mut Db, suite: SuiteId, keys: &[String]) -> Result<BTreeMap<CaseId, u32>> {
    let (buckets, digests): (Vec<i16>, Vec<i64>) = keys.iter().take(32).map(|key| place(key)).unzip();
    // `width_bucket` is a binary search.
    let query = sqlx::query_scalar!(
        r#"SELECT entry AS "entry!" FROM (
               SELECT digest, unnest(entries[width_bucket(digest << 32, entries):width_bucket(digest << 32 | 4294967295, entries)]) AS entry
               FROM unnest($2::smallint[], $3::bigint[]) AS wanted (bucket, digest)
               JOIN answer_keys k ON k.suite_id = $1 AND k.bucket = wanted.bucket AND k.bucket = ANY($2)) near
           WHERE entry >> 32 = digest"#,
        suite.0,
        &buckets,
        &digests
    );
    let mut weights = BTreeMap::new();
    for entry in query.fetch_all(db).await? {
        let at = digests.iter().position(|&digest| digest == entry >> 32).unwrap_or_default();
        *weights.entry(entry as CaseId).or_default() |= 1 << (31 - at);
    }
    Ok(weights)
}

/// Gives keys to some of the cases that were stored without. Returns whether there were any.
pub async fn catch_up(db: &mut Db, suite: SuiteId) -> Result<bool> {
    let end = sqlx::query_scalar!("SELECT unkeyed FROM suites WHERE id = $1", suite.0).fetch_one(&mut *db).await?;
    if end == 0 {
        return Ok(false);
    }
    let start = (end - STEP).max(0);
    let ids: Vec<CaseId> = (start as CaseId..end as CaseId).collect();
    let (cases, outcomes) = (super::cases::get(db, suite, &ids).await?, super::outcomes::load(db, suite, &ids).await?);
    let answers = ids.iter().flat_map(|&case| {
        outcomes.all(case).iter().flat_map(move |own| [(case, &*own.expected), (case, &*own.observed)])
    });
    let mut texts: Vec<_> = cases.iter().map(|case| (case.id, &*case.input)).chain(answers).collect();
    texts.dedup();
    add(db, suite, texts).await?;
    sqlx::query!("UPDATE suites SET unkeyed = $2 WHERE id = $1", suite.0, start).execute(db).await?;
    Ok(true)
}
