//! Driver `nasm`: `nasm` and `ndisasm`.

use std::path::PathBuf;
use std::sync::LazyLock;

use opwatch_model::isa::instruction::{is_prefix, normalise};
use opwatch_model::isa::target::Family;
use regex::Regex;

use crate::base::branches::is_relative;
use crate::base::host::{Exit, Host};
use crate::base::pattern::regex;
use crate::base::row::Row;
use crate::base::scrub;
use crate::tool::apart::{apart, leaves_state};
use crate::tool::by_hand;
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of, rejected_by, until_accepted};
use crate::tool::object;
use crate::tool::positions::{Position, SHIFT};
use crate::tool::program::Program;

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    respell: from_intel,
    ..DriverDescriptor::new("nasm", |suite, kind| Ok(Box::new(Nasm(Commands::new(suite, kind)))))
};

/// The words of Intel's syntax that NASM has others for.
const INTEL: [(&str, &str); 7] = [
    (" ptr ", " "),
    ("xmmword", "oword"),
    ("ymmword", "yword"),
    ("zmmword", "zword"),
    ("tbyte", "tword"),
    ("movabs", "mov"),
    ("; ", " "),
];

fn from_intel(text: &str) -> String {
    static STACK: LazyLock<Regex> = LazyLock::new(|| regex(r"\bst\b(?:\((\d)\))?"));
    let text = INTEL.iter().fold(text.to_lowercase(), |text, (intel, own)| text.replace(intel, own));
    let numbered = |found: &regex::Captures| format!("st{}", found.get(1).map_or("0", |number| number.as_str()));
    STACK.replace_all(&text, numbered).into_owned()
}

pub struct Nasm(pub Commands);

/// What other assemblers call the current address. NASM calls it `$`.
static HERE: LazyLock<Regex> = LazyLock::new(|| regex(r" \.([+-]0x)"));

/// Text that needs an object file, since it leaves something to the linker.
static LINKED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\b(extern|common|wrt)\b"));

/// Rows laid out with padding between them, and where each starts. After a row that doesn't decode,
/// the padding brings ndisasm back into step.
fn lay_out(rows: &[&Row]) -> (Vec<u8>, Vec<u64>) {
    let (mut image, mut starts) = (Vec::new(), Vec::new());
    for row in rows {
        starts.push(image.len() as u64);
        image.extend(bytes_of(row));
        image.resize((image.len() + 16).next_multiple_of(16), 0xcc);
    }
    (image, starts)
}

/// Each row stands in a section of its own, and their lengths come last. Behind a label, an unknown mnemonic
/// is an error, and not another label.
fn in_sections(program: &mut Program, rows: &[&Row]) {
    for (at, row) in rows.iter().enumerate() {
        let (origin, asm) = (row.origin(), HERE.replace(&row.asm, " $$$1"));
        program
            .add_row(&format!("section s{at} vstart={origin} align=1\nopwatch_start{at}: {asm}\nopwatch_end{at}:\n"));
    }
    program.push("section lengths align=1\n");
    (0..rows.len()).for_each(|at| program.push(&format!("dd opwatch_end{at} - opwatch_start{at}\n")));
}

/// The answers in what [`in_sections`] assembles to.
fn split_sections(bytes: &[u8], rows: usize) -> Option<Vec<Answer>> {
    let (mut code, lengths) = bytes.split_at(bytes.len().checked_sub(4 * rows)?);
    let cut = |&length| Some(Answer::Bytes(code.split_off(..u32::from_le_bytes(length) as usize)?.to_vec()));
    lengths.as_chunks().0.iter().map(cut).collect::<Option<_>>().filter(|_| code.is_empty())
}

