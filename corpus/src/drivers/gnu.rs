//! Driver `gnu`: `as` and `objdump`.

use std::collections::BTreeMap;

use crate::base::host::Exit;
use crate::base::objdump::read_objdump;
use crate::base::row::Row;
use crate::base::scrub;
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of, ended, until_accepted};
use crate::tool::positions::{SHIFT, lay_out, rebase};

pub const DRIVER: DriverDescriptor =
    DriverDescriptor::new("gnu", |suite, kind| Ok(Box::new(Gnu(Commands::new(suite, kind)))));

pub struct Gnu(pub Commands);

/// What a variant such as `aarch64-linux-gnu -march=armv9-a` or `i386 intel` says.
struct Variant<'a> {
    /// Before the programs' names.
    prefix: String,
    architecture: &'a str,
    intel: bool,
    as_flags: Vec<&'a str>,
    objdump_flags: Vec<&'a str>,
}

impl<'a> Variant<'a> {
    fn parse(variant: &'a str) -> Self {
        let (flags, names): (Vec<&str>, Vec<&str>) = variant.split_whitespace().partition(|word| word.starts_with('-'));
        let target = names
            .iter()
            .copied()
            .find(|name| !["intel", "att"].contains(name))
            .unwrap_or(std::env::consts::ARCH)
            .trim();
        let architecture = if target == "x86-64" { "x86_64" } else { target.split('-').next().unwrap_or(target) };
        let native =
            architecture == std::env::consts::ARCH || architecture == "i386" && std::env::consts::ARCH == "x86_64";
        let prefix = match target.contains('-') && target != "x86-64" {
            true => format!("{target}-"),
            false if native => String::new(),
            false => format!("{target}-linux-gnu{}-", if target == "arm" { "eabihf" } else { "" }),
        };
        let (objdump_flags, mut as_flags): (Vec<&str>, Vec<&str>) = flags.iter().partition(|flag| {
            flag.starts_with("-M") || flag.starts_with("--architecture") || flag.starts_with("--endian")
        });
        as_flags.extend((architecture == "i386").then_some("--32"));
        Self { prefix, architecture, intel: names.contains(&"intel"), as_flags, objdump_flags }
    }

    /// The name that `objdump -m` takes.
    fn machine(&self) -> &str {
        let known = [
            ("x86_64", "i386:x86-64"),
            ("i686", "i386"),
            ("riscv64", "riscv:rv64"),
            ("riscv32", "riscv:rv32"),
            ("s390x", "s390:64-bit"),
            ("powerpc64le", "powerpc:common64"),
        ];
        known.iter().find(|(name, _)| *name == self.architecture).map_or(self.architecture, |(_, machine)| machine)
    }
}

impl Gnu {
    fn command(&self, batch: Batch) -> String {
        let own = self.0.get(batch.direction).map(str::to_owned);
        own.or_else(|| Some(shlex::try_quote(&self.program(batch.direction, batch.variant)?).ok()?.into_owned()))
            .unwrap_or_default()
    }

