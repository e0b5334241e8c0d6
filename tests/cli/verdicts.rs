//! How the server judges a gate.

use serde_json::{Value, json};

use crate::harness::{Ci, SUITE, Service, Toy, eventually, text};

#[test]
fn only_what_a_request_itself_breaks_fails_it_and_its_branch_learns_nothing() {
    let toy = Toy::new(
        "backfill = 1\npoll = '1s'\npaths = ['ops', 'BROKEN']\ncaches = ['NOTES']
         build = 'echo $OPWATCH_COMMIT >>$NOTES/seen; cat $NOTES/seen; test ! -e BROKEN && cat ops/* >built'",
    );
    let base = toy.set("xor", "16");
    let up = Service::start(&toy, "up", &["--jobs", "2"]);
    let ci = Ci::new(&toy, &up);
    up.settle(&base);

    let mut culprit = String::new();
    let breaking = toy.request(1, || {
        culprit = toy.set("mul", "13");
        toy.idle(2);
    });
    let gate = ci.judge(&breaking);
    assert_eq!([&gate["state"], &gate["base"], &gate["inherited_from"]].map(text), ["fail", &base, &culprit]);
    assert_eq!((&gate["opcodes"], &gate["counts"]["known"]), (&json!(["mul"]), &json!(1)));
    assert_eq!(gate["broken"][0]["wrong_bits"], "10");
    assert!(up.get(&format!("/projects/toy/gates/{}", gate["id"])).1.contains("mul r1, r2"));
    let run = up.api(&format!("/runs/{}", up.api(&format!("/commits/{culprit}"))["suites"][0]["run"]));
    assert!(text(&run["build_log"]).contains(&base), "it reads the branch's cache");
    assert_eq!(std::fs::read_to_string(toy.path("data/worker/caches/toy/NOTES/seen")).unwrap().trim(), base);

    assert_eq!(ci.post(&format!("/gates/{}/accept", gate["id"]), json!({})).0, 204);
    let accepted = ci.judge(&breaking);
    assert_eq!((text(&accepted["state"]), &accepted["counts"]["intended"]), ("pass", &json!(1)));

    let idle = ci.judge(&toy.request(2, || drop(toy.idle(1))));
    assert_eq!([&idle["state"], &idle["inherited_from"]].map(text), ["pass", &base]);
    let unbuildable = ci.judge(&toy.request(3, || {
        toy.write("repo/BROKEN", "");
        toy.commit("Break the build");
    }));
    assert_eq!(unbuildable["state"], "no-verdict");
    assert!(text(&unbuildable["reason"]).contains("the build command failed"), "{unbuildable}");

    // The case fails on its first run only.
    let once = "[ $op = div ] && [ ! -e ran ] && answer=ff && touch ran; case $answer in";
    let flaky = ci.judge(&toy.request(4, || {
        let script = std::fs::read_to_string(toy.path("repo/asm.sh")).unwrap();
        toy.write("repo/asm.sh", &script.replace("case $answer in", once));
        toy.set("xor", "06");
    }));
    assert_eq!(
        (text(&flaky["state"]), &flaky["counts"]["flaky"], &flaky["counts"]["fixed"]),
        ("pass", &json!(1), &json!(1))
    );

    assert_eq!(up.api("/regressions?state=all")["total"], 0);
    assert_eq!(up.api("/opcodes/mul/history")["total"], 1);
    let on_main = toy.set("div", "14");
    eventually("the case is not taken for flaky on the branch", || {
        (up.regressions()[0]["culprit"] == on_main).then_some(())
    });
    assert_eq!(ci.judge("main")["opcodes"], json!(["div"]));
    assert_eq!(ci.post("/regressions/1/triage", json!({ "triage": "intended" })).0, 200);
    assert_eq!(ci.judge("main")["state"], "pass");
}

