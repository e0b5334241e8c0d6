//! The line protocol for simulators, which `docs/simulators.md` describes.

use crate::base::row::Row;
use std::collections::BTreeMap;

use anyhow::anyhow;
use opwatch_model::config::{DriverName, Suite};
use opwatch_model::isa::value::Assignment;
use serde::Deserialize;
use serde_json::json;

use crate::tool::driver::Answer;
use crate::tool::driver::Batch;
use crate::tool::driver::Direction;
use crate::tool::driver::Driver;
use crate::tool::driver::Trouble;
use crate::base::adapters;
use crate::base::host::Exit;
use crate::base::scrub::scrub;

pub struct Simulator {
    name: DriverName,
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
}

impl Reply {
    fn answer(self) -> Option<Answer> {
        Some(match (self.error, self.unsupported) {
            (Some(said), _) => Answer::Rejected(format!("error: {}", scrub(&said))),
            (None, Some(why)) => Answer::Unsupported(scrub(&why)),
            (None, None) => Answer::Values(
                self.outputs?
                    .into_iter()
                    .map(|(name, value)| Some((name, hex::decode(value).ok()?)))
                    .collect::<Option<_>>()?,
            ),
        })
    }
}

impl Simulator {
    /// For a shipped adapter, the suite's `command` is the Python that runs it.
    pub fn new(name: DriverName, suite: &Suite) -> anyhow::Result<Self> {
        let shipped: &[&str] = match name {
            DriverName::Unicorn => &["unicorn_sim.py"],
            DriverName::Qemu => &["qemu_user.py"],
            DriverName::Native => &["qemu_user.py", "--native"],
            DriverName::GpgpuSim => &["gpgpu_sim.py"],
            DriverName::Cuda => &["cuda_gpu.py"],
            _ => &[],
        };
        let dir = (!shipped.is_empty()).then(adapters::unpack).transpose()?;
        let script = dir.iter().map(|dir| dir.path().join(shipped[0]).to_string_lossy().into_owned());
        let arguments =
            script.chain(shipped.iter().skip(1).map(|flag| (*flag).to_owned())).chain(suite.args.clone()).collect();
        Ok(Self { name, command: suite.command.clone().unwrap_or("python3".into()), arguments, _adapters: dir })
    }
}

impl Driver for Simulator {
    fn can(&self, direction: Direction) -> bool {
        direction == Direction::Execute
    }

    fn program(&self, _: Direction, variant: &str) -> Option<String> {
        (self.name == DriverName::Qemu).then(|| format!("qemu-{variant}"))
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, Trouble> {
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
            return Err(Trouble::Fatal(anyhow!("{}", finished.err().trim())));
        }
        let mut answers: Vec<Option<Answer>> = vec![None; batch.rows.len()];
        let mut sound = finished.exit == Exit::Code(0);
        for line in finished.out().lines().filter(|line| !line.trim().is_empty()) {
            let reply = serde_json::from_str::<Reply>(line)
                .ok()
                .and_then(|reply| Some((answers.get_mut(reply.id).filter(|slot| slot.is_none())?, reply.answer()?)));
            match reply {
                Some((slot, answer)) => *slot = Some(answer),
                None => sound = false,
            }
        }
        match answers.iter().position(Option::is_none) {
            None if sound => Ok(answers.into_iter().flatten().collect()),
            unanswered => Err(Trouble::of(&finished, unanswered.filter(|&at| at > 0))),
        }
    }
}
