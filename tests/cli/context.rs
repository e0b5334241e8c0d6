//! Cases that need more than one line of text: labels, directives, addresses, relocations and byte order.

use crate::harness::{Place, Ran, text};

const GNU: &str = "driver = 'gnu'";
const LLVM: &str = "driver = 'llvm-mc'\ncommand = 'llvm-mc-22'";

fn column(ran: &Ran, name: &str) -> Vec<String> {
    ran.lines().iter().map(|case| text(&case[name]).to_owned()).collect()
}

#[track_caller]
fn assert_all_pass(keys: &str, kind: &str, table: &str) {
    let ran = Place::new().check_table(&format!("kind = '{kind}'\n{keys}"), table);
    assert!(ran.code == 0 && ran.failures().is_empty(), "{keys}\n{}{}", ran.stdout, ran.stderr);
}

#[test]
fn no_case_changes_the_next_and_all_its_bytes_count() {
    let table = "asm\tbytes\tvariant\taddress\n\
                 .code16; push %bx\t53\ti386\n\
                 push %ebx\t53\ti386\n\
                 \"again:\n  dec %eax\n  jnz again\n  .byte 7\"\t4875fd07\ti386\n\
                 again: jmp again\tebfe\ti386\n\
                 call 0x1010\te80b000000\ti386\t1000\n\
                 call g\te800000000 with R_X86_64_PLT32 g-4 at 1\tx86_64\n\
                 it eq; moveq r0, r1\tbf08 4608\tthumbv7\n\
                 mov r0, r1\t0x4608\tthumbv7\n\
                 ldr r0, =0x12345678\t0xe51f0004 0x12345678\tarmv7\n\
                 n=1; push $n\t6a01\ti386\n\
                 push $n\t6800000000\ti386\n\
                 jr $ra\t0x03e00008\tmips\n\
                 b .+8\t0x14000002\taarch64\n\
                 add a0, a1, a2\t0x00c58533\triscv32\n\
                 addu $2, $3, $4\t0x00641021\tmipsel\n";
    assert_all_pass(GNU, "encode", table);
    assert_all_pass(LLVM, "encode", table);
    let table = "asm\tbytes\taddress\n\"bits 16\npush bx\"\t53\npush ebx\t53\nfoo nop\t90\nagain: jmp near again\te9fbffffff\n\
                 call 0x1010\te80b000000\t0x1000\n\"extern g\ncall g\"\te8fcffffff with R_386_PC32 g at 1\n";
    assert_all_pass("driver = 'nasm'\nvariant = '32'", "encode", table);
    let remembers = "driver = 'lines'\ncommand = \"awk '/^.wide/ { w = 66; print w w; next } { print w 90 }'\"";
    assert_all_pass(remembers, "encode", "asm\tbytes\n\".wide\nnop\nnop\"\t666666906690\nnop\t90\n");
}

#[test]
fn decoders_know_the_address_and_forget_the_row_before() {
    let table = "asm\tbytes\tvariant\taddress\nit eq\t08bf\tthumbv7\t100\nmov r0, r1\t0846\tthumbv7\t102\nit eq\t08bf\tthumbv7\n\
                 mov r0, r1\t0846\tthumbv7\nbl 0x1010\t0x94000004\taarch64\t1000\nadrp x0, 0x2000\t0xb0000000\taarch64\t1004\nb .-0x4\t0x17ffffff\taarch64\n";
    assert_all_pass(GNU, "decode", table);
    assert_all_pass(LLVM, "decode", table);
    let table = "asm\tbytes\taddress\njmp 0x1010\te90b000000\t1000\njmp 0x10\te90b000000\n";
    assert_all_pass("driver = 'nasm'", "decode", table);
    assert_all_pass("driver = 'exec'\ncommand = 'cstool x64 {bytes}'", "decode", table);
    let echo = "driver = 'lines'\ncommand = 'sed s/.*/{address}/'";
    assert_all_pass(echo, "decode", "asm\tbytes\taddress\n0x10\t00\t10\n0x0\t00\n0x20\t00\t20\n");
}

#[test]
fn branches_make_round_trips() {
    let table =
        "bytes\tvariant\neb0e\tx86_64\ne80b000000\tx86_64\n0x10400003\tmips\n0x03e00008\tmips\n0x54ffff80\taarch64\n";
    assert_all_pass(GNU, "roundtrip", table);
    assert_all_pass(LLVM, "roundtrip", table);
    let longer = |keys, bytes| {
        Place::new().check_table(&format!("kind = 'roundtrip'\n{keys}"), &format!("bytes\n{bytes}\n")).failures()
    };
    assert_eq!([longer(GNU, "0f1f4000"), longer("driver = 'nasm'", "740e")], [["2 fail equivalent-bytes"]; 2]);
}

