//! Running a program under limits on time and output, and leaving nothing of it behind.

use std::io::{Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use opwatch_corpus::{Exit, Finished};

use crate::Stop;
use crate::live_logs::Tail;

/// The work was called off.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// What happens to output past a limit.
#[derive(Clone, Copy)]
pub enum Excess {
    /// The program is stopped.
    Stop(usize),
    /// The start and the end are kept, as suits a log.
    DropMiddle(usize),
}

pub struct Limits<'a> {
    pub timeout: Duration,
    pub output: Excess,
    pub merge_stderr: bool,
    /// How long a program that is stopped gets to stop its own children.
    pub grace: Duration,
    pub stop: &'a Stop,
    /// Gets the standard error as it comes, with whatever is merged with it.
    pub live: Option<&'a Tail>,
}

struct Capture<'a> {
    live: Option<&'a Tail>,
    pipe: Option<std::fs::File>,
    bytes: Vec<u8>,
}

impl<'a> Capture<'a> {
    fn new(pipe: Option<impl Into<OwnedFd>>, live: Option<&'a Tail>) -> Self {
        Self { live, pipe: pipe.map(|pipe| pipe.into().into()), bytes: Vec::new() }
    }

    /// Reads what is ready. Returns whether the output is within its limit.
    fn read(&mut self, excess: Excess) -> bool {
        let mut buffer = [0; 1 << 16];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => {
                self.bytes.extend(&buffer[..count]);
                self.live.inspect(|live| live.add(&buffer[..count]));
            }
            Some(Err(error)) if error.kind() == std::io::ErrorKind::Interrupted => {}
            _ => self.pipe = None,
        }
        match excess {
            Excess::Stop(limit) => return self.bytes.len() <= limit,
            Excess::DropMiddle(limit) if self.bytes.len() > limit => {
                let end = self.bytes.len() - limit / 2;
                self.bytes.splice(limit / 4..end, *b"\n[output left out]\n");
            }
            Excess::DropMiddle(_) => {}
        }
        true
    }
}

/// Ends the child's whole process group when dropped.
struct Group(Child, Duration);

impl Drop for Group {
    fn drop(&mut self) {
        let group = Pid::from_raw(self.0.id() as i32);
        let until = Instant::now() + self.1;
        if !self.1.is_zero() && killpg(group, Signal::SIGTERM).is_ok() {
            while matches!(self.0.try_wait(), Ok(None)) && Instant::now() < until {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        let _ = killpg(group, Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

/// Looks on while a program runs.
pub trait Watcher {
    /// Called often, with the program's id. Returns whether it may go on.
    fn allows(&mut self, _program: Pid) -> bool {
        true
    }

    /// Called before a program that has not ended by itself is stopped.
    fn stopping(&mut self, _program: Pid) {}
}

impl Watcher for () {}

pub fn run(command: Command, stdin: &[u8], limits: &Limits) -> Result<Finished> {
    run_watched(command, stdin, limits, &mut ())
}

pub fn run_watched(mut command: Command, stdin: &[u8], limits: &Limits, watcher: &mut dyn Watcher) -> Result<Finished> {
    if stdin.is_empty() {
        command.stdin(Stdio::null());
    } else {
        let mut file = tempfile::tempfile()?;
        file.write_all(stdin)?;
        file.rewind()?;
        command.stdin(file);
    }
    let (reader, writer) = std::io::pipe()?;
    command.stderr(if limits.merge_stderr { writer.try_clone()?.into() } else { Stdio::piped() }).stdout(writer);
    let child =
        command.process_group(0).spawn().with_context(|| format!("can't run {}", command.get_program().display()))?;
    drop(command);
    let mut group = Group(child, limits.grace);
    let mut captures = [
        Capture::new(Some(reader), limits.live.filter(|_| limits.merge_stderr)),
        Capture::new(group.0.stderr.take(), limits.live),
    ];
    let (started, program) = (Instant::now(), Pid::from_raw(group.0.id() as i32));
    let mut pause = Duration::from_micros(50);
    let mut status: Option<std::process::ExitStatus> = None;
    let exit = loop {
        let wait = if status.is_some() { 0u8 } else { 50 };
        let ready = wait_for_output(&captures, wait);
        if !ready.iter().all(|&index| captures[index].read(limits.output)) {
            break Some(Exit::Flooded);
        }
        if ready.is_empty() {
            // The pipes are read once more after the exit, but not to their end: a child left
            // in the background may hold them open.
            if let Some(status) = status {
                break Some(status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code));
            }
            status = group.0.try_wait()?;
            if status.is_none() && captures.iter().all(|capture| capture.pipe.is_none()) {
                std::thread::sleep(pause);
                pause = (pause * 3 / 2).min(Duration::from_millis(20));
            }
        }
        if limits.stop.requested() {
            break None;
        }
        if started.elapsed() > limits.timeout {
            break Some(Exit::TimedOut);
        }
        if status.is_none() && !watcher.allows(program) {
            break Some(Exit::Signal(Signal::SIGKILL as i32));
        }
    };
    if status.is_none() {
        watcher.stopping(program);
    }
    let exit = exit.ok_or(Interrupted)?;
    let [stdout, stderr] = captures.map(|capture| capture.bytes);
    Ok(Finished { exit, stdout, stderr })
}

/// The captures that have something to read, or have ended.
fn wait_for_output(captures: &[Capture; 2], milliseconds: u8) -> Vec<usize> {
    let open = captures.iter().enumerate().filter_map(|(index, capture)| Some((index, capture.pipe.as_ref()?)));
    let (indices, mut fds): (Vec<usize>, Vec<PollFd>) =
        open.map(|(index, pipe)| (index, PollFd::new(pipe.as_fd(), PollFlags::POLLIN))).unzip();
    if fds.is_empty() || poll(&mut fds, milliseconds).is_err() {
        return Vec::new();
    }
    indices.into_iter().zip(fds).filter(|(_, fd)| fd.any().unwrap_or(true)).map(|(index, _)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sh(script: &str, output: Excess, timeout: Duration) -> Finished {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(
            command,
            b"in\n",
            &Limits { timeout, output, merge_stderr: false, grace: Duration::ZERO, stop: &Stop::default(), live: None },
        )
        .unwrap()
    }

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn each_way_of_ending_is_told_apart() {
        let finished = sh("cat; echo said >&2; exit 3", Excess::Stop(100), LONG);
        assert_eq!((finished.exit, &*finished.out(), &*finished.err()), (Exit::Code(3), "in\n", "said\n"));
        assert_eq!(sh("kill -SEGV $$", Excess::Stop(100), LONG).exit, Exit::Signal(11));
        assert_eq!(sh("sleep 100", Excess::Stop(100), Duration::from_millis(100)).exit, Exit::TimedOut);
        assert_eq!(sh("yes", Excess::Stop(100), LONG).exit, Exit::Flooded);
        assert_eq!(sh("sleep 100 & echo done", Excess::Stop(100), LONG).exit, Exit::Code(0));
    }

    #[test]
    fn a_long_log_keeps_its_start_and_its_end() {
        let log = sh("seq 100000", Excess::DropMiddle(1000), LONG).out().into_owned();
        assert!(
            log.len() <= 1000 && log.starts_with("1\n2\n") && log.ends_with("100000\n") && log.contains("left out"),
            "{log}"
        );
    }
}
