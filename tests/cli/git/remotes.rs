//! Polling a repository that is huge, bare or silent.

use std::io::Read;
use std::net::TcpListener;

use serde_json::Value;

use crate::harness::{SUITE, Service, Toy, eventually, git_in, text};

fn awaits_head(server: &Service, branch: &str, sha: &str) {
    eventually(&format!("{branch} is watched at {sha}"), || {
        let refs = server.api("/refs").to_string();
        (refs.contains(&format!("\"{branch}\"")) && refs.contains(sha)).then_some(())
    });
}

#[test]
fn polling_a_bare_repository_asks_for_no_request_but_the_one_that_is_wanted() {
    let toy = Toy::new("");
    let first = toy.git(&["rev-parse", "HEAD"]);
    git_in(&toy.path(""), &["clone", "--quiet", "--bare", "repo", "big.git"]);
    let git = |arguments: &[&str]| git_in(&toy.path("big.git"), &[&["--git-dir=."], arguments].concat());
    let requests: String = (1000..3000).map(|number| format!("{first} refs/pull/{number}/head\n")).collect();
    toy.write("big.git/packed-refs", &format!("{first} refs/heads/main\n{requests}"));
    toy.write("opwatch.toml", &format!("[[project]]\nname = 'toy'\nrepo = 'big.git'\npoll = '1s'\n{SUITE}"));
    toy.set_env("GIT_TRACE_PACKET", toy.path("trace").to_str().unwrap());
    let (server, token) = (Service::start(&toy, "server", &[]), toy.token(&["--scope", "ci"]));
    awaits_head(&server, "main", &first);

    toy.write("trace", "");
    let (second, proposed) = (toy.set("add", "11"), toy.set("sub", "12"));
    toy.git(&["push", "--quiet", "../big.git", "HEAD~:refs/heads/main", "HEAD:refs/pull/2000/head"]);
    awaits_head(&server, "main", &second);
    let gate = server.post("/api/v1/projects/toy/gates").bearer_auth(token);
    let gate: Value =
        gate.json(&serde_json::json!({ "commit": "refs/pull/2000/head" })).send().unwrap().json().unwrap();
    assert_eq!(gate["commit"], proposed);
    let trace = std::fs::read_to_string(toy.path("trace")).unwrap();
    let others = trace.lines().filter(|line| line.contains("refs/pull/") && !line.contains("/2000/"));
    assert!(trace.contains("refs/pull/2000/head") && others.count() == 0);

    git(&["branch", "next", &proposed]);
    git(&["symbolic-ref", "HEAD", "refs/heads/next"]);
    awaits_head(&server, "next", &proposed);
}

#[test]
fn a_silent_repository_is_given_up_on_and_holds_up_neither_the_start_nor_another_project() {
    let (toy, schemes) = (Toy::new(""), ["ssh", "http", "git"]);
    // The kernel accepts their connections, and nothing ever answers.
    let listeners = schemes.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let silent = schemes.iter().zip(&listeners).map(|(scheme, listener)| {
        let repo = format!("{scheme}://{}/toy.git", listener.local_addr().unwrap());
        format!("[[project]]\nname = '{scheme}'\nrepo = '{repo}'\nprivate = false\n{SUITE}")
    });
    toy.configure("poll = '1s'", &format!("{SUITE}{}", silent.collect::<String>()));
    toy.set_env("OPWATCH_GIT_TIMEOUT", "2");
    toy.set_env("NO_PROXY", "127.0.0.1");
    let server = Service::start(&toy, "server", &[]);
    awaits_head(&server, "main", &toy.set("add", "11"));
    for (scheme, listener) in schemes.iter().zip(&listeners) {
        let error = eventually("the fetch ends", || {
            let project: Value = serde_json::from_str(&server.get(&format!("/api/v1/projects/{scheme}")).1).unwrap();
            Some(text(&project["error"]).to_owned()).filter(|error| !error.is_empty())
        });
        // Git's own limit may be the first to end it.
        assert!(error.contains("sent nothing for 2 s") || *scheme == "http" && error.contains("too slow"), "{error}");
        let (mut connection, _) = listener.accept().unwrap();
        connection.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        assert!(connection.read_to_end(&mut Vec::new()).is_ok(), "{scheme} left a process connected");
    }
}
