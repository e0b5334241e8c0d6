//! Requests and the outbox, against a fake GitHub.

use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::fakes::{BatchFailure, FakeForge};
use super::{TOKEN, pull_event, toy_on};
use crate::harness::{Service, eventually, text};

const THREAD: &str = "issues/7/comments";

#[test]
fn a_request_goes_red_and_then_green_whatever_the_order_of_its_webhooks() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", "", "poll = '1h'\nbranches = ['*']");
    let up = Service::start(&toy, "up", &[]);
    let broken = toy.propose("main", "refs/pull/7/head", "mul", "13");
    assert_eq!(up.github("pull_request", &pull_event("opened", 7, &broken, 1)), 202);
    let status = forge.shows(&broken, "opwatch", "failure");
    assert!(text(&status["description"]).contains("mul"), "{status}");
    assert_eq!(up.get(text(&status["target_url"]).strip_prefix("http://opwatch.invalid").unwrap()).0, 200);
    forge.says(THREAD, "`mul`");
    assert!(up.get("/projects/toy/requests").1.contains("#7 &#60;b&#62;Tidy"));

    // The webhook comes before the ref has moved, and the first one comes again after it.
    let fixed = toy.propose(&broken, "refs/spare/fixed", "mul", "03");
    up.github("pull_request", &pull_event("synchronize", 7, &fixed, 2));
    up.github("pull_request", &pull_event("opened", 7, &broken, 1));
    toy.git(&["update-ref", "refs/pull/7/head", &fixed]);
    forge.shows(&fixed, "opwatch", "success");
    up.sends_all();
    assert!(!forge.says(THREAD, &fixed[..7]).contains("mul"));
    assert_eq!(forge.states(&broken, "opwatch").last().unwrap(), "failure");

    let queue = "refs/heads/gh-readonly-queue/main/pr-8-abc";
    let queued = toy.propose("main", queue, "add", "11");
    let group = |action| json!({ "action": action, "merge_group": { "head_sha": queued, "head_ref": queue, "base_ref": "refs/heads/main" } });
    assert_eq!((up.push("secret"), up.github("merge_group", &group("checks_requested"))), (202, 202));
    forge.shows(&queued, "opwatch", "failure");

    for (event, body) in [
        ("merge_group", group("destroyed")),
        ("merge_group", group("checks_requested")),
        ("pull_request", pull_event("closed", 7, &fixed, 3)),
        ("pull_request", pull_event("synchronize", 7, &fixed, 3)),
    ] {
        assert_eq!(up.github(event, &body), 202);
    }
    assert_eq!((&up.api("/requests?state=open")["total"], &up.api("/requests")["total"]), (&json!(0), &json!(2)));
    assert_eq!(up.api("/regressions?state=all")["total"], 0);
    forge.shows(&toy.git(&["rev-parse", "main"]), "opwatch/branch", "success");

    let mut event = pull_event("opened", 9, &broken, 4);
    event["repository"]["full_name"] = json!("team/other");
    assert_eq!((up.github("pull_request", &event), up.github("star", &json!({}))), (200, 200));
    event["pull_request"]["base"]["ref"] = json!("main:refs/heads/x");
    assert_eq!((up.github("pull_request", &event), up.github("pull_request", &json!({ "number": 1 }))), (400, 400));
    assert_eq!(up.api("/requests")["total"], 2);
}

#[test]
fn a_forks_request_runs_only_at_an_approved_head_and_a_new_head_cancels_its_jobs() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", ", trusted = ['Lee']", "poll = '1s'");
    let server = Service::start(&toy, "server", &[]);
    let (triager, stranger) = (toy.token(&["--scope", "triage"]), toy.token(&["--scope", "triage", "--project", "x"]));
    let from_fork = |number, head: &str, author: &str| {
        let mut event = pull_event("opened", number, head, 1);
        event["pull_request"]["head"]["repo"]["id"] = json!(2);
        event["pull_request"]["user"]["login"] = json!(author);
        assert_eq!(server.github("pull_request", &event), 202);
    };
    let approve = |token: &str, head: &str| {
        let request = server.post("/api/v1/projects/toy/requests/7/approve").bearer_auth(token);
        request.json(&json!({ "head": head })).send().unwrap().status().as_u16()
    };
    let is_queued = |head: &str| server.api("/queue")["jobs"].to_string().contains(head);

    let first = toy.propose("main", "refs/pull/7/head", "mul", "13");
    from_fork(7, &first, "kim");
    assert_eq!(server.pull_request(&first, "needs-approval")["gate"], Value::Null);
    assert!(text(&forge.shows(&first, "opwatch", "pending")["description"]).contains("approval"));
    assert_eq!([approve("", &first), approve(&stranger, &first), approve(&triager, &first[..7])], [401, 403, 422]);
    assert!(!is_queued(&first));
    assert_eq!(approve(&triager, &first), 204);
    eventually("the approved head is queued", || is_queued(&first).then_some(()));
    assert_eq!(server.pull_request(&first, "pending")["approved_by"], "sam");

    // No webhook tells of this head. Polling finds it.
    let second = toy.propose(&first, "refs/pull/7/head", "sub", "12");
    assert_eq!(server.pull_request(&second, "needs-approval")["approved_by"], Value::Null);
    eventually("the old head's job goes", || (!is_queued(&first)).then_some(()));
    forge.shows(&first, "opwatch", "error");
    assert_eq!((approve(&triager, &first), is_queued(&second)), (422, false));

    let form = server.post("/projects/toy/requests/7/approve").bearer_auth(&triager).form(&[("head", &second)]);
    assert_eq!(form.send().unwrap().url().path(), "/projects/toy/requests");
    let trusted = toy.propose("main", "refs/pull/8/head", "xor", "16");
    from_fork(8, &trusted, "lee");
    eventually("both are queued", || (is_queued(&second) && is_queued(&trusted)).then_some(()));

    forge.shows(&trusted, "opwatch", "pending");
    server.github("pull_request", &pull_event("closed", 8, &trusted, 2));
    eventually("the closed request's job goes", || (!is_queued(&trusted)).then_some(()));
    forge.shows(&trusted, "opwatch", "error");
    assert!(forge.records().comments.is_empty());
}

