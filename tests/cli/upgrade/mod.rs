//! The database of a release opens whole. `record.sh` made the data, with that release's own binary.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::database::{psql, socket, url};
use crate::harness::{Place, Service, eventually, git_in};

/// Fields that say when a row was written, or that name what has since been renamed.
const MAY_DIFFER: [&str; 4] = ["updated_at", "reproduce", "suite", "id"];

/// Asserts that `now` says all that `then` did.
#[track_caller]
fn assert_holds(path: &str, then: &Value, now: &Value) {
    match (then, now) {
        (Value::Object(fields), _) => {
            // An inquiry's cases were those of a suite of its own.
            let is_case = fields.get("suite").is_some_and(|suite| suite == "inquiry:1");
            let kept = |name: &str| !MAY_DIFFER[..if is_case { 4 } else { 2 }].contains(&name);
            for (name, field) in fields.iter().filter(|(name, _)| kept(name)) {
                assert_holds(&format!("{path}.{name}"), field, &now[name]);
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).for_each(|(item, other)| assert_holds(&format!("{path}[]"), item, other));
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[test]
fn the_database_of_04fa217_opens_whole_and_goes_on() {
    let (here, place) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/upgrade"), Place::new());
    assert!(Command::new("sh").arg(here.join("project.sh")).current_dir(place.path("")).status().unwrap().success());
    let git = |arguments: &[&str]| git_in(&place.path("repo"), arguments);
    git(&["branch", "--force", "main", "released"]);
    place.write(
        "corpus/cases.tsv",
        &(std::fs::read_to_string(place.path("corpus/cases.tsv")).unwrap() + "add r2\t01\n"),
    );
    place.set_env("TOY_SLACK", "http://127.0.0.1:1/");

    // Another server's cluster holds it.
    let host = crate::harness::Toy::new("");
    let _cluster = Service::start(&host, "server", &[]);
    psql(&url(&socket(&host), "opwatch", "postgres"), "CREATE DATABASE released");
    let database = url(&socket(&host), "opwatch", "released");
    let load = ["-X", "-q", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null", &database, "-f"];
    assert!(Command::new("psql").args(load).arg(here.join("04fa217.sql")).status().unwrap().success());
    let runs = psql(&database, "SELECT count(*) FROM runs WHERE task->>'do' <> 'trial'");

    let up = Service::start(&place, "up", &["--database-url", &database]);
    eventually("it has planned", || {
        (psql(&database, "SELECT planned = version AND plans > 0 FROM projects") == "t").then_some(())
    });
    let undiagnosed = "SELECT count(*) FROM regressions r LEFT JOIN diagnoses d ON regression_id = r.id WHERE state = 'open' AND is_done IS NOT true";
    eventually("its open regressions are diagnosed", || (psql(&database, undiagnosed) == "0").then_some(()));
    up.settle("main");
    for line in std::fs::read_to_string(here.join("04fa217.json")).unwrap().lines() {
        let (path, then): (String, Value) = serde_json::from_str(line).unwrap();
        assert_holds(&path, &then, &up.api(&path));
    }
    assert_eq!(psql(&database, "SELECT count(*) FROM runs WHERE task->>'do' <> 'trial'"), runs, "nothing is run again");
    assert_eq!(psql(&database, "SELECT string_agg(name, ' ') FROM suites"), "encoder");

    eventually("the old answers get their keys", || {
        (psql(&database, "SELECT unkeyed FROM suites") == "0").then_some(())
    });
    let wrong = up.api("/regressions/2/cases")["items"][0].take();
    let found = up.api(&format!("/search?q={}", wrong["outcome"]["observed"].as_str().unwrap()));
    assert_eq!(found["cases"]["items"][0]["input"], wrong["input"]);

    git(&["branch", "--force", "main", "fixes-all"]);
    let [add, sub, neg, mul, first_fix, fix] =
        ["breaks-add", "breaks-sub", "breaks-neg", "breaks-mul", "fixes-add", "fixes-all"]
            .map(|tag| git(&["rev-parse", tag]));
    let expected = json!([[add, first_fix, "new"], [sub, fix, "acknowledged"], [neg, fix, "new"], [mul, null, "new"]]);
    eventually("the new break and the fixes are found", || {
        let facts = |id| ["culprit", "fixed_by", "triage"].map(|key| up.api(&format!("/regressions/{id}"))[key].take());
        (json!([1, 2, 3, 4].map(facts)) == expected).then_some(())
    });
    assert_eq!(psql(&database, "SELECT count(*) FROM deliveries WHERE state <> 'sent' AND key LIKE 'culprit%'"), "1");
}
