//! `opwatch explore`, with real decoders behind wrappers that spoil what no case covers.

use std::collections::BTreeSet;
use std::process::Command;

use opwatch_corpus::Request;
use opwatch_corpus::analysis::explore::{Exploration, compare, probes};
use opwatch_model::config::{CorpusSource, Suite};
use opwatch_model::isa::encoding::Encoding;
use opwatch_worker::machine::Machine;

use crate::harness::{Place, Ran, text};

const REAL: &str = "llvm-mc-22 \"$@\"";

const RISCV: &str = "\
# RUN: llvm-mc -triple=riscv32 -M no-aliases -show-encoding < %s | FileCheck %s
add a0, a1, a2
# CHECK: add a0, a1, a2
sw a0, 8(a1)
# CHECK: sw a0, 8(a1)
";

const GFX90A: &str = "\
# RUN: llvm-mc -triple=amdgcn -mcpu=gfx90a -disassemble %s | FileCheck %s
# CHECK: v_pk_fma_f32
0x08,0x40,0xb0,0xd3,0x00,0x01,0x10,0x1c
";

/// A test file, and llvm-mc as it is and with its output put through a filter.
fn with_fault(file: &str, filter: &str) -> Place {
    let place = Place::new();
    place.write("a.s", file);
    place.write_program("good/llvm-mc", &format!("exec {REAL}"));
    place.write_program(
        "bad/llvm-mc",
        &format!("out=$({REAL}); code=$?\nprintf '%s\\n' \"$out\" | {filter} || exit\nexit $code"),
    );
    place
}

fn explore(place: &Place, more: &[&str]) -> Ran {
    place.run(&[&["explore", "--format=lit", "--good=good", "--bad=bad", "--timeout=60", "a.s"], more].concat())
}

/// `difference: expected -> observed` for each line.
fn differences(ran: &Ran) -> Vec<String> {
    let describe = |case: &serde_json::Value| {
        format!("{}: {} -> {}", text(&case["difference"]), text(&case["expected"]), text(&case["observed"]))
    };
    ran.lines().iter().map(describe).collect()
}

#[test]
fn a_constant_that_no_case_has_is_found_in_each_source() {
    // This llvm-mc crashes on a source that asks for a literal, which must not hide the field's other values.
    let place = with_fault(GFX90A, r"sed -E '/v_pk_fma/s/ 1\.0/ 0/'");
    let ran = explore(&place, &["--json"]);
    assert_eq!(ran.code, 1, "{}", ran.stderr);
    let fields: BTreeSet<_> =
        ran.lines().iter().map(|case| text(&case["note"]).rsplit("; ").next().unwrap().to_owned()).collect();
    let expected =
        ["32 to 40, first", "41 to 49, second", "50 to 58, third"].map(|bits| format!("wrong in bits {bits} source"));
    assert_eq!(fields, expected.into());
    assert!(
        ran.lines()
            .iter()
            .all(|case| case["opcode"] == "v_pk_fma_f32" && case["line"] == 3 && case["status"] == "fail")
    );
}

#[test]
fn a_lost_round_trip_ranks_above_a_new_spelling() {
    let place = with_fault(RISCV, r"sed -E 's/^(\sadd\s)t3/\1x28/; /\ssw\s/s/ -1093\(/ 5(/'");
    let ran = explore(&place, &["--json"]);
    let expected =
        ["wrong-text: sw a0, -1093(a1) -> sw a0, 5(a1)", "equivalent-text: add t3, a1, a2 -> add x28, a1, a2"];
    assert_eq!(differences(&ran), expected);
    assert!(text(&ran.lines()[0]["note"]).ends_with("bits 7 to 11, 25 to 31, second operand"), "{}", ran.stdout);
    assert!(explore(&place, &[]).stdout.starts_with("sw: 1 difference, such as\na.s:4: fail: decode a3ada5ba\n"));
}

