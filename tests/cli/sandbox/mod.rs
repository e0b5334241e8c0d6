//! What builds and tools can't do. Each project of a test's config tries one thing.

mod gpus;
mod isolation;
mod limits;
mod links;
mod missing;

use serde_json::Value;

use crate::harness::{SUITE, Service, Toy, eventually, text};

/// The toy's build, to follow whatever a project tries.
const BUILD: &str = "cat ops/* >built";

/// A project on the toy's repository.
fn project(name: &str, build: &str, keys: &str, suite: &str) -> String {
    format!("[[project]]\nname = '{name}'\nrepo = 'repo'\nbackfill = 0\nbuild = '''{build}'''\n{keys}\n{suite}")
}

/// The toy's suite, with a command before its assembler.
fn suite_after(command: &str) -> String {
    SUITE.replace("\"sh asm.sh\"", &format!("'''{command}; sh asm.sh'''\ntimeout = '200s'"))
}

fn api(server: &Service, project: &str, path: &str) -> Value {
    serde_json::from_str(&server.get(&format!("/api/v1/projects/{project}{path}")).1).unwrap()
}

/// Waits for a project's run at a commit.
fn run_at(server: &Service, project: &str, commit: &str) -> Value {
    let id = eventually(&format!("a run of {project}"), || {
        api(server, project, &format!("/commits/{commit}"))["suites"][0]["run"].as_i64()
    });
    api(server, project, &format!("/runs/{id}"))
}

/// Why a project's run of `main` did not happen, or nothing if it did.
fn reason(server: &Service, project: &str) -> String {
    text(&run_at(server, project, "main")["reason"]).to_owned()
}

/// Whether no process holds the lock that a project's steps take.
fn is_unlocked(toy: &Toy, worker: &str, project: &str) -> bool {
    std::fs::File::open(toy.path(&format!("{worker}/caches/{project}/NOTES/lock"))).unwrap().try_lock().is_ok()
}
