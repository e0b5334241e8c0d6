//! `opwatch check` on tables, with each driver.

use crate::harness::{Place, SUITE, Toy, text};

#[test]
fn a_tool_that_crashes_hangs_or_babbles_fails_only_the_guilty_cases() {
    let toy = Toy::new("");
    toy.configure("", &format!("{SUITE}timeout = '3s'"));
    assert_eq!(toy.run(&["check"]).code, 0);
    toy.set("add", "silent");
    toy.set("div", "chatter");
    let shifted = toy.run(&["check", "--json"]);
    assert_eq!((shifted.code, shifted.failures()), (1, vec!["2 fail other".into(), "5 fail other".into()]));
    toy.set("sub", "crash");
    toy.set("xor", "hang");
    assert_eq!(
        toy.run(&["check", "--json"]).failures(),
        ["2 fail other", "3 crash crash", "5 fail other", "7 timeout timeout"]
    );
    toy.write("repo/asm.sh", "if then");
    toy.run(&["check"]).refused("the tool fails even with no input");
}

#[test]
fn nasm_tells_wrong_code_from_another_spelling() {
    let place = Place::new();
    let encode = "asm\tbytes\tvariant\ncmp al,4\t80f804\nadd rax,rbx\t4829d8\nfrobnicate\t90\njmp short 0x10\teb0e\ninc eax\t40\t32\nnop\t90\n";
    assert_eq!(
        place.check_table("kind = 'encode'\ndriver = 'nasm'", encode).failures(),
        ["2 fail equivalent-bytes", "3 fail wrong-bytes", "4 fail rejected"]
    );
    let decode = "asm\tbytes\ncmp al,4\t3c04\ncall rax\tff\nshl al,1\td0e0\njmp short 0x10\teb0e\nmov rax,0x102030405060708\t48b80807060504030201\n";
    place.write_program("ndisasm", "/usr/bin/ndisasm \"$@\" | sed 's/shl al,1/shl al,0/'");
    assert_eq!(
        place.check_table("kind = 'decode'\ndriver = 'nasm'", decode).failures(),
        ["2 fail equivalent-text", "3 fail rejected", "4 fail wrong-text"]
    );
    place
        .check_table("kind = 'encode'\ndriver = 'nasm'\nvariant = '6.4E+01'", "asm\tbytes\nnop\t90\n")
        .refused("16, 32 and 64");
    assert_eq!(
        place.check_table("kind = 'reject'\ndriver = 'nasm'", "asm\nmov al,rbx\nnop\n").failures(),
        ["3 fail accepted"]
    );
}

#[test]
fn llvm_mc_keeps_its_rows_apart_across_variants() {
    let (place, tool) = (Place::new(), "driver = 'llvm-mc'\ncommand = 'llvm-mc-22'");
    let table = "asm\tbytes\tvariant\nadd x0, x1, x2\t2000028b\taarch64\nuret\t73002000\triscv32\nadd a0, a1, a2\t3385c500\triscv32\nmovl %eax, %ebx\t8bd8\tx86_64\n";
    assert_eq!(
        place.check_table(&format!("kind = 'encode'\n{tool}"), table).failures(),
        ["3 fail rejected", "5 fail equivalent-bytes"]
    );
    let decode = "asm\tbytes\nnop\t90\ncut short\t48b801\nnop; retq\t90c3\nretq\tc3\n";
    assert_eq!(
        place.check_table(&format!("kind = 'decode'\nvariant = 'x86_64'\n{tool}"), decode).failures(),
        ["3 fail rejected"]
    );
    assert_eq!(
        place.check_table(&format!("kind = 'roundtrip'\nvariant = 'x86_64'\n{tool}"), "bytes\n89c3\n8bd8\n").failures(),
        ["3 fail equivalent-bytes"]
    );
    place
        .check_table(&format!("kind = 'encode'\nvariant = 'aarch64 nosuchcpu'\n{tool}"), "asm\tbytes\nnop\t1f2003d5\n")
        .refused("not a recognized processor");
}

#[test]
fn gnu_takes_its_tools_from_the_variant() {
    let place = Place::new();
    let table = "asm\tbytes\nnosuch\t90\nadd a0,a1,a2\t3385c500\n";
    assert_eq!(
        place.check_table("kind = 'encode'\ndriver = 'gnu'\nvariant = 'riscv64 -march=rv64g'", table).failures(),
        ["2 fail rejected"]
    );
    place
        .check_table("kind = 'encode'\ndriver = 'gnu'\nvariant = 'vax'", table)
        .refused("missing tool vax-linux-gnu-as");
}

#[test]
fn exec_needs_no_wrapper_for_cstool_and_keeps_text_as_text() {
    let place = Place::new();
    let table = "asm\tbytes\tvariant\nadd rax, rbx\t4801d8\tx64\nnop\tff\tx64\n";
    assert_eq!(
        place.check_table("kind = 'decode'\ndriver = 'exec'\ncommand = 'cstool {variant} {bytes}'", table).failures(),
        ["3 fail rejected"]
    );
    let echo =
        "kind = 'encode'\ndriver = 'exec'\ncommand = '''echo \"got {asm}\" '{asm}' {asm}'''\nanswer = '^got (.*)'";
    let ran = place.check_table(echo, "asm\tbytes\n$(touch x);'\t00\n");
    assert_eq!(
        (text(&ran.lines()[0]["observed"]), place.path("x").exists()),
        ("$(touch x);' $(touch x);' $(touch x);'", false)
    );
}
