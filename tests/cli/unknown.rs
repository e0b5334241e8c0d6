//! What is untested or misspelt never looks like what is fine.

use serde_json::{Value, json};

use crate::harness::{Place, SUITE, Service, Toy, blame, eventually, pair, text};

#[test]
fn lists_say_how_much_is_known_and_refuse_what_they_do_not_know() {
    let toy = Toy::new("poll = '1s'\nbackfill = 'all'");
    let clean = toy.idle(1).remove(0);
    toy.write("repo/BROKEN", "");
    let unbuilt = toy.commit("Break the build");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&unbuilt);
    let first = toy.git(&["rev-parse", "good"]);
    for (path, state) in [
        (format!("/commits/{clean}/changes"), "done"),
        (format!("/commits/{first}/changes"), "not-compared"),
        (format!("/commits/{unbuilt}/changes?change=broke"), "not-run"),
        (format!("/compare?from={first}&to={clean}"), "done"),
        (format!("/compare?from={clean}&to=main"), "not-run"),
        (format!("/opcodes?status=fail&at={clean}"), "done"),
    ] {
        assert_eq!(up.api(&path)["state"], state, "{path}");
    }
    for path in [
        "",
        "/opcodes?status=fail",
        "/suspects",
        "/regressions?state=open",
        "/opcodes/add",
        "/commits?change=broke",
        "/heatmap",
    ] {
        assert_eq!(up.api(path)["state"], "not-run", "{path}");
    }
    assert!(!up.get("/projects/toy").1.contains("None is open"));

    for (path, status, named) in [
        ("/opcodes?suite=encodr", 404, "encodr"),
        ("/opcodes?variant=sm_99", 404, "sm_99"),
        ("/opcodes/add?suite=encodr", 404, "encodr"),
        ("/opcodes/add?form=zz", 404, "zz"),
        ("/coverage?variant=sm_99", 404, "sm_99"),
        ("/regressions?opcode=adx", 404, "adx"),
        ("/commits/main?opcod=add", 400, "opcod"),
        ("/compare?from=main&to=main&suite=encodr", 404, "encodr"),
        ("/regressions?stat=open", 400, "stat"),
    ] {
        for root in ["/api/v1/projects/toy", "/projects/toy"] {
            let (given, body) = up.get(&format!("{root}{path}"));
            assert!(given == status && body.contains(named), "{root}{path}: {given} {body}");
        }
    }
    assert_eq!([up.get("/projects/toy/badge.svg?branch=old").0, up.get("/projects/toy?utm_source=chat").0], [400, 200]);

    let badge = |words: &str| eventually(words, || up.get("/projects/toy/badge.json").1.contains(words).then_some(()));
    std::fs::remove_file(toy.path("repo/BROKEN")).unwrap();
    toy.commit("Mend the build");
    badge("no regressions");
    std::fs::rename(toy.path("repo"), toy.path("moved")).unwrap();
    badge("out of date");
    assert_eq!(up.metric("opwatch_tasks_failing{task=\"fetching\"}"), Some(0));
}

#[test]
fn a_suite_of_which_nothing_passes_or_runs_is_not_green() {
    let toy = Toy::new("");
    toy.configure("", &SUITE.replace("sh asm.sh", "sed s/.*/ff/"));
    let up = Service::start(&toy, "up", &[]);
    up.settle(&toy.git(&["rev-parse", "HEAD"]));
    assert!(up.get("/projects/toy/badge.json").1.contains("no case passes"));

    let place = Place::new();
    place.write(
        "opwatch.toml",
        "[[project]]\nname = 'p'\nrepo = '.'\n[[project.suite]]\nname = 's'\nformat = 'report'\ncommand = 'cat now'",
    );
    place.write("now", "1..1\nok - add # SKIP\n");
    place.run(&["check"]).refused("all are unsupported");
    place.write("now", r#"{"tests": [{"name": "a", "code": "PASS"}, {"name": "b", "code": "UNRESOLVED"}]}"#);
    place.run(&["check"]).refused("1 test ended with no result");
}

#[test]
fn bisect_answers_a_second_question_and_shows_what_both_ends_said() {
    let toy = Toy::new("");
    let (first, second) = (toy.set("add", "11"), toy.set("sub", "12"));
    let ask = |good: &str, bad: &str, more: &[&str]| {
        let tool = [
            "--repo",
            "repo",
            "--build",
            "test ! -e BROKEN && cat ops/* >built",
            "--driver",
            "lines",
            "--command",
            "sh asm.sh",
        ];
        toy.run(&[&["bisect", "--json", "--data", "data", "--good", good, "--bad", bad], &tool[..], more].concat())
    };
    let notes = |more: &[&str]| ask("good", &first, more).json()["notes"].to_string();
    assert_eq!(blame(&ask("good", &first, &["--asm", "add"]).json()["regressions"]), [pair("add", &first)]);
    assert_eq!(blame(&ask(&first, &second, &["--asm", "sub"]).json()["regressions"]), [pair("sub", &second)]);
    assert!(notes(&["--asm", "adx"]).contains("The tool refuses `adx`: error: unknown"));
    let missed = notes(&["--asm", "add", "--bytes", "77"]);
    assert!(
        ["observed  11", "good end  01"].iter().all(|part| missed.contains(part)) && !missed.contains("No change"),
        "{missed}"
    );

    toy.write("repo/BROKEN", "");
    ask("good", &toy.commit("Break the build"), &["--asm", "mul"]).refused("It is not known whether anything broke");
}

#[test]
fn the_good_build_says_whether_an_answer_is_equivalent() {
    // Each tool looks its input up in either column of `isa`, and takes the first row that has it.
    let toy = Toy::new("");
    toy.write(
        "repo/tool",
        "while read -r it; do awk -v it=$it '$1 == it { print $2; exit } $2 == it { print $1; exit }' isa; done",
    );
    toy.write("repo/isa", "wide 6601\nnarrow 01\nnop 90\nnop 6690\n");
    toy.write("corpus/cases.tsv", "asm\tbytes\nwide\t6601\nnop\t90\n");
    toy.configure("", &(SUITE.replace("asm.sh", "tool") + "inverse = 'sh tool'"));
    toy.commit("Add a tool");
    toy.git(&["tag", "--force", "good"]);
    toy.write("base.json", &toy.run(&["check", "--json"]).stdout);
    toy.write("repo/isa", "wide 01\nwide 6601\nnop 6690\nnop 90\n");
    toy.commit("Lose an operand size");

    let found = toy.bisect(&[]).json();
    let kind = |cause: &Value| format!("{} {}", text(&cause["example"]["input"]), text(&cause["difference"]));
    let kinds: Vec<String> = found["regressions"][0]["causes"].as_array().unwrap().iter().map(kind).collect();
    assert_eq!(kinds, ["wide wrong-bytes", "nop equivalent-bytes"]);

    toy.configure(
        "regressions = ['wrong-bytes', 'other-bytes']",
        &(SUITE.replace("asm.sh", "tool") + "inverse = 'sh tool'"),
    );
    assert_eq!(toy.run(&["check", "--baseline", "base.json"]).code, 1, "with no good build, nothing is equivalent");
    let up = Service::start(&toy, "up", &[]);
    let gate = crate::harness::Ci::new(&toy, &up).judge("main");
    assert_eq!([&gate["opcodes"], &gate["changed"][0]["new"]], [&json!(["wide"]), &json!("6690")]);
}
