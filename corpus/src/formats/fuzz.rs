//! A seeded mutation fuzzer for every parser that this project wrote. `OPWATCH_FUZZ_SECONDS` makes
//! each test run for that long, and `OPWATCH_FUZZ_SEED` chooses other inputs.

use std::time::{Duration, Instant};

use fastrand::Rng;
use opwatch_model::Kind;
use opwatch_model::config::Source;
use opwatch_model::isa::instruction;
use opwatch_model::isa::value::Assignment;

use super::gas::expected::{Expected, Shows};
use super::lit::filecheck::{Checks, Options, labels};
use super::lit::{assign, script, shell, source};
use super::{capstone, descriptor, listing, table};
use crate::base::image::hex_lines;
use crate::base::row::LineError;
use crate::base::statements::Statements;
use crate::tool::driver::Answer;

const QUICK_ROUNDS: u64 = 1500;
const INPUT_BYTES: usize = 4096;

/// What parsers tend to trip over, between bars.
const AWKWARD: &str = "\n|\r\n|\r|\t| |\0|\u{feff}|é|İ|\u{a0}|\u{2028}|😋|\"|'|\\|#|%|,|;|:|=|-|.|*|&|<|>|{{|}}|[[|]]|{|}|[|]|(|)|\
                       0|-1|0x|4294967296|9223372036854775807|99999999999999999999999999999999999999999|1e999|nan|\
                       &#0;|&a;|<![CDATA[|*a|&a |---|\\\n";

fn mutate(random: &mut Rng, input: &mut Vec<u8>, samples: &[&str]) {
    let span = |random: &mut Rng, length: usize| {
        let (start, most) = (random.usize(..=length), 1 << random.u32(..7));
        start..length.min(start + random.usize(..=most))
    };
    let place = span(random, input.len());
    let awkward = AWKWARD.split('|').nth(random.usize(..=AWKWARD.matches('|').count())).unwrap().as_bytes();
    let (place, new): (_, Vec<u8>) = match random.u8(..16) {
        0 => (place.start..input.len(), Vec::new()),
        1 => (place, vec![random.u8(..)]),
        2..5 => (place, Vec::new()),
        5..7 => (place.clone(), input[place].repeat(random.usize(2..20))),
        7..10 => {
            let other = samples[random.usize(..samples.len())].as_bytes();
            (place.start..place.start, other[span(random, other.len())].into())
        }
        10..12 => {
            let word = input[place.start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            (place.start..place.start + word, awkward.into())
        }
        _ => (place.start..place.start, awkward.into()),
    };
    input.splice(place, new);
    input.truncate(INPUT_BYTES);
}

/// `parse` says whether it took the input. What it takes is mutated further.
fn fuzz(samples: &[&str], parse: fn(&str) -> bool) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("it is a number"));
    let (long, started) = (setting("OPWATCH_FUZZ_SECONDS").map(Duration::from_secs), Instant::now());
    let mut random = Rng::with_seed(setting("OPWATCH_FUZZ_SEED").unwrap_or(1));
    samples.iter().for_each(|sample| assert!(parse(sample), "the sample is refused: {sample}"));
    let mut pool: Vec<Vec<u8>> = samples.iter().cycle().take(64).map(|sample| sample.as_bytes().into()).collect();
    let (mut rounds, mut taken, mut slowest) = (0, 0, Duration::ZERO);
    while long.map_or(rounds < QUICK_ROUNDS, |long| started.elapsed() < long) {
        let at = random.usize(..pool.len());
        let mut input = if random.u8(..8) == 0 { samples[at % samples.len()].into() } else { pool[at].clone() };
        (0..random.u8(1..4)).for_each(|_| mutate(&mut random, &mut input, samples));
        let (text, before) = (String::from_utf8_lossy(&input), Instant::now());
        if std::panic::catch_unwind(|| parse(&text)).unwrap_or_else(|_| panic!("round {rounds}: {text:?}")) {
            (pool[at], taken) = (input, taken + 1);
        }
        (rounds, slowest) = (rounds + 1, slowest.max(before.elapsed()));
    }
    println!("{rounds} inputs, {taken} taken; the slowest took {slowest:?}");
    assert!(0 < taken && taken < rounds, "the mutations must reach both sides of the parser");
}

