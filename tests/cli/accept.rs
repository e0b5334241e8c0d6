//! `opwatch accept`.

use crate::harness::{SUITE, Toy};

fn table(toy: &Toy) -> Vec<u8> {
    std::fs::read(toy.path("corpus/cases.tsv")).unwrap()
}

#[test]
fn only_the_answers_change_however_the_table_was_saved() {
    let toy = Toy::new("");
    toy.set("add", "aabb");
    toy.set("mul", "1f");
    let text = |[add, mul]: [&str; 2]| {
        format!(
            "Opcodes\r\n\r\nnote;ASM;Bytes\r\n\"two\r\nlines\";add r1, r2; {add} \r\n# café\r\n;\"sub r1, r2\";02\r\n\
             \"a \"\"b\"\"\";mul r1, r2;\"{mul}\""
        )
    };
    let savers: [fn(String) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| text.replace("\r\n", "\r").into_bytes(),
        |text| text.chars().map(|letter| letter as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for save in savers {
        std::fs::write(toy.path("corpus/cases.tsv"), save(text(["[0x01, 0x00]", "0A"]))).unwrap();
        let ran = toy.run(&["accept"]);
        assert_eq!((ran.code, ran.stdout.lines().last()), (0, Some("Accepted 2 answers.")), "{}", ran.stderr);
        assert_eq!(table(&toy), save(text(["[0xaa, 0xbb]", "1F"])));
        assert_eq!(toy.run(&["check"]).code, 0);
        assert_eq!(toy.run(&["accept"]).stdout, "Accepted 0 answers.\n");
    }
}

#[test]
fn an_opcode_is_accepted_alone_and_a_misspelt_one_is_refused() {
    let toy = Toy::new("");
    toy.set("add", "11");
    toy.set("mul", "13");
    toy.run(&["accept", "--opcode", "mul", "--opcode", "mull"]).refused("no table has the opcode \"mull\"");
    assert_eq!(table(&toy), Toy::table().as_bytes());
    assert_eq!(toy.run(&["accept", "--opcode", "MUL"]).code, 0);
    assert_eq!(table(&toy), Toy::table().replace("03", "13").as_bytes());
}

#[test]
fn a_crash_a_refusal_and_an_answer_that_varies_stay_failing() {
    let toy = Toy::new("");
    toy.set("add", "11");
    toy.set("sub", "crash");
    toy.set("mul", "error: no");
    toy.set("div", "RANDOM");
    let command = r#"command = "sh asm.sh | sed s/RANDOM/$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')/""#;
    toy.configure("", &SUITE.replace(r#"command = "sh asm.sh""#, command));
    let ran = toy.run(&["accept"]);
    assert_eq!((ran.code, ran.stdout.lines().last()), (1, Some("Accepted 1 answer, and left 3 rows failing.")));
    assert!(ran.stdout.contains("cases.tsv:5: div r1, r2: not accepted, because a second run"), "{}", ran.stdout);
    assert_eq!(table(&toy), Toy::table().replace("01", "11").as_bytes());
}

#[test]
fn a_row_that_suites_share_changes_only_if_they_agree() {
    let toy = Toy::new("");
    toy.set("add", "11");
    toy.set("mul", "13");
    let other = SUITE.replace("encoder", "old").replace("sh asm.sh", "sh asm.sh | sed s/13/03/");
    toy.configure("", &format!("{SUITE}{other}"));
    for command in [&["accept", "--suite", "encoder"][..], &["accept"]] {
        let ran = toy.run(command);
        assert!(ran.code == 1 && ran.stdout.contains("mul r1, r2: not accepted, because the suites"), "{}", ran.stdout);
        assert_eq!(table(&toy), Toy::table().replace("01", "11").as_bytes());
    }
}

#[test]
fn a_decoders_text_is_quoted_where_it_holds_the_separator() {
    let toy = Toy::new("");
    toy.write("corpus/cases.tsv", "asm,bytes\nnop,01\n");
    toy.configure("", &SUITE.replace("\"encode\"", "\"decode\"").replace("sh asm.sh", "sed 's/.*/or r0, r0/'"));
    assert_eq!(toy.run(&["accept"]).code, 0);
    assert_eq!(table(&toy), b"asm,bytes\n\"or r0, r0\",01\n");
}

#[test]
fn nothing_is_written_when_a_suite_cannot_run() {
    let toy = Toy::new("");
    toy.set("add", "11");
    let other = SUITE.replace("encoder", "other").replace("\"corpus\"", "\"missing\"");
    toy.configure("", &format!("{SUITE}{other}"));
    toy.run(&["accept"]).refused("suite other could not run");
    assert_eq!(table(&toy), Toy::table().as_bytes());
}
