//! Edits of the corpus and the config, accepted answers, and cases with no expected answer.

use serde_json::{Value, json};

use crate::harness::database::{psql, socket, url};
use crate::harness::{SUITE, Service, Toy, blame, eventually, pair, text};

const POLL: &str = "poll = '1s'\nbranches = ['main']";

fn post(up: &Service, token: &str, path: &str, body: Value) -> (u16, Value) {
    let response = up.post(&format!("/api/v1/projects/toy{path}")).bearer_auth(token).json(&body).send().unwrap();
    (response.status().as_u16(), response.json().unwrap_or_default())
}

fn sql(toy: &Toy, query: &str) -> String {
    psql(&url(&socket(toy), "opwatch", "postgres"), query)
}

fn await_field(up: &Service, path: &str, field: &str, expected: Value) {
    eventually(&format!("{path} has {field} {expected}"), || (up.api(path)[field] == expected).then_some(()));
}

fn await_badge(up: &Service, words: &str) {
    eventually(words, || up.get("/projects/toy/badge.json").1.contains(&format!("\"{words}\"")).then_some(()));
}

#[test]
fn an_edited_opcode_takes_its_case_and_its_regression_along() {
    let toy = Toy::new(POLL);
    let culprit = toy.set("mul", "13");
    let up = Service::start(&toy, "up", &[]);
    up.await_culprits(&[pair("mul", &culprit)]);
    toy.write("corpus/cases.tsv", &Toy::table().replace("bytes", "bytes\topcode").replace("\t03", "\t03\tproduct"));
    eventually("the edit is seen", || (sql(&toy, "SELECT count(*) FROM setups") == "2").then_some(()));
    up.settle(&toy.idle(1)[0]);
    up.await_culprits(&[pair("product", &culprit)]);
    assert_eq!(["product", "mul"].map(|name| up.get(&format!("/projects/toy/opcodes/{name}")).0), [200, 404]);
    assert_eq!(up.regressions()[0]["id"], 1);
}

#[test]
fn a_corrected_expectation_runs_nothing_and_a_new_case_runs_alone() {
    let toy = Toy::new(POLL);
    toy.write("corpus/cases.tsv", &Toy::table().replace("\t03", "\t77"));
    let (culprit, head) = (toy.set("mul", "13"), toy.set("xor", "16"));
    let up = Service::start(&toy, "up", &[]);
    up.await_culprits(&[pair("xor", &head)]);
    up.settle(&head);
    let last = sql(&toy, "SELECT max(id) FROM runs");
    let tasks = || {
        sql(
            &toy,
            &format!("SELECT string_agg(DISTINCT concat(task->>'do', ' ', built), ', ') FROM runs WHERE id > {last}"),
        )
    };

    toy.write("corpus/cases.tsv", &Toy::table().replace("\t03", "\t77").replace("\t06", "\t16"));
    await_field(&up, "/regressions/1", "state", json!("accepted"));
    assert_eq!(up.api("/regressions/1")["culprit"], head);
    toy.write("corpus/cases.tsv", &Toy::table().replace("\t03", "\t77").replace("xor r1, r2\t06\n", ""));
    await_field(&up, "", "passing", json!(4));
    toy.write("corpus/cases.tsv", &Toy::table().replace("\t03", "\t77"));
    await_field(&up, "/regressions/1", "state", json!("open"));
    up.settle(&head);
    assert!(!tasks().contains("run"), "{}", tasks());

    // The stored answers show a break that the wrong expectation hid. Only its proof is run.
    toy.write("corpus/cases.tsv", &format!("{}add r3\t01\n", Toy::table()));
    up.await_culprits(&[pair("mul", &culprit), pair("xor", &head)]);
    up.settle(&head);
    assert_eq!((tasks(), up.api("")["passing"].take()), ("borrow f, repeat f".into(), json!(5)));
}