#[test]
fn crashes_and_lost_lines_fail_only_their_own_encodings() {
    // A lost line and a doubled one leave the count of lines right.
    let filter = r"awk '/\tadd\tt3,/ { next } /\tadd\tt4,/ { print } /\tsw\ta0, 77\(/ { exit 139 } { print }'";
    let ran = explore(&with_fault(RISCV, filter), &["--json", "--budget=9000"]);
    let expected = [
        "wrong-text: add t4, a1, a2 -> add t4, a1, a2; add t4, a1, a2",
        "crash: sw a0, 77(a1) -> signal 11",
        "other: add t3, a1, a2 -> (no answer)",
    ];
    let found: BTreeSet<String> = differences(&ran).into_iter().collect();
    assert_eq!(found, expected.map(String::from).into(), "{}", ran.stderr);
}

#[test]
fn identical_builds_agree_where_instructions_vary_in_length_or_affect_the_next() {
    for (triple, code) in [
        ("x86_64", "lock addl %eax, 8(%rbx)\nmovb $1, %al"),
        ("thumbv7", "nop\nit eq\nadds r0, r1, r2"),
        ("hexagon", "r0 = add(r1, r2)"),
    ] {
        let place = with_fault(&format!("// RUN: llvm-mc -triple={triple} %s\n{code}\n"), "cat");
        let ran = explore(&place, &["--json", "--budget=3000"]);
        assert_eq!((ran.code, &*ran.stdout), (0, ""), "{triple}: {}", ran.stderr);
        assert!(!ran.stderr.contains("Left out"), "{triple}: {}", ran.stderr);
    }
}

#[test]
fn an_assembler_that_alone_went_wrong_shows_in_round_trips() {
    let place = with_fault(RISCV, r"sed -E '/add\st3/s/\[0x33/[0xb3/'");
    assert_eq!(explore(&place, &["--budget=2000"]).code, 0);
    let ran = explore(&place, &["--budget=2000", "--json", "--round-trips"]);
    assert_eq!(differences(&ran), ["other-bytes: 338ec500 -> b38ec500"]);
    assert!(text(&ran.lines()[0]["note"]).ends_with("bits 7 to 11, destination"), "{}", ran.stdout);
}

#[test]
fn exported_findings_pass_on_the_good_build_and_fail_on_the_bad() {
    let place = with_fault(RISCV, r"sed -E 's/^(\sadd\sa0, a1, s1)$/\10/'");
    // The bad build also accepts `mul`.
    place.write_program("newer/llvm-mc", &format!("exec {} -mattr=+m \"$@\"", place.path("bad/llvm-mc").display()));
    let flags = ["--good=good", "--bad=newer", "--budget=2000", "--export-lit=out", "--export-table=out.tsv"];
    assert_eq!(place.run(&[&["explore", "--format=lit", "a.s"], &flags[..]].concat()).code, 1);
    let check = |tools| place.run(&["check", "--format=lit", "--json", "--tools", tools, "out"]);
    assert_eq!(
        (check("good").code, check("good").lines().len(), check("newer").code),
        (0, 2, 1),
        "{}",
        check("good").stdout
    );
    let test = std::fs::read_dir(place.path("out")).unwrap().next().unwrap().unwrap().path();
    let table = std::fs::read_to_string(place.path("out.tsv")).unwrap();
    for (tools, passes) in [("good", true), ("bad", false)] {
        let script = "$0 --triple=riscv32 -M no-aliases --disassemble $1 | FileCheck-22 --match-full-lines $1";
        let real = Command::new("sh").args(["-c", script]).arg(place.path(tools).join("llvm-mc")).arg(&test).output();
        assert_eq!(real.unwrap().status.success(), passes);
        let checked = place.check_table(&format!("kind = 'decode'\ndriver = 'llvm-mc'\ntools = '{tools}'"), &table);
        assert_eq!(checked.code == 0, passes, "{}", checked.stderr);
    }
}

