//! The line protocol for simulators, which `docs/simulators.md` describes.

use std::collections::BTreeMap;

use anyhow::anyhow;
use opwatch_model::config::Suite;
use opwatch_model::isa::value::Assignment;
use serde::Deserialize;
use serde_json::json;

use super::driver::{Answer, Batch, BatchFailure, Direction, Driver};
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
        let input = |value: &Assignment| json!({ "name": value.name, "type": value.type_name(), "value": hex::encode(value.bytes()) });
        let output =
            |value: &Assignment| json!({ "name": value.name, "type": value.type_name(), "size": value.size() });
        let request = |(id, row): (usize, &&Row)| {
            let (asm, bytes) =
                (Some(&row.asm).filter(|asm| !asm.is_empty()), row.bytes.as_ref().map(|bytes| bytes.hex()));
            let (inputs, outputs): (Vec<_>, Vec<_>) =
                (row.inputs.iter().map(input).collect(), row.outputs.iter().map(output).collect());
            format!(
                "{}\n",
                json!({ "id": id, "variant": batch.variant, "asm": asm, "bytes": bytes, "inputs": inputs, "outputs": outputs })
            )
        };
        let arguments: Vec<&str> = self.arguments.iter().map(String::as_str).collect();
        let finished = batch.run(&self.command, &arguments, batch.rows.iter().enumerate().map(request).collect())?;
        if finished.exit == Exit::Code(adapters::UNAVAILABLE) {
            return Err(BatchFailure::Fatal(anyhow!("{}", finished.err().trim())));
        }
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