#[test]
fn a_forge_that_is_down_or_limited_delays_reports_and_loses_none_through_kill_9() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", "", "poll = '1h'");
    let mut up = Service::start(&toy, "up", &[]);
    forge.shows(&toy.git(&["rev-parse", "main"]), "opwatch/branch", "success");
    up.sends_all();
    forge.records().down = true;
    let broken = toy.propose("main", "refs/pull/7/head", "mul", "13");
    up.github("pull_request", &pull_event("opened", 7, &broken, 1));
    up.pull_request(&broken, "fail");
    eventually("the page shows the fault", || {
        up.get("/projects/toy/deliveries").1.contains("502 Bad Gateway").then_some(())
    });
    eventually("the metrics show the wait", || {
        up.metric("opwatch_deliveries_oldest_waiting_seconds{project=\"toy\"}").filter(|&seconds| seconds > 0)
    });
    assert_eq!(up.metric("opwatch_deliveries_waiting{project=\"toy\"}"), Some(2));
    up.signal(Signal::SIGKILL);

    let trouble = |on, status, body| BatchFailure { on, status, body, ..Default::default() };
    forge.records().troubles = vec![
        BatchFailure { headers: vec![("retry-after", "2".into())], ..trouble("statuses", 403, "secondary rate limit") },
        BatchFailure { done: true, ..trouble("POST /repos/team/toy/issues", 500, "") },
    ];
    forge.records().down = false;
    let up = Service::start(&toy, "up", &[]);
    up.sends_all();
    forge.says(THREAD, "`mul`");
    assert_eq!(forge.states(&broken, "opwatch"), ["failure"]);
    let wait_after = |status| {
        let records = forge.records();
        let at = records.calls.iter().position(|call| call.status == status).unwrap();
        records.calls[at + 1].at - records.calls[at].at
    };
    assert!(wait_after(403) >= Duration::from_secs(2));

    // Someone deletes the comment, the hour's allowance runs out, and an edit is refused outright.
    let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 4;
    let spent = vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", reset.to_string())];
    forge.records().comments.clear();
    forge.records().troubles = vec![BatchFailure { headers: spent, ..trouble("", 429, "") }];
    let fixed = toy.propose(&broken, "refs/pull/7/head", "mul", "03");
    up.github("pull_request", &pull_event("synchronize", 7, &fixed, 2));
    forge.shows(&fixed, "opwatch", "success");
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() >= reset);
    up.sends_all();
    forge.says(THREAD, &fixed[..7]);

    forge.records().troubles = vec![trouble("statuses", 422, "No commit found, t0ken-of-the-forge")];
    let head = toy.idle(1).remove(0);
    up.push("secret");
    let failed = eventually("a refusal", || up.api("/deliveries?state=failed")["items"].get(0).cloned());
    assert!(text(&failed["error"]).contains("No commit found") && !failed.to_string().contains(TOKEN), "{failed}");
    let deliveries = |name: &str| up.metric(&format!("opwatch_deliveries_{name}{{project=\"toy\"}}"));
    assert_eq!(["waiting", "failed", "oldest_waiting_seconds"].map(deliveries), [0, 1, 0].map(Some));
    assert_eq!(up.metric("opwatch_delivery_attempts_total{channel=\"forge\",outcome=\"failed\"}"), Some(1));
    let retry = || up.post(&format!("/api/v1/projects/toy/deliveries/{}/retry", failed["id"]));
    assert_eq!(retry().send().unwrap().status(), 401);
    assert_eq!(retry().bearer_auth(toy.token(&["--scope", "triage"])).send().unwrap().status(), 204);
    forge.shows(&head, "opwatch/branch", "success");
}

