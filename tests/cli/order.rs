//! What is stored does not depend on the order in which runs arrive.

use std::collections::HashMap;

use fastrand::Rng;
use opwatch_model::base::ids::RunId;
use opwatch_model::protocol::{Ending, Entry, Hello, Job, OlderRun, PROTOCOL, Receipt, Report, Work};
use opwatch_model::{Case, CaseResult, Difference, Kind, Outcome, Status};

use crate::harness::database::{psql, socket, url};
use crate::harness::{SUITE, Service, Toy, eventually};

const CASES: usize = 40;

/// For each commit of a random graph, which cases fail there.
fn grow(toy: &Toy, rng: &mut Rng) -> HashMap<String, u64> {
    let (tree, root) = (toy.git(&["rev-parse", "HEAD^{tree}"]), toy.git(&["rev-parse", "HEAD"]));
    let (mut failing, mut tips) = (HashMap::from([(root.clone(), 0u64)]), [root.clone(), root]);
    for step in 0..24 {
        let (at, merges) =
            (if step == 23 { 0 } else { rng.usize(..2) }, tips[0] != tips[1] && (step == 23 || rng.u8(..4) == 0));
        let mut arguments = vec!["commit-tree", &tree, "-m", ["a", "b"][at], "-p", &tips[at]];
        arguments.extend(merges.then_some(["-p", &tips[1 - at]]).into_iter().flatten());
        let sha = toy.git(&arguments);
        let inherited = if merges { failing[&tips[0]] | failing[&tips[1]] } else { failing[&tips[at]] };
        failing.insert(
            sha.clone(),
            inherited ^ if rng.u8(..10) == 0 { 0xff_ffff } else { u64::from(rng.bool()) << rng.usize(..CASES) },
        );
        tips[at] = sha;
    }
    toy.git(&["reset", "--quiet", "--hard", &tips[0]]);
    failing
}

pub fn case_result(index: usize, failing: u64) -> CaseResult {
    let (variant, context, twin) = Default::default();
    let case = Case {
        kind: Kind::Encode,
        input: format!("op{} {index}", index % 4),
        opcode: format!("op{}", index % 4),
        variant,
        context,
        twin,
    };
    let outcome = if failing >> index & 1 == 1 {
        Outcome::failed(Difference::WrongBytes, "00", "01")
    } else {
        Outcome::new(Status::Pass, "00", "00")
    };
    CaseResult { case, outcome, locations: Vec::new() }
}

/// Returns the run's id.
pub fn upload(server: &Service, token: &str, job: &Job, report: &Report, entries: &[Entry]) -> RunId {
    let lines = std::iter::once(serde_json::json!(report)).chain(entries.iter().map(|entry| serde_json::json!(entry)));
    let body = zstd::encode_all(lines.map(|line| line.to_string() + "\n").collect::<String>().as_bytes(), 1).unwrap();
    let request = server.post(&format!("/worker/v1/jobs/{}/result", job.lease)).bearer_auth(token);
    request.body(body).send().unwrap().json::<Receipt>().unwrap().run
}

