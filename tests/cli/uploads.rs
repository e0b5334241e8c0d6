//! Results files sent to the server, with no worker.

use serde_json::{Value, json};

use crate::harness::{Ci, Service, Toy, eventually, text};

#[test]
fn uploads_come_in_shards_twice_or_before_the_push_and_a_cut_one_is_never_green() {
    let toy = Toy::new("");
    toy.configure("poll = '1s'", "[[project.suite]]\nname = 'tap'\nformat = 'report'");
    let base = toy.idle(1).remove(0);
    let (server, token) = (Service::start(&toy, "server", &[]), toy.token(&["--scope", "ci"]));
    let send = |token: &str, sha: &str, query: &str, file: &'static str| {
        let request = server.post(&format!("/api/v1/projects/toy/commits/{sha}/results?{query}")).bearer_auth(token);
        let response = request.body(file).send().unwrap();
        (response.status().as_u16(), response.json::<Value>().unwrap())
    };
    let state = |sha: &str, query: &str, file| text(&send(&token, sha, query, file).1["state"]).to_owned();
    let gate = |sha: &str| {
        let request = server.post("/api/v1/projects/toy/gates").bearer_auth(&token).json(&json!({ "commit": sha }));
        let id = request.send().unwrap().json::<Value>().unwrap()["id"].clone();
        eventually("a verdict", || Some(server.api(&format!("/gates/{id}"))).filter(|gate| gate["state"] != "pending"))
    };
    eventually("the first fetch", || (server.api("/commits/main")["suites"][0]["suite"] == "tap").then_some(()));

    let whole = "1..2\nok - add r1\nok - sub r1\n";
    assert_eq!(send(&toy.token(&["--scope", "read"]), &base, "", whole).0, 403);
    assert_eq!(send(&token, &base, "suite=other", whole).0, 404);
    for (sha, query, file) in [("main", "", whole), (&base, "shard=3/2", whole), (&base, "", "<testsuite><testcase")] {
        assert_eq!(send(&token, sha, query, file).0, 422, "{sha} {query} {file}");
    }
    assert_eq!([state(&base, "", whole), state(&base, "suite=tap", whole)], ["stored", "duplicate"]);

    toy.git(&["checkout", "--quiet", "--detach"]);
    let next = toy.idle(1).remove(0);
    assert_eq!(state(&next, "shard=2/2", "1..1\nnot ok - sub r1\n"), "waiting");
    toy.git(&["checkout", "--quiet", "-B", "main"]);
    eventually("the shard becomes a run", || server.api(&format!("/commits/{next}"))["runs"].get(0).cloned());
    assert_eq!(server.api(&format!("/commits/{next}"))["suites"][0]["passing"], Value::Null);
    assert_eq!(state(&next, "shard=1/2", "1..1\nok - add r1\n"), "stored");
    let verdict = gate(&next);
    assert_eq!((text(&verdict["state"]), &verdict["opcodes"]), ("fail", &json!(["sub"])));
    assert_eq!(server.regressions()[0]["candidates"], json!([next]));

    let last = toy.idle(1).remove(0);
    assert!(send(&token, &last, "", "1..2\nok - add r1\n").1["incomplete"].is_string());
    assert_eq!(gate(&last)["state"], "no-verdict");
    assert_eq!(
        (&server.api("/opcodes/sub/history")["total"], &server.api("/queue")["jobs"]["total"]),
        (&json!(2), &json!(0))
    );
}

#[test]
fn a_retry_makes_a_test_flaky_at_one_commit_and_a_bad_upload_can_be_withdrawn() {
    let toy = Toy::new("");
    toy.configure("poll = '1s'", "[[project.suite]]\nname = 'tap'\nformat = 'report'");
    let server = Service::start(&toy, "server", &[]);
    let ci = Ci::new(&toy, &server);
    let client = |more: &[&str]| {
        let ran = toy.run(&[&more[..1], &["--server", &server.url, "--token", &ci.token], &more[1..]].concat());
        assert_eq!(ran.code, 0, "{}", ran.stderr);
    };
    // The first `tests` of twenty, of which the first may fail.
    let upload = |sha: &str, tests: usize, first: &str| {
        let lines = (0..tests).map(|at| format!("{} - op{at} r1\n", if at == 0 { first } else { "ok" }));
        toy.write("results", &format!("1..{tests}\n{}", lines.collect::<String>()));
        client(&["import", "--commit", sha, "results"]);
    };
    let push = |tests, first| {
        let sha = toy.idle(1).remove(0);
        upload(&sha, tests, first);
        sha
    };
    let state = |sha: &str| text(&ci.judge(sha)["state"]).to_owned();
    push(20, "ok");
    let retried = push(20, "not ok");
    upload(&retried, 20, "ok");
    assert_eq!((state(&retried), &ci.judge(&retried)["counts"]["flaky"]), ("pass".into(), &json!(1)));
    assert_eq!((state(&push(18, "ok")), state(&push(20, "ok"))), ("pass".into(), "pass".into()));
    let short = push(17, "ok");
    assert_eq!(ci.judge(&short)["reason"], "in suite tap, it lacks 3 of the base's 20 cases");
    assert!(server.get("/projects/toy/badge.json").1.contains("tests missing"));

    let culprit = push(20, "not ok");
    assert_eq!((state(&culprit), &server.regressions()[0]["candidates"]), ("fail".into(), &json!([culprit])));
    let withdraw = || {
        let run = server.api(&format!("/commits/{culprit}"))["runs"][0]["id"].to_string();
        client(&["triage", "withdraw", &run]);
    };
    withdraw();
    assert_eq!((state(&culprit), &server.regressions()), ("no-verdict".into(), &json!([])));
    upload(&culprit, 20, "ok");
    toy.write(
        "results",
        "<testsuite><testcase name='isa'><error message='collection failure'/></testcase></testsuite>",
    );
    client(&["import", "--commit", &culprit, "results"]);
    assert_eq!(state(&culprit), "no-verdict");
    withdraw();
    assert_eq!(state(&culprit), "pass");
}
