//! What stays true while a project is pushed to, rewritten and triaged.

use serde_json::{Value, json};

use crate::harness::{SUITE, Service, Toy, eventually, pair, text};

const POLL: &str = "poll = '1s'";

fn triage(toy: &Toy, up: &Service, id: &Value, change: Value) {
    let request = up.post(&format!("/api/v1/projects/toy/regressions/{id}/triage"));
    assert_eq!(request.bearer_auth(toy.token(&["--scope", "triage"])).json(&change).send().unwrap().status(), 200);
}

/// One field of each item of a list. `between` runs after the first page.
fn walk(up: &Service, path: &str, field: &str, between: impl FnOnce(&Value)) -> Vec<Value> {
    let mut pages = vec![up.api(path)];
    between(&pages[0]);
    while let Some(next) = pages[pages.len() - 1]["next"].as_str() {
        pages.push(up.api(&format!("{path}&cursor={next}")));
    }
    pages.iter().flat_map(|page| page["items"].as_array().unwrap()).map(|item| item[field].clone()).collect()
}

#[test]
fn paging_gives_each_item_once_across_a_push_a_fix_and_a_triage() {
    let toy = Toy::new(POLL);
    let culprits = ["add", "mul", "sub"].map(|opcode| pair(opcode, &toy.set(opcode, "ff")));
    let mut up = Service::start(&toy, "up", &[]);
    up.await_culprits(&culprits);

    let whole = |path, field| walk(&up, path, field, |_| {});
    let (ids, opcodes, commits) = (whole("/regressions", "id"), whole("/opcodes", "opcode"), whole("/commits", "sha"));
    let intend = |page: &Value| triage(&toy, &up, &page["items"][0]["id"], json!({ "triage": "intended" }));
    assert_eq!(walk(&up, "/regressions?limit=1", "id", intend), ids);
    assert_eq!(walk(&up, "/commits?limit=2", "sha", |_| up.settle(&toy.idle(2)[1])), commits);
    assert_eq!(walk(&up, "/opcodes?limit=2", "opcode", |_| up.settle(&toy.set("add", "01"))), opcodes);

    let next = format!("/api/v1/projects/toy/commits?limit=2&cursor={}", text(&up.api("/commits?limit=2")["next"]));
    up.settle(&toy.commit("Tidy"));
    up.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(Service::start(&toy, "up", &[]).get(&next).0, 410);
}

/// Some fields of every regression but the merged ones, by id.
fn regressions(up: &Service, fields: &[&str]) -> Value {
    let mut all = up.api("/regressions?state=all")["items"].as_array().unwrap().clone();
    all.retain(|regression| regression["state"] != "merged");
    all.sort_by_key(|regression| regression["id"].as_i64());
    all.iter().map(|regression| fields.iter().map(|field| regression[field].clone()).collect::<Value>()).collect()
}

#[track_caller]
fn await_regressions(up: &Service, fields: &[&str], expected: Value) {
    eventually(&format!("the regressions are {expected}"), || (regressions(up, fields) == expected).then_some(()));
}

/// Makes some commits on a branch that is not watched, and then moves `main` to the last at once.
fn push<T>(toy: &Toy, from: &str, commits: impl FnOnce() -> T) -> T {
    toy.git(&["checkout", "--quiet", "--detach", from]);
    let made = commits();
    toy.git(&["checkout", "--quiet", "-B", "main"]);
    made
}

fn start(toy: &Toy) -> Service {
    let up = Service::start(toy, "up", &[]);
    up.settle(&toy.git(&["rev-parse", "main"]));
    up
}

#[test]
fn a_break_and_its_fix_inside_one_push_are_recorded() {
    let toy = Toy::new("poll = '1s'\nbackfill = 4");
    let up = start(&toy);
    let (skipped, commits) = push(&toy, "main", || {
        (toy.idle(2), [toy.set("add", "ff"), toy.commit("Tidy"), toy.set("add", "01"), toy.commit("Tidy")])
    });
    await_regressions(&up, &["state", "culprit", "fixed_by"], json!([["fixed", commits[0], commits[2]]]));
    up.settle(&commits[3]);
    assert_ne!(up.api(&format!("/commits/{}", skipped[0]))["state"], "done");
}

