//! Exploration in the service.

use crate::harness::{SUITE, Service, Toy, blame, eventually, pair, text};

const REAL: &str = "/usr/lib/llvm-22/bin/llvm-mc";

#[test]
fn a_fault_that_no_case_covers_is_found_bisected_labelled_and_exported() {
    let toy = Toy::new("");
    let suite = "[[project.suite]]\nname = 'mc'\nformat = 'lit'\ncorpus = { dir = 'test' }\ntools = 'bin'\nexplore = true\nexplore_budget = 3000";
    toy.configure("build = 'true'\nbackfill = 1\npoll = '1s'\nbranches = ['main']", suite);
    toy.write(
        "test/a.txt",
        "# RUN: llvm-mc -triple=riscv32 -disassemble %s | FileCheck %s\n# CHECK: sub a0, a1, a2\n0x33 0x85 0xc5 0x40\n",
    );
    toy.write_program("repo/bin/llvm-mc", &format!("exec {REAL} \"$@\""));
    let start = toy.commit("Add the tool");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&start);

    toy.git(&["checkout", "--quiet", "-b", "work"]);
    toy.write_program("repo/bin/llvm-mc", &format!("{REAL} \"$@\" | sed '/^.sub.a/s/, s7$/, s6/'"));
    let culprit = toy.commit("Rename registers");
    let head = toy.idle(1).pop().unwrap();
    toy.git(&["branch", "--force", "main"]);
    up.settle(&head);
    assert_eq!(blame(&up.regressions()), [pair("sub", &culprit)], "{}", up.api("/queue"));
    let label = up.api("/regressions/1")["smallest"]["fields"].take();
    assert!(text(&label).starts_with("bits 20 to 24, "), "{label}");
    assert!(up.get("/projects/toy/regressions/1").1.contains("wrong in bits 20 to 24"));
    assert!(up.get("/projects/toy/inquiries/1").1.contains("Found by exploration"));
    eventually("an opcode one bit away is known to lack a case", || {
        let gaps = up.api("/coverage/gaps?level=opcode&tried=no-case");
        gaps["items"].as_array()?.iter().any(|gap| gap["opcode"] == "add").then_some(())
    });

    let inquiry = up.api("/inquiries/1");
    assert!(text(&inquiry["table"]).contains(", s7\triscv32\n"), "{inquiry}");
    toy.write("found.txt", text(&inquiry["lit"][0]));
    let check = |tools| toy.run(&["check", "--format", "lit", "--tools", tools, "found.txt"]).code;
    assert_eq!((check("/usr/lib/llvm-22/bin"), check("repo/bin")), (0, 1));

    // Builds that agree give nothing more.
    let next = toy.idle(1).pop().unwrap();
    toy.git(&["branch", "--force", "main"]);
    up.settle(&next);
    let runs = up.api(&format!("/commits/{next}"))["runs"].take();
    assert!(runs.as_array().unwrap().iter().any(|run| run["task"] == "analysis" && run["ending"] == "done"), "{runs}");
    assert_eq!(up.api("/inquiries")["total"], 1);
}

#[test]
fn a_suite_that_cannot_decode_cannot_be_explored() {
    let toy = Toy::new("");
    toy.configure("", &format!("{SUITE}explore = true"));
    toy.run(&["check"]).refused("`explore` needs a tool that decodes");
}
