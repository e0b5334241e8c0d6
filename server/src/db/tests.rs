//! The store and the migrations, on a real database.

use fastrand::Rng;
use opwatch_model::base::ids::{GateId, JobId, ProjectId, RequestId, SuiteId};
use opwatch_model::findings::message::{Channel, DeliveryState};
use opwatch_model::findings::regression::{State, Triage};
use opwatch_model::findings::relation::Relation;
use opwatch_model::plan::{Analysis, Purpose, Stage, Task};
use opwatch_model::protocol::{Ending, Scope};
use opwatch_model::{Cell, Kind};
use serde_json::json;

use super::database::Database;
use crate::store;
use crate::store::schema::MIGRATIONS;
use crate::store::states::States;

async fn open(dir: &tempfile::TempDir) -> Database {
    Database::own(&dir.path().join("data"), None).await.unwrap()
}

#[tokio::test]
async fn rows_that_migration_0005_held_read_back_after_the_later_ones() {
    let dir = tempfile::tempdir().unwrap();
    let database = open(&dir).await;
    let mut db = database.pool.acquire().await.unwrap();
    let counts = json!({"cases": 6, "broke": 1, "fixed": 0, "known": 0, "flaky": 2, "intended": 0, "added_failing": 0, "expectation_changed": 0});
    let verdict = json!({"state": "fail", "reason": "", "counts": counts, "opcodes": ["add"], "broken": []});
    let task = json!({"do": "errand", "errand": {"explore": {"good": "abc", "seed": 1, "budget": 2}}});
    let status =
        json!({"kind": "status", "commit": "abc", "context": "c", "light": "pending", "description": "Testing"});
    let rows = format!(
        "INSERT INTO projects (name) VALUES ('p'); INSERT INTO suites (project_id, name) VALUES (1, 's');
         INSERT INTO commits VALUES (1, 7, 'abc', '{{}}', '', now(), '');
         INSERT INTO setups (suite_id, config_digest, corpus_digest, environment, spec, is_current) VALUES (1, '', '', '', '{{}}', true);
         INSERT INTO flaky_cases VALUES (1, 4, 7, NULL), (1, 5, 7, 7);
         INSERT INTO gates (project_id, seq, tested, base, actor, judgement) VALUES (1, 1, 1, 0, 'ci', '{verdict}');
         INSERT INTO runs (setup_id, seq, task, shard, shards, ending, reason, clean, built, seconds, worker)
             VALUES (1, 7, '{task}', 0, 1, 'done', '', false, false, 0, 'w');
         INSERT INTO jobs (project_id, setup_id, seq, task, key, shard, shards, purpose, priority)
             VALUES (1, 1, 7, '{task}', 'k', 0, 1, 'explore', 0);
         INSERT INTO regressions (project_id, state, stage, severity, candidates, cases, opcodes, open_on, fix_candidates, fix_stage, causes, basis)
             VALUES (1, 'fixed', 'found', 1, '{{5}}', 1, '{{add}}', '{{}}', '{{7}}', 'found', '[]', '');
         INSERT INTO requests (project_id, topic, title, source, target, head_ref, announced, fork, event_at, event_rank)
             VALUES (1, 't', '', '', '', '', '', false, now(), 0);
         INSERT INTO deliveries (project_id, request_id, channel, key, message) VALUES (1, 1, 'forge', 'k', '{status}')"
    );
    let mut scripts: Vec<String> = MIGRATIONS.iter().map(|migration| migration.sql.as_str().to_owned()).collect();
    scripts.insert(5, rows);
    scripts.insert(0, "DROP SCHEMA public CASCADE; CREATE SCHEMA public".into());
    for sql in scripts {
        sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&mut *db).await.unwrap();
    }
    let (project, suite) = (ProjectId(1), SuiteId(1));
    assert_eq!(store::flaky::recent(&mut db, suite).await.unwrap(), [(4, None), (5, Some(7))].into());
    assert_eq!(store::flaky::count_aside(&mut db, suite, 7).await.unwrap(), 2);
    let found = store::regressions::naming(&mut db, project, 7).await.unwrap().remove(0).found;
    assert_eq!((found.culprit(), found.fixed_by(), found.altered_by), (Some(5), Some(7), Vec::new()));
    let verdict = store::gates::get(&mut db, project, GateId(1)).await.unwrap().unwrap().verdict;
    assert_eq!((&*verdict.headline(), verdict.counts.flaky), ("1 case broke: add", 2));
    let analysis = Analysis::Explore { good: "abc".into(), seed: 1, budget: 2 };
    assert_eq!(store::analyses::recent(&mut db, suite).await.unwrap(), [(7, analysis.clone())]);
    let job = store::jobs::finish(&mut db, project, JobId(1)).await.unwrap().unwrap();
    assert_eq!(job.task.0, Task::Analysis { analysis });
    assert_eq!(store::deliveries::pending_statuses(&mut db, RequestId(1)).await.unwrap()[0].description, "Testing");
}