    /// The assembler's listing gives each line's bytes.
    fn encode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let (variant, dir) = (Variant::parse(batch.variant), tempfile::tempdir()?);
        let [source, object] = ["batch.s", "batch.o"].map(|name| dir.path().join(name).to_string_lossy().into_owned());
        until_accepted(batch, |rows| {
            let first = if variant.intel { ".intel_syntax noprefix\n" } else { "\n" };
            std::fs::write(&source, rows.iter().fold(first.to_owned(), |text, row| text + " " + &row.asm + "\n"))?;
            let listing = ["-aln", "--listing-lhs-width=64", "--listing-cont-lines=0", "-o", &object, &source];
            let finished =
                batch.run(&self.command(batch), &[&variant.as_flags[..], &listing].concat(), String::new())?;
            let row_of = |number: &str| number.parse::<usize>().ok()?.checked_sub(2).filter(|&at| at < rows.len());
            if finished.exit != Exit::Code(0) {
                let rejection = |line: &str| {
                    let (number, said) = line.strip_prefix(&source)?.strip_prefix(':')?.split_once(": Error: ")?;
                    Some((row_of(number)?, format!("error: {}", scrub::scrub(said))))
                };
                let rejected: BTreeMap<usize, String> = finished.err().lines().rev().filter_map(rejection).collect();
                return if rejected.is_empty() || !ended(&finished) {
                    Err(BatchFailure::of(&finished, None))
                } else {
                    Ok(Err(rejected))
                };
            }
            let mut answers: Vec<Option<Vec<u8>>> = vec![None; rows.len()];
            for line in finished.out().lines() {
                let words: Vec<&str> = line.split('\t').next().unwrap_or_default().split_whitespace().collect();
                if let Some(at) = words.first().and_then(|number| row_of(number)) {
                    answers[at] = answers[at].take().or(hex::decode(words.get(2..).unwrap_or_default().concat()).ok());
                }
            }
            answers
                .into_iter()
                .map(|bytes| bytes.map(Answer::Bytes))
                .collect::<Option<_>>()
                .map(Ok)
                .ok_or_else(|| BatchFailure::of(&finished, None))
        })
    }

    fn disassemble(&self, batch: Batch, variant: &Variant, file: &str, origin: u64) -> Result<Vec<Row>, BatchFailure> {
        let origin_flag = format!("--adjust-vma={origin}");
        let mut arguments = vec!["-D", "-z", "-w", "-b", "binary", "-m", variant.machine(), &origin_flag];
        arguments.extend(
            variant.intel.then_some("-Mintel").into_iter().chain(variant.objdump_flags.iter().copied()).chain([file]),
        );
        let finished = batch.run(&self.command(batch), &arguments, String::new())?;
        read_objdump(&finished.out())
            .ok()
            .filter(|_| finished.exit == Exit::Code(0))
            .ok_or_else(|| BatchFailure::of(&finished, None))
    }

    fn decode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let variant = Variant::parse(batch.variant);
        let (mut image, starts) = lay_out(batch.rows, if variant.machine().starts_with("i386") { 0xcc } else { 0 });
        // objdump refuses an empty file.
        image.extend([0; 4]);
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, image)?;
        let path = file.path().to_string_lossy();
        let (lines, shifted) =
            (self.disassemble(batch, &variant, &path, 0)?, self.disassemble(batch, &variant, &path, SHIFT)?);
        let answer = |(row, &start): (&&Row, &u64)| {
            let end = start + bytes_of(row).len() as u64;
            let own =
                lines.partition_point(|line| line.address < start)..lines.partition_point(|line| line.address < end);
            let relative = row.asm.is_empty() || row.asm.contains(".+") || row.asm.contains(".-");
            let texts: Vec<String> = own
                .clone()
                .map(|at| rebase(&lines[at].asm, shifted.get(at).map_or("", |line| &line.asm), start, relative))
                .collect();
            let fits = lines[own.clone()].first().zip(lines[own].last()).is_some_and(|(first, last)| {
                first.address == start && last.address + bytes_of(last).len() as u64 == end
            });
            if fits
                && !texts
                    .iter()
                    .any(|text| text.contains("(bad)") || text.starts_with('.') || text.contains("UNDEFINED"))
            {
                Answer::Text(texts.join("; "))
            } else {
                Answer::Rejected("error: the bytes are not one whole instruction".into())
            }
        };
        Ok(batch.rows.iter().zip(&starts).map(answer).collect())
    }
}

impl Driver for Gnu {
    fn program(&self, direction: Direction, variant: &str) -> Option<String> {
        self.0.get(direction).is_none().then(|| {
            format!(
                "{}{}",
                Variant::parse(variant).prefix,
                if direction == Direction::Encode { "as" } else { "objdump" }
            )
        })
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if batch.direction == Direction::Encode { self.encode(batch) } else { self.decode(batch) }
    }
}
