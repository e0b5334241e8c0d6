//! Format `gas`, on Debian's GNU as.

use crate::harness::{Place, Ran, text};

const SOURCE: &str =
    "top:\n\tadd a0, a0, a1\n\txor a0, a0, a1\n\txor a1, a1, a2\n\tbeq a0, a1, top\n\tsub a0, a0, a1\n";

const DUMP: &str = "#as: -march=rv64i\n#objdump: -d\n\n.*:[ \t]+file format .*\n#...\n0+000 <top>:\n\
                    [ \t]+0:[ \t]+00b50533[ \t]+add[ \t]+a0,a0,a1\n[ \t]+4:[ \t]+00b54533[ \t]+xor[ \t]+a0,a0,a1\n\
                    [ \t]+8:[ \t]+00c5c5b3[ \t]+xor[ \t]+a1,a1,a2\n[ \t]+c:[ \t]+feb50ae3[ \t]+beq[ \t]+a0,a1,0 <top>\n\
                    [ \t]+10:[ \t]+40b50533[ \t]+sub[ \t]+a0,a0,a1\n";

fn riscv(place: &Place, more: &[&str]) -> Ran {
    place.run(&[&["check", "--json", "--format", "gas", "--variant", "riscv64"], more, &["tests"]].concat())
}

/// Checks with an assembler that first does something to its source, which is `$s`.
fn with_fault(place: &Place, fault: &str) -> Ran {
    let script = format!(
        "for s; do :; done\n{fault} \"$s\" >edited.s\nfor a; do shift; [ \"$a\" = \"$s\" ] || set -- \"$@\" \"$a\"; done\nexec /usr/bin/riscv64-linux-gnu-as \"$@\" edited.s"
    );
    place.write_program("tools/riscv64-linux-gnu-as", &script);
    riscv(place, &["--tools", "tools"])
}

#[test]
fn a_fault_in_one_opcode_fails_that_opcode_alone() {
    let place = Place::new();
    place.write("tests/alu.s", SOURCE);
    place.write("tests/alu.d", &DUMP.replace('\n', "\r\n"));
    let sound = riscv(&place, &[]);
    assert_eq!((sound.code, sound.lines().len()), (0, 6), "{}", sound.stderr);
    assert_eq!([text(&sound.lines()[1]["input"]), text(&sound.lines()[1]["expected"])], ["xor a0,a0,a1", "0x00b54533"]);
    assert_eq!(with_fault(&place, "sed s/xor/or/").troubled(), ["xor fail"]);
    for (fault, status) in [
        ("sed 's/xor.*/.insn 2, 1/'", "xor fail"),
        ("sed s/xor/bogus/", "xor fail"),
        ("grep -q xor \"$s\" && kill -SEGV $$; cat", "xor crash"),
    ] {
        assert_eq!(with_fault(&place, fault).troubled(), ["beq unsupported", status], "{fault}");
    }
}

#[test]
fn each_expected_error_is_a_case() {
    let place = Place::new();
    place.write("tests/bad.s", "\taddi a0, a0, 5000\n\tslli a0, a0, 99\n");
    place.write("tests/errors.d", "#source: bad.s\n#error_output: bad.l\n");
    place.write(
        "tests/bad.l",
        ".*: Assembler messages:\n.*:1: Error: illegal operands .*\n.*:2: Error: improper shift amount .*\n",
    );
    place.write("tests/short.d", "#source: bad.s\n#error: improper shift\n");
    assert_eq!(riscv(&place, &[]).troubled(), [""; 0]);
    let ran = with_fault(&place, "sed s/5000/5/");
    assert_eq!((ran.troubled(), ran.failures()), (vec!["addi fail".into()], vec!["2 fail accepted".into()]));
}

#[test]
fn conditions_and_the_script_beside_the_tests_say_how_each_runs() {
    let place = Place::new();
    let dump = |head: &str| format!("#source: inc.s\n#objdump: -d\n{head}\n#...\n.*:\t40 +\tinc +%eax\n");
    place.write("tests/inc.s", "inc %eax\n");
    for (name, head) in [
        ("narrow", "#target: x86_64-*-* i?86-*-*"),
        ("other", "#notarget: [is_elf_format]"),
        ("wide", "#xfail: *-linux*"),
        ("unused", ""),
    ] {
        place.write(&format!("tests/{name}.d"), &dump(head));
    }
    let script = "if [istarget x86_64-*-*] {\n run_dump_test wide\n set ASFLAGS \"$ASFLAGS --32\"\n run_list_test x\n\
                  foreach name {narrow other} { run_dump_test $name }\n}\n";
    place.write("tests/x86.exp", script);
    let check = || place.run(&["check", "--json", "--format", "gas", "tests"]);
    assert_eq!(check().troubled(), ["inc xfail", "other unsupported", "unused unsupported"]);
    place.write("tests/narrow.d", &dump("#colour: red"));
    check().refused("narrow.d: the option `colour` is not known");
    riscv(&place, &[]).refused("all are unsupported");
    place.run(&["check", "--format", "gas", "--variant", "vax", "tests"]).refused("missing tool vax-linux-gnu-as");
}
