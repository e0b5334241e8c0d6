//! What commands print, as snapshots. `UPDATE_EXPECT=1` rewrites them.

use std::fmt::Write;

use expect_test::expect_file;
use regex::Regex;

use crate::harness::{Place, Toy};

/// Each command line, with its output and exit code. What differs from run to run is replaced.
fn transcript(place: &Place, lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines {
        let arguments = shlex::split(line).unwrap();
        let ran = place.run(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        let json = serde_json::from_str::<serde_json::Value>(&ran.stdout);
        write!(text, "$ opwatch {line}\n{}", json.map_or(ran.stdout, |json| format!("{json:#}\n"))).unwrap();
        ran.stderr.lines().for_each(|line| writeln!(text, "[stderr] {line}").unwrap());
        writeln!(text, "[exit {}]\n", ran.code).unwrap();
    }
    let folder = regex::escape(place.path("").to_str().unwrap().trim_end_matches('/'));
    for (pattern, stand_in) in [
        (&*folder, "FOLDER"),
        (r"\d{4}-\d\d-\d\d(T[\d:.]+Z)?", "DATE"),
        (r"(\[env: \w+)=[^\]]*", "$1"),
        // Progress is sampled, so which steps it shows is chance.
        (r"\[stderr\] .* so far.*\n", ""),
    ] {
        text = Regex::new(pattern).unwrap().replace_all(&text, stand_in).into_owned();
    }
    text
}

#[test]
fn help() {
    let place = Place::new();
    let overview = place.run(&["--help"]).stdout;
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.split_whitespace().next()).filter(|&command| command != "help");
    let lines: Vec<String> =
        ["--help".into()].into_iter().chain(commands.map(|name| format!("{name} --help"))).collect();
    let text = transcript(&place, &lines.iter().map(String::as_str).collect::<Vec<_>>());
    expect_file!["snapshots/help.txt"].assert_eq(&text);
}

#[test]
fn check() {
    let toy = Toy::new("");
    let mut text = transcript(&toy, &["check"]);
    toy.write("base.json", &toy.run(&["check", "--json"]).stdout);
    toy.set("mul", "13");
    toy.set("xor", "crash");
    text += &transcript(&toy, &["check", "check --json", "check --baseline base.json", "check --suite decoder"]);
    toy.write("corpus/cases.tsv", "asm\tbytes\nadd r1, r2\t0g\n");
    text += &transcript(&toy, &["check"]);
    toy.configure("bild = 'make'", crate::harness::SUITE);
    text += &transcript(&toy, &["check"]);
    expect_file!["snapshots/check.txt"].assert_eq(&text);
}

#[test]
fn bisect() {
    let toy = Toy::new("");
    toy.set("add", "11");
    toy.commit("Tidy");
    toy.set("xor", "crash");
    let range = "bisect --data data --jobs 1 --good good --bad HEAD";
    let mut text = transcript(&toy, &[range, &format!("{range} --json"), &format!("{range} --opcode mull")]);
    for (age, sha) in toy.git(&["rev-list", "HEAD"]).lines().enumerate() {
        text = Regex::new(&format!("{}[0-9a-f]*", &sha[..7]))
            .unwrap()
            .replace_all(&text, format!("HEAD~{age}"))
            .into_owned();
    }
    expect_file!["snapshots/bisect.txt"].assert_eq(&text);
}

#[test]
fn import() {
    let place = Place::new();
    place.write(
        "results.tap",
        "1..3\nok 1 - add r1, r2\nnot ok 2 - sub r1, r2\nok 3 - mul r1, r2 # SKIP no multiplier\n",
    );
    place.write("notes.txt", "Nothing was tested.\n");
    let text = transcript(&place, &["import --dry-run results.tap", "import --dry-run notes.txt"]);
    expect_file!["snapshots/import.txt"].assert_eq(&text);
}
