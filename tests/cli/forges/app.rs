//! Working as a GitHub App, against a fake GitHub that also serves the repository.

use std::process::Command;

use jsonwebtoken::DecodingKey;
use serde_json::{Value, json};

use super::fake_github::{APP_ID, FakeApp};
use super::fakes::{BatchFailure, FakeForge};
use super::{pull_event, toy_on};
use crate::harness::{Ci, Service, Toy, eventually, text};

/// Gives the toy an app in place of its token, which is all that the repository lets in.
fn toy_with_app(forge: &FakeForge) -> Toy {
    let toy = toy_on(forge, "github", "", "poll = '1h'\nexplain = true\nprivate = false\ncredentials = { app = true }");
    toy.edit_config("token_env = 'TOY_TOKEN'", &format!("app = {{ id = '{APP_ID}', key_env = 'TOY_KEY' }}"));
    toy.edit_config("'repo'", &format!("'{}/team/toy.git'", forge.url));
    toy.edit_config("'echo building;", "'! env | grep -e TOY_KEY -e ghs_ &&");
    let openssl = |arguments: &str| {
        let output = Command::new("openssl").args(arguments.split(' ')).current_dir(toy.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    openssl("genrsa -traditional -out env/TOY_KEY 2048");
    let public_key = DecodingKey::from_rsa_pem(openssl("rsa -in env/TOY_KEY -pubout").as_bytes()).unwrap();
    let mut records = forge.records();
    records.app =
        Some(FakeApp { public_key, permissions: None, tokens: Vec::new(), expires_at: "2999-01-01T00:00:00Z" });
    records.git = Some(toy.path("repo/.git"));
    toy
}

fn grant(forge: &FakeForge, permissions: Value) {
    forge.records().app.as_mut().unwrap().permissions = Some(permissions);
}

/// Waits for the last check run of a commit to pass a test.
#[track_caller]
fn check_run(forge: &FakeForge, sha: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("the check run {name} of {sha}"), || {
        let records = forge.records();
        records
            .checks
            .iter()
            .rfind(|run| run["head_sha"] == sha && run["name"] == name)
            .filter(|run| holds(run))
            .cloned()
    })
}

#[test]
fn an_app_fetches_marks_the_guilty_lines_and_opens_a_repair() {
    let forge = FakeForge::start();
    let toy = toy_with_app(&forge);
    grant(&forge, json!({ "checks": "write", "pull_requests": "write", "contents": "write" }));
    // The reply to the first check run is lost.
    forge.records().troubles = vec![BatchFailure { on: "check-runs", status: 500, done: true, ..Default::default() }];
    let server = Service::start(&toy, "server", &[]);
    let broken = toy.propose("main", "refs/pull/7/head", "mul", "13");
    server.github("pull_request", &pull_event("opened", 7, &broken, 1));
    check_run(&forge, &broken, "opwatch", |run| run["status"] == "in_progress");
    server.sends_all();
    assert_eq!(forge.records().checks.len(), 1);

    // GitHub ends the token early. Its next ones are about to expire, so none is used twice.
    {
        let mut records = forge.records();
        let app = records.app.as_mut().unwrap();
        assert!(app.tokens.len() <= 2, "a token is kept while it lasts");
        app.tokens.clear();
        app.expires_at = "2020-01-01T00:00:00Z";
    }
    let ci = Ci::new(&toy, &server);
    let _worker = Service::spawn(&toy, &["worker", "--server", &server.url, "--token", &ci.token]);
    let run = check_run(&forge, &broken, "opwatch", |run| run["output"]["annotations"].is_array());
    let marked = &run["output"]["annotations"][0];
    assert_eq!((text(&marked["path"]), &marked["start_line"]), ("ops/mul", &json!(1)));
    assert_eq!([&run["conclusion"], &marked["message"]], ["failure", "This change breaks mul."]);
    assert!(text(&run["output"]["summary"]).contains("`mul`") && text(&run["details_url"]).contains("/gates/"));
    forge.says("issues/7/comments", "`mul`");
    assert!(
        forge.records().checks.iter().all(|run| run["status"] == "completed") && forge.records().statuses.is_empty()
    );
    assert!(forge.records().app.as_ref().unwrap().tokens.len() > 2);

    check_run(&forge, &toy.git(&["rev-parse", "main"]), "opwatch/branch", |run| run["conclusion"] == "success");
    toy.write("repo/notes", "Harmless\n");
    let culprit = toy.set("add", "11");
    server.push("secret");
    let url = super::open_repair(&forge, &ci, &culprit, "pulls");
    let request = forge.records().requests[0].clone();
    assert_eq!([&request["html_url"], &request["title"], &request["base"]["ref"]], [&url, "Repair add", "main"]);
    assert_eq!(toy.git(&["diff", "--name-only", "good", text(&request["head"]["ref"])]), "notes");
    assert!(!server.get("/projects/toy/deliveries").1.contains("ghs_"));
}

#[test]
fn an_app_that_cannot_work_says_what_to_put_right() {
    let forge = FakeForge::start();
    let toy = toy_with_app(&forge);
    let doctor = || toy.run(&["doctor", "server", "--data", "data"]).stdout;
    toy.run(&["server", "--data", "data", "--listen", "127.0.0.1:0"]).refused("is not installed on team/toy");
    grant(&forge, json!({ "checks": "read", "contents": "read" }));
    let said = doctor();
    assert!(said.contains("Grant it Checks (write), Pull requests (write), and") && said.contains("1 fault"), "{said}");

    let key = std::fs::read_to_string(toy.path("env/TOY_KEY")).unwrap();
    toy.set_env("TOY_KEY", &key.replace('\n', "\\n"));
    toy.edit_config(APP_ID, "another");
    assert!(doctor().contains("GitHub does not accept the key in TOY_KEY for the app another"));
    toy.set_env("TOY_KEY", &key[..200]);
    let said = doctor();
    assert!(said.contains("TOY_KEY must hold the text of the app's private key") && !said.contains(&key[40..80]));
}
