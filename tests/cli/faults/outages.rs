//! Faults that last, and servers that share the work.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use opwatch_model::protocol::LIVE_LOG_BYTES;
use serde_json::json;

use super::proxy::{Proxy, Trick};
use super::{server, worker};
use crate::harness::{SUITE, Toy, blame, eventually, pair, text};

#[test]
fn an_unreachable_repository_a_killed_git_and_a_worker_of_another_version_only_delay_the_answer() {
    let toy = Toy::new("poll = '1s'");
    let first = toy.set("mul", "13");
    let mut main = server(&toy, "data", &[]);
    eventually("the first fetch", || main.api(&format!("/commits/{first}"))["state"].as_str().map(drop));
    let token = toy.token(&["--scope", "triage"]);
    main.signal(Signal::SIGTERM);
    let second = toy.set("add", "11");
    std::fs::rename(toy.path("repo"), toy.path("away")).unwrap();
    toy.write("data/mirrors/toy/refs/heads/main.lock", "");
    toy.write(&format!("worker/repos/other/refs/kept/{first}.lock"), "");

    let (proxy, main, worker_token) = (Proxy::start(), server(&toy, "data", &[]), toy.token(&["--scope", "worker"]));
    proxy.point_at(&[&main]);
    proxy.arm(Trick::OtherVersion);
    toy.run(&["worker", "--server", &proxy.url, "--token", &worker_token]).refused("run the same opwatch release");
    assert_eq!(main.api("/queue")["workers"], json!([]));

    let _worker = worker(&toy, &main.url, &worker_token, "worker");
    main.settle(&first);
    assert_eq!(blame(&main.regressions()), [pair("mul", &first)]);
    assert!(text(&main.api("")["error"]).contains("can't use the repository"));
    assert_eq!(main.metric("opwatch_fetch_failing{project=\"toy\"}"), Some(1));
    let bisect = main.post("/api/v1/projects/toy/bisections").bearer_auth(token);
    assert_eq!(bisect.json(&json!({ "good": "good", "bad": "main" })).send().unwrap().status(), 503);
    assert!(!toy.path(&format!("worker/repos/other/refs/kept/{first}.lock")).exists());

    std::fs::rename(toy.path("away"), toy.path("repo")).unwrap();
    main.settle(&second);
    assert_eq!(blame(&main.regressions()), [pair("add", &second), pair("mul", &first)]);
    assert_eq!(main.api("")["error"], json!(null));
}

#[test]
fn a_job_that_kills_every_worker_is_given_up_and_blames_no_commit() {
    // With no sandbox, the build's parent is the worker.
    let toy = Toy::new("sandbox = 'none'\nbuild = 'if [ -e POISON ]; then kill -9 $PPID; else cat ops/* >built; fi'");
    toy.write("repo/POISON", "");
    let poison = toy.commit("Take all the memory");
    toy.git(&["rm", "--quiet", "POISON"]);
    let head = toy.set("mul", "13");
    let server = server(&toy, "data", &[]);
    let token = toy.token(&["--scope", "admin"]);

    let (mut current, mut deaths) = (worker(&toy, &server.url, &token, "worker"), 0);
    let failed = eventually("the job is given up", || {
        if let Some(status) = current.ended() {
            assert_eq!(status.signal(), Some(9));
            (current, deaths) = (worker(&toy, &server.url, &token, "worker"), deaths + 1);
        }
        let queue = server.api("/queue");
        for job in queue["jobs"]["items"].as_array()?.iter().filter(|job| job["attempts"] != 0) {
            server.post(&format!("/api/v1/projects/toy/jobs/{}/retry", job["id"])).bearer_auth(&token).send().unwrap();
        }
        queue["failed"].get(0).cloned()
    });
    assert_eq!((deaths, text(&failed["commit"]), server.metric("opwatch_leases_lost_total")), (8, &*poison, Some(8)));
    assert!(text(&failed["reason"]).contains("lost 8 times"));

    server.settle(&head);
    assert_eq!(server.api(&format!("/commits/{poison}"))["state"], "not-run");
    assert_eq!(blame(&server.regressions()), [pair("mul", "")]);
    assert_eq!(server.regressions()[0]["candidates"], json!([poison, head]));
}

#[test]
fn a_renewal_brings_the_end_of_a_log_that_is_still_growing() {
    let toy = Toy::new("");
    toy.configure("build = 'seq 100000; echo half way; sleep 200'", SUITE);
    let (server, proxy) = (server(&toy, "data", &[]), Proxy::start());
    proxy.point_at(&[&server]);
    let _worker = worker(&toy, &proxy.url, &toy.token(&["--scope", "worker"]), "worker");
    let logs = eventually("the log arrives", || proxy.logs().filter(|logs| logs.build.ends_with("half way\n")));
    assert_eq!((logs.build.len(), &*logs.tool), (LIVE_LOG_BYTES, ""));
}

#[test]
fn two_servers_share_a_database_and_either_takes_any_request() {
    let toy = Toy::new("poll = '1h'\nbackfill = 'all'");
    let first = server(&toy, "data", &[]);
    let pid_file = std::fs::read_to_string(toy.path("data/postgres/cluster/postmaster.pid")).unwrap();
    let url = format!("postgres:///postgres?user=opwatch&port=5432&host={}", pid_file.lines().nth(4).unwrap());
    let (second, proxy, token) =
        (server(&toy, "other", &["--database-url", &url]), Proxy::start(), toy.token(&["--scope", "worker"]));
    proxy.point_at(&[&first, &second]);
    let _workers = ["a", "b"].map(|name| worker(&toy, &proxy.url, &token, name));

    let mut breaks = Vec::new();
    for (hooked, opcode) in [(&first, "add"), (&second, "mul")] {
        toy.idle(2);
        breaks.push(pair(opcode, &toy.set(opcode, "77")));
        let head = toy.idle(1).pop().unwrap();
        assert_eq!(hooked.push("secret"), 202);
        hooked.settle(&head);
        for server in [&first, &second] {
            assert_eq!(blame(&server.regressions()), breaks);
            let case_result = || server.api(&format!("/regressions/{}", breaks.len()));
            eventually("it has the diff", || {
                (case_result()["commit"]["lines"][1]["text"] == format!("+{opcode} 77")).then_some(())
            });
        }
    }
    for commit in first.api("/commits")["items"].as_array().unwrap() {
        let runs = second.api(&format!("/commits/{}", text(&commit["sha"])))["runs"].take();
        assert_eq!(runs.as_array().unwrap().iter().filter(|run| run["task"] == "run").count(), 1);
    }
    for server in [&first, &second] {
        assert!(!server.get("/metrics").1.contains("/release"), "a job had to be handed back");
    }
}
