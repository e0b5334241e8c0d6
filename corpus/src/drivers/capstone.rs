//! Driver `capstone`: the library that the checkout has built, which has modes that `cstool` can't name.

use opwatch_model::Kind;
use opwatch_model::isa::target::Isa;

use super::cstool::unless_partial;
use crate::base::adapters;
use crate::base::capstone::Setting;
use crate::base::host::Exit;
use crate::base::row::Row;
use crate::base::scrub::gist;
use crate::tool::by_hand;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, available, bytes_of, read_answer};
use crate::tool::simulator::PYTHON;

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    kinds: &[Kind::Decode, Kind::Reject],
    one_command: true,
    interpreter: Some(PYTHON),
    explored_rows: 20_000,
    ..DriverDescriptor::new("capstone", |suite, _| {
        Ok(Box::new(Capstone { python: suite.command.clone().unwrap_or(PYTHON.into()), adapters: adapters::unpack()? }))
    })
};

/// The exit status by which the adapter says that this build lacks the architecture, a mode or an option.
const LACKS_VARIANT: i32 = 66;

struct Capstone {
    python: String,
    adapters: tempfile::TempDir,
}

impl Capstone {
    fn decode(&self, batch: Batch, more: &[&str]) -> Result<Vec<Answer>, BatchFailure> {
        let (setting, folder) = (Setting::parse(batch.variant), self.adapters.path().to_string_lossy());
        let options = setting.options.iter().map(String::as_str).chain(more.iter().copied());
        let arguments: Vec<&str> = [&*folder, "decoders.capstone", &setting.arch].into_iter().chain(options).collect();
        let line = |row: &&Row| format!("{:x} {}\n", row.origin(), hex::encode(bytes_of(row)));
        let finished = available(batch.run(&self.python, &arguments, batch.rows.iter().map(line).collect())?)?;
        let read = |(row, line): (&&Row, &str)| match line
            .split_once(' ')
            .and_then(|(size, text)| Some((size.parse().ok()?, text)))
        {
            Some((size, text)) => {
                read_answer(Direction::Decode, Isa::default(), &unless_partial(row, size, text.to_owned()))
            }
            None => Answer::Rejected("error: invalid assembly code".into()),
        };
        let answers: Vec<Answer> = batch.rows.iter().zip(finished.out().lines()).map(read).collect();
        match finished.exit {
            Exit::Code(0) if answers.len() == batch.rows.len() => Ok(answers),
            Exit::Code(LACKS_VARIANT) => Err(BatchFailure::Unsupported(gist(&finished.err()))),
            _ => Err(BatchFailure::of(&finished, Some(answers.len()))),
        }
    }
}

impl Driver for Capstone {
    fn can(&self, direction: Direction) -> bool {
        direction == Direction::Decode
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn by_hand(&self, batch: Batch) -> Option<String> {
        let words = super::cstool::words(batch.variant, "").ok()?;
        let flags: String = words.flags.iter().map(|flag| format!(" {flag}")).collect();
        Some(format!("cstool{flags} {} {}", by_hand::quoted(&words.name), by_hand::input(batch)))
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let mut answers = self.decode(batch, &[])?;
        let fits = |row: &Row, answer: &Answer| matches!(answer, Answer::Text(text) if row.is_text(text));
        if batch.rows.iter().zip(&answers).any(|(row, answer)| row.any_register_names && !fits(row, answer)) {
            let numbered = match self.decode(batch, &["noregname"]) {
                Err(BatchFailure::Unsupported(_)) => Vec::new(),
                numbered => numbered?,
            };
            for ((row, answer), numbered) in batch.rows.iter().zip(&mut answers).zip(numbered) {
                if row.any_register_names && !fits(row, answer) && fits(row, &numbered) {
                    *answer = numbered;
                }
            }
        }
        Ok(answers)
    }
}
