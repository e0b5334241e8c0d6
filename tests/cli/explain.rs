//! From a culprit to its guilty hunks and a proven repair.

use serde_json::{Value, json};

use crate::harness::{Ci, SUITE, Service, Toy, eventually, text};

/// The table is one file, in which the last line for an opcode counts. A line `needs X` builds only with `gives X`.
const BUILD: &str =
    "build = '''for name in $(sed -n 's/^needs //p' table); do grep -qx \"gives $name\" table || exit 1; done
cat ops/* table >built; if [ -e blob ] && grep -q bad blob; then echo 'and 55' >>built; fi'''";

/// Lines far enough apart to be hunks of their own.
fn write_table(toy: &Toy, entries: &[(usize, &str)]) {
    let entry = |at| entries.iter().find(|own| own.0 == at).map_or(format!("spare{at} 00"), |own| own.1.to_owned());
    let block = |at| (0..8).fold(entry(at) + "\n", |text, line| text + &format!("padding {at} of {line}\n"));
    toy.write("repo/table", &(0..30).map(block).collect::<String>());
}

/// Twelve hunks that change nothing, and some others.
fn with_noise<'a>(entries: &[(usize, &'a str)]) -> Vec<(usize, &'a str)> {
    entries.iter().copied().chain((0..24).step_by(2).map(|at| (at, "tidied 00"))).collect()
}

fn project(keys: &str) -> Toy {
    let toy = Toy::new("");
    toy.configure(&format!("{BUILD}\nexplain = true\npoll = '1s'\nbranches = ['main']\n{keys}"), SUITE);
    write_table(&toy, &[]);
    toy.commit("Add a table");
    toy.git(&["tag", "--force", "good"]);
    toy
}

fn explain(toy: &Toy) -> Value {
    toy.bisect(&["--explain"]).json()["regressions"][0].take()
}

/// Each guilty hunk as its opcodes, its path and the lines that it adds.
fn guilty(found: &Value) -> Vec<String> {
    let describe = |own: &Value| {
        let added = text(&own["patch"]).lines().filter(|line| line.starts_with('+') && !line.starts_with("+++"));
        let opcodes: Vec<&str> = own["opcodes"].as_array().unwrap().iter().map(text).collect();
        format!(
            "{} {}{}",
            opcodes.join(","),
            text(&own["path"]),
            added.map(|own| format!(" {own}")).collect::<String>()
        )
    };
    let mut all: Vec<String> = found["guilty"].as_array().unwrap().iter().map(describe).collect();
    all.sort();
    all
}

/// Commits the repair, after which nothing may be broken.
fn apply(toy: &Toy, repair: &Value) {
    assert_eq!(repair["base"], toy.git(&["rev-parse", "HEAD"]));
    toy.write("repair.patch", text(&repair["patch"]));
    toy.git(&["apply", "../repair.patch"]);
    toy.commit("Repair");
    assert_eq!(toy.run(&["check", "--commit", "HEAD"]).code, 0);
}

#[test]
fn each_cause_gets_its_own_lines_and_the_repair_follows_them_to_where_they_have_moved() {
    let toy = project("");
    let entries = [(5, "one 00\nmul 13\ntwo 00"), (9, "gives helper"), (17, "needs helper"), (27, "sub 12")];
    write_table(&toy, &with_noise(&entries));
    let table = std::fs::read_to_string(toy.path("repo/table")).unwrap();
    toy.write("repo/table", &table.replace("padding 27 of 1", "a neighbour"));
    toy.commit("Tidy");
    let table = std::fs::read_to_string(toy.path("repo/table")).unwrap();
    toy.write("repo/table", &format!("first 00\nsecond 00\n{table}"));
    toy.commit("Move every line");
    let plain = toy.bisect(&[]).json();
    assert_eq!([&plain["regressions"][0]["guilty"], &plain["regressions"][0]["repair"]], [&json!([]), &Value::Null]);

    let found = explain(&toy);
    assert_eq!(guilty(&found), ["mul table +one 00 +mul 13 +two 00", "sub table +sub 12"]);
    assert_eq!([&found["diagnosis"]["hunks"], &found["diagnosis"]["is_smallest"]], [&json!(17), &json!(true)]);
    assert!(found["diagnosis"]["builds"].as_u64().unwrap() <= 7, "{found}");
    let again = toy.run(&["bisect", "--data", "data", "--good", "good", "--bad", "HEAD", "--explain"]).stdout;
    assert!(
        again.contains("table:46 breaks mul") && again.contains("A repair is proven") && again.contains("0 builds"),
        "{again}"
    );
    apply(&toy, &found["repair"]);
    assert!(std::fs::read_to_string(toy.path("repo/table")).unwrap().contains("a neighbour"));
}

#[test]
fn added_deleted_renamed_and_binary_files_of_a_merge_are_taken_apart() {
    let toy = project("");
    toy.write("repo/blob", "\0fine");
    toy.write("repo/notes", "Some notes that will be renamed.\n");
    toy.commit("Add files");
    toy.git(&["checkout", "--quiet", "-b", "side"]);
    toy.idle(1);
    toy.git(&["checkout", "--quiet", "main"]);
    toy.idle(1);
    toy.git(&["merge", "--quiet", "--no-commit", "--no-ff", "side"]);
    toy.write("repo/blob", "\0bad");
    toy.write("repo/ops/zz", "add 11\n");
    toy.git(&["mv", "notes", "notes.old"]);
    toy.git(&["mv", "ops/div", "div"]);
    toy.git(&["rm", "--quiet", "ops/xor"]);
    let merge = toy.commit("Merge");
    let found = explain(&toy);
    assert_eq!(found["culprit"], merge);
    assert_eq!(guilty(&found), ["add ops/zz +add 11", "and blob", "div div", "xor ops/xor"]);
    apply(&toy, &found["repair"]);
    assert!(toy.path("repo/notes.old").exists());
}

#[test]
fn a_repair_that_does_harm_is_not_offered_and_a_spent_budget_is_said() {
    let toy = project("");
    write_table(&toy, &with_noise(&[]));
    toy.write("repo/ops/zz", "mul 13\n");
    toy.commit("Break mul");
    toy.write("repo/ops/zz", "mul 13\nsub 02\n");
    toy.git(&["rm", "--quiet", "ops/sub"]);
    toy.commit("Lean on the new file");
    let found = explain(&toy);
    assert_eq!((guilty(&found), &found["repair"]), (vec!["mul ops/zz +mul 13".into()], &Value::Null));
    assert!(text(&found["diagnosis"]["obstacle"]).contains("ops/zz has changed since"), "{found}");

    toy.write("repo/ops/zz", "mul 13\n");
    toy.write("repo/ops/sub", "sub 02\n");
    let assembler = std::fs::read_to_string(toy.path("repo/asm.sh")).unwrap();
    toy.write(
        "repo/asm.sh",
        &assembler.replace("    case", "    [ $op != sub ] || [ -e ops/zz ] || answer=99\n    case"),
    );
    toy.commit("Lean on it in another way");
    let found = explain(&toy);
    assert!(
        found["repair"].is_null()
            && text(&found["diagnosis"]["obstacle"])
                .contains("would break 1 case of suite encoder, such as `sub r1, r2`"),
        "{found}"
    );

    toy.configure(&format!("{BUILD}\nexplain_builds = 0"), SUITE);
    let found = explain(&toy);
    assert_eq!((guilty(&found).len(), &found["diagnosis"]["is_smallest"]), (13, &json!(false)));
}

fn await_repair(up: &Service, head: &str) -> Value {
    eventually("a repair", || {
        Some(up.get("/api/v1/projects/toy/regressions/1").1)
            .and_then(|own| serde_json::from_str::<Value>(&own).ok())
            .filter(|own| own["repair"]["base"] == head)
    })
}

#[test]
fn a_server_proves_the_repair_again_on_each_head_and_marks_a_gate() {
    let toy = project("");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&toy.git(&["rev-parse", "HEAD"]));
    let ci = Ci::new(&toy, &up);
    let request = toy.request(1, || {
        write_table(&toy, &with_noise(&[(7, "div 14 <b>")]));
        toy.commit("Propose");
    });
    let id = ci.judge(&request)["id"].take();
    let gate =
        eventually("guilty lines", || Some(up.api(&format!("/gates/{id}"))).filter(|own| own["guilty"] != json!([])));
    assert_eq!((guilty(&gate), &gate["guilty"][0]["line"]), (vec!["div table +div 14 <b>".into()], &json!(64)));
    let page = up.get(&format!("/projects/toy/gates/{id}")).1;
    assert!(page.contains("table:64") && !page.contains("14 <b>"));

    write_table(&toy, &with_noise(&[(5, "mul 13")]));
    let culprit = toy.commit("Tidy");
    assert_eq!(guilty(&await_repair(&up, &culprit)), ["mul table +mul 13"]);
    let head = toy.idle(1).remove(0);
    let found = await_repair(&up, &head);
    assert_eq!(
        up.get("/api/v1/projects/toy/regressions/1/repair.patch"),
        (200, text(&found["repair"]["patch"]).into())
    );
    assert!(up.get("/projects/toy/regressions/1").1.contains("1 guilty hunk of 13"));
    assert_eq!((up.api("/commits")["total"].take(), up.api("/regressions")["total"].take()), (json!(4), json!(1)));
    assert_eq!(ci.post("/regressions/1/repair", json!({ "base": head })).0, 422, "there is no forge");

    apply(&toy, &found["repair"]);
    eventually("the fix", || (up.api("/regressions/1")["state"] == "fixed").then_some(()));
    assert_eq!(guilty(&up.api("/regressions/1")), ["mul table +mul 13"]);
    assert_eq!(up.get("/api/v1/projects/toy/regressions/1/repair.patch").0, 404);
}

#[test]
fn a_trial_makes_way_for_a_push() {
    let toy = Toy::new("");
    let waits = toy.path("waits").display().to_string();
    let build =
        format!("if [ \"$(git log -1 --format=%an)\" = opwatch ]; then touch {waits}; sleep 100; fi; cat ops/* >built");
    toy.configure(&format!("sandbox = 'none'\nexplain = true\npoll = '1s'\nbuild = '{build}'"), SUITE);
    let up = Service::start(&toy, "up", &["--jobs", "1"]);
    up.settle(&toy.git(&["rev-parse", "HEAD"]));
    let culprit = toy.set("mul", "13");
    eventually("a trial", || toy.path("waits").exists().then_some(()));
    assert_eq!(up.api(&format!("/commits/{culprit}"))["state"], "done");
    toy.set("add", "11");
    eventually("the second culprit", || up.regressions()[1]["culprit"].as_str().map(drop));
}

#[test]
fn the_repair_adds_the_test_that_the_corpus_lacks() {
    let toy = Toy::new("");
    toy.write("repo/cases.csv", "Bytes;Asm;Note\r\n01;add r1, r2;\r\n");
    toy.configure(
        "explain = true\npoll = '1s'\nbackfill = 'all'",
        &SUITE.replace("dir = \"corpus\"", "tree = \"cases.csv\""),
    );
    toy.commit("Add a corpus");
    let head = toy.set("mul", "13");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&head);
    let ci = Ci::new(&toy, &up);
    let id = ci.post("/inquiries", json!({ "asm": "mul r1, r2" })).1["id"].take();
    eventually("it can be bisected", || (ci.post(&format!("/inquiries/{id}/bisect"), json!({})).0 < 300).then_some(()));
    apply(&toy, &await_repair(&up, &head)["repair"]);
    assert!(std::fs::read_to_string(toy.path("repo/cases.csv")).unwrap().ends_with(";\r\n03;mul r1, r2;\r\n"));
}
