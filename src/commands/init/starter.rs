//! Cases to start from, for a tool with no tests that tell its instructions apart.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_corpus::formats::golden::SOURCES;
use opwatch_corpus::{Statements, regex};
use opwatch_model::base::text::count;
use opwatch_model::isa::instruction::opcode;

use super::Context;
use super::draft::{Draft, Proposal, quoted};
use super::programs::Role;
use super::survey::Survey;
use super::trial::file_commands;

pub const TABLE: &str = "opwatch-cases.tsv";

/// The most instructions that are taken from a project's sources.
const INSTRUCTIONS: usize = 2000;

const X86: &str = "asm\tbytes\nnop\t90\nhlt\tf4\ncpuid\t0fa2\nadd rax,rbx\t4801d8\nmov ecx,[rdi]\t8b0f\n\
                   popcnt eax,ecx\tf30fb8c1\npaddd xmm1,xmm2\t660ffeca\nvaddps ymm0,ymm1,ymm2\tc5f458c2\n";

/// The keys of a suite that reads [`TABLE`].
pub fn table_keys(kind: &str, driver: &str, command: &str) -> String {
    format!(
        "kind = \"{kind}\"\nformat = \"table\"\ncorpus = {{ dir = \"{TABLE}\" }}\ndriver = \"{driver}\"\ncommand = {}\n",
        quoted(command)
    )
}

/// A table with these inputs in `column`, and an empty column for their answers.
pub fn table(column: &str, inputs: impl IntoIterator<Item = String>) -> String {
    let mut writer = csv::WriterBuilder::new().delimiter(b'\t').from_writer(Vec::new());
    let header = [column.to_owned(), if column == "asm" { "bytes" } else { "asm" }.to_owned()];
    let mut rows = [header].into_iter().chain(inputs.into_iter().map(|input| [input, String::new()]));
    let written = rows.try_for_each(|row| writer.write_record(row));
    let bytes = written.ok().and_then(|()| writer.into_inner().ok()).unwrap_or_default();
    format!(
        "# Each case is watched against the commit before. `opwatch accept` writes today's answers down.\n{}",
        String::from_utf8_lossy(&bytes)
    )
}

/// Encodings for a decoder. Where their length is not known, every pair of bytes is followed by four random ones.
pub fn encodings(survey: &Survey) -> Vec<String> {
    let (said, mut rng) = (survey.description(), fastrand::Rng::with_seed(1));
    let (halves, words) = (
        (0..=u16::MAX).map(|half| half.to_le_bytes().to_vec()),
        std::iter::repeat_with(move || rng.u32(..)).take(20_000),
    );
    let all: Vec<Vec<u8>> = if regex(r"risc-?v|\brv(?:32|64)").is_match(&said) {
        let words = words.map(|word| word | 3).filter(|word| word & 0x1f != 0x1f);
        halves.filter(|half| half[0] & 3 != 3).chain(words.map(|word| word.to_le_bytes().to_vec())).collect()
    } else if regex(r"aarch64|\barm|\ba64|mips|powerpc|\bppc|sparc|loongarch").is_match(&said) {
        words.map(|word| word.to_le_bytes().to_vec()).chain(halves.filter(|_| said.contains("thumb"))).collect()
    } else {
        let mut rng = fastrand::Rng::with_seed(2);
        halves.map(|half| [half, rng.u32(..).to_le_bytes().into()].concat()).collect()
    };
    all.iter().map(hex::encode).collect()
}

/// The instructions of the project's own sources that need nothing around them but a mode.
pub fn instructions(survey: &Survey) -> Vec<String> {
    let mut by_opcode: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for text in survey.with_extension(&SOURCES).map(|file| survey.lines(file)) {
        let statements = Statements::find(&text);
        for own in statements.all.iter().filter(|own| !statements.is_relative(&own.text)) {
            let case = format!("{}\n{}", own.context.replace("; ", "\n"), own.text);
            by_opcode.entry(opcode(&own.text).to_lowercase()).or_default().insert(case.trim_start().to_owned());
        }
    }
    // Each opcode has the same share, spread over its cases.
    let share = (INSTRUCTIONS / by_opcode.len().max(1)).max(1);
    let some = |cases: BTreeSet<String>| {
        let step = cases.len().div_ceil(share);
        cases.into_iter().step_by(step)
    };
    by_opcode.into_values().flat_map(some).take(INSTRUCTIONS).collect()
}

