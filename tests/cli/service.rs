//! `opwatch up`, `server` and `worker`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Place, SUITE, Service, Toy, blame, eventually, pair, text};

#[test]
fn a_signed_push_of_30_commits_leads_to_its_culprit_and_survives_kill_9() {
    let toy = Toy::new("poll = '1h'");
    let mut up = Service::start(&toy, "up", &[]);
    up.settle("main");
    toy.idle(17);
    let culprit = toy.set("mul", "13");
    let head = toy.idle(12).pop().unwrap();
    assert_eq!(up.push("forged"), 401);
    assert_eq!(up.get(&format!("/api/v1/projects/toy/commits/{head}")).0, 404);
    assert_eq!(up.push("secret"), 202);
    up.settle(&head);
    assert_eq!(blame(&up.regressions()), [pair("mul", &culprit)]);
    assert!(up.get("/projects/toy/regressions/1").1.contains("bit 4"));

    up.signal(Signal::SIGKILL);
    toy.idle(3);
    let fix = toy.set("mul", "03");
    let head = toy.idle(3).pop().unwrap();
    let mut up = Service::start(&toy, "up", &[]);
    up.settle(&head);
    let regression = &up.regressions()[0];
    assert_eq!(
        (&regression["id"], text(&regression["fixed_by"]), text(&regression["state"])),
        (&json!(1), &*fix, "fixed")
    );
    let history = up.api("/opcodes/mul/history");
    let steps: Vec<_> = history["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| (text(&step["change"]), text(&step["commit"])))
        .collect();
    assert_eq!(steps[..2], [("fixed", &*fix), ("broke", &*culprit)]);
    assert_eq!(up.signal(Signal::SIGTERM), Some(0));
    assert!(!toy.path("data/postgres/cluster/postmaster.pid").exists());
}

#[test]
fn polling_follows_force_pushes_deleted_branches_and_failed_builds() {
    let toy = Toy::new("poll = '1s'\nbranches = ['main', 'release/*']");
    toy.git(&["checkout", "--quiet", "-b", "release/1"]);
    let on_branch = toy.set("and", "15");
    toy.git(&["checkout", "--quiet", "main"]);
    let dropped = toy.set("add", "11");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&dropped);
    assert_eq!(blame(&up.regressions()), [pair("add", &dropped), pair("and", &on_branch)]);

    toy.git(&["branch", "-D", "release/1"]);
    // The branch moves in one step, so that no poll sees it at `good`.
    toy.git(&["checkout", "--quiet", "--detach", "good"]);
    toy.write("repo/BROKEN", "");
    let broken = toy.commit("Break the build");
    toy.git(&["checkout", "--quiet", "-B", "main"]);
    up.settle(&broken);
    assert_eq!(blame(&up.regressions()), [pair("add", &dropped)], "nothing shows yet that the break has gone");
    toy.git(&["rm", "--quiet", "BROKEN"]);
    up.settle(&toy.commit("Mend the build"));
    assert_eq!(up.regressions(), json!([]));
    assert_eq!(up.api("/regressions?state=unreachable")["total"], 2);
    assert_eq!(up.api(&format!("/commits/{dropped}"))["state"], "done");
    let commit = up.api(&format!("/commits/{broken}"));
    assert_eq!(commit["state"], "not-run");
    assert!(text(&up.api(&format!("/runs/{}", commit["suites"][0]["run"]))["build_log"]).contains("building"));
}

#[test]
fn workers_and_writes_need_a_token_of_their_scope_and_triage_survives_a_split() {
    let toy = Toy::new("backfill = 1");
    toy.idle(4);
    let first = toy.set("sub", "12");
    toy.idle(4);
    let second = toy.set("add", "11");
    let head = toy.idle(2).pop().unwrap();
    let (worker_token, server) = (toy.token(&["--scope", "worker"]), Service::start(&toy, "server", &[]));
    let (triager, stranger) =
        (toy.token(&["--scope", "triage", "--name", "sam"]), toy.token(&["--scope", "admin", "--project", "other"]));
    let triage = |token: &str, words: &[&str]| {
        toy.run(&[&["triage", "--server", &server.url, "--token", token], words].concat())
    };
    toy.run(&["worker", "--server", &server.url, "--token", &triager]).refused("403");
    assert_eq!(server.post("/worker/v1/lease").send().unwrap().status(), 401);
    assert_eq!(server.post("/api/v1/projects/toy/bisections").send().unwrap().status(), 401);
    triage(&stranger, &["bisect", "--good", "good", "--bad", "main"]).refused("scope `triage`");
    triage(&triager, &["bisect", "--good", "main", "--bad", "good"]).refused("swapped");

    assert_eq!(triage(&triager, &["bisect", "--good", "good", "--bad", "main", "--max-builds", "2"]).code, 0);
    let _worker = Service::spawn(&toy, &["worker", "--server", &server.url, "--token", &worker_token]);
    server.settle(&head);
    assert_eq!(blame(&server.regressions()), [pair("add sub", "")]);
    for words in [
        &["acknowledge", "1"][..],
        &["link", "1", "#7"],
        &["comment", "1", "Looking"],
        &["bisect", "--good", "good", "--bad", "main"],
    ] {
        assert_eq!(triage(&triager, words).code, 0);
    }
    server.await_culprits(&[pair("add", &second), pair("sub", &first)]);
    let (oldest, part) = (server.api("/regressions/1"), server.api("/regressions/2"));
    assert_eq!(
        (text(&oldest["culprit"]), &part["split_from"], text(&part["triage"]), text(&part["bug"])),
        (&*first, &json!(1), "acknowledged", "#7")
    );
    assert!(
        part["events"].as_array().unwrap().iter().any(|event| event["actor"] == "sam" && event["detail"] == "Looking")
    );

    assert!(!toy.run(&["token", "list", "--data", "data"]).stdout.contains(&triager));
    assert_eq!(toy.run(&["token", "revoke", "2", "--data", "data"]).code, 0);
    triage(&triager, &["intended", "1"]).refused("revoked");
}

