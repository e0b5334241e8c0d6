//! How workers check out, build and cache.

use crate::harness::{SUITE, Toy, blame, git_in, pair};

#[test]
fn a_build_sees_its_submodules_mounts_caches_and_environment_and_nothing_else() {
    let toy = Toy::new("");
    toy.write("library/part", "");
    toy.write("mounted/key", "");
    for arguments in [&["init", "--quiet"][..], &["add", "part"], &["commit", "--quiet", "--message", "Start"]] {
        git_in(&toy.path("library"), arguments);
    }
    toy.git(&["submodule", "--quiet", "add", "../library", "lib"]);
    toy.commit("Add a submodule");
    toy.git(&["tag", "--force", "good"]);
    let culprit = toy.set("add", "11");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (root, port) = (toy.path(""), listener.local_addr().unwrap().port());
    let script = format!(
        "set -ex; test -e lib/part; test -e {0}/mounted/key; test $COLOUR = red; git rev-parse HEAD >>$NOTES/built
         test -z \"$TOY_SECRET\"; test ! -e {0}/opwatch.toml; test ! -e {0}/data/postgres
         if touch {0}/mounted/new || touch /usr/new || bash -c 'echo >/dev/tcp/127.0.0.1/{port}'; then exit 1; fi
         cat ops/* >built",
        root.display()
    );
    toy.configure(
        &format!("build = '''{script}'''\nmounts = ['mounted']\ncaches = ['NOTES']\nenv = {{ COLOUR = 'red' }}\nsubmodule_repos = ['../library']"),
        SUITE,
    );
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("add", &culprit)]);
    assert!(std::fs::read_to_string(toy.path("data/worker/caches/toy/NOTES/built")).unwrap().contains(&culprit));
}

#[test]
fn a_full_disk_is_retried_and_a_small_cache_only_costs_builds() {
    let build = "if mkdir $SEEN/$OPWATCH_COMMIT; then echo 'No space left on device'; exit 1; fi; cat ops/* >built";
    let toy = Toy::new(&format!("build = \"{build}\"\ncaches = ['SEEN']\nsandbox = 'none'\nkeep = ['built']"));
    let culprit = toy.set("add", "11");
    toy.idle(1);
    assert_eq!(blame(&toy.bisect(&["--cache-size", "0"]).json()["regressions"]), [pair("add", &culprit)]);
    assert_eq!(toy.path("data/worker/builds").read_dir().unwrap().count(), 2, "only the last job's two builds");
}

#[test]
fn a_stale_incremental_build_does_not_get_the_blame() {
    // The build keeps the first `sub` that it sees, as a makefile with a missing dependency would.
    let toy = Toy::new("incremental = true\nbuild = 'cp -n ops/sub stale; cat ops/* stale >built'");
    toy.idle(2);
    let culprit = toy.set("add", "11");
    toy.idle(3);
    let masked = toy.set("sub", "12");
    toy.idle(1);
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("add", &culprit), pair("sub", &masked)]);
}

#[test]
fn a_suite_with_its_own_build_is_not_hidden_by_anothers_and_paths_save_builds() {
    let toy = Toy::new("");
    let own = SUITE.replace("encoder", "own") + "build = 'cat ops/* >built'\n";
    toy.configure("build = 'false'\npaths = ['ops']", &format!("{SUITE}{own}"));
    toy.idle(20);
    let culprit = toy.set("add", "11");
    toy.idle(10);
    let found = toy.bisect(&["--suite", "own"]).json();
    assert_eq!((blame(&found["regressions"]), found["builds"].as_u64()), (vec![pair("add", &culprit)], Some(4)));
    let both = toy.bisect(&[]).json();
    assert!(
        blame(&both["regressions"]) == [pair("add", &culprit)]
            && both["notes"][0].to_string().contains("suite encoder did not run"),
        "{both}"
    );
}

#[test]
fn prebuilt_tools_replace_the_build_and_the_machines_own_copy_is_refused() {
    let toy = Toy::new("prebuilt = 'cat ops/* >built'");
    let culprit = toy.set("add", "11");
    let found = toy.bisect(&[]).json();
    assert_eq!((blame(&found["regressions"]), found["builds"].as_u64()), (vec![pair("add", &culprit)], Some(0)));
    toy.configure("", &SUITE.replace("\"lines\"", "\"nasm\"").replace("command = \"sh asm.sh\"", ""));
    toy.bisect(&[]).refused("missing tool nasm: the build made none");
}
