//! Driver `llvm-mc`.

pub mod diagnostics;
mod fenced;

use std::collections::BTreeSet;
use std::fmt::Write;

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{normalise, without_comment};

use self::diagnostics::rejections;
use crate::base::host::{Exit, Finished};
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of, ended};

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    one_command: true,
    checks_variants: true,
    // It takes as long to start as to decode several thousand rows.
    explored_rows: 40_000,
    fence: Some(fenced::open),
    ..DriverDescriptor::new("llvm-mc", |suite, _| Ok(Box::new(Llvm::new(suite.command.as_deref()))))
};

/// Flags that change neither what is tested nor the answers.
const IMMATERIAL: [&str; 8] =
    ["show-encoding", "assemble", "o", "filetype", "d", "no-leading-addr", "I", "preserve-comments"];

/// Flags whose value may be the next word.
const VALUED: [&str; 17] = [
    "triple",
    "arch",
    "mcpu",
    "mattr",
    "o",
    "filetype",
    "M",
    "defsym",
    "I",
    "target-abi",
    "output-asm-variant",
    "x86-asm-syntax",
    "dwarf-version",
    "disassembler-options",
    "arch-name",
    "j",
    "mllvm",
];

/// A target, CPU, features and options, however they were spelt. It is written as
/// `amdgcn gfx90a +xnack --show-inst`, which reads back the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    pub triple: String,
    cpu: String,
    features: Vec<String>,
    options: BTreeSet<String>,
    pub decoding: bool,
    pub object: bool,
}

impl Target {
    pub fn parse(words: &[impl AsRef<str>]) -> Self {
        let (mut target, mut words) = (Self::default(), words.iter().map(AsRef::as_ref));
        while let Some(word) = words.next() {
            let flag = word.trim_start_matches('-');
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, value),
                None if flag != word && VALUED.contains(&flag) => (flag, words.next().unwrap_or_default()),
                None if flag != word && flag.starts_with("Mno-") => flag.split_at(1),
                None => (flag, ""),
            };
            match name {
                _ if word.starts_with('%') || flag.is_empty() => {}
                _ if word.starts_with('+') => target.features.extend(word.split(',').map(str::to_owned)),
                _ if flag == word && target.triple.is_empty() => target.triple = word.into(),
                _ if flag == word => target.cpu = word.into(),
                "triple" => target.triple = value.into(),
                "arch" if target.triple.is_empty() => target.triple = value.replace('-', "_"),
                "mcpu" => target.cpu = value.into(),
                "mattr" => target.features.extend(
                    value
                        .split(',')
                        .filter(|name| !name.is_empty())
                        .map(|name| if name.starts_with(['+', '-']) { name.into() } else { format!("+{name}") }),
                ),
                "disassemble" => target.decoding = true,
                "filetype" => target.object = value == "obj",
                "riscv-no-aliases" => drop(target.options.insert("--M=no-aliases".into())),
                _ if IMMATERIAL.contains(&name) || value.contains('%') => {}
                _ => drop(target.options.insert(format!("--{name}{}{value}", if value.is_empty() { "" } else { "=" }))),
            }
            target.decoding |= matches!(name, "mdis" | "cdis");
        }
        while let Some(shorter) = target.triple.strip_suffix("-unknown").or(target.triple.strip_suffix('-')) {
            target.triple.truncate(shorter.len());
        }
        // Order matters only where one feature can undo another.
        if target.features.iter().all(|name| name.starts_with('+'))
            || target.features.iter().all(|name| name.starts_with('-'))
        {
            target.features.sort();
            target.features.dedup();
        }
        target
    }

    pub fn flags(&self) -> Vec<String> {
        let named = [("triple", self.triple.clone()), ("mcpu", self.cpu.clone()), ("mattr", self.features.join(","))];
        let options = self
            .options
            .iter()
            .filter(|option| !["--show-inst", "--hex", "--mdis", "--cdis"].contains(&option.as_str()));
        named
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("--{name}={value}"))
            .chain(options.cloned())
            .collect()
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let spelt = |flag: &str, value: String, bare: bool| {
            if bare || value.is_empty() { value } else { format!("--{flag}={value}") }
        };
        let features =
            spelt("mattr", self.features.join(","), self.features.first().is_some_and(|first| first.starts_with('+')));
        let words = [self.triple.clone(), spelt("mcpu", self.cpu.clone(), !self.triple.is_empty()), features];
        f.write_str(
            &words.iter().chain(&self.options).filter(|word| !word.is_empty()).cloned().collect::<Vec<_>>().join(" "),
        )
    }
}

pub struct Llvm {
    command: String,
}

/// The start of the label before each row, which tells whose output follows.
const MARK: &str = "opwatch_row_";

/// The answer to bytes that don't decode.
pub(super) const INVALID: &str = "error: invalid instruction encoding";

impl Llvm {
    pub fn new(command: Option<&str>) -> Self {
        Self { command: command.unwrap_or("llvm-mc").to_owned() }
    }