#[tokio::test]
async fn each_column_that_holds_an_enum_takes_its_names_and_no_others() {
    fn names<T: ToString>(all: &[T]) -> Vec<String> {
        all.iter().map(T::to_string).collect()
    }
    let dir = tempfile::tempdir().unwrap();
    let database = open(&dir).await;
    for (column, expected) in [
        ("runs_ending", names(Ending::ALL)),
        ("jobs_purpose", names(Purpose::ALL)),
        ("regressions_state", names(State::ALL)),
        ("regressions_stage", names(Stage::ALL)),
        ("regressions_fix_stage", names(Stage::ALL)),
        ("regressions_triage", names(Triage::ALL)),
        ("regressions_relation", names(Relation::ALL)),
        ("deliveries_channel", names(Channel::ALL)),
        ("deliveries_state", names(DeliveryState::ALL)),
        ("tokens_scope", names(Scope::ALL)),
        ("cases_kind", names(Kind::ALL)),
        ("findings_decision", names(opwatch_model::findings::audit::Decision::ALL)),
        ("inquiries_kind", names(Kind::ALL)),
    ] {
        let query =
            sqlx::query_scalar("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = $1 || '_check'");
        let check: String = query.bind(column).fetch_one(&database.pool).await.unwrap();
        assert_eq!(check.split('\'').skip(1).step_by(2).collect::<Vec<_>>(), expected, "{column}");
    }
}

#[tokio::test]
async fn long_chains_and_large_changes_read_back_from_patches_and_snapshots() {
    let place = tempfile::tempdir().unwrap();
    let database = open(&place).await;
    let mut db = database.pool.acquire().await.unwrap();
    sqlx::raw_sql("INSERT INTO projects (name) VALUES ('p'); INSERT INTO suites (project_id, name) VALUES (1, 's')")
        .execute(&mut *db)
        .await
        .unwrap();
    let (states, mut rng) = (States::default(), Rng::with_seed(1));
    let (mut cells, mut base, mut kept) = (vec![Cell(1); 2000], None, Vec::new());
    for step in 0..300 {
        cells[rng.usize(..2000)] = Cell(rng.u32(..));
        if step == 290 {
            cells.resize(60_000, Cell(2));
        }
        base = Some(states.save(&mut db, SuiteId(1), base.as_slice(), cells.clone()).await.unwrap());
        kept.extend((step % 37 == 0).then(|| (base.unwrap(), cells.clone())));
    }
    assert_eq!(states.save(&mut db, SuiteId(1), base.as_slice(), cells).await.unwrap(), base.unwrap());
    for (id, cells) in kept {
        assert_eq!(*States::default().load(&mut db, id).await.unwrap(), *cells);
    }
    let snapshots: i64 = sqlx::query_scalar("SELECT count(snapshot) FROM states").fetch_one(&mut *db).await.unwrap();
    assert_eq!(snapshots, 3, "the first, one after 256 patches, and one for the large change");

    // After a crash, Postgres may give out again the id of a state that was never committed.
    let mut undone = database.pool.begin().await.unwrap();
    let id = states.save(&mut undone, SuiteId(1), &[], vec![Cell(1)]).await.unwrap();
    undone.rollback().await.unwrap();
    sqlx::query("SELECT setval('states_id_seq', $1, false)").bind(id.0).execute(&mut *db).await.unwrap();
    assert_eq!(states.save(&mut db, SuiteId(1), &[], vec![Cell(2)]).await.unwrap(), id);
    assert_eq!(*states.load(&mut db, id).await.unwrap(), [Cell(2)]);
}
