//! A full disk: a small tmpfs that only the process under test has mounted.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{quietly, server, worker_command};
use crate::harness::{Service, Toy, blame, eventually, pair, text};

/// Runs the command with a tmpfs of its own at `small`.
fn on_small_disk(toy: &Toy, megabytes: u32, inner: &Command) -> Service {
    std::fs::create_dir(toy.path("small")).unwrap();
    let mut command = Command::new("unshare");
    // Other users need a user namespace for the mount, and bubblewrap refuses the powers that come with it.
    let (flags, powerless): (&[&str], _) = match nix::unistd::Uid::effective().is_root() {
        true => (&[], ""),
        false => (&["--map-current-user", "--keep-caps"], "setpriv --ambient-caps=-all --inh-caps=-all"),
    };
    let script = format!("mount -t tmpfs -o size={megabytes}m tmpfs small && exec {powerless} \"$@\"");
    command
        .arg("--mount")
        .args(flags)
        .args(["sh", "-c", &script, "sh"])
        .arg(inner.get_program())
        .args(inner.get_args());
    command.current_dir(toy.path("")).env_remove("DATABASE_URL");
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    quietly(command)
}

/// Fills the process's tmpfs with one file, and returns its path.
fn fill(process: &Service) -> PathBuf {
    let path = PathBuf::from(format!("/proc/{}/cwd/small/ballast", process.pid()));
    let mut zeros = std::io::Read::take(std::io::repeat(0), 256 << 20);
    let error = std::io::copy(&mut zeros, &mut File::create(&path).unwrap()).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    path
}

#[test]
fn a_server_whose_disk_fills_refuses_writes_and_goes_on_when_there_is_room() {
    let toy = Toy::new("poll = '1s'");
    let (first, secret) = (toy.set("mul", "13"), "known only to the proxy");
    toy.set_env("PROXY", secret);
    toy.write(
        "opwatch.toml",
        &format!(
            "user_header = 'user'\nproxy_secret_env = 'PROXY'\n{}",
            std::fs::read_to_string(toy.path("opwatch.toml")).unwrap()
        ),
    );
    let up = on_small_disk(&toy, 200, &toy.command(&["up", "--data", "small", "--listen", "127.0.0.1:0"])).announced();
    up.settle(&first);

    let ballast = fill(&up);
    let second = toy.set("add", "11");
    let comment = || {
        let words: String = std::iter::repeat_with(fastrand::alphanumeric).take(9000).collect();
        let request = up.post("/api/v1/projects/toy/regressions/1/triage").header("user", "sam");
        let request = request.header("opwatch-proxy-secret", secret);
        request.json(&json!({ "comment": words })).send().unwrap().status().as_u16()
    };
    assert_eq!(std::iter::repeat_with(comment).take(100).find(|status| *status != 200), Some(503));
    assert_eq!(up.get("/livez").0, 200);

    std::fs::remove_file(ballast).unwrap();
    up.settle(&second);
    assert_eq!(blame(&up.regressions()), [pair("add", &second), pair("mul", &first)]);
    assert_eq!(comment(), 200);
}

#[test]
fn a_worker_whose_disk_fills_during_a_build_blames_no_commit() {
    let toy = Toy::new("");
    toy.hold_builds("backfill = 'all'");
    let culprit = toy.set("mul", "13");
    let server = server(&toy, "data", &[]);
    let worker =
        on_small_disk(&toy, 80, &worker_command(&toy, &server.url, &toy.token(&["--scope", "worker"]), "small"));
    eventually("a build starts", || toy.path("building").exists().then_some(()));

    let ballast = fill(&worker);
    std::fs::remove_file(toy.path("hold")).unwrap();
    eventually("the job comes back", || {
        let jobs = server.api("/queue")["jobs"]["items"].take();
        jobs.as_array()?.iter().any(|job| text(&job["last_error"]).contains("disk is full")).then_some(())
    });

    std::fs::remove_file(ballast).unwrap();
    server.settle(&culprit);
    assert_eq!(
        (blame(&server.regressions()), &server.api("/queue")["failed"]),
        (vec![pair("mul", &culprit)], &json!([]))
    );
}
