//! Ending a git that waits for a remote which has fallen silent.
//!
//! Git has a timeout only for HTTP, and SSH's own can't tell that the program at the far end hangs. A
//! deadline would cut off a large first fetch. So git is ended once it has done nothing for a while.

use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs_core::FromRead;
use procfs_core::process::{Io, Stat};

const VARIABLE: &str = "OPWATCH_GIT_TIMEOUT";
const DEFAULT_SECONDS: u64 = 120;

/// Processor time counts as work in steps of so many clock ticks, since waiting takes a little too.
const TICKS: u64 = 50;

/// How long a remote may be silent.
pub fn patience() -> Duration {
    let given = std::env::var(VARIABLE).ok().and_then(|seconds| seconds.parse().ok()).filter(|&seconds| seconds > 0);
    Duration::from_secs(given.unwrap_or(DEFAULT_SECONDS))
}

/// A process and its descendants, parents first.
fn family(root: i32) -> Vec<Stat> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    let mut others: Vec<Stat> = ids.filter_map(|id| Stat::from_file(format!("/proc/{id}/stat")).ok()).collect();
    let (mut found, mut next): (Vec<Stat>, _) = (others.extract_if(.., |own| own.pid == root).collect(), 0);
    while let Some(parent) = found.get(next).map(|own| own.pid) {
        found.extend(others.extract_if(.., |own| own.ppid == parent));
        next += 1;
    }
    found
}

/// Figures that change while any of the processes works. `None` on a system that doesn't give them.
fn work_done(processes: &[Stat]) -> Option<Vec<[u64; 4]>> {
    let figures = |own: &Stat| {
        let io = Io::from_file(format!("/proc/{}/io", own.pid)).ok()?;
        Some([io.rchar, io.wchar, io.read_bytes, (own.utime + own.stime) / TICKS])
    };
    Some(processes.iter().filter_map(figures).collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

/// Runs a git command that reaches a remote, and returns its output.
pub(crate) fn run(command: &mut Command) -> Result<String> {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let (child, (sender, ended), patience) = (child.context("can't run git")?, channel(), patience());
    let root = child.id() as i32;
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let (mut done, mut since) = (None, Instant::now());
    loop {
        match ended.recv_timeout(patience / 8) {
            Err(RecvTimeoutError::Timeout) => {}
            output => return Ok(String::from_utf8_lossy(&crate::accept(output??)?).into_owned()),
        }
        let processes = family(root);
        let now = work_done(&processes);
        if now.is_none() || now != done {
            (done, since) = (now, Instant::now());
        } else if since.elapsed() >= patience {
            // On this signal git removes its lock files.
            for own in &processes {
                let _ = kill(Pid::from_raw(own.pid), Signal::SIGTERM);
            }
            let _ = ended.recv_timeout(Duration::from_secs(1));
            bail!("git was stopped, since the repository sent nothing for {} s", patience.as_secs());
        }
    }
}
