//! Webhooks in, and statuses, comments and announcements out.

mod announce;
mod app;
mod catching_up;
mod fake_github;
mod fake_gitlab;
mod fakes;
mod gitea;
mod github;
mod gitlab;
mod openapi;
mod signing_in;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use self::fakes::{BatchFailure, FakeForge};
use crate::harness::{Ci, SUITE, Service, Toy, eventually, text};

const TOKEN: &str = "t0ken-of-the-forge";

/// A toy whose statuses go to the fake. `settings` are added to its table `forge`, and `keys` to the project.
fn toy_on(forge: &FakeForge, kind: &str, settings: &str, keys: &str) -> Toy {
    let toy = Toy::new("");
    let table = format!("token_env = 'TOY_TOKEN', api_url = '{}', repository = 'team/toy', pace = '0s'", forge.url);
    toy.configure(&format!("forge = {{ {table}{settings} }}\n{keys}"), SUITE);
    toy.edit_config("forge = 'github'", &format!("forge = '{kind}'"));
    toy.edit_config("[[project]]", "public_url = 'http://opwatch.invalid'\n[[project]]");
    toy.set_env("TOY_TOKEN", TOKEN);
    toy.set_env("NO_PROXY", "127.0.0.1");
    toy
}

impl Toy {
    fn edit_config(&self, from: &str, to: &str) {
        let config = std::fs::read_to_string(self.path("opwatch.toml")).unwrap();
        assert!(config.contains(from), "{config}");
        self.write("opwatch.toml", &config.replacen(from, to, 1));
    }

    /// Commits a new answer for an opcode on top of `from`, and leaves the commit only at the ref `to`.
    fn propose(&self, from: &str, to: &str, opcode: &str, answer: &str) -> String {
        self.git(&["checkout", "--quiet", "--detach", from]);
        let head = self.set(opcode, answer);
        self.git(&["update-ref", to, &head]);
        self.git(&["checkout", "--quiet", "main"]);
        head
    }

    fn token(&self, more: &[&str]) -> String {
        self.run(&[&["token", "create", "--data", "data", "--name", "sam"], more].concat()).stdout.trim().to_owned()
    }
}

/// GitHub's `pull_request` event, sent so many seconds into the story.
fn pull_event(action: &str, number: u32, head: &str, second: u32) -> Value {
    json!({
        "action": action,
        "number": number,
        "repository": { "full_name": "Team/Toy" },
        "pull_request": {
            "title": "<b>Tidy</b>\0",
            "state": if action == "closed" { "closed" } else { "open" },
            "user": { "login": "kim" },
            "updated_at": format!("2026-01-01T00:00:{second:02}Z"),
            "head": { "ref": "tidy", "sha": head, "repo": { "id": 1 } },
            "base": { "ref": "main", "repo": { "id": 1 } },
        },
    })
}

/// A pull request as GitHub's API gives it, last changed on that day.
fn listed_pull(number: usize, head: &str, state: &str, day: &str) -> Value {
    let mut pull = pull_event("opened", 1, head, 0)["pull_request"].take();
    (pull["number"], pull["state"], pull["updated_at"]) =
        (json!(number), json!(state), json!(format!("{day}T00:00:00Z")));
    pull["html_url"] = json!(format!("https://forge.invalid/pull/{number}"));
    pull
}

/// An open merge request as GitLab's API gives it, from the project with that id.
fn listed_merge(number: usize, head: &str, project: u32, day: &str) -> Value {
    json!({
        "iid": number,
        "title": "Tidy",
        "state": "opened",
        "author": { "id": 5, "username": "kim" },
        "source_branch": "tidy",
        "target_branch": "main",
        "source_project_id": project,
        "target_project_id": 1,
        "sha": head,
        "updated_at": format!("{day}T00:00:00.000Z"),
        "web_url": format!("https://forge.invalid/merge_requests/{number}"),
    })
}

/// Opens a request with the repair of the first regression, though the forge's first reply is lost. Returns its address.
fn open_repair(forge: &FakeForge, ci: &Ci, base: &str, path: &'static str) -> String {
    eventually("the repair is proven", || (ci.server.api("/regressions/1")["repair"]["base"] == base).then_some(()));
    ci.server.sends_all();
    forge.records().troubles = vec![BatchFailure { on: path, status: 504, done: true, ..Default::default() }];
    let [lost, opened] = [(); 2].map(|()| ci.post("/regressions/1/repair", json!({ "base": base })));
    assert_eq!((lost.0, opened.0), (422, 200), "{lost:?} {opened:?}");
    text(&opened.1["url"]).to_owned()
}

impl Service {
    /// Sends a webhook as GitHub does, and returns its status.
    fn github(&self, event: &str, body: &Value) -> u16 {
        let signed = Hmac::<sha2::Sha256>::new_from_slice(b"secret").unwrap().chain_update(body.to_string()).finalize();
        let request = self.post("/hooks/toy").header("x-github-event", event).body(body.to_string());
        let signature = format!("sha256={}", hex::encode(signed.into_bytes()));
        request.header("x-hub-signature-256", signature).send().unwrap().status().as_u16()
    }

    /// Waits for the request with this head to reach a state, and returns it.
    #[track_caller]
    fn pull_request(&self, head: &str, state: &str) -> Value {
        eventually(&format!("the request at {head} is {state}"), || {
            let requests = self.api("/requests");
            requests["items"].as_array()?.iter().find(|row| row["head"] == head && row["state"] == state).cloned()
        })
    }

    #[track_caller]
    fn sends_all(&self) {
        eventually("the outbox empties", || (self.api("/deliveries?state=waiting")["total"] == 0).then_some(()));
    }
}
