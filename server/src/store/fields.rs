//! Which bits drive which operand, as exploration last learned it.

use opwatch_model::base::ids::{ProjectId, SuiteId};
use opwatch_model::digest_hex;
use opwatch_model::isa::instruction::family;
use opwatch_model::protocol::Learned;
use sqlx::types::Json;

use super::Db;
use crate::error::Result;

pub async fn save(db: &mut Db, project: ProjectId, learned: &[Learned]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO fields SELECT DISTINCT ON (key) $1::int, key, layouts FROM unnest($2::text[], $3::jsonb[]) AS new (key, layouts)
         ON CONFLICT (project_id, key) DO UPDATE SET layouts = excluded.layouts WHERE fields.layouts <> excluded.layouts",
        project.0,
        &learned.iter().map(|own| digest_hex([&own.variant, &own.family])).collect::<Vec<_>>(),
        &learned.iter().map(|own| serde_json::json!(own)).collect::<Vec<_>>()
    )
    .execute(db)
    .await?;
    Ok(())
}

/// What is known of some variants' opcodes, in the project that has the suite.
pub async fn load(db: &mut Db, suite: SuiteId, opcodes: &[(&str, &str)]) -> Result<Vec<Learned>> {
    let query = sqlx::query_scalar!(
        r#"SELECT layouts AS "layouts: Json<Learned>" FROM fields JOIN suites s USING (project_id) WHERE s.id = $1 AND key = ANY($2)"#,
        suite.0,
        &opcodes.iter().map(|&(variant, opcode)| digest_hex([variant, family(opcode)])).collect::<Vec<_>>()
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|learned| learned.0).collect())
}
