//! The line protocol for simulators, which `docs/simulators.md` describes.

use std::collections::BTreeMap;

use opwatch_model::config::Suite;
use opwatch_model::isa::value::Assignment;
use serde::{Deserialize, Serialize};

use super::driver::{Answer, Batch, BatchFailure, Direction, Driver, available};
use crate::base::adapters;
use crate::base::host::Exit;
use crate::base::row::Row;
use crate::base::scrub::scrub;

/// What runs the adapters, unless a suite says otherwise.
pub const PYTHON: &str = "python3";

pub struct Simulator {
    /// Names the program that the adapter runs for a variant.
    pub program: fn(&str) -> Option<String>,
    command: String,
    arguments: Vec<String>,
    _adapters: Option<tempfile::TempDir>,
}

#[derive(Serialize)]
struct Question<'a> {
    id: usize,
    variant: &'a str,
    asm: Option<&'a str>,
    bytes: Option<String>,
    inputs: Vec<Place<'a>>,
    outputs: Vec<Place<'a>>,
}

/// An input with its value, or an output with its size.
#[derive(Serialize)]
struct Place<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    type_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<usize>,
}

impl<'a> Question<'a> {
    fn new(id: usize, variant: &'a str, row: &'a Row) -> Self {
        let place =
            |own: &'a Assignment, value, size| Place { name: &own.name, type_name: own.type_name(), value, size };
        Self {
            id,
            variant,
            asm: Some(&*row.asm).filter(|asm| !asm.is_empty()),
            bytes: row.bytes.as_ref().map(|bytes| bytes.hex()),
            inputs: row.inputs.iter().map(|own| place(own, Some(hex::encode(own.bytes())), None)).collect(),
            outputs: row.outputs.iter().map(|own| place(own, None, Some(own.size()))).collect(),
        }
    }
}

#[derive(Deserialize)]
struct Reply {
    id: usize,
    outputs: Option<BTreeMap<String, String>>,
    error: Option<String>,
    unsupported: Option<String>,
    invalid: Option<String>,
}

impl Reply {
    fn answer(self, row: &Row) -> Option<Answer> {
        Some(match (self.error, self.unsupported) {
            _ if let Some(mistake) = self.invalid => Answer::Invalid(scrub(&mistake)),
            (Some(said), _) => Answer::Rejected(format!("error: {}", scrub(&said))),
            (None, Some(why)) if why.trim().is_empty() => Answer::Unsupported("the simulator gave no reason".into()),
            (None, Some(why)) => Answer::Unsupported(scrub(&why)),
            (None, None) => {
                let mut values = BTreeMap::new();
                for (name, value) in self.outputs? {
                    let (bytes, output) = (hex::decode(value).ok()?, row.outputs.iter().find(|own| own.name == name));
                    let bits = 8 * bytes.len();
                    let Some(bytes) = output.map_or(Some(bytes.clone()), |own| own.widened(bytes)) else {
                        return Some(Answer::Invalid(format!(
                            "the expected value of `{name}` doesn't fit in its {bits} bits"
                        )));
                    };
                    values.insert(name, bytes);
                }
                Answer::Values(values)
            }
        })
    }
}

impl Simulator {
    /// The suite's own `command`.
    pub fn new(suite: &Suite) -> Self {
        let command = suite.command.clone().unwrap_or(PYTHON.into());
        Self { program: |_| None, command, arguments: suite.args.clone(), _adapters: None }
    }

    /// A shipped adapter, given as its module and flags. The suite's `command` is the Python that runs it.
    pub fn adapter(suite: &Suite, words: &[&str]) -> anyhow::Result<Self> {
        let dir = adapters::unpack()?;
        let start = std::iter::once(dir.path().to_string_lossy().into_owned());
        let arguments = start.chain(words.iter().map(|word| (*word).to_owned())).chain(suite.args.clone()).collect();
        Ok(Self { arguments, _adapters: Some(dir), ..Self::new(suite) })
    }
}

impl Driver for Simulator {
    fn can(&self, direction: Direction) -> bool {
        direction == Direction::Execute
    }

    fn program(&self, _: Direction, variant: &str) -> Option<String> {
        (self.program)(variant)
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let mut requests = Vec::new();
        for (id, row) in batch.rows.iter().enumerate() {
            serde_json::to_writer(&mut requests, &Question::new(id, batch.variant, row))?;
            requests.push(b'\n');
        }
        let arguments: Vec<&str> = self.arguments.iter().map(String::as_str).collect();
        let finished = batch.run(&self.command, &arguments, String::from_utf8(requests)?)?;
        let finished = available(finished)?;
        let mut answers: Vec<Option<Answer>> = vec![None; batch.rows.len()];
        let mut sound = finished.exit == Exit::Code(0);
        for line in finished.out().lines().filter(|line| !line.trim().is_empty()) {
            let reply = serde_json::from_str::<Reply>(line).ok().and_then(|reply| {
                let (slot, row) = (answers.get_mut(reply.id).filter(|slot| slot.is_none())?, batch.rows[reply.id]);
                Some((slot, reply.answer(row)?))
            });
            match reply {
                Some((slot, answer)) => *slot = Some(answer),
                None => sound = false,
            }
        }
        match answers.iter().position(Option::is_none) {
            None if sound => Ok(answers.into_iter().flatten().collect()),
            unanswered => Err(BatchFailure::of(&finished, unanswered.filter(|&at| at > 0))),
        }
    }
}
