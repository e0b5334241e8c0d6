//! The project's glue, and corpora that a command prints.

use crate::harness::{SUITE, Service, Toy, blame, eventually, pair};

const GLUED: &str = "glue = 'glue'\nbuild = '\"$OPWATCH_GLUE/build\"'\npoll = '1s'";

fn glued() -> Toy {
    let toy = Toy::new("");
    toy.write_program("glue/build", "cat ops/* >built");
    toy.write_program("glue/ask", "exec sh asm.sh");
    toy.configure(GLUED, &SUITE.replace("\"sh asm.sh\"", "'\"$OPWATCH_GLUE/ask\"'"));
    toy
}

#[test]
fn glue_reaches_old_commits_and_is_read_only() {
    let toy = glued();
    assert_eq!(toy.run(&["check"]).code, 0);
    toy.write_program("glue/build", "! touch \"$OPWATCH_GLUE/mark\" && cat ops/* >built");
    toy.idle(1);
    let culprit = toy.set("mul", "13");
    toy.idle(1);
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("mul", &culprit)]);
    toy.configure(&GLUED.replace("'glue'", "'gleu'"), SUITE);
    toy.run(&["check"]).refused("opwatch.toml:5: the glue");
}

#[test]
fn an_edit_of_the_glue_makes_new_builds_and_keeps_the_regression() {
    let toy = glued();
    let culprit = toy.set("mul", "13");
    let up = Service::start(&toy, "up", &[]);
    up.await_culprits(&[pair("mul", &culprit)]);
    toy.write_program("glue/build", "echo with new glue; cat ops/* >built");
    let is_rebuilt = |run: u32| up.get(&format!("/projects/toy/runs/{run}")).1.contains("with new glue");
    eventually("the head is built anew", || (1..20).any(is_rebuilt).then_some(()));
    up.settle(&culprit);
    up.await_culprits(&[pair("mul", &culprit)]);
    assert_eq!(up.regressions()[0]["id"], 1);
}

const PRINTED: &str = r#"
[[project.suite]]
name = "encoder"
kind = "encode"
format = "table"
generate = "echo 'asm|bytes'; cut -s -d '\"' -f 2,4 --output-delimiter '|' tests.c"
driver = "lines"
command = "sh asm.sh"
"#;

#[test]
fn a_case_that_is_added_to_source_code_finds_its_old_break() {
    let toy = Toy::new("");
    toy.configure("", PRINTED);
    toy.write("repo/tests.c", "CHECK(\"add r1, r2\", \"01\");\n");
    toy.commit("Add tests");
    toy.git(&["tag", "--force", "good"]);
    let culprit = toy.set("mul", "13");
    toy.idle(1);
    toy.write("repo/tests.c", "CHECK(\"add r1, r2\", \"01\");\nCHECK(\"mul r1, r2\", \"03\");\n");
    toy.commit("Test mul");
    assert_eq!(toy.run(&["check", "--json"]).troubled(), ["mul fail"]);
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("mul", &culprit)]);
    toy.run(&["accept"]).refused("is printed by a command");
    toy.configure("", &PRINTED.replace("tests.c", "tests.c; exit 3"));
    toy.run(&["check"]).refused("`generate` ended with exit status 3");
}
