//! Working with real git: tags, large files, many refs, and remotes that stall.

mod host;
mod large_files;
mod remotes;

use crate::harness::{Toy, blame, pair};

#[test]
fn a_build_has_the_tags_behind_its_commit_and_one_that_failed_without_them_is_made_again() {
    let build = "set -e; git describe; echo $OPWATCH_COMMIT $(git describe --tags --dirty --abbrev=0) / $(git tag) >>$NOTES/seen; cat ops/* >built";
    let toy = Toy::new(&format!("build = '{build}'\ncaches = ['NOTES']\nincremental = true"));
    let first = toy.git(&["rev-parse", "HEAD"]);
    let culprit = toy.set("add", "11");
    let head = toy.idle(1).remove(0);
    toy.bisect(&[]).refused("the build command failed");

    toy.git(&["tag", "--delete", "good"]);
    toy.git(&["tag", "--message", "First", "good", &first]);
    toy.git(&["tag", "v2/rc", &head]);
    let aside = toy.git(&["commit-tree", "-p", &first, "-m", "Unannounced", "HEAD^{tree}"]);
    toy.git(&["tag", "--message", "Unannounced", "embargoed", &aside]);
    // The server forgets the failures, and the worker's cache keeps them.
    std::fs::remove_dir_all(toy.path("data/postgres")).unwrap();
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("add", &culprit)]);
    let seen = std::fs::read_to_string(toy.path("data/worker/caches/toy/NOTES/seen")).unwrap();
    let right =
        [format!("{first} good / good"), format!("{culprit} good / good"), format!("{head} v2/rc / good v2/rc")];
    assert!(seen.lines().all(|line| right.iter().any(|own| own == line)), "{seen}");
    assert!(right.iter().all(|line| seen.contains(line)), "{seen}");

    let ran = toy.run(&["check", "--commit", &first]);
    assert!(ran.code == 0 && ran.stderr.contains("\ngood\n"), "{}", ran.stderr);
}
