//! `opwatch audit`, with real tools on both sides.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::harness::{Place, Ran, eventually, text};

const LLVM: &str = "/usr/lib/llvm-22/bin/llvm-mc";
const RISCV: &str = "{ driver = 'llvm-mc', variant = 'riscv32 +m', tools = '/usr/lib/llvm-22/bin' }";

fn configure(place: &Place, keys: &str) {
    place.write("opwatch.toml", &format!("[[project]]\nname = 'p'\nrepo = '.'\n[[project.suite]]\nname = 's'\n{keys}"));
}

fn audit(place: &Place, keys: &str, budget: u32) -> Ran {
    configure(place, keys);
    place.run(&["audit", "--json", "--budget", &budget.to_string()])
}

/// llvm-mc with its output edited by sed, against some references.
fn audit_edited(place: &Place, script: &str, references: &str) -> Ran {
    place.write("edits", script);
    place.write_program("tool", &format!("{LLVM} \"$@\" | sed -E -f edits"));
    let tool = "kind = 'decode'\ndriver = 'llvm-mc'\ncommand = './tool'\nvariant = 'riscv32 +m'";
    audit(place, &format!("{tool}\nreference = {references}"), 30_000)
}

fn failed(ran: &Ran) -> Vec<Value> {
    ran.lines().into_iter().filter(|line| line["status"] != "unsupported").collect()
}

fn findings(ran: &Ran) -> Vec<String> {
    let mut all: Vec<_> =
        failed(ran).iter().map(|own| format!("{} {}", text(&own["opcode"]), text(&own["difference"]))).collect();
    all.sort();
    all
}

#[test]
fn a_wrong_value_and_a_lost_operand_are_found_with_commands_that_show_them() {
    let place = Place::new();
    let ran = audit_edited(&place, "/^.mulh\\s/s/, s7$/, s6/\n/^.sra\\s/s/, \\w+$//", RISCV);
    assert_eq!(
        (ran.code, findings(&ran)),
        (1, vec!["mulh wrong-text".into(), "sra wrong-text".into()]),
        "{}",
        ran.stderr
    );
    let found = failed(&ran).into_iter().find(|own| own["opcode"] == "mulh").unwrap();
    let (note, commands) = text(&found["note"]).split_once('\n').unwrap();
    assert!(note.ends_with("wrong in the third operand, bit 20"), "{note}");
    let shown = std::process::Command::new("sh").args(["-c", commands]).current_dir(place.path("")).output().unwrap();
    let shown = String::from_utf8(shown.stdout).unwrap().replace('\t', " ");
    assert!(shown.contains(text(&found["expected"])) && shown.contains(text(&found["observed"])), "{shown}");
    assert_eq!(place.run(&["audit", "--json", "--budget", "30000"]).stdout, ran.stdout);
}

#[test]
fn a_dialect_that_no_assembler_takes_agrees_unless_it_breaks_its_own_pattern() {
    let (place, dialect) =
        (Place::new(), "s/\\b([ast][0-9]+|ra|[sgt]p|zero)\\b/%r\\1/g\ns/^(\\s\\w+\\s)(%\\w+), (.*)/\\1\\3 -> \\2/");
    let ran = audit_edited(&place, &format!("/^.xor\\s/s/, t4$/, t5/\n{dialect}"), RISCV);
    assert_eq!(findings(&ran), ["xor wrong-text"]);
    assert!(ran.lines().iter().all(|own| !["add", "sub", "mul"].contains(&text(&own["opcode"]))), "{}", ran.stdout);
}

#[test]
fn with_several_references_the_one_that_stands_alone_is_named() {
    let place = Place::new();
    let references = format!("[{RISCV}, {{ driver = 'gnu', variant = 'riscv32' }}]");
    let ran = audit_edited(&place, "/^.mulh\\s/s/, s7$/, s6/", &references);
    assert_eq!(findings(&ran), ["mulh wrong-text"], "{}", ran.stderr);
    assert!(text(&failed(&ran)[0]["note"]).contains("the tool stands alone against llvm-mc in"));
    // This reference takes `divu` for `remu`, both ways.
    place.write_program(
        "odd",
        &format!("sed 's/divu/X/; s/remu/divu/; s/X/remu/' | {LLVM} \"$@\" | sed 's/divu/X/; s/remu/divu/; s/X/remu/'"),
    );
    let ran = audit_edited(&place, "", &format!("[{{ driver = 'llvm-mc', command = './odd' }}, {RISCV}]"));
    assert_eq!((ran.code, findings(&ran)), (0, vec![]), "{}", ran.stderr);
    assert!(
        ran.lines()
            .iter()
            .any(|own| own["opcode"] == "divu" && own["note"] == "unproven: the reference `./odd` stands alone")
    );
}

#[test]
fn addresses_aliases_and_missing_extensions_raise_no_alarm() {
    let keys = "kind = 'decode'\ndriver = 'gnu'\nvariant = 'riscv64'\nreference = { driver = 'llvm-mc', variant = 'riscv64 +m,+c,+zbb', tools = '/usr/lib/llvm-22/bin' }";
    let ran = audit(&Place::new(), keys, 9000);
    assert_eq!((ran.code, findings(&ran)), (0, vec![]), "{}", ran.stderr);
    let apart =
        |opcode: &str| ran.lines().into_iter().find(|line| line["opcode"] == opcode).map(|line| line["note"].clone());
    assert_eq!(
        (apart("beq"), apart("jal"), apart("andn")),
        (None, None, Some("the tool lacks this instruction".into()))
    );
}

