//! Results files: `import --dry-run`, and suites of format `report`.

use crate::harness::{Place, Toy, blame, pair, text};

/// Prints TAP, exits 1 as harnesses do, and stops early when told to.
const HARNESS: &str = r#"echo 1..6
while read -r name value; do
    [ "$value" = stop ] && exit 3
    case $value in 0?) echo "ok - $name r1, r2" ;; *) echo "not ok - $name r1, r2" ;; esac
done <built
exit 1
"#;

fn toy(keys: &str) -> Toy {
    let toy = Toy::new("");
    toy.write("repo/test.sh", HARNESS);
    toy.commit("Add a harness");
    toy.git(&["tag", "--force", "good"]);
    configure(&toy, keys);
    toy
}

fn configure(toy: &Toy, keys: &str) {
    toy.configure("", &format!("[[project.suite]]\nname = 'own'\nformat = 'report'\n{keys}"));
}

#[test]
fn a_dry_run_prints_every_repeat_and_what_did_not_run() {
    let place = Place::new();
    place.write("r.tap", "1..3\nok 1 add r1, r2\nnot ok 2 add r1, r2\n");
    let ran = place.run(&["import", "--dry-run", "--json", "r.tap"]);
    let lines = ran.lines();
    assert_eq!(lines.iter().map(|line| text(&line["status"])).collect::<Vec<_>>(), ["pass", "fail", "not-run"]);
    let keys: Vec<&str> = lines[1].as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(keys[..9], ["file", "line", "kind", "variant", "opcode", "input", "expected", "observed", "status"]);
    assert_eq!((ran.code, text(&lines[1]["opcode"]), &lines[1]["line"]), (0, "add", &3.into()));
    assert!(ran.stderr.contains("r.tap is incomplete: it plans 3 tests and reports 2"), "{}", ran.stderr);

    place.write("r.xml", "<testsuite>\n<testcase name='a'/>");
    let cut = place.run(&["import", "--dry-run", "r.xml"]);
    cut.refused("r.xml:2: the XML is cut short");
    assert_eq!(cut.stdout, "");
}

#[test]
fn check_reads_what_the_command_wrote_and_never_an_earlier_file() {
    let toy = toy("");
    toy.set("div", "ff");
    for keys in [
        "command = 'sh test.sh'",
        "command = 'echo noise; sh test.sh >\"$OPWATCH_RESULTS\"'",
        "command = 'sh test.sh >out.tap'\nresults = 'out.tap'\n[[project.suite]]\nname = 'ci'\nformat = 'report'",
    ] {
        configure(&toy, keys);
        let ran = toy.run(&["check", "--json"]);
        assert_eq!(
            (ran.code, ran.lines().len(), ran.failures()),
            (1, 6, vec!["4 fail other".into()]),
            "{}",
            ran.stderr
        );
        assert_eq!(ran.stderr.contains("Skipping suite ci"), keys.contains("'ci'"));
    }
    configure(&toy, "command = 'echo no harness >&2; exit 7'\nresults = 'out.tap'");
    toy.run(&["check"]).refused("exit status 7 (no harness), and did not write out.tap");

    configure(&toy, "command = 'sh test.sh'");
    toy.set("mul", "stop");
    let cut = toy.run(&["check", "--json"]);
    cut.refused("incomplete: it plans 6 tests and reports 3");
    assert_eq!(cut.lines().len(), 3);
}

#[test]
fn a_report_suite_bisects_past_a_run_that_was_cut_short() {
    let toy = toy("command = 'sh test.sh >out.tap'\nresults = 'out.tap'");
    toy.idle(1);
    toy.set("and", "stop");
    toy.set("and", "05");
    let culprit = toy.set("xor", "ff");
    toy.idle(1);
    assert_eq!(blame(&toy.bisect(&["--jobs", "2"]).json()["regressions"]), [pair("xor", &culprit)]);
}
