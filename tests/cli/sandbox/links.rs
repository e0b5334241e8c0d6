//! Symbolic links in checkouts, corpora, kept paths and mounts.

use std::os::unix::fs::symlink;

use super::{BUILD, project, reason, run_at, suite_after};
use crate::harness::{SUITE, Service, Toy, text};

#[test]
fn links_lead_nowhere_outside_the_tree() {
    let toy = Toy::new("");
    let outside = toy.path("outside").display().to_string();
    toy.write("outside/cases.tsv", &Toy::table());
    toy.write("repo/tests/README", "");
    symlink(toy.path("outside/cases.tsv"), toy.path("repo/tests/cases.tsv")).unwrap();
    symlink(&outside, toy.path("repo/out")).unwrap();
    symlink(toy.path(""), toy.path("everything")).unwrap();
    toy.commit("Add links");

    let corpus = |source: &str| SUITE.replace("{ dir = \"corpus\" }", source);
    let no_link = "test ! -e result/cases.tsv && test -L result || exit";
    let through_mount = format!(
        "set -ex; cd {}; test -e corpus/cases.tsv; test ! -e data/mirrors/kept; test ! -e data/worker/locks
         test ! -w data/mirrors; test -z \"$(ls data/postgres)\"; cd /work/src; {BUILD}",
        toy.path("everything").display()
    );
    let projects = [
        project("tree", BUILD, "", &corpus("{ tree = 'tests' }")),
        project("pinned", BUILD, "", &corpus("{ tree = 'out', pin = 'main' }")),
        project(
            "kept",
            &format!("ln -s {outside} result; {BUILD}"),
            "keep = ['built', 'result']",
            &suite_after(no_link),
        ),
        project("kept-from", &format!("ln -s {outside} bin"), "keep = ['bin/cases.tsv']", SUITE),
        project("kept-into", "rm out; mkdir out; touch out/new", "keep = ['out/new']", SUITE),
        project("kept-over", &format!("rm out; touch out; {BUILD}"), "keep = ['built', 'out']", SUITE),
        project("results", BUILD, "", &suite_after("ln -sf /tmp/other /tmp/entries")),
        project("mount", &through_mount, "mounts = ['everything']", SUITE),
        project(
            "incremental",
            &format!("{BUILD}; rm -r ops .git; ln -s {outside} ops; ln -s {outside}/git .git"),
            "incremental = true\nkeep = ['built']\npoll = '1s'",
            SUITE,
        ),
    ];
    toy.write("opwatch.toml", &projects.concat());
    let up = Service::start(&toy, "up", &[]);
    for (project, words) in [
        ("tree", "the suite has no cases"),
        ("pinned", "does not exist"),
        ("kept-from", "\"bin/cases.tsv\" is reached through a symbolic link"),
        ("kept-into", "\"out/new\" is reached through a symbolic link"),
        ("results", "a tool replaced the suite's file of results"),
    ] {
        let reason = reason(&up, project);
        assert!(reason.contains(words), "{project}: {reason}");
    }
    for project in ["kept", "kept-over", "mount", "incremental"] {
        let run = run_at(&up, project, "main");
        assert_eq!(text(&run["ending"]), "done", "{project}: {run}");
    }
    // Checking this out changes `ops/add`, where the last build left a link for `ops`.
    toy.write("repo/ops/add", "add 01\n\n");
    assert_eq!(run_at(&up, "incremental", &toy.commit("Touch add"))["ending"], "done");
    let left: Vec<_> = toy.path("outside").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["cases.tsv"]);
}

#[test]
fn the_server_sends_workers_no_file_from_outside_a_corpus() {
    let toy = Toy::new("");
    symlink("cases.tsv", toy.path("corpus/again.tsv")).unwrap();
    assert_eq!(toy.run(&["doctor", "server"]).code, 0);
    toy.write("secret", &Toy::table());
    symlink("../secret", toy.path("corpus/more.tsv")).unwrap();
    toy.bisect(&[]).refused("more.tsv is a link that leads outside the corpus");
}