#[test]
fn a_regression_ends_when_its_cases_are_deleted_and_opens_when_they_return() {
    let toy = Toy::new("");
    toy.configure("poll = '1s'\nbackfill = 1", &SUITE.replace("dir =", "tree ="));
    let edit = |without: &[&str]| {
        let table = Toy::table();
        let kept = table.split_inclusive('\n').filter(|row| !without.iter().any(|opcode| row.starts_with(opcode)));
        toy.write("repo/corpus/cases.tsv", &kept.collect::<String>());
        toy.commit("Edit the tests")
    };
    edit(&[]);
    let up = start(&toy);
    toy.write("repo/ops/sub", "sub ff\n");
    let culprit = toy.set("add", "ff");
    let fields = &["id", "state", "culprit", "fixed_by", "deleted_by"];
    let open = json!([[1, "open", culprit, null, null]]);
    await_regressions(&up, fields, open.clone());
    up.settle(&edit(&["add"]));
    assert_eq!(regressions(&up, fields), open);

    let deletion = push(&toy, "main", || (toy.idle(3), edit(&["add", "sub"]), toy.idle(2)).1);
    await_regressions(&up, fields, json!([[1, "deleted", culprit, null, deletion]]));
    assert!(up.get("/projects/toy/regressions/1").1.contains("Its failing cases were deleted by"));
    edit(&["add"]);
    await_regressions(&up, fields, open);
    let fix = toy.set("sub", "02");
    await_regressions(&up, fields, json!([[1, "fixed", culprit, fix, null]]));
}

#[test]
fn a_later_commit_that_changes_the_wrong_answer_is_named() {
    let toy = Toy::new("poll = '1s'\nbackfill = 1");
    let up = start(&toy);
    let first = toy.set("add", "ff");
    up.await_culprits(&[pair("add", &first)]);
    let second = push(&toy, "main", || (toy.idle(2), toy.set("add", "ee"), toy.idle(3)).1);
    await_regressions(&up, &["culprit", "altered_by"], json!([[first, [second]]]));
    assert_eq!(up.api(&format!("/commits/{second}"))["regressions"][0]["id"], 1);
    assert!(up.get("/api/v1/projects/toy/regressions/1/report").1.contains(&second[..7]));
}

#[test]
fn a_force_push_keeps_the_id_and_triage_of_the_same_break_and_of_no_other() {
    let toy = Toy::new("poll = '1s'\nbackfill = 2");
    toy.idle(6);
    let up = start(&toy);
    let culprit = toy.set("add", "ff");
    up.await_culprits(&[pair("add", &culprit)]);
    triage(&toy, &up, &json!(1), json!({ "triage": "intended", "bug": "#5" }));
    let fields = &["state", "culprit", "triage", "bug"];

    // The push is longer than the backfill, and starts from a commit that was never tested.
    let (_, other, _, rewritten, _) =
        push(&toy, "good", || (toy.idle(2), toy.set("mul", "ff"), toy.idle(2), toy.set("add", "ff"), toy.idle(4)));
    let both = json!([["open", rewritten, "intended", "#5"], ["open", other, "new", null]]);
    eventually("the rewritten culprit is found", || {
        let now = regressions(&up, fields);
        assert_eq!(now[0][0], "open");
        (now == both).then_some(())
    });

    let different = push(&toy, &other, || toy.set("add", "ee"));
    let all = json!([["unreachable", rewritten, "intended", "#5"], both[1], ["open", different, "new", null]]);
    await_regressions(&up, fields, all);
    push(&toy, "good", || toy.idle(1));
    await_regressions(&up, &["state"], json!([["unreachable"], ["unreachable"], ["unreachable"]]));
}

#[test]
fn a_break_that_lands_while_the_corpus_is_edited_is_found() {
    let toy = Toy::new("poll = '1s'\nbackfill = 2");
    drop(start(&toy));
    let culprit = push(&toy, "main", || (toy.idle(1), toy.set("sub", "ff"), toy.idle(5)).1);
    toy.write("corpus/cases.tsv", &format!("{}add r3, r4\t01\n", Toy::table()));
    Service::start(&toy, "up", &[]).await_culprits(&[pair("sub", &culprit)]);
}

#[test]
fn a_new_case_that_shows_an_old_break_takes_nobodys_triage() {
    let toy = Toy::new("poll = '1s'\nbackfill = 2");
    toy.set("shl", "07");
    let up = start(&toy);
    let unseen = push(&toy, "main", || (toy.idle(4), toy.set("shl", "ff"), toy.idle(1)).1);
    let culprit = toy.set("sub", "ff");
    up.await_culprits(&[pair("sub", &culprit)]);
    triage(&toy, &up, &json!(1), json!({ "triage": "acknowledged", "bug": "#7" }));
    up.settle(&push(&toy, "main", || toy.idle(6))[5]);
    toy.write("corpus/cases.tsv", &format!("{}shl r1, 7\t07\n", Toy::table()));
    let expected = json!([[culprit, "acknowledged", "#7"], [unseen, "new", null]]);
    await_regressions(&up, &["culprit", "triage", "bug"], expected);
}

