//! Driver `gnu`: `as` and `objdump`.

mod image;
pub mod variant;

use std::path::PathBuf;

use self::variant::{Variant, relatives};
use crate::base::blocks::may_open_block;
use crate::base::branches::is_relative;
use crate::base::host::{Exit, Host};
use crate::base::printed::{Printed, is_prefixes_alone, is_undecoded, without_tail};
use crate::base::row::Row;
use crate::base::scrub::scrub;
use crate::tool::apart::{apart, leaves_state};
use crate::tool::by_hand;
use crate::tool::commands::Commands;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, bytes_of, rejected_by, until_accepted};
use crate::tool::object;
use crate::tool::positions::{Position, SHIFT};
use crate::tool::program::{Program, text_of};

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    intel: Some("intel"),
    ..DriverDescriptor::new("gnu", |suite, kind| Ok(Box::new(Gnu(Commands::new(suite, kind)))))
};

/// Where a row with no address of its own is decoded. Near targets then stay above 0, even with 16 bits.
const START: u64 = 0x8000;

pub struct Gnu(pub Commands);

fn start_of(row: &Row) -> u64 {
    if row.placed { row.address } else { START }
}

/// A row's answer, from its part of objdump's output and the same part made [`SHIFT`] further on.
fn decoded(variant: &Variant, row: &Row, section: &str, shifted: &str) -> Answer {
    let relative = is_relative(&row.asm) || row.asm.is_empty() && !row.placed;
    let position = Position { family: variant.isa.family, bits: variant.bits(), start: start_of(row), relative };
    let [lines, shifted] =
        [section, shifted].map(|text| Vec::from_iter(text.lines().skip(1).filter_map(Printed::by_objdump)));
    let texts = lines.iter().zip(&shifted).filter(|(line, _)| !line.text.is_empty()).map(|(line, shifted)| {
        if is_undecoded(line.text) {
            return Err(line.text.trim_start_matches([';', '@', ' ']).replace(&format!("{:#x}", line.address), "N"));
        }
        let text = position.rebase(row, line.address, &without_tail(line.text), &without_tail(shifted.text));
        if text.starts_with('.') { Err(text) } else { Ok(text) }
    });
    let is_whole = lines.iter().map(Printed::size).sum::<u64>() == bytes_of(row).len() as u64;
    match texts.collect::<Result<Vec<_>, _>>() {
        Ok(texts) if is_whole && texts.last().is_some_and(|last| !is_prefixes_alone(last)) => {
            Answer::Text(texts.join("; "))
        }
        Ok(texts) => Answer::Rejected(format!("error: the bytes are not one whole instruction: {}", texts.join("; "))),
        Err(said) => Answer::Rejected(format!("error: {}", scrub(&said))),
    }
}

impl Gnu {
    fn command(&self, batch: Batch) -> String {
        let Some(program) = self.program(batch.direction, batch.variant) else {
            return self.0.get(batch.direction).unwrap_or_default().to_owned();
        };
        let found = self.locate(batch.host, &program).and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        shlex::try_quote(&found.unwrap_or(program)).map(Into::into).unwrap_or_default()
    }

    fn encode(&self, batch: Batch, alone: bool) -> Result<Vec<Answer>, BatchFailure> {
        let (variant, dir) = (Variant::parse(batch.variant), tempfile::tempdir()?);
        let [source, object] = ["batch.s", "batch.o"].map(|name| dir.path().join(name).to_string_lossy().into_owned());
        let flags = variant.as_flags(batch.rows.iter().any(|row| row.listed));
        let arguments: Vec<&str> = flags.iter().map(String::as_str).chain(["-o", &object, &source]).collect();
        until_accepted(batch, |rows| {
            let program = Program::in_sections(&variant.preamble(), rows, variant.isa.family, alone, text_of);
            std::fs::write(&source, &program.text)?;
            let finished = batch.run(&self.command(batch), &arguments, String::new())?;
            if finished.exit != Exit::Code(0) {
                let rejection = |line: &str| {
                    let (place, said) = line.split_once(": Error: ")?;
                    let number = place.strip_prefix(&source).and_then(|rest| rest.strip_prefix(':')?.parse().ok());
                    // Some errors are found at the end of the file, and name no line.
                    let at = number.map_or((rows.len() == 1).then_some(0), |number| program.row_at(number))?;
                    Some((at, format!("error: {}", object::without_sections(&scrub(said)))))
                };
                return rejected_by(&finished, finished.err().lines().rev().filter_map(rejection).collect());
            }
            let answers = object::read(&std::fs::read(&object).unwrap_or_default(), (!alone).then_some(rows.len()));
            answers.map(Ok).ok_or_else(|| BatchFailure::of(&finished, None))
        })
    }

