//! Adding up the memory and the processes of a step, from `/proc`, and stopping it past its limits.
//!
//! The kernel's own limits don't serve. Sanitizers, JVMs and emulators reserve far more address space
//! than they use, root is exempt from the limit on processes, and few workers may make a cgroup.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use opwatch_model::config::Limits;
use procfs_core::process::{SmapsRollup, Status};
use procfs_core::{FromRead, Meminfo};

use crate::process::Watcher;

const INTERVAL: Duration = Duration::from_millis(100);

/// How long killed processes are waited for.
const PATIENCE: Duration = Duration::from_secs(10);

/// The share of the worker's memory that a step gets unless its project says otherwise.
const DEFAULT_PERCENT: u64 = 80;

/// Where a container's limit is, under each version of cgroups.
const CONTAINER_LIMITS: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

/// A process chooses its own name, and must not hide from the meter behind one that is no UTF-8.
fn proc_file<T: FromRead>(id: u64, name: &str) -> Option<T> {
    T::from_read(String::from_utf8_lossy(&std::fs::read(format!("/proc/{id}/{name}")).ok()?).as_bytes()).ok()
}

struct Process {
    id: u64,
    parent: u64,
    name: String,
    threads: u64,
    /// Leaves out mapped files, which the kernel can drop.
    kib: u64,
    ended: bool,
}

impl Process {
    fn read(id: u64) -> Option<Self> {
        let status: Status = proc_file(id, "status")?;
        Some(Self {
            id,
            parent: status.ppid.try_into().ok()?,
            threads: status.threads,
            kib: [status.rssanon, status.rssshmem, status.vmswap].into_iter().flatten().sum(),
            ended: status.state.starts_with('Z') && status.threads == 1,
            name: status.name,
        })
    }

    /// Its memory, with each page divided among those that share it, as forks do. It is slow to read.
    fn share(&self) -> u64 {
        let Some(rollup) = proc_file::<SmapsRollup>(self.id, "smaps_rollup") else {
            return Self::read(self.id).map_or(0, |now| now.kib);
        };
        let kib = |name: &str| Some(rollup.memory_map_rollup.iter().next()?.extension.map.get(name)? >> 10);
        ["Pss_Anon", "Pss_Shmem", "SwapPss"].into_iter().map(kib).sum::<Option<_>>().unwrap_or(self.kib)
    }

    fn kill(&self) {
        let _ = kill(Pid::from_raw(self.id as i32), Signal::SIGKILL);
    }

    fn is_gone(&self) -> bool {
        Self::read(self.id).is_none_or(|now| now.ended)
    }
}

fn wait_until(done: impl Fn() -> bool) {
    let started = Instant::now();
    while !done() && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn default_memory_mib() -> Option<u64> {
    let machine = Meminfo::from_file("/proc/meminfo").ok()?.mem_total;
    let container = CONTAINER_LIMITS.iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    Some((container.fold(machine, u64::min) >> 20) * DEFAULT_PERCENT / 100)
}

pub struct Meter {
    memory_mib: u64,
    processes: u64,
    /// Processes deeper than this may be ended alone.
    spared: u32,
    /// The step's processes, each with the number of generations from the first.
    depths: HashMap<u64, u32>,
    /// Processes that are known to be no part of the step, and so are not read again.
    unrelated: HashSet<u64>,
    looked: Instant,
    /// The name of the last tool that was ended alone, and how many were.
    ended: Option<(String, u32)>,
    /// What the step did to be stopped.
    pub overrun: Option<String>,
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        let given = limits.memory_mib.map(|mib| mib.get().into());
        Self {
            memory_mib: given.or_else(default_memory_mib).unwrap_or(u32::MAX.into()),
            processes: limits.processes.get().into(),
            spared: u32::MAX,
            depths: HashMap::new(),
            unrelated: HashSet::new(),
            looked: Instant::now(),
            ended: None,
            overrun: None,
        }
    }

    /// When memory runs out, ends only the largest process, unless it is within `depth` of the first.
    pub fn sparing(self, depth: u32) -> Self {
        Self { spared: depth, ..self }
    }

    /// What the step's log should say about tools that were ended.
    pub fn notes(&self) -> String {
        self.ended.as_ref().map_or_else(String::new, |(name, times)| {
            format!("\nopwatch ended {name:?}, as the suite {}. Tools ended so: {times}\n", self.memory_overrun())
        })
    }

    fn memory_overrun(&self) -> String {
        format!("used over its limit of {} MiB of memory (`limits.memory_mib`)", self.memory_mib)
    }

    /// The program and its descendants. In a sandbox, orphans stay among them.
    fn members(&mut self, program: Pid) -> Vec<Process> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids: HashSet<u64> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        self.unrelated.retain(|id| ids.contains(id));
        self.depths.retain(|id, _| ids.contains(id));
        self.depths.insert(program.as_raw() as u64, 0);
        let mut found: Vec<Process> = ids.difference(&self.unrelated).copied().filter_map(Process::read).collect();
        // Parents mostly come first. A process whose parent is not placed yet is placed at a later look.
        found.sort_by_key(|process| process.id);
        found.retain(|process| {
            if let Some(depth) = self.depths.get(&process.parent).copied() {
                self.depths.entry(process.id).or_insert(depth + 1);
            }
            let member = self.depths.contains_key(&process.id);
            if !member && (process.parent == 0 || self.unrelated.contains(&process.parent)) {
                self.unrelated.insert(process.id);
            }
            member
        });
        found
    }

    fn look(&mut self, program: Pid) -> Option<String> {
        let members = self.members(program);
        if members.iter().map(|process| process.threads).sum::<u64>() > self.processes {
            let limit = self.processes;
            return Some(format!("ran over its limit of {limit} processes and threads (`limits.processes`)"));
        }
        let over = |kib: fn(&Process) -> u64| members.iter().map(kib).sum::<u64>() > self.memory_mib << 10;
        if !(over(|process| process.kib) && over(Process::share)) {
            return None;
        }
        let largest = members.iter().max_by_key(|process| process.kib)?;
        if self.depths[&largest.id] <= self.spared {
            return Some(self.memory_overrun());
        }
        largest.kill();
        wait_until(|| largest.is_gone());
        self.ended = Some((largest.name.clone(), self.ended.take().map_or(1, |(_, times)| times + 1)));
        None
    }
}

impl Watcher for Meter {
    fn allows(&mut self, program: Pid) -> bool {
        if self.looked.elapsed() >= INTERVAL {
            self.overrun = self.look(program);
            self.looked = Instant::now();
        }
        self.overrun.is_none()
    }

    /// Ends the program's descendants and waits for them, so that none is left to change the step's
    /// files while the worker handles them.
    fn stopping(&mut self, program: Pid) {
        let mut members = self.members(program);
        members.retain(|process| self.depths[&process.id] > 0);
        members.iter().for_each(Process::kill);
        wait_until(|| members.iter().all(Process::is_gone));
    }
}