#[test]
fn a_changed_corpus_or_environment_blames_no_commit_and_keeps_what_was_found() {
    let toy = Toy::new("poll = '1s'");
    let culprit = toy.set("xor", "16");
    let head = toy.idle(2).pop().unwrap();
    let mut up = Service::start(&toy, "up", &[]);
    up.settle(&head);
    toy.write("corpus/cases.tsv", &Toy::table().replace("\t01", "\t77"));
    eventually("the corpus is read again", || {
        up.get("/projects/toy").1.contains("The corpus of suite encoder changed").then_some(())
    });
    up.settle(&head);
    assert_eq!((blame(&up.regressions()), &up.regressions()[0]["id"]), (vec![pair("xor", &culprit)], &json!(1)));

    up.signal(Signal::SIGTERM);
    let up = Service::start(&toy, "up", &["--environment", "gcc 15"]);
    eventually("the environment is noticed", || {
        up.get("/projects/toy").1.contains("The environment of suite encoder changed").then_some(())
    });
    up.settle(&head);
    assert_eq!(blame(&up.regressions()), [pair("xor", &culprit)]);
}

#[test]
fn tests_in_the_tree_keep_their_history_and_cannot_hide_a_break() {
    let toy = Toy::new("");
    toy.configure("backfill = 1\npoll = '1s'", &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""));
    toy.write("repo/tests/a.tsv", &Toy::table());
    let start = toy.commit("Add tests");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&start);
    toy.git(&["checkout", "--quiet", "-b", "work"]);
    toy.git(&["mv", "tests/a.tsv", "tests/b.tsv"]);
    toy.idle(3);
    toy.write("repo/tests/b.tsv", &Toy::table().replace("\t02", "\t22"));
    let edit = toy.set("sub", "22");
    toy.idle(2);
    toy.write("repo/tests/b.tsv", &Toy::table().replace("\t02", "\t22").replace("mul r1, r2\t03\n", ""));
    let hidden = toy.set("mul", "33");
    let head = toy.idle(2).pop().unwrap();
    toy.git(&["branch", "--force", "main"]);
    toy.git(&["checkout", "--quiet", "main"]);
    up.settle(&head);

    assert_eq!(up.api("/opcodes/add/history")["total"], 1);
    let change = &up.api(&format!("/commits/{edit}/changes"))["items"][0];
    assert_eq!(
        [&change["change"], &change["before"]["expected"], &change["outcome"]["expected"]].map(text),
        ["expectation-changed", "02", "22"]
    );
    assert_eq!(blame(&up.regressions()), [pair("mul", &hidden)], "{}", up.api("/queue"));
}

#[test]
fn the_demo_finds_each_of_its_faults_as_one_regression() {
    let place = Place::new();
    let demo = Service::start(&place, "demo", &["--jobs", "2"]);
    let subjects = eventually("five culprits", || {
        let found = blame(&demo.regressions());
        let subject = |(_, culprit): &(String, String)| {
            text(&demo.api(&format!("/commits/{culprit}"))["subject"]).split(' ').next().unwrap().to_owned()
        };
        (found.len() == 5 && found.iter().all(|(_, culprit)| !culprit.is_empty()))
            .then(|| found.iter().map(|found| (subject(found), found.0.split(' ').count())).collect::<Vec<_>>())
    });
    let expected = [("Keep", 12), ("Wrap", 6), ("Insist", 1), ("Leave", 1), ("Print", 1)];
    assert_eq!(subjects, expected.map(|(word, opcodes)| (word.to_owned(), opcodes)));
}

#[test]
fn a_wrong_repository_corpus_or_secret_stops_the_start_with_its_line() {
    let toy = Toy::new("");
    let up = || toy.run(&["up", "--data", "data", "--listen", "127.0.0.1:0"]);
    let config = std::fs::read_to_string(toy.path("opwatch.toml")).unwrap();
    toy.write("opwatch.toml", &config.replace("'repo'", "'nowhere'"));
    up().refused("opwatch.toml:3: can't use the repository");
    toy.write("opwatch.toml", &config.replace("TOY_SECRET", "TOY_UNSET"));
    up().refused("opwatch.toml:5: the environment variable TOY_UNSET");
    toy.write("opwatch.toml", &config);
    toy.write("corpus/cases.tsv", "asm\tbytes\nadd\t0g\n");
    up().refused("cases.tsv:2: `bytes` must be pairs of hex digits");
    toy.write("corpus/cases.tsv", "asm\tbytes\n");
    up().refused("the suite has no cases");
}