#[test]
fn a_project_is_bisected_across_a_move_to_another_build_system() {
    let toy = Toy::new("");
    let keys = |file: &str| format!("{POLL}\nbackfill = 1\nbuild = 'test -e {file} && cat ops/* >built'");
    toy.configure(&keys("Makefile"), SUITE);
    toy.write("repo/Makefile", "");
    let start = toy.commit("Add a Makefile");
    Service::start(&toy, "up", &[]).settle(&start);

    toy.idle(1);
    let before = toy.set("add", "11");
    toy.git(&["mv", "Makefile", "CMakeLists.txt"]);
    let (moving, after) = (toy.set("sub", "12"), toy.set("mul", "13"));
    toy.configure(&keys("CMakeLists.txt"), SUITE);
    let culprits = [pair("add", &before), pair("mul", &after), pair("sub", &moving)];
    Service::start(&toy, "up", &[]).await_culprits(&culprits);
}

#[test]
fn a_mistyped_config_is_never_green_and_hides_no_break_once_it_is_corrected() {
    let toy = Toy::new("");
    let (culprit, head) = (toy.set("mul", "13"), toy.idle(2).remove(1));
    toy.configure(POLL, &SUITE.replace("sh asm.sh", "sed s/.*/00/"));
    Service::start(&toy, "up", &[]).settle(&head);
    toy.configure(POLL, SUITE);
    Service::start(&toy, "up", &[]).await_culprits(&[pair("mul", &culprit)]);

    let fix = toy.set("mul", "03");
    await_badge(&Service::start(&toy, "up", &[]), "no regressions");
    toy.configure(&format!("{POLL}\nbuild = 'mkae'"), SUITE);
    let up = Service::start(&toy, "up", &[]);
    await_badge(&up, "not run");
    assert_eq!([&up.api("")["state"], &up.api("/regressions/1")["fixed_by"]], ["not-run", &*fix]);
}

#[test]
fn accepted_answers_keep_main_green_after_a_squash_and_cover_no_other() {
    let toy = Toy::new(POLL);
    let (token, up) = (toy.token(&["--scope", "admin"]), Service::start(&toy, "up", &[]));
    up.settle("main");
    toy.git(&["checkout", "--quiet", "-b", "request"]);
    toy.set("add", "11");
    post(&up, &token, "/gates", json!({ "commit": toy.set("mul", "13") }));
    await_field(&up, "/gates/1", "state", json!("fail"));
    assert_eq!(post(&up, &token, "/gates/1/accept", json!({ "opcodes": ["sub"] })).0, 422);
    // The second comes too late, or repeats the first.
    for statuses in [&[204][..], &[204, 422]] {
        assert!(
            statuses.contains(
                &post(&up, &token, "/gates/1/accept", json!({ "opcodes": ["ADD"], "reason": "<b>New</b>" })).0
            )
        );
    }
    await_field(&up, "/gates/1", "opcodes", json!(["mul"]));
    let case = json!({ "suite": "encoder", "id": up.api("/gates/1")["broken"][0]["id"] });
    assert_eq!(post(&up, &token, "/gates/1/accept", json!({ "cases": [case] })).0, 204);
    await_field(&up, "/gates/1", "state", json!("pass"));
    assert_eq!(
        (up.api("/gates/1")["counts"]["intended"].take(), up.api("/acceptances")["total"].take()),
        (json!(2), json!(2))
    );
    assert!(up.get("/projects/toy/acceptances").1.contains("&#60;b&#62;New"));

    toy.git(&["checkout", "--quiet", "main"]);
    toy.git(&["merge", "--quiet", "--squash", "request"]);
    let squashed = toy.commit("Squash");
    up.settle(&squashed);
    await_badge(&up, "no regressions");
    assert_eq!((up.api("")["failing"].take(), up.regressions()), (json!(0), json!([])));

    let other = toy.set("add", "21");
    up.await_culprits(&[pair("add", &other)]);
    assert_eq!(up.api("/regressions/1")["smallest"]["outcome"]["expected"], "11");
    let cli =
        |arguments: &[&str]| toy.run(&[&["triage", "--server", &up.url, "--token", &token], arguments].concat()).stdout;
    assert!(cli(&["accept", "1", "Meant"]).ends_with("opwatch triage undo 3\n"));
    await_field(&up, "/regressions/1", "state", json!("accepted"));
    cli(&["undo", "3"]);
    let form = |body: &'static str| {
        let request = up.post("/projects/toy/regressions/1/accept").bearer_auth(&token).body(body);
        request.header("content-type", "application/x-www-form-urlencoded").send().unwrap().status()
    };
    assert_eq!([form("which=opcode:sub&reason=x"), form("which=case:encoder/0&reason=x")], [422, 200]);
    cli(&["undo", "4"]);
    cli(&["undo", "2"]);
    await_badge(&up, "2 regressions");
    up.await_culprits(&[pair("add", &other), pair("mul", &squashed)]);
    assert_eq!(up.api("/regressions/1")["state"], "open");
}