/// Suites for the programs that a driver knows by itself.
pub fn for_drivers(context: &Context, draft: &mut Draft) {
    for (program, kind) in [("nasm", "encode"), ("ndisasm", "decode")] {
        if context.programs.named(program).is_some() {
            let keys = format!(
                "kind = \"{kind}\"\nformat = \"table\"\ncorpus = {{ dir = \"opwatch-x86.tsv\" }}\ndriver = \"nasm\"\n"
            );
            draft.add(Proposal::new(program, format!("a few instructions for {program} to start from"), keys));
            draft.files.push(("opwatch-x86.tsv".into(), X86.into()));
        }
    }
    if context.programs.named("maxas").is_some() {
        let keys = "format = \"listing\"\ncorpus = { dir = \"opwatch-maxwell.sass\" }    # `cuobjdump -sass` makes one\ndriver = \"maxas\"\n";
        draft.add(Proposal::new("sass", "a listing for maxas to start from", keys.into()));
        draft.files.push(("opwatch-maxwell.sass".into(), include_str!("../../../examples/maxas/corpus.sass").into()));
    }
    draft.files.dedup();
}

/// Finds a way to ask a program of the build, and keeps the inputs that it answers.
pub fn for_programs(context: &Context, draft: &mut Draft) {
    let Some(trials) = &context.trials else { return };
    let mut ways = Vec::new();
    for own in context.programs.likely(Role::Assembler) {
        ways.extend(
            file_commands(&own.command, "", "bin").iter().map(|command| (Role::Assembler, "file", command.clone())),
        );
        ways.push((Role::Assembler, "lines", own.command.clone()));
    }
    for own in context.programs.likely(Role::Disassembler) {
        let in_file = format!(
            "f=$(mktemp); perl -e 'print pack \"H*\", shift' {{bytes}} > $f; {} $f; s=$?; rm $f; exit $s",
            own.command
        );
        let commands =
            [("lines", own.command.clone()), ("exec", format!("{} {{bytes}}", own.command)), ("exec", in_file)];
        ways.extend(commands.map(|(driver, command)| (Role::Disassembler, driver, command)));
    }
    if ways.is_empty() {
        return;
    }
    // A program may refuse bytes that follow its instruction.
    let short = (0..=u8::MAX)
        .map(|byte| hex::encode([byte]))
        .chain((0..=u16::MAX).step_by(17).map(|half| hex::encode(half.to_be_bytes())));
    let (texts, bytes) = (
        instructions(context.survey),
        short.chain(encodings(context.survey)).collect::<BTreeSet<_>>().into_iter().collect(),
    );
    for (role, driver, command) in ways {
        let (name, kind, column, inputs) = if role == Role::Assembler {
            ("encoder", "encode", "asm", &texts)
        } else {
            ("decoder", "decode", "bytes", &bytes)
        };
        let keys = table_keys(kind, driver, &command);
        let try_some = |most: usize| {
            let some = inputs.iter().step_by(inputs.len().div_ceil(most).max(1)).cloned();
            trials.on_copies(&keys, &[(TABLE.into(), table(column, some).into_bytes())])
        };
        // An answer that holds the input, as a complaint or an echo does, is no sign of a decoder.
        let is_working = |tried: super::trial::Tried| {
            let is_echo = tried.passing().all(|own| {
                own.outcome.observed.ends_with(&own.case.input)
                    || own.outcome.observed.contains("/tmp")
                    || own.outcome.observed.contains(&hex::encode(&own.case.input))
            });
            tried.answers() >= inputs.len().clamp(1, 3) && !is_echo
        };
        if try_some(6).passing().next().is_some() && is_working(try_some(40)) {
            let answered: Vec<String> = try_some(if driver == "exec" { INSTRUCTIONS } else { usize::MAX })
                .passing()
                .map(|own| own.case.input.clone())
                .collect();
            draft.add(Proposal::new(name, format!("{} with no expected answer", count(answered.len(), "case")), keys));
            return draft.files.push((TABLE.into(), table(column, answered)));
        }
    }
}