/// The mode that a variant names, and its other words, which are flags for `nasm`.
fn mode(variant: &str) -> anyhow::Result<(&'static str, Vec<&str>)> {
    let (flags, names): (Vec<&str>, Vec<&str>) = variant.split_whitespace().partition(|word| word.starts_with('-'));
    let name = names.concat().to_lowercase().replace("bits", "").replace("bit", "").replace(['-', '_'], "");
    let bits = match name.as_str() {
        "" | "64" | "x64" | "x8664" | "amd64" => "64",
        "32" | "x32" | "x86" | "x8632" | "i386" => "32",
        "16" | "x16" | "x8616" | "8086" => "16",
        _ => anyhow::bail!("driver `nasm` takes the variants 16, 32 and 64, not {variant:?}"),
    };
    Ok((bits, flags))
}

impl Nasm {
    /// NASM builds into the top of its checkout, so a program there comes before one on `PATH`.
    fn command(&self, batch: Batch) -> String {
        let name = self.program(batch.direction, "");
        let own = name.as_ref().map(|name| format!("./{name}")).filter(|own| batch.host.find(own).is_some());
        own.or(name).or(self.0.get(batch.direction).map(str::to_owned)).unwrap_or_default()
    }

    fn encode(&self, batch: Batch, alone: bool) -> Result<Vec<Answer>, BatchFailure> {
        let ((bits, flags), dir) = (mode(batch.variant)?, tempfile::tempdir()?);
        let [source, image] =
            ["batch.asm", "batch.bin"].map(|name| dir.path().join(name).to_string_lossy().into_owned());
        let is_linked = alone && LINKED.is_match(&batch.rows[0].asm);
        // Of two formats the later counts, so a variant's own is used only for an object file.
        let format = [if !is_linked {
            "-fbin"
        } else if bits == "64" {
            "-felf64"
        } else {
            "-felf32"
        }];
        let flags = if is_linked { [&format[..], &flags].concat() } else { [&flags[..], &format].concat() };
        until_accepted(batch, |rows| {
            let mut program = Program::default();
            program.push(&format!("bits {bits}\n"));
            match rows {
                [] if alone => return Ok(Ok(Vec::new())),
                [row] if alone && row.placed && !is_linked => {
                    program.add_row(&format!("org {}\n{}\n", row.address, row.asm))
                }
                [row] if alone => program.add_row(&format!("{}\n", row.asm)),
                _ => in_sections(&mut program, rows),
            }
            std::fs::write(&source, &program.text)?;
            let finished =
                batch.run(&self.command(batch), &[&flags[..], &["-o", &image, &source]].concat(), String::new())?;
            if finished.exit != Exit::Code(0) {
                let rejection = |line: &str| {
                    let (number, said) = line.strip_prefix(&source)?.strip_prefix(':')?.split_once(": ")?;
                    Some((
                        program.row_at(number.parse().ok()?).filter(|_| said.starts_with("error"))?,
                        scrub::scrub(said),
                    ))
                };
                return rejected_by(&finished, finished.err().lines().rev().filter_map(rejection).collect());
            }
            let bytes = std::fs::read(&image).unwrap_or_default();
            let answers = match alone {
                true if is_linked => object::read(&bytes, None),
                true => Some(vec![Answer::Bytes(bytes)]),
                false => split_sections(&bytes, rows.len()),
            };
            answers.map(Ok).ok_or_else(|| BatchFailure::of(&finished, None))
        })
    }

    /// Each line's address, length and text.
    fn disassemble(&self, batch: Batch, file: &str, origin: u64) -> Result<Vec<(u64, u64, String)>, BatchFailure> {
        let finished = batch.run(
            &self.command(batch),
            &["-b", mode(batch.variant)?.0, "-o", &origin.to_string(), file],
            String::new(),
        )?;
        if finished.exit != Exit::Code(0) {
            return Err(BatchFailure::of(&finished, None));
        }
        let mut lines: Vec<(u64, u64, String)> = Vec::new();
        for line in finished.out().lines() {
            match (&line.split_whitespace().collect::<Vec<_>>()[..], lines.last_mut()) {
                ([more], Some(last)) if more.starts_with('-') => last.1 += more.len() as u64 / 2,
                ([address, bytes, text @ ..], _) if let Ok(address) = u64::from_str_radix(address, 16) => {
                    lines.push((address.wrapping_sub(origin), bytes.len() as u64 / 2, normalise(&text.join(" "))));
                }
                _ => return Err(BatchFailure::of(&finished, None)),
            }
        }
        Ok(lines)
    }