#[test]
fn a_renamed_suite_keeps_its_regressions_and_runs_nothing_again() {
    let toy = Toy::new("");
    let configure = |names: [&str; 2], more: &str| {
        let lenient = SUITE.replace("encoder", names[1]).replace("sh asm.sh", "sh asm.sh | sed s/ff/02/");
        toy.configure("backfill = 2", &format!("{lenient}{}{more}", SUITE.replace("encoder", names[0])));
    };
    configure(["encoder", "lenient"], "");
    toy.idle(3);
    let culprit = toy.set("sub", "ff");
    let up = start(&toy);
    triage(&toy, &up, &json!(1), json!({ "triage": "acknowledged" }));
    let runs = |up: &Service| up.api(&format!("/commits/{culprit}"))["runs"].as_array().unwrap().len();
    let before = runs(&up);
    drop(up);

    let expected = json!([[1, "open", culprit, "acknowledged"]]);
    for (names, more) in [(["one", "two"], ""), (["encoder", "lenient"], ""), (["slow", "lenient"], "timeout = '99s'")]
    {
        configure(names, more);
        let up = start(&toy);
        await_regressions(&up, &["id", "state", "culprit", "triage"], expected.clone());
        assert_eq!(up.api("/regressions/1/cases")["items"][0]["suite"], names[0]);
        assert_eq!(runs(&up), before);
    }
}

#[test]
fn a_suite_that_is_renamed_while_its_pin_is_mistyped_keeps_its_regressions() {
    let toy = Toy::new("");
    let configure = |name, pin: &str| {
        toy.configure(
            "backfill = 2",
            &SUITE.replace("encoder", name).replace("dir =", &format!("pin = '{pin}', tree =")),
        );
    };
    toy.write("repo/corpus/cases.tsv", &Toy::table());
    let tests = toy.commit("Add tests");
    let culprit = toy.set("sub", "ff");
    configure("encoder", &tests);
    triage(&toy, &start(&toy), &json!(1), json!({ "triage": "acknowledged" }));
    for pin in ["mistyped", &tests] {
        configure("renamed", pin);
        toy.idle(1);
        let up = start(&toy);
        assert_eq!(up.api("/regressions/1/cases")["items"][0]["suite"], "renamed");
        let expected = json!([[1, "open", culprit, "acknowledged"]]);
        assert_eq!(regressions(&up, &["id", "state", "culprit", "triage"]), expected);
        assert!(!up.get("/projects/toy/regressions/1").1.contains("withdrawn"));
    }
}

#[test]
fn a_suite_of_other_files_in_the_same_folder_is_no_rename() {
    let toy = Toy::new("");
    let suite =
        |name| format!("{}include = ['{name}.tsv']\n", SUITE.replace("encoder", name).replace("dir =", "tree ="));
    let configure =
        |names: &[&'static str]| toy.configure("backfill = 2", &names.iter().copied().map(suite).collect::<String>());
    toy.write("repo/corpus/one.tsv", &Toy::table());
    toy.write("repo/corpus/two.tsv", "asm\tbytes\nadd r5, r6\t01\n");
    toy.commit("Add tests");
    let culprit = toy.set("sub", "ff");
    configure(&["one"]);
    let up = start(&toy);
    triage(&toy, &up, &json!(1), json!({ "triage": "acknowledged" }));
    drop(up);
    configure(&["two"]);
    await_regressions(&Service::start(&toy, "up", &[]), &["state"], json!([["withdrawn"]]));
    configure(&["one", "two"]);
    let expected = json!([[1, "open", culprit, "acknowledged"]]);
    await_regressions(&Service::start(&toy, "up", &[]), &["id", "state", "culprit", "triage"], expected);
}

#[test]
fn a_push_from_a_commit_that_does_not_build_hides_no_break() {
    let toy = Toy::new("poll = '1s'\nbackfill = 2");
    toy.idle(2);
    toy.write("repo/BROKEN", "");
    let base = toy.commit("Break the build");
    toy.git(&["rm", "--quiet", "BROKEN"]);
    toy.idle(4);
    let up = start(&toy);
    let culprit = push(&toy, &base, || {
        toy.git(&["rm", "--quiet", "BROKEN"]);
        (toy.idle(1), toy.set("add", "ff"), toy.idle(4)).1
    });
    up.await_culprits(&[pair("add", &culprit)]);
}

#[test]
fn an_edited_expectation_and_an_answer_that_varies_name_no_commit() {
    let toy = Toy::new("");
    let command = r#"command = "sh asm.sh | sed s/RANDOM/$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')/""#;
    toy.configure("poll = '1s'", &SUITE.replace("dir =", "tree =").replace(r#"command = "sh asm.sh""#, command));
    toy.write("repo/corpus/cases.tsv", &Toy::table());
    toy.commit("Add tests");
    let culprit = toy.set("add", "ff");
    let up = start(&toy);
    toy.write("repo/corpus/cases.tsv", &Toy::table().replace("01", "11"));
    up.settle(&toy.commit("Expect something else"));
    assert_eq!(regressions(&up, &["culprit", "altered_by"]), json!([[culprit, []]]));
    toy.set("add", "RANDOM");
    up.settle(&toy.idle(3)[2]);
    assert_eq!(regressions(&up, &["culprit", "altered_by"]), json!([[culprit, []]]));
}