    /// The output, and the rejections by line.
    pub(super) fn run(
        &self,
        batch: Batch,
        mode: &str,
        input: String,
    ) -> Result<(String, std::collections::BTreeMap<u32, String>, Finished), BatchFailure> {
        let flags = Target::parse(&batch.variant.split_whitespace().collect::<Vec<_>>()).flags();
        // Naming the frames of a crash takes far longer than a whole batch does.
        let command = format!("export LLVM_DISABLE_SYMBOLIZATION=1; {}", self.command);
        let finished =
            batch.run(&command, &flags.iter().map(String::as_str).chain([mode]).collect::<Vec<_>>(), input)?;
        if let Some(unknown) = finished.err().lines().find(|line| line.contains("is not a recognized processor")) {
            return Err(BatchFailure::Unsupported(unknown.split(" (").next().unwrap_or(unknown).to_owned()));
        }
        let rejected = rejections(&finished.err());
        if !ended(&finished) || finished.exit != Exit::Code(0) && rejected.is_empty() {
            return Err(BatchFailure::of(&finished, None));
        }
        Ok((finished.out().into_owned(), rejected, finished))
    }

    fn encode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let mut input = String::new();
        for (index, row) in batch.rows.iter().enumerate() {
            writeln!(input, "{MARK}{index}:\n{}", row.asm)?;
        }
        let (output, rejected, finished) = self.run(batch, "--show-encoding", input)?;
        let sections: Vec<&str> = output.split(MARK).skip(1).collect();
        if sections.len() != batch.rows.len() || rejected.keys().any(|line| line % 2 == 1) {
            return Err(BatchFailure::of(&finished, None));
        }
        let answer = |(section, line): (&str, u32)| {
            let lists: Vec<&str> =
                section.split("encoding: [").skip(1).filter_map(|rest| rest.split(']').next()).collect();
            let bytes: Option<Vec<Encoding>> = lists
                .iter()
                .map(|list| {
                    Encoding::parse(list)
                        .filter(|_| !list.contains('A') && !list.contains("0b0") && !list.contains("0b1"))
                })
                .collect();
            match (rejected.get(&line), bytes) {
                (Some(said), _) => Answer::Rejected(said.clone()),
                (None, Some(bytes)) => Answer::Bytes(bytes.into_iter().flat_map(|list| list.bytes).collect()),
                (None, None) => Answer::Nonsense(format!("[{}], which needs a fixup", lists.join(","))),
            }
        };
        Ok(sections.into_iter().zip((2..).step_by(2)).map(answer).collect())
    }

    fn decode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let mut input = String::new();
        batch.rows.iter().for_each(|row| write_group(&mut input, bytes_of(row)));
        let (output, rejected, finished) = self.run(batch, "--disassemble", input)?;
        let mut lines: Vec<String> = output.lines().filter_map(statement).collect();
        if batch.rows.len() == 1 && !lines.is_empty() {
            lines = vec![lines.join("; ")];
        } else if lines.len() + rejected.len() != batch.rows.len() {
            // Each row that decodes gives a line or more, so the counts agree only when each gives one.
            return Err(BatchFailure::of(&finished, None));
        }
        let mut lines = lines.into_iter();
        let answer = |line: u32| match rejected.get(&line) {
            Some(_) => Answer::Rejected(INVALID.into()),
            None => lines.next().map_or(Answer::Nonsense(String::new()), Answer::Text),
        };
        Ok((1..=batch.rows.len() as u32).map(answer).collect())
    }
}

/// Bytes in brackets are decoded by themselves, so no row can take its neighbour's.
pub(super) fn write_group(input: &mut String, bytes: &[u8]) {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    input.push('[');
    for (at, byte) in bytes.iter().enumerate() {
        input.push_str(if at == 0 { "0x" } else { " 0x" });
        input.extend([digit(byte >> 4), digit(byte & 15)]);
    }
    input.push_str("]\n");
}

/// The instruction on a line of the disassembler's output.
pub(super) fn statement(line: &str) -> Option<String> {
    let mut text = normalise(line);
    if text.bytes().any(|c| b";/#@!".contains(&c)) {
        text.truncate(without_comment(&text).len());
    }
    (!text.is_empty() && !text.starts_with(['#', ';']) && text != ".text" && !text.starts_with(".section"))
        .then_some(text)
}

impl Driver for Llvm {
    fn program(&self, _: Direction, _: &str) -> Option<String> {
        Some(self.command.clone()).filter(|command| command == "llvm-mc")
    }

    /// It takes as long to start as to answer several thousand rows.
    fn batch_rows(&self) -> usize {
        12_500
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if batch.direction == Direction::Encode { self.encode(batch) } else { self.decode(batch) }
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    fn variant(flags: &str) -> String {
        Target::parse(&flags.split_whitespace().collect::<Vec<_>>()).to_string()
    }

    #[test]
    fn respelling_a_run_line_keeps_its_variant() {
        for flags in [
            "-triple=riscv64 -mcpu=x -mattr=+c,+v -M no-aliases -show-encoding %s",
            "%s --mattr v --mattr=+c -riscv-no-aliases --triple riscv64-unknown-unknown -mcpu x -o -",
            "-arch=riscv64 -Mno-aliases -mcpu=x -mattr=+v,+c",
            "riscv64 x +c,+v --M=no-aliases",
        ] {
            assert_eq!(variant(flags), "riscv64 x +c,+v --M=no-aliases", "{flags}");
        }
        assert_eq!(variant(&variant("-mcpu=x -mattr=-sve,+a")), "--mcpu=x --mattr=-sve,+a");
    }
}