/// A refusal names a cause, and a line of the file.
fn taken<T>(text: &str, read: Result<T, LineError>) -> bool {
    let Err(LineError(line, cause)) = read else { return true };
    let lines = text.split(['\n', '\r']).count() + 1;
    assert!(!cause.is_empty() && (1..=lines).contains(&(line as usize)), "{line}: {cause}");
    false
}

#[test]
fn results() {
    let samples = [
        "TAP version 14\n1..3\nok 1 - add r1, \\#2 # time=1ms\nnot ok 2 b.s # TODO x\nnot ok\n  ---\n  message: 'm'\n  ...\nBail out! no\n",
        "Test run by a\nRunning target unix\nRunning /a/testsuite/b/c.exp ...\nPASS: a[1]\nXFAIL: é b.c\nERROR: e\n\t=== gas Summary ===\n",
        "<?xml version='1.0'?><testsuites><testsuite name='s'><testcase classname='a.b' name='c&lt;' file='f' line='3' status='run'>\
         <skipped type='pytest.xfail'/><failure message=''>x &amp; <![CDATA[# | error: y]]></failure></testcase></testsuite></testsuites>",
        r##"{"tests": [{"name": "S :: a/b.s", "code": "FAIL", "output": "# | x\n# error: y"}, {"name": "é", "code": "ODD"}]}"##,
        r#"{"file":"a.s","line":7,"kind":"encode","input":"@P0 b 8","expected":"01","observed":"03","status":"fail"}"#,
    ];
    fuzz(&samples, |text| {
        let Ok(results) = super::report::read(text.as_bytes(), "r") else { return false };
        let mut keys = std::collections::HashSet::new();
        for opwatch_model::CaseResult { case, outcome, locations } in results.case_results() {
            assert!(keys.insert(case.key()) && !case.opcode.is_empty() && !locations.is_empty());
            let texts = [&case.input, &case.opcode, &case.variant, &case.context, &outcome.observed];
            assert!(texts.iter().all(|text| !text.contains('\0')));
        }
        true
    });
}

#[test]
fn tables() {
    let samples = [
        "title\nasm,bytes,variant,note\n\"add r1, r2\",0x0a0b,x,\"two\nlines\"\n# later\n{nf} l: lock nop,\"0A 0B\",,\n",
        "asm\tbytes\tinputs\toutputs\nr0 = add(r1)\t00\ta=1 b:f32x2=1.5,-0\tc:f16=nan~ulp:2\n",
    ];
    fuzz(&samples, |text| {
        let rows = table::read(descriptor::Source::new(text, Kind::Encode), false);
        for row in rows.iter().flatten() {
            assert!(!instruction::opcode(&row.asm).is_empty());
            instruction::form(instruction::parts(&row.asm).operands);
        }
        taken(text, table::read(descriptor::Source::new(text, Kind::Execute), true)) | taken(text, rows)
    });
}

#[test]
fn listings() {
    let samples = [
        "code for sm_50\n /* 0x0000004000000000 */\n /*0008*/ { MOV R1, R2 ; /* 0x0000000000000001 */\n",
        "code for sm_80\n /*0000*/ @P0 NOP } /* 0x0000000000007918 */\n /* 0x000fc00000000000 */\n",
        "a: file format elf32-big\n   0:\t48 b8 \tmov $1,%rax # c\n   2:\t06 07 \n   a:\tebf4  \tjmp    0 <f>\n",
        "file format elf32-littlearm\n=> 0: bf08 \tit eq\n 2: f7ff fffe \tbleq 0 <g>\n\tb f @ encoding: [A,0xea]\n",
        "00000000  48B8  mov rax,0x1\n         -0102\n s_branch f // 08: BFA0FFFD\n",
        " 1 bits 16\n 2 00000000 90<rep 2h>  f: times 2 nop\n 3 00000002 EBFC- jmp f\n 3 00000004 00\n",
        "f:\n eb f4\n401106\n jmp 0 <f>\n c3\n401108 ret\n",
    ];
    fuzz(&samples, |text| taken(text, listing::read(text, "", Kind::Encode)));
}

