//! Merge requests, against a fake GitLab.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::fakes::{BatchFailure, FakeForge};
use super::{listed_merge, open_repair, toy_on};
use crate::harness::{Ci, Service, eventually, text};

const KEY: [u8; 32] = [7; 32];
const HEAD_REF: &str = "refs/merge-requests/3/head";
const MERGE_REF: &str = "refs/merge-requests/3/merge";

/// Sends a webhook that was signed so many seconds ago, and returns its status.
fn signed(up: &Service, event: &str, body: &Value, age: u64) -> u16 {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - age;
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&KEY).unwrap().chain_update(format!("id.{time}.{body}")).finalize();
    let request = up.post("/hooks/toy").header("x-gitlab-event", event).header("webhook-id", "id");
    let request = request.header("webhook-signature", format!("v1,{}", STANDARD.encode(mac.into_bytes())));
    request.header("webhook-timestamp", time).body(body.to_string()).send().unwrap().status().as_u16()
}

fn merge_event(action: &str, head: &str, second: u32) -> Value {
    let merge = json!({
        "iid": 3,
        "action": action,
        "source_branch": "tidy",
        "target_branch": "main",
        "source_project_id": 2,
        "target_project_id": 1,
        "last_commit": { "id": head },
        "updated_at": format!("2026-01-01 00:00:{second:02} UTC"),
    });
    json!({ "project": { "path_with_namespace": "team/toy" }, "object_attributes": merge })
}

/// Waits for the status in a pipeline to reach a state.
#[track_caller]
fn holds(forge: &FakeForge, pipeline: usize, state: &str) {
    eventually(&format!("pipeline {pipeline} holds a job that is {state}"), || {
        (forge.records().pipelines.get(pipeline - 1)?.jobs.last()?["state"] == state).then_some(())
    });
}

#[test]
fn a_forks_request_goes_red_and_then_green_in_its_head_pipeline_through_gitlabs_errors() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "gitlab", "", "poll = '1h'");
    toy.set_env("TOY_SECRET", &format!("whsec_{}", STANDARD.encode(KEY)));
    let server = Service::start(&toy, "server", &[]);
    let broken = toy.propose("main", HEAD_REF, "mul", "13");
    forge.records().requests = vec![listed_merge(3, &broken, 2, "2026-01-01")];
    forge.records().start_pipeline(2, &broken, "tidy", None);
    assert_eq!(signed(&server, "Merge Request Hook", &merge_event("open", &broken, 1), 400), 401);
    assert_eq!(server.push("secret"), 401);
    assert_eq!(signed(&server, "Merge Request Hook", &merge_event("open", &broken, 1), 0), 202);
    let failed = eventually("the fork refuses", || server.api("/deliveries?state=failed")["items"].get(0).cloned());
    assert!(text(&failed["error"]).contains("Run a pipeline for it in this project"), "{failed}");

    // A maintainer does so, on the result of the merge.
    let run_pipeline = |merge: &str, head: &str| {
        let id = forge.records().start_pipeline(1, &merge.repeat(40), MERGE_REF, Some(head));
        let event = json!({ "object_attributes": { "sha": merge.repeat(40) }, "merge_request": { "iid": 3 } });
        assert_eq!(signed(&server, "Pipeline Hook", &event, 0), 202);
        id
    };
    let trouble = |on, status| BatchFailure { on, status, ..Default::default() };
    let limited = BatchFailure { headers: vec![("retry-after", "2".into())], ..trouble("POST", 429) };
    forge.records().troubles = vec![limited, trouble("POST", 409)];
    let first = run_pipeline("a", &broken);
    holds(&forge, first, "pending");
    {
        let calls = &forge.records().calls;
        let limited = calls.iter().position(|call| call.status == 429).unwrap();
        assert!(calls[limited + 1].at - calls[limited].at >= Duration::from_secs(2));
    }
    let (token, approve) = (toy.token(&["--scope", "admin"]), "/api/v1/projects/toy/requests/3/approve");
    let approve =
        |head| server.post(approve).bearer_auth(&token).json(&json!({ "head": head })).send().unwrap().status();
    assert_eq!(approve(&broken), 204);
    holds(&forge, first, "running");

    // Another pipeline takes the first one's place, and both get the verdict.
    let second = run_pipeline("b", &broken);
    holds(&forge, second, "running");
    forge.records().troubles = vec![trouble("statuses", 404), trouble("notes", 401)];
    let _worker = Service::spawn(&toy, &["worker", "--server", &server.url, "--token", &token]);
    holds(&forge, second, "failed");
    holds(&forge, first, "failed");
    forge.says("merge_requests/3/notes", "`mul`");
    // A pipeline's own event, which the status causes, adds no job.
    signed(&server, "Pipeline Hook", &json!({ "object_attributes": { "sha": broken } }), 0);
    server.sends_all();

    // Until the new head has a pipeline, the head pipeline is the old head's, which must not turn green.
    let fixed = toy.propose(&broken, HEAD_REF, "mul", "03");
    forge.records().requests[0]["sha"] = json!(fixed);
    signed(&server, "Merge Request Hook", &merge_event("update", &fixed, 2), 0);
    assert!(!forge.says("merge_requests/3/notes", "approval").contains("mul"));
    assert_eq!(approve(&fixed), 204);
    forge.says("merge_requests/3/notes", &format!("Commit `{}`", &fixed[..7]));
    server.sends_all();
    holds(&forge, run_pipeline("c", &fixed), "success");
    assert_eq!(forge.states(&"b".repeat(40), "opwatch"), ["running", "failed"]);
    assert!(forge.records().calls.iter().all(|call| call.status != 400));

    let culprit = toy.set("add", "11");
    assert_eq!(signed(&server, "Push Hook", &json!({}), 0), 202);
    assert_eq!(forge.shows(&culprit, "opwatch/branch", "failed")["ref"], "main");
    forge.says(&format!("repository/commits/{culprit}/comments"), "`add`");
}

#[test]
fn with_every_webhook_lost_and_the_project_moved_a_status_follows_the_head_pipeline_and_a_repair_is_opened() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "gitlab", ", catch_up = '300ms'", "poll = '1s'\nexplain = true");
    let head = toy.propose("main", HEAD_REF, "mul", "13");
    forge.records().requests = vec![listed_merge(3, &head, 1, "2999-01-01")];
    let up = Service::start(&toy, "up", &[]);
    // With no pipeline, the status starts one on the source branch.
    assert_eq!(forge.shows(&head, "opwatch", "failed")["ref"], "tidy");
    assert_eq!(up.pull_request(&head, "fail")["author"], "kim");
    forge.records().renamed = Some("guild/sub/game");
    let detached = forge.records().start_pipeline(1, &head, HEAD_REF, None);
    holds(&forge, detached, "failed");

    up.settle(&toy.git(&["rev-parse", "main"]));
    toy.write("repo/notes", "Harmless\n");
    let culprit = toy.set("add", "11");
    forge.shows(&culprit, "opwatch/branch", "failed");
    let url = open_repair(&forge, &Ci::new(&toy, &up), &culprit, "merge_requests");
    let request = forge.records().requests[1].clone();
    assert_eq!([&request["web_url"], &request["title"], &request["target_branch"]], [&url, "Repair add", "main"]);
    assert_eq!(toy.git(&["diff", "--name-only", "good", text(&request["source_branch"])]), "notes");
}
