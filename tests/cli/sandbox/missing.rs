//! A worker on a machine that can't make a sandbox.

use std::process::Stdio;

use super::{BUILD, api, project, reason};
use crate::harness::{SUITE, Service, Toy, eventually};

#[test]
fn a_worker_with_no_sandbox_stops_and_says_why_unless_its_projects_need_none() {
    let toy = Toy::new("");
    let (broken, escaped) = (toy.path("broken").display().to_string(), toy.path("escaped").display().to_string());
    let boxed = project("boxed", &format!("touch {escaped}; {BUILD}"), "poll = '1s'", SUITE);
    toy.write("opwatch.toml", &(boxed + &project("open", BUILD, "sandbox = 'none'", SUITE)));
    let refuse = "echo 'bwrap: No permissions to create new namespace' >&2; exit 1";
    toy.write_program(
        "bin/bwrap",
        &format!("if [ -e {broken} ]; then {refuse}; fi; PATH=${{PATH#*:}}; exec bwrap \"$@\""),
    );
    toy.set_env("PATH", &format!("{}:{}", toy.path("bin").display(), std::env::var("PATH").unwrap()));
    let server = Service::start(&toy, "server", &[]);
    let [any, open] = [&[][..], &["--project", "open"]].map(|more| toy.token(&[&["--scope", "worker"], more].concat()));
    let worker = |token| ["worker", "--server", &server.url, "--token", token];
    let assert_explained = |said: &str| {
        let parts = ["project boxed, which needs a sandbox", "No permissions to create", "allow user namespaces"];
        assert!(parts.iter().all(|part| said.contains(part)), "{said}");
        let job = api(&server, "boxed", "/queue")["jobs"]["items"][0].take();
        assert!(job["attempts"] == 0 && job["worker"].is_null() && !toy.path("escaped").exists(), "{job}");
    };

    toy.write("broken", "");
    eventually("a job waits", || api(&server, "boxed", "/queue")["jobs"]["items"].get(0).map(drop));
    let ran = toy.run(&worker(&any));
    ran.refused("bubblewrap can't make a sandbox here");
    assert_explained(&ran.stderr);
    let unconfined = Service::spawn(&toy, &worker(&open));
    assert_eq!(reason(&server, "open"), "");
    drop(unconfined);

    // It may also lose the ability while it runs.
    std::fs::remove_file(toy.path("broken")).unwrap();
    let running = toy.command(&worker(&any)).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(reason(&server, "boxed"), "");
    toy.write("broken", "");
    toy.idle(1);
    let ended = running.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(2));
    assert_explained(&String::from_utf8_lossy(&ended.stderr));
}
