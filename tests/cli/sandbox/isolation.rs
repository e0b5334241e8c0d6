//! Secrets, other projects' files, the network and leftover processes.

use nix::sys::signal::Signal;

use super::{BUILD, is_unlocked, project, run_at, suite_after};
use crate::doctor::assert_faults;
use crate::harness::{SUITE, Service, Toy, eventually, text};

/// What the probe reached in a project's build, and in its tool.
fn reached(server: &Service, project: &str) -> [String; 2] {
    let run = run_at(server, project, "main");
    ["build_log", "tool_log"].map(|log| {
        let (log, _) = text(&run[log]).split_once("probed").unwrap_or_else(|| panic!("no probe ran: {run}"));
        log.lines().filter_map(|line| line.strip_prefix("reached ")).collect::<Vec<_>>().join(" ")
    })
}

#[test]
fn builds_and_tools_reach_nothing_of_the_worker_and_leave_nothing_running() {
    let toy = Toy::new("");
    for file in ["worker/caches/other/NOTES/secret", "data/mirrors/other/secret", "outside/secret", "mounted/file"] {
        toy.write(file, "secret");
    }
    toy.write("repo/probe.sh", include_str!("probe.sh"));
    std::os::unix::fs::symlink(toy.path("outside/secret"), toy.path("repo/link-to-secret")).unwrap();
    toy.commit("Add a probe");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (root, port) = (toy.path(""), listener.local_addr().unwrap().port());
    let probing = |name: &str, key: &str| {
        let env = format!("env = {{ ROOT = '{}', PORT = '{port}', PROJECT = '{name}' }}", root.display());
        let keys = format!("{key}\n{env}\nmounts = ['mounted']\ncaches = ['NOTES']");
        project(name, &format!("sh probe.sh; {BUILD}"), &keys, &suite_after("sh probe.sh"))
    };
    let stuck = "exec 9>$NOTES/lock; flock 9; setsid sleep 300 & touch $NOTES/started; sleep 300";
    let projects = [
        probing("closed", ""),
        probing("online", "network = true"),
        probing("open", "sandbox = 'none'"),
        project("stuck", stuck, "caches = ['NOTES']", SUITE),
    ];
    toy.write("opwatch.toml", &projects.concat());
    let server = Service::start(&toy, "server", &[]);
    let token = toy.token(&["--scope", "worker"]);
    let flags = ["--server", &server.url, "--data", "worker", "--token"];
    assert_faults(&toy.run(&[&["doctor", "worker"], &flags[..], &["opw_wrong"]].concat()), &["401"]);
    assert_faults(&toy.run(&[&["doctor", "worker"], &flags[..], &[&token]].concat()), &[]);
    let mut worker = Service::spawn(&toy, &[&["worker", "--jobs", "3"], &flags[..], &[&token]].concat());

    let everything = "token environment config other-cache other-mirror link outside mount git-data network";
    assert_eq!(reached(&server, "open"), [everything; 2], "with no sandbox, every probe must work");
    assert_eq!(reached(&server, "closed"), ["", ""]);
    assert_eq!(reached(&server, "online"), ["network", ""]);
    assert!(is_unlocked(&toy, "worker", "closed") && !toy.path("outside/closed").exists());

    eventually("the stuck build starts", || toy.path("worker/caches/stuck/NOTES/started").exists().then_some(()));
    assert!(!is_unlocked(&toy, "worker", "stuck"));
    worker.signal(Signal::SIGKILL);
    eventually("the build dies with its worker", || is_unlocked(&toy, "worker", "stuck").then_some(()));
}
