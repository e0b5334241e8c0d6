//! `opwatch init` on checkouts of several kinds.

use crate::golden;
use crate::harness::{Place, Ran, git_in};

/// A repository with these files committed.
fn checkout(files: &[(&str, &str)]) -> Place {
    let place = Place::new();
    files.iter().for_each(|(name, text)| place.write(name, text));
    for arguments in [&["init", "--quiet"][..], &["add", "."], &["commit", "--quiet", "--message", "Start"]] {
        git_in(&place.path(""), arguments);
    }
    place
}

fn config(place: &Place) -> String {
    std::fs::read_to_string(place.path("opwatch.toml")).unwrap()
}

#[track_caller]
fn says(ran: &Ran, text: &str) {
    assert!(ran.code == 0 && ran.stdout.contains(text), "exit {}: {}{}", ran.code, ran.stdout, ran.stderr);
}

#[test]
fn a_reference_is_offered_for_the_architecture_that_the_project_speaks_of() {
    let place = checkout(&[
        ("README.md", "A small RISC-V assembler.\n"),
        ("Makefile", "toyasm:\n\tinstall tool.in toyasm\n"),
        ("tool.in", "#!/bin/sh\nsed s/.*/13000000/\n"),
        ("cases.csv", "asm,bytes\nnop,13000000\n"),
    ]);
    says(&place.run(&["init"]), "opwatch audit");
    let offered = config(&place);
    assert!(offered.contains("# reference = { driver = \"llvm-mc\", variant = \"riscv64 "), "{offered}");
    place.write("opwatch.toml", &offered.replace("# reference", "reference"));
    assert_eq!(place.run(&["check"]).code, 0);
}

#[test]
fn tables_and_lit_files_are_found_and_tried_and_no_config_is_overwritten() {
    let place = checkout(&[
        ("Makefile", "toyasm:\n\tinstall tool.in toyasm\n"),
        ("tool.in", "#!/bin/sh\nsed s/.*/00/\n"),
        ("data/it's [1].csv", "asm,bytes\nnop,00\nadd,01\n"),
        ("data/prices.csv", "item,price\n"),
        ("test/a.s", "# RUN: echo nop | toyasm\n"),
    ]);
    let ran = place.run(&["init"]);
    says(&ran, "encoder: 2 cases: 1 pass, 1 fail");
    says(&ran, "lit: 1 case: 1 pass");
    place.write("opwatch.toml", "mine");
    place.run(&["init"]).refused("opwatch.toml exists");
    assert_eq!(config(&place), "mine");
}

#[test]
fn a_guess_that_fails_is_kept_and_said_to_fail() {
    let place = checkout(&[("README", "")]);
    place.write("cases.tsv", "asm\tbytes\nnop\t00\n");
    place.run(&["init"]).refused("the config doesn't work yet");
    assert!(config(&place).contains("corpus = { dir = \".\" }"), "{}", config(&place));
    says(&checkout(&[("README", "")]).run(&["init"]), "nothing to run yet");
    Place::new().run(&["init"]).refused("is no git working tree");
}

#[test]
fn golden_files_are_found_with_the_flags_of_each_folder_and_left_as_they_were() {
    let (toyasm, hex) = (include_str!("fixtures/toyasm"), "66 81 01 90\n");
    let place = checkout(&[
        ("Makefile", "all:\n\tinstall tool.in kas\n"),
        ("tool.in", toyasm),
        ("t/plain/a.asm", golden::SOURCE),
        ("t/plain/a.hex", golden::HEX),
        ("t/wide/b.asm", "add r1\nnop\n"),
        ("t/wide/b.hex", hex),
        ("t/wide/run.sh", "../compare.sh wide \"-w\"\n"),
        ("t/other/c.asm", "nop\n"),
        ("t/other/c.hex", "00\n"),
    ]);
    let ran = place.run(&["init"]);
    says(&ran, "golden: 10 cases: 10 pass");
    says(&ran, "Left out the golden files in t/other");
    assert!(config(&place).contains("\"wide\" = \"-w\""), "{}", config(&place));
    assert_eq!(git_in(&place.path(""), &["status", "--short"]), "?? kas\n?? opwatch.toml");
}

