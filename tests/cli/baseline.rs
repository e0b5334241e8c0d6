//! `opwatch check --baseline`, and the forms in which a verdict is written.

use serde_json::{Value, json};

use crate::harness::{Place, Ran, SUITE, Toy, text};

const OUTPUTS: &[&str] = &["--verdict", "v.json", "--junit", "v.xml", "--markdown", "v.md", "--annotations"];

fn judge(place: &Place, arguments: &[&str]) -> (Ran, Value) {
    let ran = place.run(&[&["check", "--baseline", "base.json"], OUTPUTS, arguments].concat());
    (ran, serde_json::from_str(&read(place, "v.json")).unwrap())
}

fn read(place: &Place, name: &str) -> String {
    std::fs::read_to_string(place.path(name)).unwrap()
}

fn record(place: &Place, arguments: &[&str]) {
    place.write("base.json", &place.run(&[&["check", "--json"], arguments].concat()).stdout);
}

#[test]
fn only_what_passed_before_and_fails_every_time_is_broken() {
    let toy = Toy::new("");
    // With `first-time` there, the first run gives `and` a wrong answer.
    let command = "command = 'if rm first-time 2>/dev/null; then sh asm.sh | sed s/05/ee/; else sh asm.sh; fi'";
    toy.configure("", &SUITE.replace("command = \"sh asm.sh\"", command));
    toy.set("add", "ff");
    toy.set("sub", "ff");
    record(&toy, &[]);
    toy.set("sub", "02");
    toy.set("mul", "33");
    toy.write("corpus/cases.tsv", &(Toy::table().replace("03", "33") + "nop\t00\n"));
    toy.write("repo/first-time", "");
    let (ran, verdict) = judge(&toy, &[]);
    let counts = json!({
        "cases": 7, "broke": 0, "fixed": 1, "known": 1, "flaky": 1, "intended": 0, "added_failing": 1,
        "expectation_changed": 1, "answers_changed": 2, "environment": 0, "untested": 0,
    });
    assert_eq!((ran.code, text(&verdict["state"]), &verdict["counts"]), (0, "pass", &counts), "{}", ran.stderr);

    toy.set("xor", "07");
    toy.set("div", "crash");
    let (ran, verdict) = judge(&toy, &["--reruns", "2"]);
    assert_eq!((ran.code, &verdict["opcodes"]), (1, &json!(["div", "xor"])));
    assert_eq!((text(&verdict["broken"][0]["wrong_bits"]), &verdict["broken"][0]["line"]), ("01", &json!(7)));
    assert!(ran.stdout.contains("2 cases broke: div, xor") && !ran.stdout.contains("add r1"), "{}", ran.stdout);

    toy.configure("regressions = ['wrong-bytes']", SUITE);
    let (ran, verdict) = judge(&toy, &["--json"]);
    assert_eq!((ran.code, ran.lines().len(), &verdict["counts"]["intended"]), (0, 7, &json!(2)));
}

#[test]
fn what_could_not_be_compared_is_never_green() {
    let toy = Toy::new("");
    let no_verdict = |cause: &str| {
        let (ran, verdict) = judge(&toy, &[]);
        ran.refused(cause);
        assert!(verdict["state"] == "no-verdict" && read(&toy, "v.xml").contains("<error"), "{verdict}");
    };
    no_verdict("can't read the baseline base.json");
    toy.write("base.json", "");
    no_verdict("has no cases");
    record(&toy, &[]);
    let whole = read(&toy, "base.json");
    toy.write("base.json", &whole[..whole.len() - 9]);
    no_verdict("base.json:6: this is no line of `opwatch check --json`: the file is cut short");
    toy.write("base.json", &whole.replace("r1", "r9"));
    no_verdict("none of the cases that ran is in the baseline");
    toy.write("base.json", &whole);
    toy.write("repo/BROKEN", "");
    no_verdict("the build failed");
    toy.run(&["check", "--junit", "v.xml"]).refused("--baseline");
}

#[test]
fn lit_files_are_judged_and_rerun_too() {
    let place = Place::new();
    let file =
        "# RUN: llvm-mc -triple=x86_64 -show-encoding %s | FileCheck %s\n# CHECK: [0x90]\nnop\n# CHECK: [0xc3]\nretq\n";
    place.write("t/a.s", file);
    place.write_program("bin/llvm-mc", "llvm-mc-22 \"$@\"");
    let arguments = ["--format", "lit", "--tools", "bin", "t"];
    record(&place, &arguments);
    place.write_program("bin/llvm-mc", "llvm-mc-22 \"$@\" | sed s/0xc3/0xc2/");
    let (ran, verdict) = judge(&place, &[&arguments[..], &["--reruns", "1"]].concat());
    assert_eq!((ran.code, &verdict["opcodes"]), (1, &json!(["retq"])), "{}", ran.stderr);
    assert!(ran.stdout.contains("::error file=t/a.s,line=5,title=retq broke::encode"), "{}", ran.stdout);
}

#[test]
fn a_tools_text_stays_text_in_every_form() {
    let place = Place::new();
    let suite =
        "[[project]]\nname = 'p'\nrepo = '.'\n[[project.suite]]\nname = 's'\nformat = 'report'\ncommand = 'cat now'";
    place.write("opwatch.toml", suite);
    let odd = "a,b:%0A <x>&]]> ``` @all \u{1b}[2J\u{ffff}\r\n::stop-commands::x\n##[group]";
    let line =
        |status| json!({"file": odd, "kind": "encode", "opcode": odd, "input": odd, "observed": odd, "status": status});
    place.write("now", &line("pass").to_string());
    record(&place, &[]);
    place.write("now", &line("fail").to_string());
    let (ran, _) = judge(&place, &["--reruns", "0"]);
    let commands: Vec<&str> = ran.stdout.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert!(ran.code == 1 && commands.len() == 1 && !ran.stdout.contains(['\u{1b}', '\r']), "{}", ran.stdout);
    assert!(commands[0].starts_with("::error file=a%2Cb%3A%250A <x>"), "{}", commands[0]);
    assert_eq!(ran.stdout.lines().filter(|line| line.contains("##[")).collect::<Vec<_>>(), commands);
    assert!(read(&place, "v.md").contains("````text\nencode    a,b"));

    let parse = "import sys, xml.etree.ElementTree as E; print(E.parse('v.xml').findall('.//testcase')[1].get('name'))";
    let parsed =
        std::process::Command::new("python3").args(["-c", parse]).current_dir(place.path("")).output().unwrap();
    assert!(String::from_utf8_lossy(&parsed.stdout).starts_with("encode a,b:%0A <x>&]]>"), "{parsed:?}");
}
