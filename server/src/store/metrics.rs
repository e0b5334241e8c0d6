//! The figures that `/metrics` gives for a project.

use opwatch_model::base::ids::ProjectId;

use super::Db;
use crate::error::Result;

pub struct Figures {
    /// A job whose lease ran out counts too, or no worker would be started to find it.
    pub waiting: i64,
    pub running: i64,
    pub delayed: i64,
    pub oldest_waiting: i64,
    pub workers: i64,
    pub slots: i64,
    pub regressions: i64,
    pub plan_behind: i64,
    pub fetch_failing: bool,
    pub fetched_at: i64,
    pub deliveries_waiting: i64,
    pub deliveries_failed: i64,
    pub oldest_delivery: i64,
}

pub async fn figures(db: &mut Db, project: ProjectId) -> Result<Figures> {
    let query = sqlx::query_as!(
        Figures,
        r#"SELECT waiting AS "waiting!", running AS "running!", delayed AS "delayed!",
                  coalesce(extract(epoch FROM now() - since), 0)::bigint AS "oldest_waiting!",
                  workers AS "workers!", coalesce(slots, 0) AS "slots!",
                  (SELECT count(*) FROM regressions WHERE project_id = p.id AND state = 'open') AS "regressions!",
                  version - planned AS "plan_behind!", error IS NOT NULL AS "fetch_failing!",
                  coalesce(extract(epoch FROM fetched_at), 0)::bigint AS "fetched_at!",
                  unsent AS "deliveries_waiting!", failed AS "deliveries_failed!",
                  coalesce(extract(epoch FROM now() - unsent_since), 0)::bigint AS "oldest_delivery!"
           FROM projects p,
           LATERAL (SELECT count(*) FILTER (WHERE free_at <= now()) AS waiting,
                           count(*) FILTER (WHERE free_at > now() AND lease IS NOT NULL) AS running,
                           count(*) FILTER (WHERE free_at > now() AND lease IS NULL) AS delayed,
                           min(free_at) FILTER (WHERE free_at <= now()) AS since
                    FROM jobs, coalesce(leased_until, not_before) AS free_at WHERE project_id = p.id AND NOT done) j,
           LATERAL (SELECT count(*) AS workers, sum(slots) AS slots FROM workers
                    WHERE coalesce(project, p.name) = p.name AND seen_at > now() - interval '30 s') w,
           LATERAL (SELECT count(*) FILTER (WHERE state = 'waiting') AS unsent, count(*) FILTER (WHERE state = 'failed') AS failed,
                           min(waiting_since) FILTER (WHERE state = 'waiting') AS unsent_since
                    FROM deliveries WHERE project_id = p.id) d
           WHERE p.id = $1"#,
        project.0
    );
    Ok(query.fetch_one(db).await?)
}

/// How many runs ended in each way.
pub async fn runs(db: &mut Db, project: ProjectId) -> Result<Vec<(String, i64)>> {
    let query = sqlx::query!(
        r#"SELECT ending, count(*) AS "count!" FROM runs r JOIN setups u ON u.id = r.setup_id JOIN suites s ON s.id = u.suite_id
           WHERE s.project_id = $1 GROUP BY ending"#,
        project.0
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.ending, row.count)).collect())
}
