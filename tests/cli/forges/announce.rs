//! Announcing culprits, and badges.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::fakes::{BatchFailure, FakeForge, FakeMail, SLACK_PATH};
use super::{pull_event, toy_on};
use crate::harness::{Service, pair};

#[test]
fn a_new_culprit_is_announced_once_everywhere_and_old_history_nowhere() {
    let (forge, mail) = (FakeForge::start(), FakeMail::start());
    let mailing = "from = 'bot@opwatch.invalid', to = ['team@opwatch.invalid', 'gone@opwatch.invalid'], author = true";
    let keys = format!("poll = '1h'\nannounce = {{ slack_env = 'TOY_SLACK', smtp_env = 'TOY_SMTP', {mailing} }}");
    let toy = toy_on(&forge, "github", "", &keys);
    toy.set_env("TOY_SLACK", &format!("{}{SLACK_PATH}", forge.url));
    toy.set_env("TOY_SMTP", &mail.url);
    let old = toy.set("xor", "16");
    let mut up = Service::start(&toy, "up", &[]);
    up.await_culprits(&[pair("xor", &old)]);
    forge.shows(&old, "opwatch/branch", "failure");
    assert_eq!(up.api("/deliveries")["total"], 1);
    let badge = |up: &Service| serde_json::from_str::<Value>(&up.get("/projects/toy/badge.json").1).unwrap();
    assert_eq!(badge(&up), json!({ "schemaVersion": 1, "label": "toy", "message": "1 regression", "color": "c62828" }));
    assert!(up.get("/projects/toy/badge.svg?at=main").1.contains(">1 regression</text>"));
    assert_eq!(up.get("/projects/toy/badge.svg?at=other").0, 404);

    let limited = vec![("retry-after", "1".into())];
    forge.records().troubles =
        vec![BatchFailure { on: SLACK_PATH, status: 429, headers: limited, ..Default::default() }];
    toy.write("repo/ops/mul", "mul 13\n");
    let culprit = toy.commit("Tell <!channel> & @here `now`");
    let head = toy.idle(2).pop().unwrap();
    up.push("secret");
    forge.says(&format!("commits/{culprit}/comments"), "`mul`");
    up.settle(&head);
    up.sends_all();
    let chat = forge.records().chat.clone();
    assert!(chat.len() == 1 && chat[0].contains("`Tell &lt;!channel&gt; &amp; @\u{200b}here 'now'`"), "{chat:?}");
    assert!(chat[0].contains("broke `mul`") && chat[0].contains("<http://opwatch.invalid/projects/toy/regressions/2|"));
    let mut messages = mail.messages.lock().unwrap().clone();
    messages.sort();
    assert_eq!(messages.iter().map(|(to, _)| to).collect::<Vec<_>>(), ["team@opwatch.invalid", "test@opwatch.invalid"]);
    assert!(messages[0].1.contains(&format!("Subject: [toy] {} broke mul", &culprit[..7])), "{}", messages[0].1);
    assert_eq!(up.api("/deliveries?state=failed")["total"], 1);

    // After a restart, a request with a bad commit in its middle is merged, and mends the rest.
    up.signal(Signal::SIGTERM);
    let up = Service::start(&toy, "up", &[]);
    let inner = toy.propose("main", "refs/pull/5/head", "add", "11");
    let tip = toy.propose(&inner, "refs/pull/5/head", "xor", "06");
    toy.set("mul", "03");
    toy.git(&["merge", "--quiet", "--no-ff", "--no-edit", &tip]);
    let (merge, mut event) = (toy.git(&["rev-parse", "main"]), pull_event("closed", 5, &tip, 1));
    event["pull_request"]["merged"] = json!(true);
    event["pull_request"]["merge_commit_sha"] = json!(merge);
    up.github("pull_request", &event);
    up.push("secret");
    forge.says("issues/5/comments", &inner);
    let fix = toy.set("add", "01");
    up.push("secret");
    forge.shows(&fix, "opwatch/branch", "success");
    up.sends_all();
    assert_eq!(badge(&up)["message"], "no regressions");
    let records = forge.records();
    assert_eq!(records.comments.len(), 2);
    assert_eq!(records.chat.iter().filter(|said| said.contains(&culprit[..7])).count(), 1);
}