#[test]
fn a_cancelled_run_is_no_verdict_and_a_deleted_test_hides_nothing() {
    let toy = Toy::new("");
    toy.configure("backfill = 1", &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""));
    toy.write("repo/tests/a.tsv", &Toy::table());
    toy.commit("Add tests");
    let request = toy.request(1, || {
        toy.write("repo/tests/a.tsv", &Toy::table().replace("mul r1, r2\t03\n", ""));
        toy.set("mul", "33");
    });
    let server = Service::start(&toy, "server", &[]);
    let ci = Ci::new(&toy, &server);
    let reader = Ci { server: &server, token: toy.token(&["--scope", "triage"]) };
    assert_eq!(reader.post("/gates", json!({ "commit": request })).0, 403);
    for unknown in ["refs/pull/2/head", "--upload-pack=x", &"1".repeat(40)] {
        assert_eq!(ci.post("/gates", json!({ "commit": unknown })).0, 422);
    }

    let id = ci.open(&request);
    let job = eventually("its job", || {
        let queue = server.api("/queue");
        queue["jobs"]["items"].as_array().unwrap().iter().find(|job| job["purpose"] == "gate").cloned()
    });
    assert_eq!(ci.post(&format!("/jobs/{}/cancel", job["id"]), json!({})).0, 204);
    let _worker = Service::spawn(&toy, &["worker", "--server", &server.url, "--token", &ci.token]);
    assert_eq!(ci.wait(&id)["state"], "no-verdict");

    let again = ci.judge(&request);
    assert_eq!([&again["state"], &again["broken"][0]["file"]].map(text), ["fail", "tests/a.tsv"]);
}

#[test]
fn edited_tests_are_judged_alike_by_the_server_and_against_a_baseline() {
    let toy = Toy::new("");
    toy.configure("backfill = 1\npaths = ['ops']", &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""));
    toy.write("repo/tests/a.tsv", &Toy::table());
    toy.commit("Add tests");
    toy.write("base.json", &toy.run(&["check", "--json"]).stdout);
    let up = Service::start(&toy, "up", &[]);
    let ci = Ci::new(&toy, &up);
    // Each request edits the table, and has `mul` give an answer.
    let requests = [
        (("03", "33"), "crash", "fail", None),
        (("03", "33"), "03", "fail", None),
        (("03", "33"), "33", "pass", Some(["03", "33"])),
        (("mul r1, r2", "mul r1,r2"), "33", "fail", None),
        (("mul r1, r2\t03\n", ""), "33", "fail", None),
        (("mul r1, r2\t03\n", ""), "03", "pass", None),
    ];
    for (((old, new), answer, state, changed), number) in requests.into_iter().zip(1..) {
        let request = toy.request(number, || {
            toy.write("repo/tests/a.tsv", &Toy::table().replace(old, new));
            toy.set("mul", answer);
            toy.run(&["check", "--baseline", "base.json", "--verdict", "v.json", "--markdown", "v.md"]);
        });
        let (mut gate, local) = (ci.judge(&request), std::fs::read(toy.path("v.json")).unwrap());
        let local: Value = serde_json::from_slice(&local).unwrap();
        // Only a server numbers its cases.
        gate["changed"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|change| _ = change.as_object_mut().unwrap().remove("id"));
        let answers = gate["changed"].get(0).map(|change| [&change["old"], &change["new"]].map(text));
        assert_eq!((text(&gate["state"]), answers), (state, changed), "request {number}: {gate}");
        for key in ["state", "counts", "opcodes", "changed"] {
            assert_eq!(gate[key], local[key], "{key} of request {number}");
        }
        let markdown = std::fs::read_to_string(toy.path("v.md")).unwrap();
        assert_eq!(markdown.contains("old       03\nnew       33"), changed.is_some(), "{markdown}");
    }
}

#[test]
fn a_lit_test_that_is_marked_as_failing_or_unsupported_hides_nothing() {
    let toy = Toy::new("");
    let suite = "[[project.suite]]\nname = 'mc'\nformat = 'lit'\ncorpus = { tree = 'test' }\ntools = 'bin'";
    toy.configure("backfill = 1", suite);
    let test =
        "# RUN: llvm-mc -triple=x86_64 -show-encoding %s | FileCheck %s\n# CHECK: [0x90]\nnop\n# CHECK: [0xc3]\nretq\n";
    toy.write("repo/test/a.s", test);
    toy.write("repo/test/b.s", &test.replace("x86_64", "i386").replace("retq", "retl"));
    toy.write_program("repo/bin/llvm-mc", "llvm-mc-22 \"$@\"");
    toy.commit("Add tests");
    let up = Service::start(&toy, "up", &[]);
    let ci = Ci::new(&toy, &up);
    let wrong = "llvm-mc-22 \"$@\" | sed /retq/s/0xc3/0xc2/";
    let requests = [
        ("XFAIL: *", wrong, "fail"),
        ("UNSUPPORTED: true", wrong, "fail"),
        ("UNSUPPORTED: true", "llvm-mc-22 \"$@\"", "pass"),
    ];
    for ((mark, tool, state), number) in requests.into_iter().zip(1..) {
        let gate = ci.judge(&toy.request(number, || {
            toy.write("repo/test/a.s", &format!("{test}# {mark}\n"));
            toy.write_program("repo/bin/llvm-mc", tool);
            toy.commit("Mark a test");
        }));
        assert_eq!(
            (text(&gate["state"]), gate["opcodes"] == json!(["retq"])),
            (state, state == "fail"),
            "{mark}: {gate}"
        );
    }
}

