//! What stays true while a project is pushed to, rewritten and triaged.

use serde_json::{Value, json};

use crate::harness::{Service, Toy, pair, text};

const POLL: &str = "poll = '1s'";

fn triage(toy: &Toy, up: &Service, id: &Value, change: Value) {
    let request = up.post(&format!("/api/v1/projects/toy/regressions/{id}/triage"));
    assert_eq!(request.bearer_auth(toy.token(&["--scope", "triage"])).json(&change).send().unwrap().status(), 200);
}

/// One field of each item of a list. `between` runs after the first page.
fn walk(up: &Service, path: &str, field: &str, between: impl FnOnce(&Value)) -> Vec<Value> {
    let mut pages = vec![up.api(path)];
    between(&pages[0]);
    while let Some(next) = pages[pages.len() - 1]["next"].as_str() {
        pages.push(up.api(&format!("{path}&cursor={next}")));
    }
    pages.iter().flat_map(|page| page["items"].as_array().unwrap()).map(|item| item[field].clone()).collect()
}

#[test]
fn paging_gives_each_item_once_across_a_push_a_fix_and_a_triage() {
    let toy = Toy::new(POLL);
    let culprits = ["add", "mul", "sub"].map(|opcode| pair(opcode, &toy.set(opcode, "ff")));
    let mut up = Service::start(&toy, "up", &[]);
    up.await_culprits(&culprits);

    let whole = |path, field| walk(&up, path, field, |_| {});
    let (ids, opcodes, commits) = (whole("/regressions", "id"), whole("/opcodes", "opcode"), whole("/commits", "sha"));
    let intend = |page: &Value| triage(&toy, &up, &page["items"][0]["id"], json!({ "triage": "intended" }));
    assert_eq!(walk(&up, "/regressions?limit=1", "id", intend), ids);
    assert_eq!(walk(&up, "/commits?limit=2", "sha", |_| up.settle(&toy.idle(2)[1])), commits);
    assert_eq!(walk(&up, "/opcodes?limit=2", "opcode", |_| up.settle(&toy.set("add", "01"))), opcodes);

    let next = format!("/api/v1/projects/toy/commits?limit=2&cursor={}", text(&up.api("/commits?limit=2")["next"]));
    up.settle(&toy.commit("Tidy"));
    up.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(Service::start(&toy, "up", &[]).get(&next).0, 410);
}