#[test]
fn an_encoder_is_judged_by_what_its_bytes_decode_to() {
    let place = Place::new();
    place.write_program(
        "tool",
        &format!("sed -E 's/^(smsw) ax/\\1 eax/; s/^test (\\w+), ([a-z]+)$/test \\2, \\1/' | {LLVM} \"$@\""),
    );
    let keys = "kind = 'encode'\ndriver = 'llvm-mc'\ncommand = './tool'\nvariant = 'x86_64 --x86-asm-syntax=intel'";
    let reference = "reference = { driver = 'llvm-mc', variant = 'x86_64', tools = '/usr/lib/llvm-22/bin' }";
    place.write("cases.tsv", "asm\tbytes\nsmsw ax\t660f01e0\n");
    let ran = audit(&place, &format!("{keys}\n{reference}\nformat = 'table'\ncorpus.dir = 'cases.tsv'"), 6000);
    assert_eq!(findings(&ran), ["smsw wrong-bytes"], "{}", ran.stderr);
    assert_eq!([&failed(&ran)[0]["input"], &failed(&ran)[0]["expected"]], ["smsw ax", "660f01e0"]);
}

#[test]
fn a_simulator_gets_edge_values_and_undefined_flags_are_no_finding() {
    let place = Place::new();
    place.write("sim.py", SIMULATOR);
    let rows = "asm\tinputs\toutputs\nimul eax, ebx\teax:u32=2 ebx:u32=3\teax:u32=6 zf:u8=0\nsub eax, ebx\teax:u32=5 ebx:u32=3\teax:u32=2 zf:u8=0\n";
    place.write("cases.tsv", rows);
    let keys =
        "kind = 'execute'\nformat = 'table'\ncorpus.dir = 'cases.tsv'\ndriver = 'lines'\ncommand = 'python3 sim.py'";
    let ran = audit(&place, &format!("{keys}\nreference = {{ driver = 'qemu', variant = 'i386' }}"), 1500);
    assert_eq!(findings(&ran), ["sub wrong-value"], "{}", ran.stderr);
    assert!(text(&failed(&ran)[0]["context"]).contains("ebx:u32=0x80000000"), "{:?}", failed(&ran));
}

/// It knows two instructions. Its `imul` always sets ZF, which is undefined, and its `sub` can't negate the least number.
const SIMULATOR: &str = r#"
import json, sys
for line in sys.stdin:
    case = json.loads(line)
    given = {own["name"]: int.from_bytes(bytes.fromhex(own["value"]), "little") for own in case["inputs"]}
    a, b = given.get("eax", 0), given.get("ebx", 0)
    value = {"imul eax, ebx": a * b, "sub eax, ebx": a - min(b, 2**31 - 1) if b == 2**31 else a - b}.get(case["asm"])
    if value is None or case["bytes"]:
        print(json.dumps({"id": case["id"], "unsupported": "unknown"}))
        continue
    zero = case["asm"].startswith("imul") or (a - b) % 2**32 == 0
    print(json.dumps({"id": case["id"], "outputs": {"eax": (value % 2**32).to_bytes(4, "little").hex(), "zf": f"{zero:02x}"}}))
"#;

#[test]
fn what_could_not_be_compared_is_never_green() {
    let (place, tool) = (Place::new(), "kind = 'decode'\ndriver = 'lines'\ncommand = 'sed s/.*/error/'");
    audit(&place, &format!("{tool}\nreference = {RISCV}"), 600).refused("agree on no input");
    audit(&place, &format!("{tool}\nreference = {}", RISCV.replace("llvm-22/bin", "llvm-22")), 600)
        .refused("lacks the program");
    audit(&place, &format!("{tool}\nreference = {}", RISCV.replace("riscv32", "risk")), 600).refused("can't decode");
    audit(&place, &format!("{tool}\nformat = 'table'\ncorpus.tree = '.'"), 600).refused("no suite has a `reference`");
}

#[test]
fn an_audit_that_is_stopped_keeps_what_it_found() {
    let place = Place::new();
    // After the first inputs it waits, so that the audit can't finish.
    let stalls = "if [ -e compared ]; then touch waiting; exec sleep 60; fi\ncat >input.$$\n[ $(wc -l <input.$$) -lt 500 ] || touch compared";
    place.write_program("tool", &format!("{stalls}\n{LLVM} \"$@\" <input.$$ | sed 's/^.mulh\\s/\\tmul /'"));
    configure(
        &place,
        &format!("kind = 'decode'\ndriver = 'llvm-mc'\ncommand = './tool'\ntimeout = '1m'\nreference = {RISCV}"),
    );
    let mut command = place.command(&["audit", "--budget", "6000"]);
    let running = command.stdout(Stdio::piped()).spawn().unwrap();
    eventually("the tool waits", || place.path("waiting").exists().then_some(()));
    kill(Pid::from_raw(running.id() as i32), Signal::SIGINT).unwrap();
    let ended = running.wait_with_output().unwrap();
    assert!(ended.status.code() == Some(2) && ended.stdout.starts_with(b"mulh: "), "{ended:?}");
}
