//! New cases on old builds.

use crate::harness::{SUITE, Service, Toy, blame, pair, text};

#[test]
fn a_test_that_is_added_failing_is_bisected_if_it_once_worked() {
    let toy = Toy::new("");
    let without_mul = Toy::table().replace("mul r1, r2\t03\n", "");
    toy.configure(
        "branches = ['main']\nbackfill = 1\npoll = '1s'",
        &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""),
    );
    toy.write("repo/tests/a.tsv", &without_mul);
    let start = toy.commit("Add tests");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&start);

    toy.git(&["checkout", "--quiet", "-b", "work"]);
    toy.idle(2);
    let culprit = toy.set("mul", "13");
    toy.idle(3);
    toy.write("repo/tests/a.tsv", &format!("{}never r1\t77\n", Toy::table()));
    let head = toy.commit("Test more");
    toy.git(&["branch", "--force", "main"]);
    up.settle(&head);
    assert_eq!(blame(&up.api("/regressions?state=all")["items"]), [pair("mul", &culprit)]);
    let events = up.api("/regressions/1")["events"].take();
    assert_eq!(
        events.as_array().unwrap().iter().map(|event| text(&event["action"])).collect::<Vec<_>>(),
        ["opened", "broken by"]
    );
}

#[test]
fn a_row_that_is_added_to_an_outside_corpus_is_tried_on_the_commits_built_before() {
    let toy = Toy::new("branches = ['main']\nbackfill = 1\npoll = '1s'");
    toy.write("corpus/cases.tsv", &Toy::table().replace("mul r1, r2\t03\n", ""));
    let up = Service::start(&toy, "up", &[]);
    up.settle("main");
    let culprit = toy.set("mul", "13");
    up.settle(&toy.idle(2).pop().unwrap());
    toy.write("corpus/cases.tsv", &Toy::table());
    up.await_culprits(&[pair("mul", &culprit)]);
}

/// The decoder begins to print the constant 1.0 as 0, and a test is then written that expects it.
#[test]
fn a_test_that_expects_the_wrong_text_blames_the_commit_that_began_to_print_it() {
    let real = "/usr/lib/llvm-22/bin/llvm-mc";
    let mut test = "# RUN: llvm-mc -triple=amdgcn -mcpu=gfx90a -disassemble %s | FileCheck %s\n".to_owned();
    let case = |shown: &str, bytes: &str| {
        format!("# CHECK: v_pk_fma_f32 v[0:1], v[2:3], v[4:5], {shown}\n0x00,0x40,0xb0,0xd3,0x02,0x09,{bytes}\n")
    };
    for (shown, bytes) in [("v[6:7]", "0x1a,0x1c"), ("v[8:9]", "0x22,0x1c"), ("v[10:11]", "0x2a,0x1c")] {
        test += &case(shown, bytes);
    }
    let toy = Toy::new("");
    toy.configure(
        "build = 'true'",
        "[[project.suite]]\nname = 'mc'\nformat = 'lit'\ncorpus = { tree = 'test' }\ntools = 'bin'",
    );
    toy.write_program("repo/bin/llvm-mc", &format!("exec {real} \"$@\""));
    toy.write("repo/test/a.txt", &test);
    toy.commit("Add a test");
    toy.git(&["tag", "--force", "good"]);
    toy.write_program("repo/bin/llvm-mc", &format!("{real} \"$@\" | sed 's/, 1.0/, 0/'"));
    let culprit = toy.commit("Simplify the decoder");
    toy.idle(1);
    toy.write("repo/test/a.txt", &(test + &case("0", "0xca,0x1b")));
    toy.commit("Test constants");

    let found = toy.bisect(&[]).json()["regressions"].take();
    assert_eq!(blame(&found), [pair("v_pk_fma_f32", &culprit)]);
    let example = &found[0]["causes"][0]["example"];
    assert_eq!(text(&found[0]["difference"]), "wrong-text");
    assert!(text(&example["before"]["observed"]).ends_with(", 1.0"), "{example}");
}
