//! `opwatch gate` and `opwatch import`, as a CI job runs them against a server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Service, Toy, eventually, text};

#[test]
fn a_gate_is_never_green_without_a_run_and_outlasts_a_restart() {
    let toy = Toy::new("backfill = 1\nbranches = ['main']");
    let base = toy.set("add", "ff");
    toy.git(&["checkout", "--quiet", "--detach"]);
    let harmless = toy.idle(1).remove(0);
    let breaking = toy.set("xor", "07");
    toy.git(&["update-ref", "refs/pull/7/merge", "HEAD"]);
    toy.git(&["checkout", "--quiet", "main"]);

    // It has no worker.
    let mut server = Service::start(&toy, "server", &[]);
    let (url, ci) = (server.url.clone(), toy.token(&["--scope", "ci"]));
    let gate = ["gate", "--server", &url, "--token", &ci];
    let run = |more: &[&str]| toy.run(&[&gate, more].concat());
    run(&["refs/pull/7/merge", "--timeout", "1", "--junit", "v.xml"]).refused("No verdict");
    assert!(std::fs::read_to_string(toy.path("v.xml")).unwrap().contains("<error"));
    run(&["refs/pull/8/merge"]).refused("refs/pull/8/merge");
    toy.run(&["gate", "main", "--server", &url, "--token", &toy.token(&["--scope", "read"])]).refused("scope");

    let mut waiting = toy.command(&[&gate[..], &["refs/pull/7/merge", "--json"]].concat());
    let mut waiting = waiting.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(waiting.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.starts_with("Testing")));
    server.signal(Signal::SIGTERM);
    assert!(said.any(|line| line.ends_with("trying again")));
    run(&["main", "--patience", "0"]).refused("can't reach");
    let _up = Service::spawn(&toy, &["up", "--data", "data", "--listen", url.trim_start_matches("http://")]);
    assert!(said.any(|line| line == "1 case broke: xor"));
    let ended = waiting.wait_with_output().unwrap();
    let verdict: Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert_eq!((ended.status.code(), text(&verdict["commit"]), text(&verdict["base"])), (Some(1), &*breaking, &*base));
    assert_eq!((&verdict["opcodes"], &verdict["counts"]["known"]), (&json!(["xor"]), &json!(1)));

    toy.git(&["checkout", "--quiet", &harmless]);
    let passed = toy.command(&gate).current_dir(toy.path("repo")).output().unwrap();
    assert!(passed.status.success() && passed.stdout.starts_with(b"Nothing broke in 6 cases"), "{passed:?}");
}

#[test]
fn import_uploads_for_the_working_trees_commit_or_any_other() {
    let toy = Toy::new("");
    toy.configure("", "[[project.suite]]\nname = 'tap'\nformat = 'report'");
    let head = toy.commit("Test");
    let (server, ci) = (Service::start(&toy, "server", &[]), toy.token(&["--scope", "ci"]));
    eventually("the first fetch", || (server.api("/commits/main")["suites"][0]["suite"] == "tap").then_some(()));
    toy.write("r.tap", "1..2\nok - add r1\nnot ok - sub r1\n");
    let import = ["import", "--server", &server.url, "--token", &ci];
    for said in [format!("Stored 2 cases for {}.\n", &head[..7]), "The server already has this file".into()] {
        let ran = toy.command(&[&import[..], &["../r.tap"]].concat()).current_dir(toy.path("repo")).output().unwrap();
        assert!(ran.status.success() && ran.stdout.starts_with(said.as_bytes()), "{ran:?}");
    }
    let unpushed = "1".repeat(40);
    let run = |more: &[&str]| toy.run(&[&import[..], &["r.tap"], more].concat());
    let reply = run(&["--commit", &unpushed, "--suite", "tap", "--shard", "2/2", "--json"]).json();
    assert_eq!(reply, json!({"state": "waiting", "run": null, "cases": 2, "incomplete": null}));
    run(&["--commit", &unpushed, "--suite", "other"]).refused("other");
    run(&[]).refused("is no revision of this folder");
}
