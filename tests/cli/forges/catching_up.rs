//! What webhooks failed to tell, repositories that move, and tokens that stop working.

use serde_json::json;

use super::fakes::{FakeForge, Grant};
use super::{TOKEN, listed_pull, pull_event, toy_on};
use crate::harness::{Service, eventually};

#[test]
fn lost_events_of_requests_and_of_the_merge_queue_are_made_up_for() {
    let forge = FakeForge::start();
    let toy = toy_on(&forge, "github", ", catch_up = '300ms'", "poll = '1h'");
    let [known, missed] =
        [7, 8].map(|number| toy.propose("main", &format!("refs/pull/{number}/head"), "mul", &format!("1{number}")));
    // Until the forge is back, opwatch knows only what a webhook says.
    forge.records().down = true;
    let server = Service::start(&toy, "server", &[]);
    server.github("pull_request", &pull_event("opened", 7, &known, 1));
    server.pull_request(&known, "pending");

    let queue = "refs/heads/gh-readonly-queue/main/pr-9-abc";
    let queued = toy.propose("main", queue, "add", "11");
    {
        let mut records = forge.records();
        // Request 7 was closed long ago, and nobody has touched 6 since. Others fill the first pages.
        records.requests = (10..130).map(|number| listed_pull(number, &known, "closed", "2999-01-02")).collect();
        records.requests.extend([
            listed_pull(5, "no id", "open", "2999-01-01"),
            listed_pull(8, &missed, "open", "2999-01-01"),
            listed_pull(7, &known, "closed", "2026-01-02"),
            listed_pull(6, &known, "open", "2020-01-01"),
        ]);
        records.queue.push((queue.into(), queued.clone()));
        records.down = false;
    }
    assert_eq!(server.pull_request(&missed, "pending")["author"], "kim");
    assert_eq!(server.pull_request(&queued, "pending")["target"], "main");
    assert!(server.pull_request(&known, "no-verdict")["closed_at"].is_string());
    assert_eq!(server.api("/requests")["total"], 3);

    // It is merged, and 7 is opened again at an earlier time than that of the last list.
    let mut merged = listed_pull(8, &missed, "closed", "2999-01-01");
    (merged["merged_at"], merged["merge_commit_sha"]) = (merged["updated_at"].clone(), json!(missed));
    forge.records().requests = vec![merged, listed_pull(7, &known, "open", "2998-01-01")];
    assert_eq!(server.pull_request(&missed, "no-verdict")["merged"], true);
    server.pull_request(&known, "pending");
}

#[test]
fn a_renamed_repository_is_followed_and_the_token_goes_to_no_other_host() {
    let (forge, other) = (FakeForge::start(), FakeForge::start());
    let toy = toy_on(&forge, "github", "", "poll = '1h'");
    let server = Service::start(&toy, "server", &[]);
    let open = |number, name: &str, id: u32| {
        let head = toy.propose("main", &format!("refs/pull/{number}/head"), "mul", &format!("1{number}"));
        let mut event = pull_event("opened", number, &head, 1);
        event["repository"] = json!({ "full_name": name, "id": id });
        (server.github("pull_request", &event), head)
    };
    forge.shows(&open(1, "team/toy", 1).1, "opwatch", "pending");
    forge.records().renamed = Some("guild/game");
    let (status, head) = open(2, "guild/game", 1);
    assert_eq!((status, open(3, "guild/other", 2).0), (202, 200));
    forge.shows(&head, "opwatch", "pending");
    assert!(forge.records().calls.last().unwrap().line.starts_with("POST /repos/guild/game/"));

    forge.records().elsewhere = Some(other.url.clone());
    open(4, "guild/game", 1);
    eventually("the redirect is refused", || {
        server.get("/projects/toy/deliveries").1.contains("301 Moved").then_some(())
    });
    let said = toy.run(&["doctor", "server", "--data", "data"]).stdout;
    assert!(said.contains("to an address outside its API"), "{said}");
    let records = other.records();
    assert_eq!((records.calls.len(), records.looks), (0, 0));
}

#[test]
fn a_token_that_lacks_a_right_or_expires_is_reported_with_the_remedy() {
    for (kind, needs) in [("github", "Commit statuses (write)"), ("gitlab", "the scope api")] {
        let forge = FakeForge::start();
        let toy = toy_on(&forge, kind, ", catch_up = '300ms'", "poll = '1h'");
        forge.records().grant = Grant::Read;
        let mut command = toy.command(&["server", "--data", "data", "--listen", "127.0.0.1:0"]);
        let server = Service::launch(command.stderr(std::fs::File::create(toy.path("log")).unwrap())).announced();
        let page = || server.get("/projects/toy").1;
        let failing = || server.metric("opwatch_forge_access_failing{project=\"toy\"}");
        for (grant, words) in [(Grant::Read, "TOY_TOKEN may not set commit statuses"), (Grant::Expired, "has expired")]
        {
            forge.records().grant = grant;
            let log =
                eventually(words, || std::fs::read_to_string(toy.path("log")).ok().filter(|log| log.contains(words)));
            assert!(page().contains(words) && page().contains(needs) && log.contains(needs), "{log}");
            assert!(!(log + &page()).contains(TOKEN) && failing() == Some(1));
        }
        forge.records().grant = Grant::Write;
        eventually("it works again", || (failing() == Some(0)).then_some(()));
        assert!(!page().contains("TOY_TOKEN"));
    }
}
