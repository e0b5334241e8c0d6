//! Merge requests, against a fake GitLab.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::fakes::{BatchFailure, FakeForge};
use super::toy_on;
use crate::harness::Service;

const KEY: [u8; 32] = [7; 32];
const HEAD_REF: &str = "refs/merge-requests/3/head";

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
        "source_branch": "main",
        "target_branch": "main",
        "source_project_id": 2,
        "target_project_id": 1,
        "last_commit": { "id": head },
        "updated_at": format!("2026-01-01 00:00:{second:02} UTC"),
    });
    json!({ "project": { "path_with_namespace": "team/toy" }, "object_attributes": merge })
}

#[test]
fn a_merge_request_goes_red_and_then_green_through_gitlabs_errors() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "gitlab", "", "poll = '1h'");
    toy.set_env("TOY_SECRET", &format!("whsec_{}", STANDARD.encode(KEY)));
    let server = Service::start(&toy, "server", &[]);
    let trouble = |on, status| BatchFailure { on, status, ..Default::default() };
    let limited = BatchFailure { headers: vec![("retry-after", "2".into())], ..trouble("statuses", 429) };
    forge.records().troubles = vec![limited, trouble("statuses", 409)];
    let broken = toy.propose("main", HEAD_REF, "mul", "13");
    assert_eq!(signed(&server, "Merge Request Hook", &merge_event("open", &broken, 1), 400), 401);
    assert_eq!(server.push("secret"), 401);
    assert_eq!(signed(&server, "Merge Request Hook", &merge_event("open", &broken, 1), 0), 202);
    assert_eq!(forge.shows(&broken, "opwatch", "pending")["ref"], HEAD_REF);

    // Approval makes it pending a second time, which GitLab refuses.
    let (token, approve) = (toy.token(&["--scope", "admin"]), "/api/v1/projects/toy/requests/3/approve");
    let approve =
        |head| server.post(approve).bearer_auth(&token).json(&json!({ "head": head })).send().unwrap().status();
    assert_eq!(approve(&broken), 204);
    crate::harness::eventually("the repeat", || forge.records().calls.get(3).map(drop));
    server.sends_all();
    assert_eq!(forge.records().calls.iter().map(|call| call.status).collect::<Vec<_>>(), [429, 409, 201, 400]);
    let times: Vec<_> = forge.records().calls.iter().map(|call| call.at).collect();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
    assert_eq!(server.api("/deliveries")["items"][0]["state"], "sent");

    forge.records().troubles = vec![trouble("statuses", 404), trouble("notes", 401)];
    let _worker = Service::spawn(&toy, &["worker", "--server", &server.url, "--token", &token]);
    forge.shows(&broken, "opwatch", "failed");
    forge.says("merge_requests/3/notes", "`mul`");
    let fixed = toy.propose(&broken, HEAD_REF, "mul", "03");
    signed(&server, "Merge Request Hook", &merge_event("update", &fixed, 2), 0);
    assert!(!forge.says("merge_requests/3/notes", "approval").contains("mul"));
    assert_eq!(approve(&fixed), 204);
    forge.shows(&fixed, "opwatch", "success");
    forge.says("merge_requests/3/notes", &format!("Commit `{}`", &fixed[..7]));

    let culprit = toy.set("add", "11");
    assert_eq!(signed(&server, "Push Hook", &json!({}), 0), 202);
    assert_eq!(forge.shows(&culprit, "opwatch/branch", "failed")["ref"], "main");
    forge.says(&format!("repository/commits/{culprit}/comments"), "`add`");
}
