//! Inventories, each variant's coverage, and its trend.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::ProjectId;
use opwatch_model::base::text::{clip, printable};
use opwatch_model::results::coverage::{Inventory, Row, Tried};
use opwatch_model::{Commit, digest_hex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::encode_all(&serde_json::to_vec(value)?[..], 3)?)
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(&zstd::decode_all(packed)?)?)
}

/// What is known of one source of inventories.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub source: String,
    /// Empty until it has been read.
    pub digest: String,
    pub items: i32,
    pub error: Option<String>,
}

pub async fn sources(db: &mut Db, project: ProjectId) -> Result<Vec<Source>> {
    let query = sqlx::query_as!(
        Source,
        "SELECT source, digest, items, error FROM inventories WHERE project_id = $1",
        project.0
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn save_inventory(db: &mut Db, project: ProjectId, source: &str, inventory: &Inventory) -> Result<()> {
    let body = pack(inventory)?;
    sqlx::query!(
        "INSERT INTO inventories VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (project_id, source) DO UPDATE SET digest = $3, items = $4, body = $5, error = NULL",
        project.0,
        source,
        digest_hex([&body]),
        inventory.size() as i32,
        body
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Notes why a source could not be read, and keeps what it gave before.
pub async fn save_fault(db: &mut Db, project: ProjectId, source: &str, fault: &str) -> Result<()> {
    sqlx::query!(
        "INSERT INTO inventories VALUES ($1, $2, '', 0, NULL, $3) ON CONFLICT (project_id, source) DO UPDATE SET error = $3",
        project.0,
        source,
        printable(&clip(fault, 2000))
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Empty where the source has never been read.
pub async fn inventory(db: &mut Db, project: ProjectId, source: &str) -> Result<Inventory> {
    let query =
        sqlx::query_scalar!("SELECT body FROM inventories WHERE project_id = $1 AND source = $2", project.0, source);
    query.fetch_optional(db).await?.flatten().map_or(Ok(Inventory::default()), |body| unpack(&body))
}

/// How many items of one level have which cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ItemCounts {
    pub no_case: u32,
    pub encode_only: u32,
    pub decode_only: u32,
    #[serde(default)]
    pub round_trip_only: u32,
    pub covered: u32,
}

impl ItemCounts {
    fn of(&mut self, tried: Tried) -> &mut u32 {
        match tried {
            Tried::NoCase => &mut self.no_case,
            Tried::EncodeOnly => &mut self.encode_only,
            Tried::DecodeOnly => &mut self.decode_only,
            Tried::RoundTripOnly => &mut self.round_trip_only,
            Tried::Covered => &mut self.covered,
        }
    }

    pub fn get(mut self, tried: Tried) -> u32 {
        *self.of(tried)
    }

    pub fn all(self) -> u32 {
        Tried::ALL.iter().map(|&tried| self.get(tried)).sum()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CoverageTotals {
    pub opcodes: ItemCounts,
    pub flags: ItemCounts,
    pub forms: ItemCounts,
}

impl CoverageTotals {
    /// In the order of [`opwatch_model::coverage::Level`].
    pub fn levels(&self) -> [ItemCounts; 3] {
        [self.opcodes, self.flags, self.forms]
    }

    fn add(&mut self, level: usize, tried: Tried, items: u32) {
        *[&mut self.opcodes, &mut self.flags, &mut self.forms][level].of(tried) += items;
    }

    pub fn of(rows: &[Row]) -> Self {
        let mut totals = Self::default();
        rows.iter().for_each(|row| totals.add(row.item.level as usize, row.tried, 1));
        totals
    }

    pub fn sum(variants: &[VariantCoverage]) -> Self {
        let mut totals = Self::default();
        for (level, counts) in variants.iter().flat_map(|own| own.totals.levels().into_iter().enumerate()) {
            Tried::ALL.iter().for_each(|&tried| totals.add(level, tried, counts.get(tried)));
        }
        totals
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct VariantCoverage {
    pub variant: String,
    #[serde(flatten)]
    pub totals: CoverageTotals,
}

/// Names a variant, or with `None` all of them together.
fn key(variant: Option<&str>) -> String {
    digest_hex(variant)
}

/// What each variant was last counted from.
pub async fn bases(db: &mut Db, project: ProjectId) -> Result<HashMap<String, String>> {
    let rows =
        sqlx::query!("SELECT variant, basis FROM coverage WHERE project_id = $1", project.0).fetch_all(db).await?;
    Ok(rows.into_iter().map(|row| (row.variant, row.basis)).collect())
}

pub async fn save(db: &mut Db, project: ProjectId, own: &VariantCoverage, basis: &str, gaps: &[Row]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO coverage VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (project_id, key) DO UPDATE SET basis = $4, totals = $5, gaps = $6",
        project.0,
        key(Some(&own.variant)),
        own.variant,
        basis,
        serde_json::to_value(own.totals)?,
        pack(&gaps)?
    )
    .execute(db)
    .await?;
    Ok(())
}

pub async fn delete(db: &mut Db, project: ProjectId, variant: &str) -> Result<()> {
    sqlx::query!("DELETE FROM coverage WHERE project_id = $1 AND key = $2", project.0, key(Some(variant)))
        .execute(db)
        .await?;
    Ok(())
}

/// By name.
pub async fn variants(db: &mut Db, project: ProjectId) -> Result<Vec<VariantCoverage>> {
    let query = sqlx::query!(
        r#"SELECT variant, totals AS "totals: Json<CoverageTotals>" FROM coverage WHERE project_id = $1 ORDER BY variant COLLATE "C""#,
        project.0
    );
    Ok(query
        .fetch_all(db)
        .await?
        .into_iter()
        .map(|row| VariantCoverage { variant: row.variant, totals: row.totals.0 })
        .collect())
}

/// A variant's items that are not covered, by opcode.
pub async fn gaps(db: &mut Db, project: ProjectId, variant: &str) -> Result<Vec<Row>> {
    let query = sqlx::query_scalar!(
        "SELECT gaps FROM coverage WHERE project_id = $1 AND key = $2",
        project.0,
        key(Some(variant))
    );
    query.fetch_optional(db).await?.map_or(Ok(Vec::new()), |gaps| unpack(&gaps))
}

/// Adds to a trend, if the totals have changed. Counting a commit again replaces its point.
pub async fn add_point(
    db: &mut Db,
    project: ProjectId,
    variant: Option<&str>,
    commit: Commit,
    totals: CoverageTotals,
) -> Result<()> {
    let (key, totals) = (key(variant), serde_json::to_value(totals)?);
    sqlx::query!(
        "DELETE FROM coverage_points WHERE project_id = $1 AND key = $2 AND seq = $3",
        project.0,
        key,
        commit as i32
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!(
        "INSERT INTO coverage_points (project_id, key, seq, totals) SELECT $1, $2, $3, $4
         WHERE $4::jsonb IS DISTINCT FROM (SELECT totals FROM coverage_points WHERE project_id = $1 AND key = $2 ORDER BY id DESC LIMIT 1)",
        project.0,
        key,
        commit as i32,
        totals
    )
    .execute(db)
    .await?;
    Ok(())
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct CoveragePoint {
    pub commit: String,
    pub counted_at: DateTime<Utc>,
    #[serde(flatten)]
    pub totals: CoverageTotals,
}

/// The trend of a variant, or of all together. Newest first.
pub async fn points(db: &mut Db, project: ProjectId, variant: Option<&str>, limit: i64) -> Result<Vec<CoveragePoint>> {
    let query = sqlx::query!(
        r#"SELECT sha, created_at, totals AS "totals: Json<CoverageTotals>" FROM coverage_points JOIN commits USING (project_id, seq)
           WHERE project_id = $1 AND key = $2 ORDER BY id DESC LIMIT $3"#,
        project.0,
        key(variant),
        limit
    );
    let rows = query.fetch_all(db).await?.into_iter();
    Ok(rows.map(|row| CoveragePoint { commit: row.sha, counted_at: row.created_at, totals: row.totals.0 }).collect())
}

pub async fn rename_source(db: &mut Db, project: ProjectId, old: &str, new: &str) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE inventories SET source = $3 WHERE (project_id, source) = ($1, $2)
         AND NOT EXISTS (SELECT FROM inventories WHERE (project_id, source) = ($1, $3))",
        project.0,
        old,
        new
    );
    query.execute(db).await?;
    Ok(())
}