#[test]
fn capstone_files() {
    let sample = "test_cases:\n  - input:\n      bytes: &a [ 0x90, 195 ]\n      arch: \"CS_ARCH_X86\"\n      options: [ CS_MODE_32 ]\n    \
                  expected:\n      insns:\n        - asm_text: nop\n  - { input: { bytes: *a, arch: arm }, expected: { insns: [] } }\n";
    fuzz(&[sample], |text| taken(text, capstone::read_yaml(text)));
    let sample = "!# CS_ARCH_ARM, CS_MODE_ARM+CS_MODE_V8, None\n0x10: 0x01,0x02 == b #4 ; op_count: 1\n0x03 = nop\n";
    fuzz(&[sample], |text| taken(text, capstone::read_lines(text)));
}

#[test]
fn run_lines() {
    let sample = "# DEFINE: %{x} = llvm-mc -g\n# REQUIRES: yes && !(no || t={{a.*}})\n# XFAIL: no\n# RUN: not --crash env A=1 %{x} <%s 2>&1 \\\n\
                  # RUN: %if no %{-a%} %else %{-b%} %(line+1) 5%% | sed 's/|/\\n/' \"a\\\"b\" >>%t; true || a &>b\n# END.\n";
    fuzz(&[sample], |text| {
        let script = script::read(text, &[], &|name| super::lit::conditions::matches_any(name, &["yes".into()].into()));
        for (_, run) in script.iter().flat_map(|script| &script.runs) {
            for stage in shell::parse(run).iter().flatten().flat_map(|pipeline| &pipeline.stages) {
                assert!(stage.to_string().contains(stage.program()) && stage.destinations().len() == 2);
            }
        }
        taken(text, script)
    });
}

#[test]
fn checks_and_their_instructions() {
    let samples = [
        ".intel_syntax\nx = 1\n# CHECK-LABEL: l:\nl: add r1, x; nop /* c */\n# CHECK: add {{r[0-9]+}}, x{{$}}\n# CHECK-NEXT: :[[@LINE-1]]:[[#]]\n\
         # CHECK-NOT: {{[^[:space:]]|(a){2}b}}\nit eq\n.ascii \"a;\\\"\"\n# CHECK-COUNT-2: nop\n# CHECK{LITERAL}: [[a]]\n# CHECK-EMPTY:\n",
        "0x90 0xc3\n# CHECK: nop\n# CHECK-SAME: {{.*}}\n[0x01,0x02]\n# CHECK: warning: invalid\n# CHECK-DAG: note: a\n",
    ];
    fuzz(&samples, |text| {
        let labels = labels(text);
        let flags = if text.len() % 4 == 1 { vec!["--match-full-lines".into()] } else { Vec::new() };
        let Ok(checks) = Checks::parse(Options::parse(&flags).unwrap(), &labels) else { return false };
        checks.verify(text.as_bytes());
        for check in checks.list.iter().take(20) {
            let found = check.pattern.find(text.as_bytes(), 0..text.len());
            assert!(found.is_none_or(|found| found.start <= found.end && found.end <= text.len()));
        }
        let mut check_lines = vec![false; text.lines().count() + 1];
        checks.list.iter().for_each(|check| check_lines[check.line as usize] = true);
        for (sign, decoding) in [('#', false), ('#', true), ('@', false), (';', false)] {
            let source = source::read(text, sign, decoding);
            let words: Vec<_> = source.statements.iter().map(|one| assign::Words::of(one.text.as_bytes())).collect();
            let owners = assign::assign(&source, &words, &check_lines, &checks.list);
            assert!(owners.len() == checks.list.len() && owners.iter().flatten().all(|&owner| owner < words.len()));
        }
        true
    });
}

