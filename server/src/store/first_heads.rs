//! Where each branch stood when a suite first watched it.

use opwatch_model::Commit;
use opwatch_model::base::ids::{ProjectId, RegressionId};

use super::projects::Ref;
use super::{Db, signed, unsigned};
use crate::error::Result;

/// Notes the branches that are new to a suite.
pub async fn note(db: &mut Db, project: ProjectId, refs: &[Ref]) -> Result<()> {
    let branches = || refs.iter().filter(|watched| !watched.is_tag);
    sqlx::query!(
        "INSERT INTO first_heads SELECT s.id, branch, seq FROM suites s, unnest($2::text[], $3::int[]) AS heads (branch, seq)
         WHERE s.project_id = $1 ON CONFLICT DO NOTHING",
        project.0,
        &branches().map(|branch| branch.name.clone()).collect::<Vec<_>>(),
        &signed(branches().map(|branch| branch.commit))
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Those of the regression's suites, for the branches that still have it. An inquiry looks into the past, and adds none.
pub async fn of_regression(db: &mut Db, regression: RegressionId) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        "SELECT DISTINCT f.seq FROM regressions r JOIN regression_parts p ON p.regression_id = r.id
         JOIN setups u ON u.id = p.setup_id JOIN first_heads f ON f.suite_id = u.suite_id AND f.branch = ANY(r.open_on)
         WHERE r.id = $1 AND p.inquiry_id IS NULL",
        regression.0
    );
    Ok(unsigned(query.fetch_all(db).await?))
}
