//! `opwatch doctor`. Its checks of a database and of a server are with the tests that start those.

use crate::harness::{Ran, SUITE, Toy};

#[track_caller]
pub fn assert_faults(ran: &Ran, wanted: &[&str]) {
    let faults: Vec<&str> = ran.stdout.lines().filter(|line| line.starts_with("FAULT")).collect();
    let all_there = wanted.iter().all(|words| faults.iter().any(|fault| fault.contains(words)));
    assert!(all_there && faults.len() == wanted.len(), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(ran.code, i32::from(!wanted.is_empty()));
}

#[test]
fn a_sound_machine_and_config_pass_and_nothing_is_created() {
    let toy = Toy::new("");
    let ran = toy.run(&["doctor"]);
    assert_faults(&ran, &[]);
    for subject in ["config", "git", "database", "backups", "sandbox", "toy, repository", "toy, tools"] {
        assert!(ran.stdout.contains(&format!("ok       {subject}: ")), "{}", ran.stdout);
    }
    assert!(!toy.path("opwatch-data").exists());
}

#[test]
fn every_fault_of_a_config_is_given_at_once_with_its_line() {
    let toy = Toy::new("branches = ['trunk']\nbuild = 'own-make all'");
    toy.write_program("toolchain/own-make", "true");
    toy.write("corpus/cases.tsv", "asm\tbytes\nadd\tzz\n");
    let (branch, corpus) = ("toml:5: no branch matches `branches`; choose among main", "cases.tsv:2");
    let program = "toml:6: builds and tools can't find `own-make`";
    assert_faults(&toy.run_with(&["doctor"], &[("TOY_SECRET", "")]), &[branch, corpus, "TOY_SECRET", program]);
    assert_faults(&toy.run(&["doctor", "server"]), &[branch, corpus]);

    toy.write("corpus/cases.tsv", &Toy::table());
    let keys = format!("build = 'own-make all'\nenv = {{ PATH = '{}' }}", toy.path("toolchain").display());
    for (mounts, faults) in [("", &["`mounts`"][..]), ("'toolchian'", &["does not exist"]), ("'toolchain'", &[])] {
        toy.configure(&format!("{keys}\nmounts = [{mounts}]"), SUITE);
        assert_faults(&toy.run(&["doctor"]), faults);
    }
    std::fs::remove_dir_all(toy.path("repo")).unwrap();
    assert_faults(&toy.run(&["doctor"]), &["correct `repo`"]);
    toy.configure("polls = 1", SUITE);
    assert_faults(&toy.run(&["doctor"]), &["unknown field `polls`"]);
}

#[test]
fn a_machine_that_lacks_something_is_told_what_to_do() {
    let toy = Toy::new("");
    std::fs::remove_file(toy.path("opwatch.toml")).unwrap();
    let path = toy.path("bin").display().to_string();
    let lacking = toy.run_with(&["doctor", "--data", "corpus/cases.tsv/data"], &[("PATH", &path)]);
    assert_faults(&lacking, &["apt-get install git", "install bubblewrap", "choose another --data"]);

    toy.write_program("bin/git", "echo git version 2.9.1");
    toy.write_program("bin/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
    toy.write("data/postgres/cluster/PG_VERSION", "99\n");
    let unfit = toy.run_with(&["doctor", "--data", "data"], &[("PATH", &path)]);
    assert_faults(&unfit, &["2.9.1 is too old", "allow user namespaces", "needs PostgreSQL 99"]);
    assert_faults(&toy.run(&["doctor", "worker"]), &["set OPWATCH_TOKEN"]);
}