/// Plays a worker that holds several jobs and uploads them in any order, twice over, as differences from any earlier run.
fn work(server: &Service, token: &str, failing: &HashMap<String, u64>, rng: &mut Rng) {
    let hello = Hello {
        protocol: PROTOCOL,
        name: "w".into(),
        instance: "1".into(),
        slots: 1,
        environment: String::new(),
        labels: Vec::new(),
        no_sandbox: false,
    };
    let (mut held, mut earlier): (Vec<Job>, Vec<(String, RunId, u64)>) = Default::default();
    eventually("every job is done", || {
        while let Some(job) = (held.len() < 12)
            .then(|| server.post("/worker/v1/lease").bearer_auth(token).json(&hello).send().unwrap().json().unwrap())
            .flatten()
        {
            held.push(job);
        }
        rng.shuffle(&mut held);
        for job in held.drain(..) {
            let now = failing[&job.commit];
            let base =
                rng.choice(earlier.iter().filter(|(suite, ..)| *suite == job.suite_id).cloned().collect::<Vec<_>>());
            let mut older = None;
            let entries: Vec<Entry> = match &job.work {
                Work::Repeat { times, beside, .. } => {
                    older = beside.as_ref().map(|_| OlderRun { clean: true, built: false, entries: CASES });
                    let tally = |(fails, index): (u64, usize)| {
                        let (key, answer) = (case_result(index, fails).case.key(), fails >> index & 1);
                        Entry::Tally {
                            key,
                            failures: times * answer as u32,
                            unsteady: false,
                            answer,
                            hung: false,
                            first: None,
                        }
                    };
                    let sides = beside.iter().map(|older| failing[&older.commit]).chain([now]);
                    sides.flat_map(|fails| (0..CASES).map(move |index| (fails, index))).map(tally).collect()
                }
                _ => (0..CASES)
                    .filter(|index| base.as_ref().is_none_or(|base| (base.2 ^ now) >> index & 1 == 1))
                    .map(|index| Entry::CaseResult(case_result(index, now)))
                    .collect(),
            };
            let report = Report {
                base: base.map(|base| base.1),
                clean: true,
                older,
                ..Report::not_run(Ending::Done, String::new())
            };
            let run = upload(server, token, &job, &report, &entries);
            assert_eq!(upload(server, token, &job, &report, &entries), run);
            earlier.extend(matches!(job.work, Work::All).then_some((job.suite_id, run, now)));
        }
        (server.get("/api/v1/projects").1.matches("\"jobs\":0,").count() == 3).then_some(())
    });
}

#[test]
fn three_orders_of_arrival_store_one_history() {
    let (toy, mut rng) = (Toy::new(""), Rng::with_seed(1));
    let failing = grow(&toy, &mut rng);
    toy.write(
        "opwatch.toml",
        &["a", "b", "c"]
            .map(|name| format!("[[project]]\nname = '{name}'\nrepo = 'repo'\nbackfill = 'all'\n{SUITE}"))
            .concat(),
    );
    let server = Service::start(&toy, "server", &[]);
    work(
        &server,
        toy.run(&["token", "create", "--data", "data", "--scope", "worker"]).stdout.trim(),
        &failing,
        &mut rng,
    );

    let stored = |project: &str| {
        let get = |path: &str| {
            serde_json::from_str::<serde_json::Value>(&server.get(&format!("/api/v1/projects/{project}{path}")).1)
                .unwrap()["items"]
                .take()
        };
        let regression = |item: &serde_json::Value| {
            ["candidates", "opcodes", "cases", "fixed_by", "state"].map(|key| item[key].to_string())
        };
        let mut regressions: Vec<_> = get("/regressions").as_array().unwrap().iter().map(regression).collect();
        regressions.sort();
        (regressions, (0..4).map(|opcode| get(&format!("/opcodes/op{opcode}/history"))).collect::<Vec<_>>())
    };
    assert!(stored("a").0.len() > 3);
    let page = server.get("/projects/a?columns=200").1;
    for sha in toy.git(&["rev-list", "--first-parent", "main"]).lines() {
        let commit = server.api(&format!("/commits/{sha}"));
        assert_eq!(commit["suites"][0]["failing"], failing[sha].count_ones());
        // The heatmap works its squares out backwards from the head.
        let failed = (0..CASES).step_by(4).filter(|index| failing[sha] >> index & 1 == 1).count();
        let link = format!("{}?opcode=op0", &sha[..12]);
        for square in page.split("<a ").filter(|square| square.contains(&link)) {
            assert!(square.contains(&format!("{failed} of 10 fail")), "{square}");
        }
    }
    assert!(page.matches("?opcode=op0").count() > 3);
    assert_eq!(stored("a"), stored("b"));
    assert_eq!(stored("a"), stored("c"));

    for (sha, bits) in &failing {
        let sql = format!(
            "SELECT count(*) FROM cases c JOIN suites s ON s.id = suite_id JOIN projects p ON p.id = project_id
             WHERE case_status(p.name, s.name, '{sha}', c.id) = 'fail'"
        );
        let count = psql(&url(&socket(&toy), "opwatch", "postgres"), &sql);
        assert_eq!(count.trim(), (3 * bits.count_ones()).to_string());
    }
}
