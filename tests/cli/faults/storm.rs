//! Random faults while a history is pushed and tested.
//!
//! `OPWATCH_FAULTS` says how many, and `OPWATCH_FAULT_SEED` which. The seed fixes the history and
//! the order of the faults, but not what each one happens to interrupt.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::proxy::{Proxy, Trick};
use super::{quietly, server, worker};
use crate::harness::{OPCODES, Service, Toy, blame, eventually, pair, text};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    KillServer,
    KillPostmaster,
    /// Postgres then drops every connection, and recovers as from a crash.
    KillBackend,
    Network(Trick),
}

/// Each is dealt once before any is dealt again.
const DECK: [Fault; 12] = [
    Fault::KillWorker,
    Fault::KillWorker,
    Fault::KillWorker,
    Fault::KillServer,
    Fault::KillServer,
    Fault::KillPostmaster,
    Fault::KillBackend,
    Fault::Network(Trick::CutUpload),
    Fault::Network(Trick::CutReceipt),
    Fault::Network(Trick::CutLease),
    Fault::Network(Trick::DelayUpload),
    Fault::Network(Trick::RepeatUpload),
];

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Commits on a branch that is not watched, and which of them broke which opcode.
fn grow(toy: &Toy, commits: usize, rng: &mut Rng) -> (Vec<String>, Vec<(String, String)>) {
    let (mut broken, mut breaks) = ([false; OPCODES.len()], Vec::new());
    toy.git(&["checkout", "--quiet", "-b", "future"]);
    let commit = |step| {
        if step % 3 != 1 {
            return toy.commit(&format!("Tidy {step}"));
        }
        let at = rng.usize(..OPCODES.len());
        let (opcode, right) = OPCODES[at];
        broken[at] ^= true;
        let sha = toy.set(opcode, &if broken[at] { format!("{:02x}", rng.u8(0x10..)) } else { right.to_owned() });
        breaks.extend(broken[at].then(|| pair(opcode, &sha)));
        sha
    };
    let line = (0..commits).map(commit).collect();
    breaks.sort();
    (line, breaks)
}

