//! `opwatch gate` and `opwatch import`, as a CI job runs them against a server.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Service, Toy, text};

fn token(toy: &Toy, scope: &str) -> String {
    toy.run(&["token", "create", "--data", "data", "--scope", scope]).stdout.trim().to_owned()
}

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
    let (url, ci) = (server.url.clone(), token(&toy, "ci"));
    let gate = ["gate", "--server", &url, "--token", &ci];
    let run = |more: &[&str]| toy.run(&[&gate, more].concat());
    run(&["refs/pull/7/merge", "--timeout", "1", "--junit", "v.xml"]).refused("No verdict");
    assert!(std::fs::read_to_string(toy.path("v.xml")).unwrap().contains("<error"));
    run(&["refs/pull/8/merge"]).refused("refs/pull/8/merge");
    toy.run(&["gate", "main", "--server", &url, "--token", &token(&toy, "read")]).refused("scope");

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
