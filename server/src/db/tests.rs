//! The store and the migrations, on a real database.

use fastrand::Rng;
use opwatch_model::Cell;
use serde_json::json;

use super::database::Database;
use crate::store;
use crate::store::states::States;

#[tokio::test]
async fn flaky_cases_and_verdicts_of_the_first_release_are_kept() {
    let place = tempfile::tempdir().unwrap();
    let database = Database::own(&place.path().join("data"), None).await.unwrap();
    let mut db = database.pool.acquire().await.unwrap();
    let migration = |name: &str| {
        std::fs::read_to_string(format!("{}/../migrations/{name}.sql", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let counts = json!({"cases": 6, "broke": 1, "fixed": 0, "known": 0, "flaky": 2, "intended": 0, "added_failing": 0, "expectation_changed": 0});
    let verdict = json!({"state": "fail", "reason": "", "counts": counts, "opcodes": ["add"], "broken": []});
    let rows = format!(
        "INSERT INTO projects (name) VALUES ('p'); INSERT INTO suites (project_id, name) VALUES (1, 's');
         INSERT INTO setups (suite_id, config_digest, corpus_digest, environment, spec) VALUES (1, '', '', '', '{{}}');
         INSERT INTO flaky_cases VALUES (1, 4, 7, NULL), (1, 5, 7, 7);
         INSERT INTO gates (project_id, seq, tested, base, actor, judgement) VALUES (1, 1, 1, 0, 'ci', '{verdict}')"
    );
    let empty = "DROP SCHEMA public CASCADE; CREATE SCHEMA public".to_owned();
    for sql in [empty, migration("0001_initial"), migration("0002_gates"), rows, migration("0006_rulings_and_opinions")]
    {
        sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&mut *db).await.unwrap();
    }
    assert_eq!(store::flaky::recent(&mut db, 1).await.unwrap(), [(4, None), (5, Some(7))].into());
    assert_eq!(store::flaky::count_aside(&mut db, 1, 7).await.unwrap(), 2);
    let judgement = store::gates::get(&mut db, 1, 1).await.unwrap().unwrap().judgement;
    assert_eq!((&*judgement.headline(), judgement.counts.flaky), ("1 case broke: add", 2));
}

#[tokio::test]
async fn long_chains_and_large_changes_read_back_from_patches_and_snapshots() {
    let place = tempfile::tempdir().unwrap();
    let database = Database::own(&place.path().join("data"), None).await.unwrap();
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
        base = Some(states.save(&mut db, 1, base.as_slice(), cells.clone()).await.unwrap());
        kept.extend((step % 37 == 0).then(|| (base.unwrap(), cells.clone())));
    }
    assert_eq!(states.save(&mut db, 1, base.as_slice(), cells).await.unwrap(), base.unwrap());
    for (id, cells) in kept {
        assert_eq!(*States::default().load(&mut db, id).await.unwrap(), *cells);
    }
    let snapshots: i64 = sqlx::query_scalar("SELECT count(snapshot) FROM states").fetch_one(&mut *db).await.unwrap();
    assert_eq!(snapshots, 3, "the first, one after 256 patches, and one for the large change");

    // After a crash, Postgres may give out again the id of a state that was never committed.
    let mut undone = database.pool.begin().await.unwrap();
    let id = states.save(&mut undone, 1, &[], vec![Cell(1)]).await.unwrap();
    undone.rollback().await.unwrap();
    sqlx::query("SELECT setval('states_id_seq', $1, false)").bind(id).execute(&mut *db).await.unwrap();
    assert_eq!(states.save(&mut db, 1, &[], vec![Cell(2)]).await.unwrap(), id);
    assert_eq!(*states.load(&mut db, id).await.unwrap(), [Cell(2)]);
}
