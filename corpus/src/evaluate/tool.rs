//! A driver that is ready to be asked.

use anyhow::{Result, ensure};
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::WITH;

use crate::base::host::Host;
use crate::base::request::Request;
use crate::base::row::Row;
use crate::tool::driver::{Answer, Batch, Direction, Driver};
use crate::tool::isolate::{Unusable, ask_all};

/// A driver, set to one variant.
#[derive(Clone, Copy)]
pub struct Tool<'a> {
    pub driver: &'a dyn Driver,
    pub host: &'a dyn Host,
    pub variant: &'a str,
    pub timeout: std::time::Duration,
    pub unusable: Unusable,
}

impl Tool<'_> {
    pub fn ask(&self, direction: Direction, rows: &[&Row], run_alone: usize) -> Result<Vec<Answer>> {
        let Self { host, variant, timeout, .. } = *self;
        ensure!(
            self.driver.can(direction) || rows.is_empty(),
            "the driver has no command to {direction:?} with; set `inverse`"
        );
        ask_all(self.driver, Batch { host, direction, variant, rows, timeout }, run_alone, self.unusable)
    }

    /// Asks about inputs that only help to explain a result. A tool that can't help gives nothing.
    pub fn consult(&self, direction: Direction, rows: &[Row]) -> Option<Vec<Answer>> {
        if rows.is_empty() {
            return None;
        }
        let helper = Self { unusable: Unusable::IsError, ..*self };
        helper.ask(direction, &rows.iter().collect::<Vec<_>>(), 0).ok()
    }
}

/// Fails unless the driver's program is there, and is the build's own.
pub fn require_program(request: &Request, tool: Tool, direction: Direction) -> Result<()> {
    let Some(program) = tool.driver.program(direction, tool.variant) else { return Ok(()) };
    let found = tool.driver.locate(tool.host, &program);
    // An adapter says itself how to install what it lacks.
    ensure!(found.is_some() || direction == Direction::Execute, "missing tool {program}");
    found.iter().try_for_each(|found| request.check_own(found)).map_err(anyhow::Error::msg)
}

/// An answer as an outcome shows it. Bytes are written as the row's own are.
pub fn show(row: &Row, answer: &Answer) -> String {
    let written =
        |bytes: &[u8]| Encoding { bytes: bytes.to_vec(), word: row.bytes.as_ref().is_some_and(|own| own.word) };
    match answer {
        Answer::Bytes(bytes) if bytes.is_empty() => "(no bytes)".into(),
        Answer::Bytes(bytes) => written(bytes).to_string(),
        Answer::Relocated(bytes, relocations) => format!("{}{WITH}{relocations}", written(bytes)),
        Answer::Flawed(bytes, flaw) => format!("{} ({flaw})", written(bytes)),
        Answer::Nonsense(said) if said.is_empty() => "(no answer)".into(),
        Answer::Text(said) | Answer::Rejected(said) | Answer::Nonsense(said) | Answer::Crashed(said) => said.clone(),
        Answer::Unsupported(why) | Answer::Invalid(why) => why.clone(),
        Answer::Values(values) => format!("{values:x?}"),
        Answer::TimedOut => "timed out".into(),
    }
}
