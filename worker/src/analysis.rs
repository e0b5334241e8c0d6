//! Analysis jobs: work that uses a suite's build and tools, and gives no outcomes.
//!
//! An exploration and a gate's audit take several steps, each in the sandbox of one build. Each leaves a
//! file, which the next reads.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};

use anyhow::Result;
use opwatch_corpus::Host;
use opwatch_corpus::analysis::audit::changes::{self, Progress};
use opwatch_corpus::analysis::audit::{self, Build, Options};
use opwatch_corpus::analysis::explore::Exploration;
use opwatch_corpus::analysis::{explore, inventory};
use opwatch_model::isa::fields::Fields;
use opwatch_model::isa::instruction::family;
use opwatch_model::plan::Analysis;
use opwatch_model::protocol::{Entry, Learned};

use crate::machine::Machine;
use crate::order::Order;

fn learned(exploration: Exploration) -> Vec<Entry> {
    let words: BTreeMap<&str, bool> =
        exploration.probes.iter().map(|probe| (&*probe.variant, exploration.origins[probe.origin].word)).collect();
    let mut families: BTreeMap<(String, String), Fields> = BTreeMap::new();
    for (variant, opcodes) in exploration.fields.0 {
        for (opcode, layouts) in opcodes {
            let own = families.entry((variant.clone(), family(&opcode).to_owned())).or_default();
            own.0.entry(variant.clone()).or_default().insert(opcode, layouts);
        }
    }
    let entry = |((variant, family), fields): ((String, String), Fields)| {
        Entry::Fields(Learned { word: words.get(variant.as_str()) == Some(&true), variant, family, fields })
    };
    families.into_iter().map(entry).collect()
}

/// Does an analysis job, or one step of it, inside the sandbox.
pub fn perform(analysis: &Analysis, order: &Order, machine: &Machine) -> Result<()> {
    let mut output = BufWriter::new(File::create(&order.output)?);
    let entries = match (analysis, &order.explored) {
        (Analysis::Inventory { command, format }, _) => {
            vec![Entry::Inventory(inventory::of_command(command, *format, &order.request.suite, machine)?)]
        }
        (&Analysis::Explore { seed, budget, .. }, None) => {
            serde_json::to_writer(&mut output, &explore::probes(&order.request, machine, seed, budget as usize)?)?;
            Vec::new()
        }
        (Analysis::Explore { .. }, Some(file)) => {
            let exploration: Exploration = serde_json::from_reader(BufReader::new(File::open(file)?))?;
            exploration.notes.iter().for_each(|note| machine.log(note));
            let findings = explore::compare(&exploration, &order.request, machine)?
                .into_iter()
                .map(opwatch_model::CaseResult::storable);
            let inventory = Entry::Inventory(inventory::of_exploration(&exploration));
            findings.map(Entry::CaseResult).chain([inventory]).chain(learned(exploration)).collect()
        }
        (Analysis::Audit { seed, budget, base, .. }, earlier) => {
            let build = Build { request: &order.request, host: machine };
            let options = Options { again: &order.again, ..Options::new(*seed, budget.map(|own| own as usize)) };
            let read = |file| anyhow::Ok(serde_json::from_reader(BufReader::new(File::open(file)?))?);
            match base
                .as_ref()
                .map(|_| changes::step(build, options, earlier.as_ref().map(read).transpose()?))
                .transpose()?
            {
                None => vec![Entry::Audit(audit::audit(build, options)?.whole()?.audit)],
                Some(Progress::Done(audit)) => vec![Entry::Audit(audit)],
                Some(progress) => serde_json::to_writer(&mut output, &progress).map(|()| Vec::new())?,
            }
        }
    };
    for entry in entries {
        writeln!(output, "{}", serde_json::to_string(&entry)?)?;
    }
    Ok(output.flush()?)
}