#[test]
fn two_servers_send_each_thing_once_and_keep_the_pace_between_them() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", "", "poll = '1h'");
    toy.edit_config("'0s'", "'300ms'");
    let first = Service::start(&toy, "up", &[]);
    let lock = std::fs::read_to_string(toy.path("data/postgres/cluster/postmaster.pid")).unwrap();
    let database = format!("postgres://opwatch@localhost/postgres?host={}", lock.lines().nth(4).unwrap());
    let second_place = toy_on(&forge, "github", "", "");
    let config = toy.path("opwatch.toml");
    let second =
        Service::start(&second_place, "server", &["--config", config.to_str().unwrap(), "--database-url", &database]);

    let heads: Vec<String> =
        (1..4).map(|n| toy.propose("main", &format!("refs/pull/{n}/head"), "mul", &format!("1{n}"))).collect();
    for (number, head) in (1..).zip(&heads) {
        // The server that has the worker hears nothing of the last request.
        for server in [&second, &first].into_iter().take(if number < 3 { 2 } else { 1 }) {
            assert_eq!(server.github("pull_request", &pull_event("opened", number, head, 1)), 202);
        }
    }
    for (number, head) in (1..).zip(&heads) {
        forge.shows(head, "opwatch", "failure");
        forge.says(&format!("issues/{number}/comments"), "`mul`");
    }
    first.sends_all();
    for head in &heads {
        let states = forge.states(head, "opwatch");
        assert!(states == ["failure"] || states == ["pending", "failure"], "{states:?}");
    }
    let calls = &forge.records().calls;
    assert!(calls.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_millis(300)));
    assert_eq!(calls.iter().filter(|call| call.line.contains("comments")).count(), 3);
}

#[test]
fn with_no_token_requests_are_judged_and_nothing_is_sent() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", ", forks = 'all'", "poll = '1h'");
    toy.edit_config("'TOY_TOKEN'", "'TOY_UNSET'");
    toy.run(&["up", "--data", "data", "--listen", "127.0.0.1:0"])
        .refused("opwatch.toml:7: the environment variable TOY_UNSET");
    toy.edit_config("token_env = 'TOY_UNSET', ", "");
    let up = Service::start(&toy, "up", &[]);
    let broken = toy.propose("main", "refs/pull/7/head", "mul", "13");
    let mut event = pull_event("opened", 7, &broken, 1);
    event["pull_request"]["head"]["repo"] = Value::Null;
    up.github("pull_request", &event);
    assert_eq!(up.pull_request(&broken, "fail")["fork"], true);
    assert_eq!((&up.api("/deliveries")["total"], forge.records().calls.len()), (&json!(0), 0));
}

#[test]
fn retention_deletes_a_closed_request_with_its_gate_and_keeps_an_open_one() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", "", "poll = '1h'");
    let up = Service::start(&toy, "up", &[]);
    let [(closed, gone), (open, kept)] = [(7, "13"), (8, "23")].map(|(number, answer)| {
        let head = toy.propose("main", &format!("refs/pull/{number}/head"), "mul", answer);
        up.github("pull_request", &pull_event("opened", number, &head, 1));
        let gate = format!("/api/v1/projects/toy/gates/{}", up.pull_request(&head, "fail")["gate"]);
        assert_eq!(up.get(&gate).0, 200);
        (head, gate)
    });
    up.github("pull_request", &pull_event("closed", 7, &closed, 2));
    toy.edit_config("[[project]]", "retention.requests = '1ms'\n[[project]]");
    eventually("the closed request's gate goes", || {
        up.send(Signal::SIGHUP);
        (up.get(&gone).0 == 404).then_some(())
    });
    assert_eq!(up.get(&kept).0, 200);
    assert_eq!(up.api("/requests")["total"], 1);
    up.pull_request(&open, "fail");
}

#[test]
fn two_requests_with_one_head_show_the_worse_verdict() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", "", "poll = '1h'");
    let up = Service::start(&toy, "up", &[]);
    // The break is new to `main`, and known on `next`.
    let known = toy.propose("main", "refs/heads/next", "mul", "13");
    let head = toy.propose(&known, "refs/pull/7/head", "add", "01");
    toy.git(&["update-ref", "refs/pull/8/head", &head]);
    up.github("pull_request", &pull_event("opened", 7, &head, 1));
    forge.shows(&head, "opwatch", "failure");
    let mut event = pull_event("opened", 8, &head, 2);
    event["pull_request"]["base"]["ref"] = json!("next");
    up.github("pull_request", &event);
    up.pull_request(&head, "pass");
    up.sends_all();
    assert_eq!(forge.states(&head, "opwatch").last().unwrap(), "failure");
    up.github("pull_request", &pull_event("closed", 7, &head, 3));
    forge.shows(&head, "opwatch", "success");
}