    fn decode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let ((image, starts), file) = (lay_out(batch.rows), tempfile::NamedTempFile::new()?);
        std::fs::write(&file, image)?;
        let path = file.path().to_string_lossy();
        let (lines, shifted) = (self.disassemble(batch, &path, 0)?, self.disassemble(batch, &path, SHIFT)?);
        let bits = mode(batch.variant)?.0.parse()?;
        let answer = |(row, &start): (&&Row, &u64)| {
            let position = Position { family: Family::X86, bits, start, relative: is_relative(&row.asm) };
            let here = if row.asm.contains('$') { " $$$1" } else { "$0" };
            let end = start + bytes_of(row).len() as u64;
            let own = lines.partition_point(|line| line.0 < start)..lines.partition_point(|line| line.0 < end);
            let texts: Vec<String> = own
                .clone()
                .map(|at| position.rebase(row, lines[at].0, &lines[at].2, shifted.get(at).map_or("", |line| &line.2)))
                .map(|text| HERE.replace(&text, here).into_owned())
                .collect();
            let fits = lines[own.clone()]
                .first()
                .zip(lines[own].last())
                .is_some_and(|(first, last)| first.0 == start && last.0 + last.1 == end);
            // What ndisasm can't decode comes out as `db`, or as a prefix on a line of its own.
            match texts.iter().find(|text| text.starts_with("db ") || texts.len() > 1 && is_prefix(text)) {
                None if fits => Answer::Text(texts.join("; ")),
                said => Answer::Rejected(format!(
                    "error: {}",
                    said.map_or("the bytes are not one whole instruction", |own| own)
                )),
            }
        };
        Ok(batch.rows.iter().zip(&starts).map(answer).collect())
    }
}

impl Driver for Nasm {
    /// NASM's own build leaves its programs at the top of the checkout.
    fn locate(&self, host: &dyn Host, program: &str) -> Option<PathBuf> {
        host.find(&format!("./{program}")).or_else(|| host.find(program))
    }

    fn program(&self, direction: Direction, _: &str) -> Option<String> {
        self.0.get(direction).is_none().then(|| if direction == Direction::Encode { "nasm" } else { "ndisasm" }.into())
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn by_hand(&self, batch: Batch) -> Option<String> {
        let ((bits, flags), command) = (mode(batch.variant).ok()?, self.command(batch));
        if batch.direction == Direction::Decode {
            return Some(format!("{} && {command} -b {bits} case.bin", by_hand::write_bytes(batch)));
        }
        let source = by_hand::echo(&format!("bits {bits}\n{}", HERE.replace(&batch.rows[0].asm, " $$$1")));
        let flags = by_hand::words(&flags.into_iter().map(str::to_owned).collect::<Vec<_>>());
        Some(format!("{source} > case.asm && {command}{flags} -fbin -o case.bin case.asm && od -An -tx1 case.bin"))
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if batch.direction != Direction::Encode {
            return self.decode(batch);
        }
        let stands_alone = |row: &Row| leaves_state(&row.asm) || LINKED.is_match(&row.asm);
        let mut answers =
            apart(batch, batch.host.jobs(), stands_alone, &|batch| self.encode(batch, false), &|batch| {
                self.encode(batch, true)
            })?;
        // The first word may be a label with no colon, which can't follow the batch's own label.
        for (row, answer) in batch.rows.iter().zip(&mut answers).filter(|(row, _)| row.asm.contains(' ')) {
            if matches!(answer, Answer::Rejected(said) if said.contains("instruction expected")) {
                *answer = self.encode(Batch { rows: &[row], ..batch }, true)?.remove(0);
            }
        }
        Ok(answers)
    }
}
