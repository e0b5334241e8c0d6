//! Runs and their logs.

use chrono::{DateTime, Utc};
use opwatch_model::base::ids::{InquiryId, ProjectId, RunId, SetupId, StateId, SuiteId, TrackId};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::plan::{Task, TaskKind};
use opwatch_model::protocol::{Ending, LOG_BYTES, Report};
use opwatch_model::results::history::RerunResult;
use opwatch_model::results::shard::Shard;
use opwatch_model::{Cell, Commit};
use serde::Serialize;
use sqlx::types::Json;

use super::Db;
use super::jobs::Leased;
use crate::error::Result;

/// What a plan needs to know of a run.
#[derive(Clone, Debug)]
pub struct Run {
    pub setup: SetupId,
    pub commit: Commit,
    pub task: Task,
    pub shard: Shard,
    pub ending: Ending,
    pub reason: String,
    pub state: Option<StateId>,
    pub rerun_result: Option<RerunResult>,
    pub explanations: Option<Vec<Cell>>,
    pub clean: bool,
    pub worker: String,
}

/// What a run brought, by its task.
#[derive(Default)]
pub struct RunOutput {
    pub state: Option<StateId>,
    pub rerun_result: Option<RerunResult>,
    pub explanations: Option<Vec<Cell>>,
}

pub async fn insert(db: &mut Db, job: &Leased, report: &Report, output: RunOutput) -> Result<RunId> {
    let explanations = output.explanations.map(|cells| super::signed(cells.iter().map(|cell| cell.0)));
    let query = sqlx::query_scalar!(
        "WITH noted AS (INSERT INTO new_runs VALUES ($17, $2))
         INSERT INTO runs (setup_id, seq, task, ending, reason, state_id, rerun_result, clean, built, seconds, worker, lease, shard, shards, explanations, inquiry_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) RETURNING id",
        job.setup_id.0,
        job.seq,
        serde_json::to_value(&job.task)?,
        report.ending.name(),
        printable(&clip(&report.reason, 2000)),
        output.state.map(|id| id.0),
        output.rerun_result.map(serde_json::to_value).transpose()?,
        report.clean,
        report.built,
        report.seconds,
        job.worker.as_deref().unwrap_or_default(),
        job.lease,
        job.shard,
        job.shards,
        explanations.as_deref(),
        job.inquiry.map(|id| id.0),
        job.project_id.0
    );
    let id = query.fetch_one(&mut *db).await?;
    if !report.build_log.is_empty() || !report.tool_log.is_empty() {
        let [build, tool] = [&report.build_log, &report.tool_log].map(|log| printable(&clip(log, 2 * LOG_BYTES)));
        sqlx::query!("INSERT INTO logs VALUES ($1, $2, $3)", id, build, tool).execute(db).await?;
    }
    Ok(RunId(id))
}

/// The run that a lease has already produced.
pub async fn of_lease(db: &mut Db, lease: &str) -> Result<Option<RunId>> {
    Ok(sqlx::query_scalar!("SELECT id FROM runs WHERE lease = $1 AND ending <> 'cancelled'", lease)
        .fetch_optional(db)
        .await?
        .map(RunId))
}

/// The commits whose runs have changed since this was last asked.
pub async fn take_new(db: &mut Db, project: ProjectId) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!("DELETE FROM new_runs WHERE project_id = $1 RETURNING seq", project.0);
    Ok(super::unsigned(query.fetch_all(db).await?))
}

/// The state of a run of a whole suite.
pub async fn state(db: &mut Db, suite: SuiteId, run: RunId) -> Result<Option<StateId>> {
    let query = sqlx::query_scalar!(
        "SELECT state_id FROM runs r JOIN setups u ON u.id = setup_id
         WHERE r.id = $2 AND suite_id = $1 AND inquiry_id IS NULL AND task->>'do' LIKE '%run'",
        suite.0,
        run.0
    );
    Ok(query.fetch_optional(db).await?.flatten().map(StateId))
}

/// The states of the same shard at the nearest commits before and after a job's, under any setup of its suite.
pub async fn states_near(db: &mut Db, job: &Leased) -> Result<Vec<StateId>> {
    let query = sqlx::query_scalar!(
        r#"WITH alike AS NOT MATERIALIZED (
               SELECT setup_id, seq, state_id FROM runs
               WHERE shard = $3 AND shards = $4 AND state_id IS NOT NULL AND task->>'do' LIKE '%run' AND inquiry_id IS NOT DISTINCT FROM $5)
           SELECT state_id AS "state!" FROM setups u, LATERAL (
               (SELECT * FROM alike WHERE setup_id = u.id AND seq <= $2 ORDER BY seq DESC LIMIT 1)
               UNION ALL (SELECT * FROM alike WHERE setup_id = u.id AND seq > $2 ORDER BY seq LIMIT 1)) near
           WHERE u.suite_id = (SELECT suite_id FROM setups WHERE id = $1) ORDER BY abs(seq - $2) LIMIT 2"#,
        job.setup_id.0,
        job.seq,
        job.shard,
        job.shards,
        job.inquiry.map(|id| id.0)
    );
    Ok(query.fetch_all(db).await?.into_iter().map(StateId).collect())
}