/// All that is stored of the history, without ids and times.
fn stored(server: &Service) -> BTreeMap<String, Value> {
    let items = |path: &str| server.api(&format!("{path}?limit=50000"))["items"].as_array().unwrap().clone();
    let pick = |item: &Value, keys: &[&str]| keys.iter().map(|&key| item[key].clone()).collect::<Value>();
    let mut all = BTreeMap::new();
    for item in items("/regressions") {
        let facts = pick(&item, &["culprit", "opcodes", "cases", "fixed_by", "state", "stage"]);
        assert_eq!(all.insert(format!("regression of {}", item["candidates"]), facts), None);
    }
    for (opcode, _) in OPCODES {
        all.insert(format!("history of {opcode}"), items(&format!("/opcodes/{opcode}/history")).into());
    }
    for commit in items("/commits") {
        let path = format!("/commits/{}", text(&commit["sha"]));
        let changes = items(&format!("{path}/changes"));
        let changes: Value = changes.iter().map(|case| pick(case, &["input", "change", "before", "outcome"])).collect();
        let runs = server.api(&path)["runs"].take();
        let whole = runs.as_array().unwrap().iter().filter(|run| run["task"] == "run" || run["ending"] != "done");
        let endings: Value = whole.map(|run| pick(run, &["ending", "reason"])).collect();
        all.insert(path, json!([commit, changes, endings]));
    }
    all
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

/// The Postgres that this server started.
fn postmaster(toy: &Toy, server: &Service) -> Option<Pid> {
    let file = std::fs::read_to_string(toy.path("data/postgres/cluster/postmaster.pid")).ok()?;
    Some(Pid::from_raw(file.lines().next()?.parse().ok()?)).filter(|pid| children(server.pid()).contains(pid))
}

/// Kills it alone, as the kernel does when memory runs out, or with its children, as a container's end does.
fn slay(victim: &mut Service, rng: &mut Rng) {
    assert_eq!(victim.ended(), None, "it died by itself");
    if rng.bool() {
        killpg(victim.pid(), Signal::SIGKILL).unwrap();
    }
    victim.signal(Signal::SIGKILL);
}

#[test]
fn after_random_faults_the_history_equals_that_of_an_undisturbed_run() {
    let (faults, seed) = (setting("OPWATCH_FAULTS", DECK.len()), setting("OPWATCH_FAULT_SEED", 1));
    let (toy, mut rng) = (Toy::new("poll = '1s'\nbackfill = 'all'\nbranches = ['main']"), Rng::with_seed(seed as u64));
    let (line, breaks) = grow(&toy, faults, &mut rng);
    let (proxy, mut main) = (Proxy::start(), server(&toy, "data", &[]));
    proxy.point_at(&[&main]);
    let token = toy.token(&["--scope", "worker"]);
    let start_worker = |index: usize| worker(&toy, &proxy.url, &token, &format!("worker-{index}"));
    let mut workers = [0, 1].map(start_worker);

    let (mut deck, mut interrupted) = (Vec::new(), 0);
    for (step, commit) in line.iter().enumerate() {
        if deck.is_empty() {
            deck = DECK.to_vec();
            rng.shuffle(&mut deck);
        }
        let fault = deck.pop().unwrap();
        eprintln!("fault {step} of seed {seed}: {fault:?}");
        if let Fault::Network(trick) = fault {
            proxy.arm(trick);
        }
        toy.git(&["branch", "--force", "main", commit]);
        eventually("the push is being tested", || {
            let (state, queue) = (main.api(&format!("/commits/{commit}"))["state"].take(), main.api("/queue"));
            let busy = queue["jobs"]["items"][0]["worker"].is_string();
            interrupted += usize::from(state == "pending" && busy && !proxy.is_armed());
            (!proxy.is_armed() && (state == "done" || state == "pending" && busy)).then_some(())
        });
        std::thread::sleep(Duration::from_millis(rng.u64(..150)));
        match fault {
            Fault::Network(_) => {}
            Fault::KillWorker => {
                let index = rng.usize(..workers.len());
                slay(&mut workers[index], &mut rng);
                workers[index] = start_worker(index);
            }
            Fault::KillServer => {
                proxy.point_at(&[]);
                slay(&mut main, &mut rng);
                main = server(&toy, "data", &[]);
                proxy.point_at(&[&main]);
            }
            Fault::KillPostmaster => {
                kill(eventually("Postgres runs", || postmaster(&toy, &main)), Signal::SIGKILL).unwrap()
            }
            Fault::KillBackend => eventually("a backend is killed", || {
                kill(fastrand::choice(children(postmaster(&toy, &main)?))?, Signal::SIGKILL).ok()
            }),
        }
        let found = eventually("the server answers", || Some(main.regressions()).filter(Value::is_array));
        for blamed in blame(&found).iter().filter(|(_, culprit)| !culprit.is_empty()) {
            assert!(breaks.contains(blamed), "{blamed:?} is wrongly blamed");
        }
    }
    let head = line.last().unwrap();
    main.settle(head);
    assert!(interrupted > 0, "none of the {faults} faults came while a job ran");
    assert!(workers.iter_mut().all(|worker| worker.ended().is_none()), "a worker died by itself");
    assert_eq!(blame(&main.regressions()), breaks);
    let disturbed = stored(&main);
    drop(workers);

    let calm = quietly(toy.command(&["up", "--data", "calm", "--listen", "127.0.0.1:0", "--jobs", "2"])).announced();
    for left in (0..faults).rev().step_by(20) {
        let queued = || calm.metric("opwatch_jobs_waiting{project=\"toy\"}");
        eventually("the queue shrinks", || queued().filter(|&jobs| jobs <= left as i64));
    }
    calm.settle(head);
    let undisturbed = stored(&calm);
    assert!(disturbed.keys().eq(undisturbed.keys()));
    for (key, value) in &undisturbed {
        assert_eq!(&disturbed[key], value, "{key}");
    }
}