#[test]
fn a_table_of_inputs_is_watched_against_the_commit_before() {
    let toy = Toy::new(POLL);
    toy.write("corpus/cases.tsv", "asm\nadd r1\nmul r1\nneg r1\ndiv r1\n");
    toy.run(&["check", "--checkout", "repo", "--input", "add r1"]).refused("no expected answer for 1 case");
    toy.write("base.jsonl", &toy.run(&["check", "--checkout", "repo", "--json"]).stdout);
    toy.set("neg", "07");
    let culprit = toy.set("mul", "13");
    let verdict = toy.run(&["check", "--checkout", "repo", "--baseline", "base.jsonl"]);
    assert!(verdict.code == 1 && verdict.stdout.contains("1 case broke: mul"), "{}", verdict.stdout);

    let head = toy.set("div", "flaky");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&head);
    let found = up.regressions();
    assert_eq!(blame(&found), [pair("mul", &culprit)]);
    assert_eq!(found[0]["causes"][0]["wrong_bits"], "10");
    let fix = toy.set("mul", "03");
    await_field(&up, &format!("/regressions/{}", found[0]["id"]), "fixed_by", json!(fix));
}

#[test]
fn a_plain_list_is_a_listing_of_inputs() {
    let toy = Toy::new("");
    toy.configure("", &SUITE.replace("table", "listing"));
    std::fs::remove_file(toy.path("corpus/cases.tsv")).unwrap();
    toy.write("corpus/basic.S", "\u{feff}# Arithmetic\r\nadd r1, r2\r\n\r\n  mul r1, r2\r\n");
    let culprit = toy.set("mul", "13");
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("mul", &culprit)]);
    toy.write("corpus/notes.txt", "add these later\n");
    toy.bisect(&[]).refused("notes.txt:1: no line is an instruction");
}

#[test]
fn links_lead_to_where_a_moved_test_is_now() {
    let toy = Toy::new("");
    toy.configure(POLL, &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""));
    toy.write("repo/tests/a.tsv", &Toy::table());
    let (token, start) = (toy.token(&["--scope", "ci"]), toy.commit("Add tests"));
    let up = Service::start(&toy, "up", &[]);
    up.settle(&start);
    toy.git(&["rm", "--quiet", "tests/a.tsv"]);
    toy.write("repo/tests/alu/b.tsv", &format!("# ALU\n{}", Toy::table()));
    let moved = toy.commit("Move tests");
    up.settle(&moved);
    let case = up.api("/suites/encoder/cases/0");
    assert_eq!(json!([case["path"], case["line"], case["seen_at"]["sha"]]), json!(["tests/alu/b.tsv", 3, moved]));

    toy.git(&["checkout", "--quiet", "-b", "request"]);
    toy.git(&["mv", "tests/alu/b.tsv", "tests/c.tsv"]);
    post(&up, &token, "/gates", json!({ "commit": toy.set("add", "11") }));
    await_field(&up, "/gates/1", "state", json!("fail"));
    assert_eq!(text(&up.api("/gates/1")["broken"][0]["file"]), "tests/c.tsv");
    assert_eq!(up.api("/suites/encoder/cases/0")["path"], "tests/alu/b.tsv");
}

