//! Format `lit`, with the real llvm-mc behind a wrapper that can spoil its output.

use crate::harness::{Place, Ran, Service, Toy, blame, pair, text};

const REAL: &str = "llvm-mc-22";

const ENCODE: &str = "\
# RUN: llvm-mc -triple=riscv32 -show-encoding < %s \\
# RUN:   | FileCheck --check-prefixes=CHECK,ENC %s
add a0, a1, a2
# CHECK: add a0, a1, a2
# ENC: [0x33,0x85,0xc5,0x00]
add a0, a1, a2
# CHECK: add a0, a1, a2
# ENC: [0x33,0x85,0xc5,0x00]
sub a0, a1, a2
# CHECK: sub a0, a1, a2
# ENC: [0x33,0x85,0xc5,0x40]
";

fn check(wrapper: &str, file: &str, more: &[&str]) -> Ran {
    let place = Place::new();
    place.write_program("bin/llvm-mc", wrapper);
    place.write_program("bin/llvm-objdump", "exec llvm-objdump-22 \"$@\"");
    place.write("t/a.s", file);
    place.run(&[&["check", "--format", "lit", "--tools", "bin", "--json", "t"], more].concat())
}

fn plain(file: &str) -> Ran {
    check(&format!("exec {REAL} \"$@\""), file, &[])
}

#[test]
fn one_wrong_line_among_identical_ones_fails_its_own_instruction() {
    let passing = plain(ENCODE);
    assert_eq!((passing.code, passing.lines().len(), text(&passing.lines()[0]["variant"])), (0, 3, "riscv32"));
    assert_eq!(plain(&ENCODE.replace('\n', "\r\n")).stdout, passing.stdout);
    let spoilt = check(&format!("{REAL} \"$@\" | sed '0,/0x33,0x85/s//0x33,0x86/'"), ENCODE, &[]);
    assert_eq!((spoilt.code, spoilt.failures()), (1, vec!["3 fail wrong-bytes".into()]));
}

#[test]
fn errors_are_cases_too() {
    let file = "# RUN: not llvm-mc -triple=riscv32 %s 2>&1 | FileCheck --implicit-check-not=error: %s\n\
                ld a0, 0(a1)\n# CHECK: error: instruction requires\nnop\n# CHECK: error: instruction requires\n\
                ld a2, 0(a1)\n# CHECK: error: instruction requires\nnosuch\nret\n";
    let ran = plain(file);
    assert_eq!(ran.failures(), ["4 fail accepted", "8 fail rejected"]);
    assert_eq!(
        ran.lines().iter().map(|case| text(&case["kind"])).collect::<Vec<_>>(),
        ["reject", "reject", "reject", "encode", "encode"]
    );
}

#[test]
fn a_rejected_crashing_or_hanging_line_does_not_take_the_file_with_it() {
    let file = "# RUN: llvm-mc -triple=riscv32 -filetype=obj %s -o %t\n# RUN: llvm-objdump -d %t | FileCheck %s\n\
                # CHECK: nop\nnop\n# CHECK: uret\nuret\n# CHECK: ecall\necall\n# CHECK: fence\nfence\n# CHECK: ret\nret\n";
    let wrapper =
        format!("grep -qx ecall \"$3\" && kill -ABRT $$\ngrep -qx fence \"$3\" && sleep 100\nexec {REAL} \"$@\"");
    assert_eq!(
        check(&wrapper, file, &["--timeout", "3"]).failures(),
        ["6 fail rejected", "8 crash crash", "10 timeout timeout"]
    );
}

#[test]
fn what_cannot_be_split_goes_to_the_real_filecheck_and_says_why() {
    let file = "# RUN: llvm-mc -triple=riscv32 %s | FileCheck %s\nnop\nret\n# CHECK-DAG: ret\n# CHECK-DAG: nop\n";
    let ran = plain(file);
    assert!(ran.code == 0 && ran.lines()[0]["kind"] == "test" && ran.stderr.contains("1  CHECK-DAG"), "{}", ran.stderr);
    assert_eq!(plain(&file.replace("DAG: nop", "DAG: ecall")).failures(), ["1 fail other"]);
}

#[test]
fn directives_and_missing_tools_are_never_a_pass() {
    assert_eq!(
        plain(&format!("{ENCODE}# REQUIRES: vax-registered-target\n")).failures(),
        ["3 unsupported", "6 unsupported", "9 unsupported"]
    );
    assert_eq!(plain(&format!("{ENCODE}# REQUIRES: riscv-registered-target\n# XFAIL: *\n")).code, 1);
    assert_eq!(plain(&format!("{}# XFAIL: *\n", ENCODE.replace("0x40]", "0x41]"))).failures(), ["9 xfail wrong-bytes"]);
    plain("# RUN: llvm-nosuch %s | FileCheck %s\n# CHECK: x\n").refused("a.s:1: missing tool llvm-nosuch");
    let file = ENCODE.replace("llvm-mc", "%mc");
    plain(&file).refused("unknown substitution %mc");
    assert_eq!(check(&format!("exec {REAL} \"$@\""), &file, &["--substitute", "%mc=llvm-mc"]).code, 0);
}

#[test]
fn a_test_that_expects_the_wrong_text_is_flagged() {
    let case = |immediate: u8, shown: u8| format!("# CHECK: addi a0, a1, {shown}\n0x13 0x85 0x{immediate}5 0x00\n");
    let file = format!(
        "# RUN: llvm-mc -triple=riscv32 -disassemble %s | FileCheck %s\n{}",
        [(1, 1), (2, 2), (3, 3), (4, 4), (8, 9)].map(|(a, b)| case(a, b)).concat()
    );
    let ran = check(&format!("{REAL} \"$@\" | sed 's/a1, 8$/a1, 9/'"), &file, &["--round-trips"]);
    assert_eq!(
        (
            ran.code,
            ran.lines()
                .iter()
                .filter(|case| case["suspect"] == true)
                .map(|case| case["line"].as_u64())
                .collect::<Vec<_>>()
        ),
        (0, vec![Some(11)])
    );
}

#[test]
fn a_moved_reordered_and_respelt_test_keeps_its_history_through_a_break() {
    let toy = Toy::new("");
    toy.configure(
        "backfill = 'all'\nbuild = 'true'",
        "[[project.suite]]\nname = 'mc'\nformat = 'lit'\ncorpus = { tree = 'test' }\ntools = 'bin'",
    );
    toy.write_program("repo/bin/llvm-mc", &format!("exec {REAL} \"$@\""));
    toy.write("repo/test/a.s", ENCODE);
    toy.commit("Add a test");
    std::fs::remove_file(toy.path("repo/test/a.s")).unwrap();
    let (run, body) = ENCODE.split_at(ENCODE.find("add").unwrap());
    let (adds, sub) = body.split_at(body.find("sub").unwrap());
    toy.write(
        "repo/test/riscv/b.s",
        &format!(
            "{}\n{sub}\n{adds}",
            run.replace("-triple=riscv32 -show-encoding <", "--show-encoding --triple riscv32")
        ),
    );
    toy.write_program("repo/bin/llvm-mc", &format!("{REAL} \"$@\" | sed s/0x40/0x41/"));
    let culprit = toy.commit("Move the test, and break sub");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&culprit);
    assert_eq!(blame(&up.regressions()), [pair("sub", &culprit)]);
    assert_eq!(up.api(&format!("/commits/{culprit}/changes"))["total"], 1);
}
