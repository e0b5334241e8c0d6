//! Coverage, from each source of inventories.

use serde_json::Value;

use crate::harness::{SUITE, Service, Toy, eventually, text};

/// Each gap as `tried opcode name`.
fn gaps(up: &Service, query: &str) -> Vec<String> {
    let describe = |row: &Value| [&row["tried"], &row["opcode"], &row["name"]].map(text).join(" ").trim().to_owned();
    up.api(&format!("/coverage/gaps?{query}"))["items"].as_array().into_iter().flatten().map(describe).collect()
}

#[track_caller]
fn expect_gaps(up: &Service, query: &str, expected: &[&str]) {
    eventually(&format!("the gaps for {query} are {expected:?}"), || (gaps(up, query) == expected).then_some(()));
}

#[test]
fn a_flag_with_no_case_is_listed_until_a_commit_tests_it() {
    let toy = Toy::new("");
    let encoder = SUITE.replace("dir = \"corpus\"", "tree = \"tests\"");
    let decoder = "[[project.suite]]\nname = 'decoder'\nkind = 'decode'\nformat = 'table'\ncorpus = { dir = 'corpus' }\ndriver = 'lines'\ncommand = 'sed s/.*/error/'";
    toy.configure("backfill = 1\npoll = '1s'\ninventory = [{ file = 'isa.txt' }]", &format!("{encoder}{decoder}"));
    let table = "asm\tbytes\nTLDS.LZ R0, 0x56, 1D, R\t01\nEXIT\t02\n";
    toy.write("repo/tests/a.tsv", table);
    toy.write("corpus/cases.tsv", "asm\tbytes\nEXIT\t02\nNOP\t03\n");
    let first = toy.commit("Add tests");
    toy.write("isa.txt", "EXIT\nBRA, JMP\n");
    toy.run(&["up", "--data", "data", "--listen", "127.0.0.1:0"]).refused("isa.txt:2: put one opcode on each line");

    toy.write("isa.txt", "\u{feff}EXIT\r\nBRA\r\nTLDS.LZ ... R RGBA\r\n");
    let up = Service::start(&toy, "up", &[]);
    expect_gaps(&up, "level=opcode", &["no-case BRA", "encode-only TLDS", "decode-only NOP"]);
    assert_eq!(gaps(&up, "tried=no-case"), ["no-case BRA", "no-case TLDS RGBA"]);
    assert!(up.get("/projects/toy/coverage?q=rgba").1.contains("<b>TLDS</b> … RGBA"));

    toy.write("repo/tests/a.tsv", &format!("{table}TLDS.LZ R0, 0x56, 1D, RGBA\t01\n"));
    let second = toy.commit("Test RGBA");
    expect_gaps(&up, "tried=no-case", &["no-case BRA"]);
    eventually("the trend shows the step", || {
        let trend = up.api("/coverage/trend");
        let points =
            trend["items"].as_array()?.iter().map(|point| (text(&point["commit"]), point["flags"]["no_case"].as_u64()));
        points.eq([(&*second, Some(0)), (&*first, Some(1))]).then_some(())
    });

    toy.write("isa.txt", "EXIT\n<b>\n");
    eventually("the fault is shown", || up.get("/projects/toy/coverage").1.contains("isa.txt:2: ").then_some(()));
    assert_eq!(gaps(&up, "tried=no-case"), ["no-case BRA"]);
}

/// The classes and fields that LLVM's own targets have, and that the reader looks at.
const TARGET: &str = r#"
def all_of; def any_of; def not;
class SubtargetFeature<string name, list<SubtargetFeature> implies = []> { string Name = name; list<SubtargetFeature> Implies = implies; }
class Processor<string name, list<SubtargetFeature> features> { string Name = name; list<SubtargetFeature> Features = features; }
class Predicate<dag condition> { dag AssemblerCondDag = condition; }
class Instruction<string asm, list<Predicate> needs = []> {
  string AsmString = asm; list<Predicate> Predicates = needs; bit isPseudo = 0; bit isCodeGenOnly = 0;
}
def Mul : SubtargetFeature<"mul">;
def Vector : SubtargetFeature<"vector", [Mul]>;
def : Processor<"small", []>;
def : Processor<"large", [Vector]>;
def HasMul : Predicate<(all_of Mul)>;
def NoVector : Predicate<(all_of (not Vector))>;
def ADD : Instruction<"add\t$a, $b">;
def ADDm : Instruction<"add\t$a, ${offset}(${base})">;
def MUL : Instruction<"mul{l}\t{$a, $b|$b, $a}", [HasMul]>;
def SLOW : Instruction<"slow", [NoVector]>;
let isPseudo = 1 in def CALL : Instruction<"call\t$a">;
def Other { int Name = 4; string Features = "x"; }
"#;

#[test]
fn a_command_s_tblgen_dump_says_what_each_variant_has() {
    let tblgen = "{ command = '/usr/lib/llvm-22/bin/llvm-tblgen --dump-json target.td', format = 'tblgen', variants = ['toy *'] }";
    let toy = Toy::new(&format!("backfill = 1\ninventory = [{tblgen}, {{ command = 'cat built absent' }}]"));
    toy.write("repo/target.td", TARGET);
    toy.commit("Describe the target");
    let rows =
        ["toy small", "toy small +mul", "toy large", "other"].map(|variant| format!("add r1, r2\t01\t{variant}\n"));
    toy.write("corpus/cases.tsv", &format!("asm\tbytes\tvariant\n{}", rows.concat()));
    let up = Service::start(&toy, "up", &[]);
    expect_gaps(&up, "variant=toy+small&tried=no-case", &["no-case slow", "no-case add *, *(*)"]);
    expect_gaps(&up, "variant=toy+small+%2Bmul&tried=no-case&level=opcode", &["no-case mull", "no-case slow"]);
    expect_gaps(&up, "variant=toy+large&tried=no-case&level=opcode", &["no-case mull"]);
    assert_eq!(gaps(&up, "variant=other"), ["encode-only add", "encode-only add r#, r#"]);
    assert_eq!(up.api("/coverage?variant=toy")["total"], 3);
    assert_eq!(up.get("/api/v1/projects/toy/coverage/gaps").0, 404);
    eventually("the failed command is shown", || {
        up.get("/projects/toy/coverage").1.contains("absent: No such file").then_some(())
    });
}