#[test]
fn a_file_that_a_pinned_corpus_begins_to_include_is_run_and_one_that_it_excludes_is_dropped() {
    let toy = Toy::new("");
    toy.write("repo/tests/a.tsv", "asm\tbytes\nadd r1\t01\n");
    toy.write("repo/tests/b.tsv", "asm\tbytes\nmul r1\t03\n");
    let (pin, culprit) = (toy.commit("Add tests"), toy.set("mul", "13"));
    let start = |include: &str| {
        let corpus = format!("{{ tree = 'tests', pin = '{pin}' }}\ninclude = ['{include}']");
        toy.configure(POLL, &SUITE.replace("{ dir = \"corpus\" }", &corpus));
        Service::start(&toy, "up", &[])
    };
    await_badge(&start("a.tsv"), "no regressions");
    start("*.tsv").await_culprits(&[pair("mul", &culprit)]);
    await_field(&start("a.tsv"), "/regressions/1", "state", json!("deleted"));
}

#[test]
fn a_request_is_held_to_the_answers_of_its_base_and_not_of_its_earlier_head() {
    let toy = Toy::new("");
    toy.configure(POLL, &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""));
    toy.write("repo/tests/a.tsv", "asm\nadd r1\n");
    let (token, start) = (toy.token(&["--scope", "ci"]), toy.commit("Add inputs"));
    let up = Service::start(&toy, "up", &[]);
    up.settle(&start);
    toy.git(&["checkout", "--quiet", "-b", "request"]);
    post(&up, &token, "/gates", json!({ "commit": toy.set("mul", "13") }));
    await_field(&up, "/gates/1", "state", json!("pass"));

    toy.git(&["checkout", "--quiet", "main"]);
    toy.write("repo/tests/b.tsv", "asm\nmul r1\n");
    up.settle(&toy.commit("Add an input"));
    toy.git(&["checkout", "--quiet", "request"]);
    toy.git(&["merge", "--quiet", "--no-edit", "main"]);
    post(&up, &token, "/gates", json!({ "commit": "request" }));
    await_field(&up, "/gates/2", "opcodes", json!(["mul"]));
}

#[test]
fn an_edited_lit_test_outside_the_repository_keeps_its_regression() {
    let toy = Toy::new("");
    let write = |name: &str, check: &str| {
        toy.write(&format!("lit/{name}.s"), &format!("# RUN: show {name} | FileCheck %s\n# CHECK: {check}\n"));
    };
    toy.write_program("repo/bin/show", r#"cat "$(dirname "$0")/../ops/$1""#);
    toy.configure(POLL, "[[project.suite]]\nname = 'lit'\nformat = 'lit'\ncorpus.dir = 'lit'\ntools = 'bin'");
    write("add", "add 01");
    write("mul", "mul 03");
    toy.commit("Show answers");
    let (culprit, up) = (toy.set("mul", "13"), Service::start(&toy, "up", &[]));
    await_field(&up, "/regressions/1", "culprit", json!(culprit));
    for (check, cases) in [("mul 0{{3}}", 3), ("mistyped", 4)] {
        write("mul", check);
        write(&format!("sub{cases}"), "never");
        eventually("the new corpus has run", || (up.api("")["failing"] == cases - 1).then_some(()));
        up.settle(&culprit);
        let found = up.api("/regressions/1");
        assert_eq!([&found["state"], &found["culprit"]], ["open", &*culprit], "{check}");
    }
}