#[test]
fn an_exploration_is_seeded_keeps_its_budget_and_travels() {
    let place = with_fault(RISCV, r"sed -E '/\sadd\s/s/s7/s8/'");
    let request = Request::new(Suite::new("s", "lit", CorpusSource::Dir("a.s".into())), place.path("a.s"));
    let machine =
        |tools: &str| Machine::new(&place.path(""), Some(tools.as_ref()), [].into(), &Default::default()).unwrap();
    let explored = |seed| probes(&request, &machine("good"), seed, 1500).unwrap();
    let exploration = explored(1);
    assert!(exploration == explored(1) && exploration != explored(2));
    assert_eq!(exploration.probes.len(), 2 + 1500);
    let [right, mask] = ["3385c500", "00001000"].map(|hex| Encoding::parse(hex).unwrap());
    let label = exploration.fields.label("riscv32 --M=no-aliases", "add", &right, &mask);
    assert_eq!(label.unwrap(), "bits 20 to 24, second source");
    let sent: Exploration = serde_json::from_str(&serde_json::to_string(&exploration).unwrap()).unwrap();
    assert_eq!(compare(&sent, &request, &machine("good")).unwrap(), []);
    let found = compare(&sent, &request, &machine("bad")).unwrap();
    assert_eq!(found.iter().map(|case_result| &*case_result.case.opcode).collect::<Vec<_>>(), ["add"]);
}

#[test]
fn a_configs_suites_are_explored_through_their_drivers() {
    let place = Place::new();
    // A byte each for the opcode and two registers. The bad one is silent on one value, and chatters on the next.
    let decoder = r#"/^01/ { print "mov r" substr($0, 3, 2) ", r" substr($0, 5, 2); next } { print "error" }"#;
    place.write("good/dis.awk", decoder);
    place.write("bad/dis.awk", &format!("/^017002/ {{ next }} /^017102/ {{ print \"x\" }} {decoder}"));
    place.write_program("good/objdump", "PATH=${PATH#*:} exec objdump \"$@\"");
    place.write_program("bad/objdump", "PATH=${PATH#*:} objdump \"$@\" | sed '/\\tadd /s/0x5b,/0x5c,/'");
    place.write("toy.csv", "asm;bytes\r\nmov r01, r02;010102\r\n");
    place.write("x86.lst", "   0:\t83 c0 01             \tadd    $0x1,%eax\n");
    let suites = "\
        [[project.suite]]\nname = 'toy'\nformat = 'table'\ncorpus.dir = 'toy.csv'\nkind = 'decode'\ndriver = 'lines'\ncommand = 'awk -f dis.awk'\n\
        [[project.suite]]\nname = 'one-way'\nformat = 'table'\ncorpus.dir = 'toy.csv'\nkind = 'encode'\ndriver = 'lines'\ncommand = 'false'\n\
        [[project.suite]]\nname = 'x86'\nformat = 'listing'\ncorpus.dir = 'x86.lst'\nkind = 'encode'\ndriver = 'gnu'\nvariant = 'x86_64'\n";
    place.write("opwatch.toml", &format!("[[project]]\nname = 'p'\nrepo = '.'\n{suites}"));
    let ran = place.run(&["explore", "--good=good", "--bad=bad", "--json", "--budget=1500"]);
    let inputs: Vec<_> = ran.lines().iter().map(|case| text(&case["input"]).to_owned()).collect();
    assert_eq!((ran.code, inputs), (1, ["017002", "017102", "83c05b"].map(String::from).into()), "{}", ran.stderr);
    place.run(&["explore", "--good=good", "--bad=bad", "--suite=one-way"]).refused("no decoder");
}

#[test]
fn what_cannot_be_explored_is_no_pass() {
    let place = with_fault(RISCV, "cat");
    place.write("empty/file", "");
    place.write_program("broken/llvm-mc", "echo no such library >&2; exit 127");
    let with = |bad: &str| place.run(&["explore", "--format=lit", "--good=good", "--budget=100", "--bad", bad, "a.s"]);
    with("missing").refused("--bad: missing is not a folder");
    with("empty").refused("missing tool llvm-mc");
    with("broken").refused("no such library");
    explore(&place, &["--budget=999999999"]).refused("over the limit");
    place.run(&["explore", "--format=table", "--good=good", "--bad=bad", "a.s"]).refused("needs a --driver");
    place.write("a.s", "add a0, a1, a2\n");
    explore(&place, &[]).refused("a.s:1: it has no RUN line");
}