#[test]
fn a_tool_with_no_tests_is_watched_on_the_instructions_of_its_examples() {
    let files = [
        ("Makefile", "all:\n\tinstall tool.in kas\n"),
        ("tool.in", include_str!("fixtures/toyasm")),
        ("demo.asm", golden::SOURCE),
    ];
    let place = checkout(&files);
    says(&place.run(&["init"]), "encoder: 5 cases: 5 pass");
    says(&place.run(&["accept"]), "Accepted 5 answers");
}

#[test]
fn only_a_script_that_is_named_as_a_tool_is_run() {
    let outside = Place::new();
    let script = |name: &str| format!("touch {} \"$1\"", outside.path(name).display());
    let [tool, release] = ["tool", "release"].map(script);
    let place =
        checkout(&[("asm.sh", &tool), ("pack_asm_for_all.sh", &release), ("makeasm.sh", &release), ("a.asm", "nop\n")]);
    says(&place.run(&["init"]), "nothing to run yet");
    assert_eq!(["tool", "release"].map(|name| outside.path(name).exists()), [true, false]);
}

#[test]
fn a_library_gets_an_adapter_that_builds() {
    let library = "#include <stdio.h>\nint toy_print(char *text, int byte) { return sprintf(text, \"op%d\", byte); }\n";
    let place = checkout(&[
        ("README.md", "A disassembler for Arm."),
        ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(toy C)\nadd_library(toy src/toy.c)\n"),
        ("src/toy.c", library),
        ("include/toy.h", "int toy_print(char *text, int byte);\n"),
    ]);
    says(&place.run(&["init"]), "fill in the function at the top of opwatch-glue/decoder.c");
    place.run(&["check"]).refused("fill in decode_one()");
    let adapter = std::fs::read_to_string(place.path("opwatch-glue/decoder.c")).unwrap();
    let filled = adapter
        .replace("// FILL IN", "#include \"toy.h\"")
        .replace("(void)bytes,", "return toy_print(text, *bytes), 4; (void)bytes,");
    place.write("opwatch-glue/decoder.c", &filled);
    says(&place.run(&["accept"]), "Accepted 20,000 answers");
}

#[test]
fn other_shapes_get_their_formats_without_a_build() {
    let many: Vec<String> = (0..2501).map(|number| format!("kit/lib/{number}.c")).collect();
    let mut large = vec![
        ("kit/CMakeLists.txt", ""),
        ("kit/tools/CMakeLists.txt", "add_executable(kit-mc mc.c)"),
        ("kit/test/a.s", "# RUN: not kit-mc %s"),
    ];
    large.extend(many.iter().map(|name| (&**name, "")));
    let place = checkout(&large);
    says(&place.run(&["init"]), "The build is long");
    assert!(
        config(&place).contains("cmake -S kit -B build") && config(&place).contains("--target kit-mc"),
        "{}",
        config(&place)
    );
    for (files, keys) in [
        (&[("configure", ""), ("t/a.d", "#objdump: -d\n"), ("t/a.s", "")][..], "format = \"gas\""),
        (&[("CMakeLists.txt", ""), ("t/a.yaml", "test_cases:\n - input:\n    arch: x\n")], "-DBUILD_SHARED_LIBS=ON"),
        (&[("meson.build", "test('a', b)")], "meson test -C build"),
        (&[("cpu.py", ""), ("v1/00.json", "[{\"initial\": {}, \"final\": {}}]")], "format = \"steps\""),
        (&[("autogen.sh", ""), ("Makefile.in", "all: nasm$(X) ndisasm$(X)")], "driver = \"nasm\""),
        (&[("bin/maxas.pl", "my $mode = shift @ARGV;")], "driver = \"maxas\""),
    ] {
        let place = checkout(files);
        says(&place.run(&["init", "--no-try"]), "Next, ");
        assert!(config(&place).contains(keys), "{}", config(&place));
    }
    checkout(&[("Makefile", "all:\n\tfalse\n")]).run(&["init"]).refused("correct `build`");
}

#[test]
fn a_cargo_projects_tests_become_a_suite() {
    let tests = "#[test] fn good() {}\n#[test] fn bad() { panic!() }\n#[test] #[ignore = \"slow\"] fn later() {}";
    let manifest = "[package]\nname = 'toy'\nedition = '2021'\n[workspace]";
    let place = checkout(&[("Cargo.toml", manifest), ("src/lib.rs", tests)]);
    let output = place.command(&["init"]).env_remove("CARGO_TARGET_DIR").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("tests: 3 cases: 1 pass, 1 fail, 1 unsupported"), "{output:?}");
}
