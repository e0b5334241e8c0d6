//! Nothing is lost, and no commit is wrongly blamed, when things die.

mod database;
mod disk;
mod outages;
mod proxy;
mod storm;

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::harness::{Service, Toy};

/// In a process group of its own, so that it can be killed with all that it started.
fn quietly(mut command: Command) -> Service {
    let level = std::env::var("OPWATCH_LOG").unwrap_or("off".into());
    Service::launch(command.env("OPWATCH_LOG", level).process_group(0))
}

fn server(toy: &Toy, data: &str, more: &[&str]) -> Service {
    quietly(toy.command(&[&["server", "--data", data, "--listen", "127.0.0.1:0"], more].concat())).announced()
}

fn worker_command(toy: &Toy, url: &str, token: &str, data: &str) -> Command {
    toy.command(&["worker", "--server", url, "--token", token, "--data", data, "--grace", "0"])
}

fn worker(toy: &Toy, url: &str, token: &str, data: &str) -> Service {
    quietly(worker_command(toy, url, token, data))
}
