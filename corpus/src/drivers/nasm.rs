//! Driver `nasm`: `nasm` and `ndisasm`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use opwatch_model::isa::instruction::{is_prefix, normalise};

use crate::base::host::{Exit, Host};
use crate::base::row::Row;
use crate::base::scrub;
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of, until_accepted};
use crate::tool::positions::{SHIFT, lay_out, rebase};

pub const DRIVER: DriverDescriptor =
    DriverDescriptor::new("nasm", |suite, kind| Ok(Box::new(Nasm(Commands::new(suite, kind)))));

pub struct Nasm(pub Commands);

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

    /// Each row stands in a section of its own that starts at address 0, behind its length.
    fn encode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let ((bits, flags), dir) = (mode(batch.variant)?, tempfile::tempdir()?);
        let [source, image] =
            ["batch.asm", "batch.bin"].map(|name| dir.path().join(name).to_string_lossy().into_owned());
        until_accepted(batch, |rows| {
            let mut text = format!("bits {bits}\n");
            for (at, row) in rows.iter().enumerate() {
                writeln!(text, "section s{at} vstart=0 align=1\nstart{at}: {}\nend{at}:", row.asm)?;
            }
            text += "section lengths align=1\n";
            (0..rows.len()).try_for_each(|at| writeln!(text, "dw end{at} - start{at}"))?;
            std::fs::write(&source, text)?;
            let arguments: Vec<&str> = flags.iter().copied().chain(["-f", "bin", "-o", &image, &source]).collect();
            let finished = batch.run(&self.command(batch), &arguments, String::new())?;
            if finished.exit != Exit::Code(0) {
                let rejection = |line: &str| {
                    let (number, said) = line.strip_prefix(&source)?.trim_start_matches(':').split_once(": ")?;
                    let at =
                        number.parse::<usize>().ok().filter(|number| number % 3 == 0 && said.starts_with("error"))? / 3;
                    Some((at.checked_sub(1).filter(|&at| at < rows.len())?, scrub::scrub(said)))
                };
                let rejected: BTreeMap<usize, String> = finished.err().lines().rev().filter_map(rejection).collect();
                return if rejected.is_empty() || !driver::ended(&finished) {
                    Err(BatchFailure::of(&finished, None))
                } else {
                    Ok(Err(rejected))
                };
            }
            let bytes = std::fs::read(&image).unwrap_or_default();
            let (mut code, lengths) = bytes.split_at(bytes.len().saturating_sub(2 * rows.len()));
            let answers: Option<Vec<Answer>> = lengths
                .as_chunks()
                .0
                .iter()
                .map(|&length| Some(Answer::Bytes(code.split_off(..usize::from(u16::from_le_bytes(length)))?.to_vec())))
                .collect();
            answers
                .filter(|answers| answers.len() == rows.len() && code.is_empty())
                .map(Ok)
                .ok_or_else(|| BatchFailure::of(&finished, None))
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
        let ((image, starts), file) = (lay_out(batch.rows, 0xcc), tempfile::NamedTempFile::new()?);
        std::fs::write(&file, image)?;
        let path = file.path().to_string_lossy();
        let (lines, shifted) = (self.disassemble(batch, &path, 0)?, self.disassemble(batch, &path, SHIFT)?);
        let answer = |(row, &start): (&&Row, &u64)| {
            let end = start + bytes_of(row).len() as u64;
            let own = lines.partition_point(|line| line.0 < start)..lines.partition_point(|line| line.0 < end);
            let texts: Vec<String> = own
                .clone()
                .map(|at| rebase(&lines[at].2, shifted.get(at).map_or("", |line| &line.2), start, false))
                .collect();
            let fits = lines[own.clone()]
                .first()
                .zip(lines[own].last())
                .is_some_and(|(first, last)| first.0 == start && last.0 + last.1 == end);
            // What ndisasm can't decode comes out as `db`, or as a prefix on a line of its own.
            match texts.iter().any(|text| text.starts_with("db ") || texts.len() > 1 && is_prefix(text)) {
                false if fits => Answer::Text(texts.join("; ")),
                _ => Answer::Rejected(format!(
                    "error: {}",
                    texts
                        .first()
                        .filter(|_| fits || texts.len() > 1)
                        .map_or("the bytes are not one whole instruction", |first| first)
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

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        if batch.direction == Direction::Encode { self.encode(batch) } else { self.decode(batch) }
    }
}