    /// objdump's output for each row.
    fn disassemble(
        &self,
        batch: Batch,
        variant: &Variant,
        file: &str,
        shift: u64,
    ) -> Result<Vec<String>, BatchFailure> {
        let (flags, shift) = (variant.objdump_flags(), format!("--adjust-vma={shift}"));
        let arguments: Vec<&str> =
            ["-d", "-z", "-w", &shift].into_iter().chain(flags.iter().map(String::as_str)).chain([file]).collect();
        let finished = batch.run(&self.command(batch), &arguments, String::new())?;
        let sections: Vec<String> = finished.out().split("Disassembly of section").skip(1).map(str::to_owned).collect();
        let is_sound = finished.exit == Exit::Code(0) && sections.len() == batch.rows.len();
        if is_sound { Ok(sections) } else { Err(BatchFailure::of(&finished, None)) }
    }

    fn decode(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let (variant, file) = (Variant::parse(batch.variant), tempfile::NamedTempFile::new()?);
        std::fs::write(&file, image::write(&variant, batch.rows.iter().map(|row| (start_of(row), bytes_of(row)))))?;
        let path = file.path().to_string_lossy();
        let (sections, shifted) =
            (self.disassemble(batch, &variant, &path, 0)?, self.disassemble(batch, &variant, &path, SHIFT)?);
        Ok(batch
            .rows
            .iter()
            .zip(sections.iter().zip(&shifted))
            .map(|(row, (own, shifted))| decoded(&variant, row, own, shifted))
            .collect())
    }
}

impl Driver for Gnu {
    fn program(&self, direction: Direction, variant: &str) -> Option<String> {
        let name = if direction == Direction::Encode { "as" } else { "objdump" };
        self.0.get(direction).is_none().then(|| format!("{}{name}", Variant::parse(variant).prefix))
    }

    fn locate(&self, host: &dyn Host, program: &str) -> Option<PathBuf> {
        let name = program.rsplit('-').next().unwrap_or(program);
        host.find(program)
            .or_else(|| relatives(program).iter().find_map(|prefix| host.find(&format!("{prefix}{name}"))))
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn by_hand(&self, batch: Batch) -> Option<String> {
        let (variant, command) = (Variant::parse(batch.variant), self.command(batch));
        if batch.direction == Direction::Decode {
            let flags = by_hand::words(&variant.objdump_flags());
            return Some(format!("{} && {command} -D -b binary{flags} case.bin", by_hand::write_bytes(batch)));
        }
        let (source, flags) = (variant.preamble() + &batch.rows[0].asm, by_hand::words(&variant.as_flags(false)));
        Some(format!("{} > case.s && {command}{flags} -al -o case.o case.s", by_hand::echo(&source)))
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let (jobs, isa) = (batch.host.jobs(), Variant::parse(batch.variant).isa);
        if batch.direction == Direction::Encode {
            return apart(batch, jobs, |row| leaves_state(&row.asm), &|batch| self.encode(batch, false), &|batch| {
                self.encode(batch, true)
            });
        }
        // objdump carries a block's state over to a section that starts at the next address.
        let decode = &|batch: Batch| self.decode(batch);
        apart(batch, jobs, |row| row.placed && may_open_block(isa, bytes_of(row)), decode, decode)
    }
}
