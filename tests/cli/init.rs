//! `opwatch init` on checkouts of several kinds.

use crate::harness::{Place, Ran, git_in};

/// A repository with these files committed.
fn checkout(files: &[(&str, &str)]) -> Place {
    let place = Place::new();
    files.iter().for_each(|(name, text)| place.write(name, text));
    for arguments in [&["init", "--quiet"][..], &["add", "."], &["commit", "--quiet", "--message", "Start"]] {
        git_in(&place.path(""), arguments);
    }
    place
}

fn config(place: &Place) -> String {
    std::fs::read_to_string(place.path("opwatch.toml")).unwrap()
}

#[track_caller]
fn says(ran: &Ran, text: &str) {
    assert!(ran.code == 0 && ran.stdout.contains(text), "exit {}: {}{}", ran.code, ran.stdout, ran.stderr);
}

#[test]
fn tables_and_lit_files_are_found_and_tried_and_no_config_is_overwritten() {
    let place = checkout(&[
        ("Makefile", "toyasm:\n\tinstall tool.in toyasm\n"),
        ("tool.in", "#!/bin/sh\nsed s/.*/00/\n"),
        ("data/it's [1].csv", "asm,bytes\nnop,00\nadd,01\n"),
        ("data/prices.csv", "item,price\n"),
        ("test/a.s", "# RUN: echo nop | toyasm\n"),
    ]);
    let ran = place.run(&["init"]);
    says(&ran, "encoder: 2 cases: 1 pass, 1 fail");
    says(&ran, "lit: 1 case: 1 pass");
    place.write("opwatch.toml", "mine");
    place.run(&["init"]).refused("opwatch.toml exists");
    assert_eq!(config(&place), "mine");
}

#[test]
fn a_guess_that_fails_is_kept_and_said_to_fail() {
    let place = checkout(&[("README", "")]);
    place.write("cases.tsv", "asm\tbytes\nnop\t00\n");
    place.run(&["init"]).refused("the config doesn't work yet");
    assert!(config(&place).contains("corpus = { dir = \".\" }"), "{}", config(&place));
    says(&checkout(&[("README", "")]).run(&["init"]), "nothing to run yet");
    Place::new().run(&["init"]).refused("is no git working tree");
}

#[test]
fn known_projects_get_their_own_configs() {
    for (files, suite) in [
        (["llvm/CMakeLists.txt", "llvm/test/MC/RISCV/a.s"], "include = [\"RISCV/*.s\""),
        (["gas/configure", "gas/testsuite/a.exp"], "gas.sum"),
        (["cstool/cstool.c", "tests/MC/X86/a.yaml"], "format = \"capstone\""),
    ] {
        let place = checkout(&files.map(|file| (file, "")));
        says(&place.run(&["init"]), "The build is long");
        assert!(config(&place).contains(suite), "{}", config(&place));
    }
    // The machine's own NASM stands in for the build.
    let ran = checkout(&[("asm/nasm.c", "")]).run(&["init", "--no-build"]);
    says(&ran, "nasm: 8 cases: 8 pass\nndisasm: 8 cases: 8 pass");
}

#[test]
fn a_cargo_projects_tests_become_a_suite() {
    let tests = "#[test] fn good() {}\n#[test] fn bad() { panic!() }\n#[test] #[ignore = \"slow\"] fn later() {}";
    let manifest = "[package]\nname = 'toy'\nedition = '2021'\n[workspace]";
    let place = checkout(&[("Cargo.toml", manifest), ("src/lib.rs", tests)]);
    let output = place.command(&["init"]).env_remove("CARGO_TARGET_DIR").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("tests: 3 cases: 1 pass, 1 fail, 1 unsupported"), "{output:?}");
}