/// Whether the commit has been run on a build from a fresh checkout.
pub async fn has_clean(db: &mut Db, suite: SuiteId, commit: i32) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM runs JOIN setups u ON u.id = setup_id WHERE suite_id = $1 AND seq = $2 AND clean) AS "any!""#,
        suite.0,
        commit
    );
    Ok(query.fetch_one(db).await?)
}

/// A track's runs, or those at some commits: by commit, and then oldest first. One that could not run is
/// forgotten once the commit has run again.
pub async fn of_track(db: &mut Db, track: TrackId, commits: Option<&[Commit]>) -> Result<Vec<Run>> {
    let commits = commits.map(|commits| super::signed(commits.iter().copied()));
    let query = sqlx::query!(
        r#"SELECT setup_id, seq, task AS "task: Json<Task>", shard, shards, ending, reason, state_id,
                  rerun_result AS "rerun_result: Json<RerunResult>", explanations, clean, worker
           FROM runs r WHERE setup_id = ANY(ARRAY(SELECT id FROM setups WHERE suite_id = $1))
             AND inquiry_id IS NOT DISTINCT FROM $2 AND seq BETWEEN $4 AND $5 AND ($3::int[] IS NULL OR seq = ANY($3))
           ORDER BY seq, id"#,
        track.suite.0,
        track.inquiry.map(|id| id.0),
        commits.as_deref(),
        commits.iter().flatten().copied().min().unwrap_or(0),
        commits.iter().flatten().copied().max().unwrap_or(i32::MAX)
    );
    let mut runs: Vec<Run> = Vec::new();
    for row in query.fetch_all(db).await? {
        let run = Run {
            setup: SetupId(row.setup_id),
            commit: row.seq as Commit,
            task: row.task.0,
            shard: Shard { index: row.shard as u16, of: row.shards as u16 },
            ending: row.ending.parse()?,
            reason: row.reason,
            state: row.state_id.map(StateId),
            rerun_result: row.rerun_result.map(|rerun_result| rerun_result.0),
            explanations: row.explanations.map(|cells| cells.into_iter().map(|cell| Cell(cell as u32)).collect()),
            clean: row.clean,
            worker: row.worker,
        };
        if run.task == Task::Run && run.ending == Ending::Done {
            let own = runs.partition_point(|earlier| earlier.commit < run.commit);
            let unable = |old: &mut Run| old.ending == Ending::CouldNotRun && old.shard.index == run.shard.index;
            runs.extract_if(own.., unable).for_each(drop);
        }
        runs.push(run);
    }
    Ok(runs)
}

pub async fn any_under(db: &mut Db, setup: SetupId) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM runs WHERE setup_id = $1 AND ending = 'done') AS "any!""#,
        setup.0
    );
    Ok(query.fetch_one(db).await?)
}

/// The states of the newest commit at which the whole suite ran, in one part, under both of two setups.
pub async fn under_both(db: &mut Db, [old, new]: [SetupId; 2]) -> Result<Option<[StateId; 2]>> {
    let query = sqlx::query!(
        r#"WITH whole AS NOT MATERIALIZED (
               SELECT * FROM runs WHERE task->>'do' LIKE '%run' AND shards = 1 AND inquiry_id IS NULL AND state_id IS NOT NULL)
           SELECT a.state_id AS "old!", b.state_id AS "new!" FROM whole a JOIN whole b USING (seq)
           WHERE a.setup_id = $1 AND b.setup_id = $2 ORDER BY seq DESC LIMIT 1"#,
        old.0,
        new.0
    );
    Ok(query.fetch_optional(db).await?.map(|row| [row.old, row.new].map(StateId)))
}

/// What a person wants to know of a run.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Run)]
pub struct Listed {
    pub id: RunId,
    pub suite: String,
    #[serde(skip)]
    pub setup_id: SetupId,
    #[serde(skip)]
    pub suite_id: SuiteId,
    /// The inquiry whose cases it ran, in place of the suite's.
    pub inquiry: Option<InquiryId>,
    pub commit: String,
    pub task: TaskKind,
    pub ending: Ending,
    pub reason: String,
    pub built: bool,
    pub seconds: f32,
    pub worker: String,
    pub created_at: DateTime<Utc>,
}

impl Listed {
    pub fn track(&self) -> TrackId {
        TrackId { suite: self.suite_id, inquiry: self.inquiry }
    }
}

/// Which runs to list.
#[derive(Default)]
pub struct Filter {
    pub id: Option<RunId>,
    pub commit: Option<Commit>,
    pub only_failed: bool,
}

