//! Files past a limit are refused with its name, within a cap on memory and processor time.

use std::process::Command;

use crate::harness::{Place, Ran};

fn capped(place: &Place, arguments: &[&str]) -> Ran {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -d 700000; ulimit -t 20; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_opwatch")]);
    let output = command.args(arguments).current_dir(place.path("")).env("TOKIO_WORKER_THREADS", "2").output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code().unwrap_or(-1), stdout, stderr }
}

fn check(format: &str, text: &str) -> Ran {
    let place = Place::new();
    place.write("file", text);
    let tool = if format == "lit" { "" } else { "kind = 'decode'\ndriver = 'lines'\ncommand = 'cat'" };
    let suite = format!("name = 's'\nformat = '{format}'\ncorpus = {{ dir = 'file' }}\n{tool}");
    place.write("opwatch.toml", &format!("[[project]]\nname = 'p'\nrepo = '.'\n[[project.suite]]\n{suite}"));
    capped(&place, &["check"])
}

/// Nine levels, each of which names the one below ten times.
fn laughs(level: impl Fn(usize, usize) -> String) -> String {
    (1..10).map(|at| level(at, at - 1)).collect()
}

#[test]
fn results_files() {
    let place = Place::new();
    let entities = laughs(|at, below| format!("<!ENTITY e{at} '{}'>", format!("&e{below};").repeat(10)));
    for (text, limit) in [
        ("1..4000000000\n".into(), "limit of 2,000,000 tests"),
        ("ok\n".repeat(2_000_001), "file:2000001: the file is over the limit of 2,000,000 tests"),
        ("<testsuite>".repeat(1_000_000), "limit of 100 deep"),
        (format!("<!DOCTYPE a [<!ENTITY e0 'x'>{entities}]><testsuite name='&e9;'/>"), "DOCTYPE"),
        (format!("{{\"tests\": [{{\"metrics\": {}", "[".repeat(1_000_000)), "cut short"),
    ] {
        place.write("file", &text);
        capped(&place, &["import", "--dry-run", "file"]).refused(limit);
    }
    capped(&place, &["import", "--dry-run", "/dev/zero"]).refused("limit of 256 MiB");
    capped(&place, &["check", "--baseline", "/dev/zero"]).refused("limit of 16 MiB");
}

#[test]
fn corpora() {
    let defines = laughs(|at, below| format!("DEFINE: %{{{at}}} = {}\n", format!("%{{{below}}}").repeat(10)));
    let anchors = laughs(|at, below| format!("a{at}: &a{at} [{}]\n", format!("*a{below},").repeat(10)));
    let word = "x".repeat(60_000);
    let aliased = format!(
        "a: &a {word}\ntest_cases:\n- input: {{bytes: [1], arch: x}}\n  expected:\n    insns:\n{}",
        "    - asm_text: *a\n".repeat(40_000)
    );
    for (format, text, limit) in [
        ("table", format!("asm,bytes\n{}", ",".repeat(2 << 20)), "file:2: the line is over the limit of 1 MiB"),
        ("table", format!("asm,bytes\n\"{}", "\n".repeat(1 << 20)), "file:2: a quote is never closed"),
        ("listing", format!("code for {word}\n/*0008*/ NOP; /* 0x00000001 */"), "limit of 100 bytes"),
        ("capstone", format!("a0: &a0 x\n{anchors}test_cases: *a9"), "file:6: budget breached: Nodes"),
        ("capstone", format!("a: {}", "[".repeat(1 << 20)), "file:1: recursion limit"),
        ("capstone", aliased, "budget breached: ScalarBytes"),
        ("lit", format!("{defines}RUN: %{{9}}"), "file:10: the directive comes to over the limit of 64 KiB"),
        ("lit", "RUN: a \\\n".repeat(100_000), "file:1: the directive comes to over the limit of 64 KiB"),
        ("lit", format!("DEFINE: %{{a}} = {word}\n{}", "RUN: %{a}\n".repeat(100_000)), "limit of 16 MiB"),
        ("lit", (0..2000).map(|at| format!("DEFINE: %{{{at}}} = a\n")).collect(), "limit of 1000 substitutions"),
        ("lit", format!("REQUIRES: {}\nRUN: true", "{".repeat(60_000)), "limit of 2 KiB"),
        ("lit", format!("REQUIRES: {}a{}\nRUN: true", "(".repeat(900), ")".repeat(900)), "no expression of features"),
    ] {
        check(format, &text).refused(limit);
    }
}

#[test]
fn configs() {
    let place = Place::new();
    capped(&place, &["check", "--config", "/dev/zero"]).refused("limit of 4 MiB");
    let project = |keys: String| {
        format!("[[project]]\nname = 'p'\nrepo = '.'\n{keys}\n[[project.suite]]\nname = 's'\nformat = 'report'")
    };
    for (keys, limit) in [
        (format!("paths = {}", "[".repeat(100_000)), "opwatch.toml:4: cannot recurse further"),
        (
            format!("tags = ['{}{}']", "{a,".repeat(100_000), "}".repeat(100_000)),
            "opwatch.toml:4: a glob is over the limit",
        ),
    ] {
        place.write("opwatch.toml", &project(keys));
        capped(&place, &["check"]).refused(limit);
    }
}