#[test]
fn gnu_decodes_under_the_variants_extensions_and_mode() {
    let table = "asm\tbytes\tvariant\terror\nsh1add a0,a1,a2\t0x20c5a533\triscv64 -march=rv64gc_zba\n\t0x20c5a533\triscv64 -march=rv64gc\t0x20c5a533\n\
                 push %bx\t53\ti8086\nmov r1, #5\te3a01005\tarm -EB\nmul v0,v1,a0\t0x00641098\tmips -march=mips32r6\n\t06\tx86_64\t(bad)\n\t48b801\tx86_64\terror\n";
    assert_all_pass(GNU, "decode", table);
}

#[test]
fn a_failure_says_what_kind_it_is() {
    let table =
        "asm\tbytes\tvariant\nmov x0, #1\td2800020\taarch64\nbl g\t00000094 with R_AARCH64_JUMP26 g at 0\taarch64\n";
    let ran = Place::new().check_table(&format!("kind = 'encode'\n{LLVM}"), table);
    let notes = column(&ran, "note");
    assert!(
        notes[0].starts_with("only the byte order differs") && notes[1] == "the relocations differ",
        "{}",
        ran.stdout
    );
    assert!(ran.lines()[0]["wrong_bits"].is_null() && column(&ran, "observed")[1].contains("R_AARCH64_CALL26 g"));
    let ran = Place::new()
        .check_table(&format!("kind = 'decode'\n{LLVM}"), "asm\tbytes\tvariant\nmov x0, #1\td2800020\taarch64\n");
    assert!(column(&ran, "note")[0].starts_with("only the byte order differs"), "{}", ran.stdout);
}

#[test]
fn every_driver_takes_inputs_that_must_be_refused() {
    for keys in [
        GNU,
        LLVM,
        "driver = 'nasm'",
        "driver = 'exec'\ncommand = 'cstool x64 {bytes}'",
        "driver = 'lines'\ncommand = 'sed -e s/.*06/error/'",
    ] {
        let ran =
            Place::new().check_table(&format!("kind = 'reject'\nvariant = 'x86_64'\n{keys}"), "bytes\n06\n90\n9006\n");
        assert_eq!(ran.failures(), ["3 fail accepted"], "{keys}: {}", ran.stderr);
    }
    let ran = Place::new()
        .check_table("kind = 'reject'\ndriver = 'qemu'\nvariant = 'x86_64'", "bytes\terror\n0f0b\tillegal\n90\n");
    assert_eq!(ran.failures(), ["3 fail accepted"], "{}", ran.stderr);
}

#[test]
fn a_case_is_filed_under_its_real_opcode() {
    let table = "asm\tbytes\topcode\n.code16; l: lock incw (%bx)\tf0ff07\n.byte 0x90\t90\tnop\n";
    let ran = Place::new().check_table(&format!("kind = 'encode'\nvariant = 'i386'\n{GNU}"), table);
    assert_eq!((ran.code, column(&ran, "opcode")), (0, vec!["incw".to_owned(), "nop".to_owned()]));
}

#[test]
fn capstones_tests_run_through_its_library_or_cstool() {
    let place = Place::new();
    let library = format!("/usr/lib/{}-linux-gnu/libcapstone.so", std::env::consts::ARCH);
    std::os::unix::fs::symlink(library, place.path("libcapstone.so")).unwrap();
    std::os::unix::fs::symlink("/usr/include", place.path("include")).unwrap();
    let case = |arch, options, bytes, asm| {
        format!(
            "  - input: {{ arch: {arch}, options: [{options}], bytes: [{bytes}], address: 0x100 }}\n    expected: {{ insns: [{{ asm_text: '{asm}' }}] }}\n"
        )
    };
    let cases = [
        case("CS_ARCH_X86", "CS_MODE_64, CS_OPT_SYNTAX_ATT", "0x6a, 0x10", "PUSHQ $16"),
        case("CS_ARCH_AARCH64", "+sve", "0x04, 0, 0, 0x14", "b #0x110"),
        case("CS_ARCH_X86", "CS_MODE_64", "0x90", "ret"),
        case("CS_ARCH_VAX", "", "0x01", "nop"),
    ];
    place.write("tests/new.yaml", &format!("test_cases:\n{}", cases.concat()));
    place.write("tests/old.cs", "# CS_ARCH_ARM, CS_MODE_THUMB, None\n0x91,0x42 = cmp r1, r2\n");
    for keys in ["driver = 'capstone'", "driver = 'exec'\ncommand = 'cstool {variant} {bytes}'"] {
        place.write("opwatch.toml", &format!("[[project]]\nname = 'p'\nrepo = '.'\n[[project.suite]]\nname = 's'\nformat = 'capstone'\ncorpus.dir = 'tests'\n{keys}"));
        let ran = place.run(&["check", "--json"]);
        assert_eq!(
            (ran.lines().len(), ran.failures()),
            (5, vec!["6 fail other-text".into(), "8 unsupported".into()]),
            "{}{}",
            ran.stdout,
            ran.stderr
        );
    }
}
