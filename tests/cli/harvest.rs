//! `opwatch harvest`, on objects that the real assemblers make.

use std::process::Command;

use crate::harness::{Place, text};

const X86: &str = "\
start: add %eax,%ebx; add %ecx,%edx; add %esi,%edi; add %edi,%eax; add %rax,%rbx
    jne start; call far; lea far(%rip),%rax; {disp32} jmp start
    .byte 0x06
    .fill 300,1,0x90
far: jne start; ret
";

fn with_object(source: &str, triple: &str) -> Place {
    let place = Place::new();
    place.write("a.s", source);
    let mut assembler = Command::new("llvm-mc-22");
    assembler.args(["-filetype=obj", "-triple", triple, "-o"]).arg(place.path("a.o")).arg(place.path("a.s"));
    assert!(assembler.status().unwrap().success());
    place
}

fn texts(table: &str) -> Vec<&str> {
    table.lines().skip(1).map(|line| line.split('\t').nth(1).unwrap()).collect()
}

#[test]
fn a_few_of_each_form_are_kept_and_hold_wherever_they_stand() {
    let place = with_object(X86, "x86_64");
    let ran = place.run(&["harvest", "--per-form=2", "a.o"]);
    let kept = texts(&ran.stdout);
    let having = |start: &str| kept.iter().filter(|asm| asm.starts_with(start)).count();
    // The long jump would be assembled as a short one.
    assert_eq!(
        ["add %e", "add %r", "jne .-", "call .+", "lea", "nop", "jmp"].map(having),
        [2, 1, 2, 1, 1, 1, 0],
        "{kept:?}"
    );
    let mut lines: Vec<&str> = ran.stdout.lines().collect();
    lines[1..].reverse();
    for kind in ["roundtrip", "decode", "encode"] {
        let checked = place.check_table(&format!("kind = '{kind}'\ndriver = 'gnu'"), &lines.join("\n"));
        assert_eq!((checked.code, checked.lines().len()), (0, kept.len()), "{kind}: {}", checked.stdout);
    }
    let unverified = place.run(&["harvest", "--no-verify", "a.o"]).stdout;
    assert!(texts(&unverified).contains(&"ret") && !unverified.contains("jne"), "{unverified}");
}

#[test]
fn llvm_objdump_gives_a_corpus_for_llvm_mc() {
    let place = with_object("f: add x0, x1, #4\nadrp x1, f\ncbz x0, f\nret\n", "aarch64");
    place.write_program("bin/llvm-mc", "exec llvm-mc-22 \"$@\"");
    let ran = place.run(&["harvest", "--tools=bin", "--disassembler=llvm-objdump-22", "a.o"]);
    assert!(texts(&ran.stdout).contains(&"cbz x0, #-8"), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(place.check_table("kind = 'roundtrip'\ndriver = 'llvm-mc'\ntools = 'bin'", &ran.stdout).code, 0);
}

#[test]
fn a_cubin_gives_a_listing_without_its_branches() {
    let place = Place::new();
    let sass = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/maxas/corpus.sass");
    let more = "code for sm_80\n/*0000*/ BRA 0x20; /* 0x0000001000007947 */\n/* 0x000fea0003800000 */\n\
                /*0010*/ NOP; /* 0x0000000000007918 */\n/* 0x000fc00000000000 */";
    place.write_program("bin/cuobjdump", &format!("cat '{sass}'; echo '{more}'"));
    place.write("k.cubin", "");
    assert_eq!(place.run(&["harvest", "--tools=bin", "--per-form=1", "-o", "k.sass", "k.cubin"]).code, 0);
    let rows = |corpus: &str| {
        let suite =
            format!("name = 's'\nformat = 'listing'\ncorpus.dir = '{corpus}'\nkind = 'encode'\ndriver = 'lines'");
        place.write(
            "opwatch.toml",
            &format!("[[project]]\nname = 'p'\nrepo = '.'\n[[project.suite]]\n{suite}\ncommand = 'sed s/.*/error/'"),
        );
        let cases = place.run(&["check", "--json"]).lines();
        cases.iter().map(|case| format!("{} {}", text(&case["input"]), text(&case["expected"]))).collect::<Vec<_>>()
    };
    let (mut kept, all) = (rows("k.sass"), rows(sass));
    assert_eq!(kept.pop().unwrap(), "NOP 0x000fc000000000000000000000007918");
    assert!(kept.len() > 20 && kept.iter().all(|row| all.contains(row) && !row.contains("BRA")), "{kept:?}");
}

#[test]
fn what_cannot_be_harvested_is_named() {
    let place = with_object(".data\n.long 1\n", "x86_64");
    place.run(&["harvest", "a.o"]).refused("can't harvest a.o: objdump found no instruction");
    place.run(&["harvest", "a.s"]).refused("file format not recognized");
    place.run(&["harvest", "b.o"]).refused("b.o is not a file");
    place.run(&["harvest", "-o", "a.o", "a.o"]).refused("would overwrite a.o");
    place.run(&["harvest", "--disassembler=none", "a.o"]).refused("missing tool none");
}
