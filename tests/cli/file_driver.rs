//! Driver `file`.

use crate::harness::{Place, TOYASM, text};

/// Each row's answer, and how often the tool was started.
fn answers(command: &str, rows: &[&str]) -> (Vec<String>, usize) {
    let place = Place::new();
    let table: String = rows.iter().map(|row| format!("\"{row}\"\n")).collect();
    let ran =
        place.check_table(&format!("driver = 'file'\ncommand = 'echo >>runs; {command}'"), &format!("asm\n{table}"));
    let observed = ran.lines().iter().map(|case| text(&case["observed"]).to_owned()).collect();
    (observed, std::fs::read_to_string(place.path("runs")).unwrap().len())
}

#[test]
fn a_batch_gives_the_answers_of_a_process_for_each_case() {
    let nasm = [
        "bits 64\nadd rax, rbx",
        "bits 64\nnop",
        "bits 64\ncall 0x40",
        "bits 64\nmov al, rax",
        "jmp 0x10",
        "jmp $",
        "bits 32\npush 1",
        "inc ax",
        "x: jmp x",
        "loop 0x20",
        "cli",
    ];
    let gnu = ["nop", "ret", "bogus", "addl $1, %eax", "jmp .", ".code32; inc %eax", "inc %eax"];
    let toy = ["add r1", "jmp 5", "nop", "mul r1", "sub r2", "jmp 0"];
    let toyasm = format!("{TOYASM} -o {{output}} {{source}}");
    for (command, rows) in [
        ("nasm -o {output} {source}", &nasm[..]),
        ("nasm -fith -o {output} {source}", &nasm),
        ("as -o {output} {source}", &gnu),
        (&toyasm, &toy),
    ] {
        let alone: Vec<String> = rows.iter().flat_map(|row| answers(command, &[row]).0).collect();
        assert_eq!(answers(command, rows).0, alone, "{command}");
    }
    assert_eq!(answers(&toyasm, &toy).0, ["8101", "eb05", "90", "error: unknown mul", "8202", "eb00"]);
}

#[test]
fn many_cases_take_few_processes() {
    let rows: Vec<String> = (0..600).map(|number| format!("mov ax, {number}")).collect();
    let (observed, runs) = answers("nasm -o {output} {source}", &rows.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!((&*observed[599], runs), ("b85702", 3));
}

#[test]
fn a_crash_fails_its_own_case_and_a_mistyped_command_fails_none() {
    let (place, table) = (Place::new(), "asm\tbytes\nadd r1\t8101\nsub r1\t8201\nnop\t90\nadd r2\t8102\n");
    place.set_env("FAULT", "crash");
    let keys = |flags| format!("driver = 'file'\ncommand = '{TOYASM} {flags} {{output}} {{source}}'");
    assert_eq!(place.check_table(&keys("-o"), table).failures(), ["3 crash crash"]);
    place.check_table(&keys("-x"), table).refused("fails even with no input");
}