#[test]
fn offload_files() {
    let sample = "#--- s.hlsl\nvoid main() {}\n//--- p.yaml\n---\nBuffers:\n  - Name: Out\n    Format: Float32\n    FillSize: 8\n    ArraySize: 2\n  \
                  - Name: Want\n    Format: Float32\n    Data: [ -0, 0x1.8p3, [nan] ]\n  - { Name: H, Format: Hex16, Data: [0x3c00] }\n\
                  Results:\n  - Result: T\n    Rule: BufferFloatULP\n    ULPT: 2\n    Actual: Out\n    Expected: Want\n...\n#--- end\n\
                  # CHECK: Name: H\n# CHECK: Data: [ 1, 2 ]\n";
    fuzz(&[sample], |text| {
        let runs = [(1, "%dxc_target -T cs_6_0 %t/s.hlsl".into()), (1, "%offloader %t/p.yaml".into())];
        let read = super::offload::read(text, &runs);
        matches!(read, Ok(Some(_))) & taken(text, read)
    });
}

#[test]
fn configs() {
    let sample = "sandbox = 'none'\n[[project]]\nname = 'toy'\nrepo = 'a:b'\nbranches = ['r/{a,b}*']\nbackfill = 3\npoll = '1m 5s'\ncaches = ['A']\n\
                  [[project.suite]]\nname = 'e'\nkind = 'decode'\nformat = 'table'\ncorpus = { tree = 'c', pin = 'v' }\ndriver = 'exec'\n\
                  command = 'x'\nanswer = '^(.+)$'\ntimeout = '10s'\n[[project.suite]]\nname = 'r'\nformat = 'report'\n";
    fuzz(&[sample], |text| {
        let read =
            Source { file: "o.toml".into(), text: text.into() }.parse(std::path::Path::new("/"), crate::check_suite);
        taken(text, read.map_err(|error| LineError(error.line as u32, error.cause)))
    });
}

#[test]
fn values() {
    let samples = [
        "a=0x10 b:i8x2=-128,0b1_0~mask:0xf c:u128=?",
        "d:f32x3=0x1.8p-3,-inf,nan~ulp:2 e:bf16=0x7fc1 f:f64=1e-310~eps:1e-3",
    ];
    fuzz(&samples, |text| {
        let Ok(all) = Assignment::parse_all(text) else { return false };
        for one in all {
            let again = Assignment::parse_all(&one.show(None)).expect("what is shown can be read");
            assert_eq!((again[0].bytes(), again[0].size()), (one.bytes(), one.size()), "{}", one.show(None));
            one.value.compare(&one.name, &one.bytes().into_iter().rev().collect::<Vec<_>>());
        }
        true
    });
}

#[test]
fn steps() {
    let sample = r#"[{"name": "a", "initial": {"regs": {"a": 1}, "R": [2], "ram": [[3, 4]]}, "final": {"a": "0x2"}, "ports": [[1, 2, "w"]]}]"#;
    fuzz(&[sample], |text| {
        taken(text, super::steps::scan(descriptor::Source::new(text, Kind::Execute), &mut |_| Ok(())))
    });
}

#[test]
fn gas_dumps() {
    let sample = "#...\n0+ <a>:\n[ \t]*[0-9a-f]+:\t(90|c3) ..\\s+mov{k1} \\$0x1,\\(%e[[:alpha:]]{2}\\)\n\t+1: R_X\ty\n#?!b\n#pass\n";
    fuzz(&[sample], |text| {
        let judge = |expected: Expected| drop(expected.judge(text, Shows::Disassembly, &|_| Answer::TimedOut));
        taken(text, Expected::read(text, Shows::Disassembly).map(judge))
    });
}

#[test]
fn golden_sources_and_hex() {
    fuzz(
        &["[bits 32]\ntop: add eax, 1 ; x\n/* a\n*/\n%macro m\n%endmacro\n", ":0200000090C3AB\n00000000: 90c3  ..\n"],
        |text| {
            let statements = Statements::find(text);
            assert!(
                statements
                    .all
                    .iter()
                    .all(|own| text.lines().nth(own.line).is_some_and(|line| line.starts_with(own.label)))
            );
            taken(text, hex_lines(text).map(drop)) || !statements.all.is_empty()
        },
    );
}
