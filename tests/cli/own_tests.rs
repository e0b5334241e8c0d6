//! The formats `unit`, `programs` and `steps`, on real frameworks and on small projects of each shape.

use std::io::Write;
use std::process::Command;

use crate::harness::{Place, text};

fn shell(place: &Place, script: &str) {
    let output = Command::new("sh").args(["-c", script]).current_dir(place.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// `opcode status observed` for each case of the tests that a command runs.
fn unit(place: &Place, command: &str) -> Vec<String> {
    let ran = place.check_suite(&format!("format = 'unit'\ncommand = '{command}'"));
    assert_eq!(ran.code, 1, "{}", ran.stderr);
    let mut all: Vec<String> =
        ran.lines().iter().map(|case| ["opcode", "status", "observed"].map(|key| text(&case[key])).join(" ")).collect();
    all.sort();
    all
}

#[test]
fn ctest_and_meson_are_followed_down_to_the_single_case() {
    let place = Place::new();
    let catch = "#include <catch2/catch.hpp>\nTEST_CASE(\"ADD.W\") { REQUIRE(1 == 1); }\nTEST_CASE(\"MUL, <wide>\") { REQUIRE(2 == 3); }\n\
                 TEST_CASE(\"DIV by zero\") { abort(); }\nTEST_CASE(\"XOR\") {}\nTEST_CASE(\"ROL\", \"[!mayfail]\") { CHECK(1 == 0); }\n";
    let google = "#include <gtest/gtest.h>\nTEST(Cpu, TestLoad) { abort(); }\nTEST(Cpu, Store) { FAIL() << \"lost\"; }\n\
                  TEST(Cpu, Push) { GTEST_SKIP(); }\nTEST(Cpu, Pop) {}\nTEST(Cpu, DISABLED_Ret) {}\n";
    place.write("catch.cpp", catch);
    place.write("google.cpp", google);
    shell(&place, "c++ catch.cpp -lCatch2WithMain -o catch && c++ google.cpp -lgtest_main -lgtest -o google");
    let tests =
        "add_test(c ${CMAKE_SOURCE_DIR}/catch)\nadd_test(g ${CMAKE_SOURCE_DIR}/google)\nadd_test(test_nop true)\n";
    place.write(
        "CMakeLists.txt",
        &format!("cmake_minimum_required(VERSION 3.21)\nproject(toy NONE)\nenable_testing()\n{tests}"),
    );
    place.write("meson.build", "project('toy')\ntest('c', find_program('catch'))\ntest('g', find_program('google'))\ntest('test_nop', find_program('true'))\n");
    shell(&place, "cmake -B one && meson setup two");
    let expected = [
        "ADD.W pass success",
        "DIV crash SIGABRT - Abort (abnormal termination) signal",
        "Load crash signal 6",
        "MUL fail failure: 2 == 3",
        "Pop pass success",
        "Push unsupported skipped",
        "ROL unsupported it is expected to fail",
        "Ret unsupported disabled",
        "Store fail failure: Failed lost",
        "XOR pass success",
        "nop pass success",
    ];
    assert_eq!(unit(&place, "ctest --test-dir one"), expected);
    assert_eq!(unit(&place, "meson test -C two"), expected);
    assert_eq!(unit(&place, "./google").len(), 5);
    place.check_suite("format = 'unit'\ncommand = 'make check'").refused("use format `report` for any other");
}

#[test]
fn a_test_that_kills_pytest_fails_alone() {
    let place = Place::new();
    let tests = "import os, pytest\n@pytest.mark.parametrize('text', ['add r1, r2', 'sub r1'])\ndef test_encode(text): assert 'add' in text\n\
                 def test_div(): os.abort()\ndef test_xor(): pass\n";
    place.write("tests/test_isa.py", tests);
    let all = unit(&place, concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/venv/bin/pytest tests"));
    assert_eq!(
        [&all[0], &all[2], &all[3]],
        ["add pass success", "sub fail failure: AssertionError: assert 'add' in 'sub r1'", "xor pass success"]
    );
    assert!(all[1].starts_with("div crash"), "{all:?}");
}

#[test]
fn a_program_that_checks_itself_names_the_check_that_fails() {
    let place = Place::new();
    for (name, product) in [("rv64ui-p-add", 6), ("rv64um-p-mul", 7)] {
        let check =
            |number, value| format!("test_{number}: li gp, {number}; li t0, {value}; li t1, 6; bne t0, t1, fail\n");
        let checks = check(2, 6) + &check(3, product) + &check(4, 6);
        place.write("p.s", &format!(".globl _start\n_start:\n{checks}li a0, 0; j end\nfail: slli a0, gp, 1; ori a0, a0, 1\nend: li a7, 93; ecall\n"));
        shell(
            &place,
            &format!("mkdir -p isa && riscv64-linux-gnu-as p.s -o p.o && riscv64-linux-gnu-ld p.o -o isa/{name}"),
        );
    }
    let keys = |command| format!("format = 'programs'\ncorpus.dir = 'isa'\ncommand = '{command} {{program}}'");
    let all = place.check_suite(&keys("qemu-riscv64")).lines();
    let of_mul = all
        .iter()
        .filter(|case| case["opcode"] == "mul")
        .map(|case| format!("{}: {}", text(&case["input"]), text(&case["status"])));
    let expected = [
        "rv64um-p-mul check 2: pass",
        "rv64um-p-mul check 3: fail",
        "rv64um-p-mul check 4: unsupported",
        "rv64um-p-mul: fail",
    ];
    assert_eq!(of_mul.collect::<Vec<_>>(), expected);
    assert_eq!(all.iter().filter(|case| case["opcode"] == "add" && case["status"] == "pass").count(), 4);
    place.check_suite(&keys("./emulator")).refused("can't be run");
}

#[test]
fn single_steps_name_the_registers_flags_and_memory_that_differ() {
    let place = Place::new();
    let adapter = place.run(&["adapter", "step.c"]).stdout;
    let (start, end) = (adapter.find("// FILL IN").unwrap(), adapter.find("// END").unwrap());
    let step = "static const char *step_one(const char *text, const uint8_t *bytes, size_t length) {\n\
                put(\"x\", get(\"x\") + 1), put(\"s\", get(\"s\")), put(\"p\", 0), poke(9, peek(8)); return NULL; }\n";
    place.write("step.c", &[&adapter[..start], step, &adapter[end..]].concat());
    shell(&place, "cc step.c -o step");
    let test = |x, after| {
        format!(
            "[{{\"name\": \"e8\", \"initial\": {{\"x\": {x}, \"s\": 1, \"p\": 0, \"ram\": [[8, 5]]}}, \"final\": {after}}}]"
        )
    };
    place.write("steps/E8.json", &test(1, r#"{"x": 2, "wz": 4, "ram": [[9, 5]]}"#));
    let mut packed = flate2::write::GzEncoder::new(
        std::fs::File::create(place.path("steps/cb 01.json.gz")).unwrap(),
        Default::default(),
    );
    packed.write_all(test(255, r#"{"x": 0, "p": 130, "ram": [[9, 6]]}"#).as_bytes()).unwrap();
    packed.finish().unwrap();
    let keys = "format = 'steps'\ncorpus.dir = 'steps'\ndriver = 'lines'\ncommand = './step'\n";
    assert_eq!(place.check_suite(keys).troubled(), ["cb01 fail", "e8 fail"]);
    let ran = place.check_suite(&format!("{keys}ignore = ['wz']"));
    assert_eq!(ran.troubled(), ["cb01 fail"]);
    let note = text(&ran.lines()[1]["note"]).to_owned();
    assert_eq!(note.lines().map(|line| line.split(':').next().unwrap()).collect::<Vec<_>>(), ["[0x9]", "p", "x"]);
    assert!(note.contains("differing bits 0x82 (N, Z)"), "{note}");
}