#[test]
fn a_repair_is_judged_against_the_last_base_that_built_and_a_maintainer_has_the_last_word() {
    let toy = Toy::new("backfill = 1\npaths = ['misspelt']");
    let built = toy.idle(1).remove(0);
    toy.write("repo/BROKEN", "");
    let unbuilt = toy.idle(3).remove(2);
    let repair = |number, answer| {
        toy.request(number, || {
            std::fs::remove_file(toy.path("repo/BROKEN")).unwrap();
            toy.set("mul", answer);
        })
    };
    let up = Service::start(&toy, "up", &[]);
    let ci = Ci::new(&toy, &up);
    let gate = ci.judge(&repair(1, "03"));
    assert_eq!([&gate["state"], &gate["base"], &gate["unbuilt_base"]].map(text), ["pass", &built, &unbuilt]);

    let breaking = repair(2, "13");
    let gate = ci.judge(&breaking);
    let path = format!("/gates/{}/override", gate["id"]);
    let stranger = Ci { server: &up, token: toy.token(&["--scope", "ci"]) };
    let refusals = [stranger.post(&path, json!({ "reason": "Mine" })).0, ci.post(&path, json!({ "reason": " " })).0];
    assert_eq!((text(&gate["state"]), refusals), ("fail", [403, 422]));
    let ran = toy.run(&[
        "triage",
        "--server",
        &up.url,
        "--token",
        &ci.token,
        "override",
        &gate["id"].to_string(),
        "<b>Urgent",
    ]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    let again = ci.judge(&breaking);
    assert_eq!(
        (text(&again["state"]), &again["overridden"]),
        ("pass", &json!({ "by": "admin", "reason": "<b>Urgent" }))
    );
    assert!(up.get(&format!("/projects/toy/gates/{}", gate["id"])).1.contains("&#60;b&#62;Urgent"));
    assert_eq!(ci.judge(&repair(3, "23"))["state"], "fail", "it covers no other commit");
}

#[test]
fn the_bases_version_of_a_test_reaches_the_requests_own_files() {
    let toy = Toy::new("");
    toy.configure("backfill = 1", "[[project.suite]]\nname = 'whole'\nformat = 'lit'\ncorpus = { tree = 'test/mc' }");
    for opcode in ["add", "sub"] {
        toy.write(&format!("repo/test/mc/{opcode}.s"), &format!("# RUN: grep 0 %S/../../ops/{opcode}\n"));
    }
    toy.commit("Add tests");
    let up = Service::start(&toy, "up", &[]);
    for ((answer, state), number) in [("01", "pass"), ("ff", "fail")].into_iter().zip(1..) {
        let request = toy.request(number, || {
            std::fs::remove_file(toy.path("repo/test/mc/add.s")).unwrap();
            toy.set("add", answer);
        });
        assert_eq!(Ci::new(&toy, &up).judge(&request)["state"], state);
    }
}

#[test]
fn a_sharded_suite_that_does_not_build_gives_no_verdict() {
    let toy = Toy::new("");
    toy.configure("backfill = 1", &format!("{SUITE}shards = 3"));
    let up = Service::start(&toy, "up", &[]);
    let request = toy.request(1, || {
        toy.write("repo/BROKEN", "");
        toy.commit("Break the build");
    });
    assert_eq!(Ci::new(&toy, &up).judge(&request)["state"], "no-verdict");
}