/// Newest first. A trial is given only by its id.
pub async fn list(db: &mut Db, project: ProjectId, filter: Filter, limit: i64) -> Result<Vec<Listed>> {
    let query = sqlx::query!(
        r#"SELECT r.id, s.name AS suite, setup_id, suite_id, inquiry_id, c.sha AS commit, task->>'do' AS "task!", ending, reason, built, seconds, worker, created_at
           FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
           JOIN commits c ON c.project_id = s.project_id AND c.seq = r.seq
           WHERE s.project_id = $1 AND ($2::bigint IS NULL OR r.id = $2) AND ($3::int IS NULL OR r.seq = $3) AND (NOT $4 OR ending <> 'done' AND inquiry_id IS NULL)
             AND (r.id = $2 OR task->>'do' <> 'trial')
           ORDER BY r.id DESC LIMIT $5"#,
        project.0,
        filter.id.map(|id| id.0),
        filter.commit.map(u32::cast_signed),
        filter.only_failed,
        limit
    );
    let rows = query.fetch_all(db).await?.into_iter();
    rows.map(|row| {
        Ok(Listed {
            id: row.id.into(),
            suite: row.suite,
            setup_id: row.setup_id.into(),
            suite_id: row.suite_id.into(),
            inquiry: row.inquiry_id.map(InquiryId),
            commit: row.commit,
            task: row.task.parse()?,
            ending: row.ending.parse()?,
            reason: row.reason,
            built: row.built,
            seconds: row.seconds,
            worker: row.worker,
            created_at: row.created_at,
        })
    })
    .collect()
}

/// The build log and the tool log.
pub async fn logs(db: &mut Db, run: RunId) -> Result<(String, String)> {
    let row = sqlx::query!("SELECT build, tool FROM logs WHERE run_id = $1", run.0).fetch_optional(db).await?;
    Ok(row.map(|row| (row.build, row.tool)).unwrap_or_default())
}

/// The commits at which some current suite was tried and has no result.
pub async fn not_run(db: &mut Db, project: ProjectId) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        "SELECT DISTINCT r.seq FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
         WHERE project_id = $1 AND ending <> 'done' AND task->>'do' <> 'trial' AND inquiry_id IS NULL AND s.id IN (SELECT suite_id FROM setups WHERE is_current)
           AND NOT EXISTS (SELECT FROM results WHERE suite_id = s.id AND seq = r.seq)",
        project.0
    );
    Ok(super::unsigned(query.fetch_all(db).await?))
}

/// The setups and commits that are due another try after a run that could not run. The wait is 15 s
/// and grows fourfold, for six tries. With `at_once` there is neither wait nor limit.
pub async fn to_retry(db: &mut Db, project: ProjectId, at_once: bool) -> Result<Vec<(SetupId, Commit)>> {
    let query = sqlx::query!(
        "SELECT c.id AS setup_id, seq FROM (
             SELECT suite_id, seq, count(DISTINCT r.id) / max(shards) AS tries, max(r.id) AS last, max(created_at) AS at,
                    (array_agg(shard ORDER BY r.id DESC))[1] AS shard
             FROM runs r JOIN setups u ON u.id = setup_id JOIN suites s ON s.id = suite_id
             WHERE project_id = $1 AND ending <> 'done' AND ending = 'could-not-run' AND task->>'do' NOT IN ('analysis', 'trial')
               AND inquiry_id IS NULL AND (is_current OR task->>'do' <> 'run')
             GROUP BY 1, 2) f
         JOIN setups c ON c.suite_id = f.suite_id AND c.is_current
         WHERE ($2 OR tries <= 6 AND at + interval '15 s' * 4 ^ (least(tries, 6) - 1) <= now())
           AND NOT EXISTS (SELECT FROM runs l WHERE l.setup_id = c.id AND l.seq = f.seq AND l.id > last
                              AND l.shard = f.shard AND l.task->>'do' = 'run' AND l.inquiry_id IS NULL)
           AND NOT EXISTS (SELECT FROM jobs j WHERE j.setup_id = c.id AND j.seq = f.seq)",
        project.0,
        at_once
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (SetupId(row.setup_id), row.seq as Commit)).collect())
}

/// Makes an upload a run that did not happen, and lets its file be sent again. Returns its commit.
pub async fn withdraw(db: &mut Db, run: RunId, reason: &str) -> Result<Commit> {
    let query = sqlx::query_scalar!(
        "WITH withdrawn AS (
             UPDATE runs SET ending = 'withdrawn', reason = $2, state_id = NULL WHERE id = $1 RETURNING setup_id, seq, shard),
         noted AS (
             INSERT INTO new_runs SELECT project_id, seq FROM withdrawn w JOIN setups u ON u.id = w.setup_id JOIN suites s ON s.id = suite_id),
         forgotten AS (
             DELETE FROM uploads f USING withdrawn w, setups u, suites s, commits c
             WHERE u.id = w.setup_id AND s.id = u.suite_id AND c.project_id = s.project_id AND c.seq = w.seq
               AND f.suite_id = s.id AND f.sha = c.sha AND f.shard = w.shard AND f.body IS NULL)
         SELECT seq FROM withdrawn",
        run.0,
        printable(reason)
    );
    Ok(query.fetch_one(db).await? as Commit)
}
