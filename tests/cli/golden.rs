//! Format `golden`.

use crate::harness::{Place, Ran, TOYASM, Toy, blame, pair, text};

pub const SOURCE: &str = "top: add r1 ; first\n  sub r2\n  sub r3\n  nop\n  db 1,2\n  jmp top\n  add r4\n";
pub const HEX: &str = "81 01 82 02 82 03 90 01 02 eb f7 81 04\n";

fn check(place: &Place, fault: &str, flags: &str) -> Ran {
    place.set_env("FAULT", fault);
    place.check_suite(&format!("format = 'golden'\ncorpus.dir = 'tests'\ncommand = '{TOYASM} {flags} {{source}}'"))
}

fn with_golden(name: &str, golden: &[u8]) -> Place {
    let place = Place::new();
    place.write("tests/a.asm", SOURCE);
    std::fs::write(place.path(&format!("tests/{name}")), golden).unwrap();
    place
}

#[test]
fn a_fault_of_any_kind_fails_its_own_opcode_alone() {
    let place = with_golden("a.hex", HEX.as_bytes());
    let sound = check(&place, "", "-o {output}");
    assert_eq!((sound.code, sound.lines().len()), (0, 7));
    let resized = |status| vec!["a unsupported", "jmp unsupported", status];
    for (fault, troubled) in [
        ("bit", vec!["a unsupported", "sub fail"]),
        ("long", resized("sub fail")),
        ("short", resized("sub fail")),
        ("nothing", resized("sub fail")),
        ("refuse", resized("sub fail")),
        ("crash", resized("sub crash")),
    ] {
        let ran = check(&place, fault, "-o {output}");
        assert_eq!(ran.troubled(), troubled, "{fault}");
        let expectations = |ran: &Ran| ran.lines().iter().map(|case| case["expected"].clone()).collect::<Vec<_>>();
        assert_eq!(expectations(&ran), expectations(&sound), "{fault}");
    }
    let second = &check(&place, "bit", "-o {output}").lines()[1];
    assert_eq!(
        [text(&second["observed"]), text(&second["note"])],
        ["8302", "a.hex has 8202 here, which differs in bit 0"]
    );
}

#[test]
fn a_hang_fails_its_own_line_and_a_stall_fails_none() {
    let place = with_golden("a.hex", HEX.as_bytes());
    let keys = format!(
        "format = 'golden'\ncorpus.dir = 'tests'\ntimeout = '2s'\ncommand = '{TOYASM} -o {{output}} {{source}}'"
    );
    place.set_env("FAULT", "hang");
    assert_eq!(place.check_suite(&keys).failures(), ["2 timeout timeout", "6 unsupported", "1 unsupported"]);
    place.set_env("FAULT", "stall");
    place.check_suite(&keys).refused("the tool hangs even with no input");
}

#[test]
fn every_kind_of_golden_file_is_read() {
    let bytes = hex::decode(HEX.replace([' ', '\n'], "")).unwrap();
    let intel = ":0D000000810182028203900102EBF781046E\r\n:00000001FF\r\n";
    let marked = format!("\u{feff}{}", HEX.to_uppercase().replace(' ', "\r\n"));
    for (name, golden) in [
        ("a.bin", &bytes[..]),
        ("a.asm.out", &bytes),
        ("a.bin.ref", &bytes),
        ("A.COM", &bytes),
        ("a.hex", intel.as_bytes()),
        ("a.HEX", marked.as_bytes()),
    ] {
        let place = with_golden(name, golden);
        assert_eq!(check(&place, "", "-o {output}").troubled(), [""; 0], "{name}");
        assert!(check(&place, "long", "-o {output}").troubled().contains(&"sub fail".into()), "{name}");
    }
    check(&with_golden("a.hex", b"81 01\noops\n"), "", "-o {output}").refused("a.hex:2: expected bytes in hex");
    check(&with_golden("b.hex", b""), "", "-o {output}").refused("no source has a file .bin, .hex");
}

#[test]
fn a_listing_is_compared_without_its_addresses() {
    let listing = "0000  81 01   add r1\n0002  82 02   sub r2\n0004  82 03   sub r3\n0006  90   nop\n0007  01 02   db 1,2\n\
                   0009  EB F7   jmp top\n000B  81 04   add r4\n";
    let (place, flags) = (with_golden("a.lst", listing.as_bytes()), "-o /dev/null -l {output}");
    assert_eq!(check(&place, "", flags).troubled(), [""; 0]);
    assert_eq!(check(&place, "bit", flags).troubled(), ["sub fail"]);
    for fault in ["long", "refuse"] {
        assert_eq!(check(&place, fault, flags).troubled(), ["jmp unsupported", "sub fail"], "{fault}");
    }
}

#[test]
fn wrong_data_fails_the_file_and_a_wrong_command_is_never_green() {
    let place = with_golden("a.hex", HEX.replace("01 02", "01 03").as_bytes());
    assert_eq!(check(&place, "", "-o {output}").troubled(), ["a fail"]);
    assert_eq!(check(&place, "", "-x {output}").code, 1);
    place.check_suite("format = 'golden'\ncorpus.dir = 'tests'\ncommand = './none {source}'").refused("can't be run");
}

#[test]
fn a_break_in_a_golden_file_is_bisected_to_one_regression() {
    let toy = Toy::new("");
    let suite = "[[project.suite]]\nname = 'g'\nformat = 'golden'\ncorpus.tree = 'tests'\ncommand = 'FAULT=$(cat fault) sh toyasm -o {output} {source}'";
    toy.configure("", suite);
    for (name, text) in
        [("tests/a.asm", SOURCE), ("tests/a.hex", HEX), ("fault", ""), ("toyasm", include_str!("fixtures/toyasm"))]
    {
        toy.write(&format!("repo/{name}"), text);
    }
    toy.commit("Add tests");
    toy.git(&["tag", "--force", "good"]);
    toy.idle(1);
    toy.write("repo/fault", "refuse");
    let culprit = toy.commit("Drop sub");
    toy.idle(1);
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("sub", &culprit)]);
}
