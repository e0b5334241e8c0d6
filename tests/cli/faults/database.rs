//! A database that is down for a while.

use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use opwatch_model::protocol::PROTOCOL;
use serde_json::{Value, json};

use super::{server, worker};
use crate::harness::database::{psql, socket, url};
use crate::harness::{Service, Toy, eventually, text};

/// Longer than the silence after which a server gives leases more time.
const OUTAGE: Duration = Duration::from_secs(11);

/// Every route of the API, and a page and a worker's route of each kind, as a method and a path.
fn routes() -> Vec<(String, String)> {
    let document: Value = serde_json::from_str(include_str!("../../../docs/openapi.json")).unwrap();
    let parameter = regex::Regex::new(r"\{\w+\}").unwrap();
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = format!("/api/v1{}", parameter.replace_all(&path.replace("{project}", "toy"), "1"));
        for (method, operation) in methods.as_object().unwrap() {
            let needed = operation["parameters"].as_array().into_iter().flatten();
            let needed = needed.filter(|own| own["in"] == "query" && own["required"] == true);
            let query: Vec<String> = needed.map(|own| format!("{}=1", text(&own["name"]))).collect();
            routes.push((method.to_uppercase(), format!("{path}?{}", query.join("&"))));
        }
    }
    let pages = "regressions regressions/1 regressions.atom opcodes opcodes/add suspects coverage references commits \
                 commits/main variants gates/1 runs/1 queue search?q=a inquiries requests acceptances trends releases badge.svg badge.json";
    let pages = pages.split(' ').map(|page| format!("/projects/toy/{page}"));
    let others = ["/", "/projects/toy", "/healthz", "/readyz", "/worker/v1/git/toy/info/refs"].map(String::from);
    routes.extend(pages.chain(others).map(|path| ("GET".into(), path)));
    routes.extend(["lease", "jobs/1/renew", "jobs/1/tags"].map(|path| ("POST".into(), format!("/worker/v1/{path}"))));
    routes
}

fn assert_unavailable(server: &Service, token: &str) {
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    for (method, path) in routes() {
        let request = || client.request(method.parse().unwrap(), format!("{}{path}", server.url));
        let [known, stranger] = [request().bearer_auth(token), request()].map(|request| request.send().unwrap());
        let asks_to_wait =
            |reply: &reqwest::blocking::Response| reply.status() == 503 && reply.headers().contains_key("retry-after");
        assert!(asks_to_wait(&known), "{method} {path}: {known:?}");
        // A request with no token or no body may be refused before the database is needed.
        assert!(
            asks_to_wait(&stranger) || [401, 415].contains(&stranger.status().as_u16()),
            "{method} {path}: {stranger:?}"
        );
    }
}

#[test]
fn every_route_says_to_wait_and_a_worker_and_a_gate_do() {
    let toy = Toy::new("");
    toy.hold_builds("backfill = 0");
    // With the corpus in the checkout, the job next needs the server for its upload.
    let config = std::fs::read_to_string(toy.path("opwatch.toml")).unwrap();
    toy.write("opwatch.toml", &config.replace("dir = ", "tree = "));
    toy.write("repo/corpus/cases.tsv", &Toy::table());
    toy.commit("Add a corpus");
    toy.set("add", "11");
    // This server only keeps PostgreSQL running. The other reaches it through a link, which can be taken away.
    let _keeper = server(&toy, "data", &[]);
    let (direct, link) = (url(&socket(&toy), "opwatch", "other"), toy.path("link"));
    psql(&url(&socket(&toy), "opwatch", "postgres"), "CREATE DATABASE other");
    let connect = || std::os::unix::fs::symlink(socket(&toy), &link).unwrap();
    connect();
    let main = server(&toy, "other", &["--database-url", &url(&link, "opwatch", "other")]);
    let token = toy.token(&["--scope", "admin", "--database-url", &direct]);
    let working = worker(&toy, &main.url, &token, "worker");
    eventually("the build starts", || toy.path("building").exists().then_some(()));

    std::fs::remove_file(&link).unwrap();
    let others = "FROM pg_stat_activity WHERE datname = 'other' AND pid <> pg_backend_pid()";
    eventually("no connection is left", || {
        (psql(&direct, &format!("SELECT count(pg_terminate_backend(pid)) {others}")) == "0").then_some(())
    });
    let since = Instant::now();
    let mut gate = toy.command(&["gate", "main", "--server", &main.url, "--token", &token, "--patience", "0"]);
    let gate = gate.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    std::fs::remove_file(toy.path("hold")).unwrap();
    assert_unavailable(&main, &token);
    assert_eq!((main.get("/livez").0, main.metric("opwatch_database_up")), (200, Some(0)));
    std::thread::sleep(OUTAGE.saturating_sub(since.elapsed()));

    // The lease has run out, and another worker is the first to get through.
    psql(&direct, "UPDATE jobs SET leased_until = now() - interval '1 h' WHERE lease IS NOT NULL");
    working.send(Signal::SIGSTOP);
    connect();
    let hello = json!({ "protocol": PROTOCOL, "name": "early", "instance": "1", "slots": 1, "environment": "other" });
    let early = main.post("/worker/v1/lease").bearer_auth(&token).json(&hello).send();
    working.send(Signal::SIGCONT);
    assert_eq!(early.unwrap().text().unwrap(), "null");

    let verdict = gate.wait_with_output().unwrap();
    assert!(verdict.status.code() == Some(1) && verdict.stdout.ends_with(b"1 case broke: add\n"), "{verdict:?}");
    assert_eq!(main.metric("opwatch_leases_lost_total"), Some(0));
    assert!(!main.get("/metrics").1.contains("{lease}/release"), "a job had to be handed back");
}
