//! Many workers on one queue: labels, shards, fair shares, and no job lost or counted twice.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use opwatch_model::base::ids::RunId;
use opwatch_model::protocol::{Ending, Entry, Hello, Job, PROTOCOL, Report};

use crate::harness::database::{psql, socket, url};
use crate::harness::{SUITE, Service, Toy, blame, eventually, pair, text};
use crate::order::{case_result, upload};

fn lease(server: &Service, token: &str, name: &str, instance: u32) -> Option<Job> {
    let (name, instance, environment, labels) = (name.into(), instance.to_string(), String::new(), Vec::new());
    let hello = Hello { protocol: PROTOCOL, name, instance, slots: 1, environment, labels, no_sandbox: false };
    server.post("/worker/v1/lease").bearer_auth(token).json(&hello).send().unwrap().json().unwrap()
}

fn pass(server: &Service, token: &str, job: &Job) -> RunId {
    let report = Report { clean: true, ..Report::not_run(Ending::Done, String::new()) };
    upload(server, token, job, &report, &[Entry::CaseResult(case_result(0, 0))])
}

#[test]
fn a_sharded_suite_waits_for_its_label_and_bisects_like_a_whole_one() {
    let toy = Toy::new("");
    toy.configure("backfill = 4", &format!("{SUITE}shards = 3\nlabels = ['gpu', '{}']", std::env::consts::ARCH));
    let (first, second) = (toy.set("add", "11"), toy.set("xor", "16"));
    let head = toy.idle(1).remove(0);
    let up = Service::start(&toy, "up", &[]);
    eventually("the queue says why it waits", || {
        text(&up.api("/queue")["jobs"]["items"][0]["waiting"]).starts_with("no worker has the labels gpu").then_some(())
    });
    let token = toy.token(&["--scope", "worker"]);
    let _worker = Service::spawn(&toy, &["worker", "--server", &up.url, "--token", &token, "--label", "gpu", "-j2"]);
    up.settle(&head);
    assert_eq!(blame(&up.regressions()), [pair("add", &first), pair("xor", &second)]);
    let commit = up.api(&format!("/commits/{head}"));
    assert_eq!([&commit["suites"][0]["passing"], &commit["suites"][0]["failing"]], [4, 2]);
    assert_eq!(commit["runs"].as_array().unwrap().iter().filter(|run| run["task"] == "run").count(), 3);
    assert_eq!(up.api("/opcodes/sub/history")["total"], 1, "a shard that came first removed nothing");
}

#[test]
fn projects_take_turns_and_100_workers_do_each_job_once() {
    let toy = Toy::new("");
    toy.idle(59);
    let project = |name| format!("[[project]]\nname = '{name}'\nrepo = 'repo'\nbackfill = 'all'\n{SUITE}");
    toy.write("opwatch.toml", &["a", "b", "c"].map(project).concat());
    let (server, token) = (Service::start(&toy, "server", &[]), toy.token(&["--scope", "worker"]));
    let queued = |jobs: u32| server.get("/api/v1/projects").1.matches(&format!("\"jobs\":{jobs},")).count() == 3;
    eventually("every job is queued", || queued(60).then_some(()));

    let runs: Mutex<BTreeMap<(String, String), Vec<RunId>>> = Mutex::default();
    let finish = |job: Job| {
        let run = pass(&server, &token, &job);
        assert_eq!(pass(&server, &token, &job), run);
        runs.lock().unwrap().entry((job.project, job.commit)).or_default().push(run);
    };
    let mut served = Vec::new();
    for worker in 0..9 {
        let job = eventually("a job", || lease(&server, &token, &format!("early {worker}"), 0));
        served.push(job.project.clone());
        finish(job);
        // Until a plan has seen it, the job counts as running, and its project gives way.
        eventually("the job has left the queue", || {
            let projects: serde_json::Value = serde_json::from_str(&server.get("/api/v1/projects").1).ok()?;
            let jobs: u64 = projects["items"].as_array()?.iter().filter_map(|own| own["jobs"].as_u64()).sum();
            (jobs == 180 - served.len() as u64).then_some(())
        });
    }
    assert!(served.windows(3).all(|three| three[0] != three[1] && three[0] != three[2]), "{served:?}");

    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for worker in 0..100 {
            let (server, token, done, finish) = (&server, &token, &done, &finish);
            scope.spawn(move || {
                let name = format!("worker {worker}");
                // Every tenth worker dies with its first job, and starts again.
                drop((worker % 10 == 0).then(|| lease(server, token, &name, 0)));
                lease(server, token, &name, 1).into_iter().for_each(finish);
                for _ in (0..240).take_while(|_| !done.load(Ordering::Relaxed)) {
                    lease(server, token, &name, 1).into_iter().for_each(finish);
                }
            });
        }
        eventually("the queue empties", || queued(0).then_some(()));
        done.store(true, Ordering::Relaxed);
    });
    let runs = runs.into_inner().unwrap();
    assert_eq!((runs.len(), runs.values().flatten().count()), (180, 180));
}

#[test]
fn a_long_upload_keeps_its_lease_and_holds_up_no_renewal_and_no_other_worker() {
    let toy = Toy::new("backfill = 'all'");
    toy.idle(1);
    let (server, token) = (Service::start(&toy, "server", &[]), toy.token(&["--scope", "worker"]));
    let job = eventually("a job", || lease(&server, &token, "slow", 0));
    let database = url(&socket(&toy), "opwatch", "postgres");
    psql(&database, "UPDATE jobs SET leased_until = now() - interval '1 s' WHERE lease IS NOT NULL");

    // This holds the job as an upload does, until its input ends.
    let mut psql = Command::new("psql");
    let mut holder = psql.args(["-XAtq", &database]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(holder.stdin.as_ref().unwrap(), "BEGIN; SELECT lease FROM jobs WHERE lease IS NOT NULL FOR UPDATE;")
        .unwrap();
    assert_eq!(BufReader::new(holder.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), job.lease);

    let renewal = server.post(&format!("/worker/v1/jobs/{}/renew", job.lease)).bearer_auth(&token);
    assert_eq!(renewal.send().unwrap().status(), 200);
    assert_ne!(eventually("another job", || lease(&server, &token, "other", 0)).commit, job.commit);
    assert!(holder.wait().unwrap().success());
    pass(&server, &token, &job);
}
