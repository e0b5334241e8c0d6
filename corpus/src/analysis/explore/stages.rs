//! The order in which one variant's budget is spent.

use std::collections::HashSet;

use anyhow::Result;
use opwatch_model::isa::fields::Layout;
use opwatch_model::isa::instruction::opcode;

use super::{Exploration, Tally};
use crate::analysis::probe::learn::{self, Base};
use crate::analysis::probe::survey::{Survey, hash};
use crate::analysis::probe::sweep::{self, Priority};

/// Spends the budget: first on the corpus's own forms, then on those a bit away from them, and
/// last on the corpus's widest fields and on pairs of fields.
pub fn explore(mut survey: Survey, seed: u64, budget: usize, jobs: usize) -> Result<(Exploration, Tally)> {
    let mut random = fastrand::Rng::with_seed(seed ^ hash(survey.variant.as_bytes()));
    let (samples, mut bases) = (std::mem::take(&mut survey.samples), Vec::new());
    survey.asker.jobs = jobs;
    survey.limit = budget / 2;
    learn::learn(&mut survey, samples, &mut bases, &mut random)?;

    survey.limit = budget;
    let mut seen = HashSet::new();
    let sweeps = sweep::plan(&bases, &mut seen, &mut random);
    let (first, later) = sweeps.split_at(sweeps.partition_point(|sweep| sweep.priority <= Priority::Second));
    survey.tally.unswept = sweep::run(&mut survey, &bases, first, &mut random)?;

    let (own, part) = (bases.len(), survey.left() / 3);
    survey.limit = survey.tally.generated + part / 4;
    let neighbours = learn::neighbours(&survey, &bases);
    learn::learn(&mut survey, neighbours, &mut bases, &mut random)?;
    survey.limit += part - part / 4;
    let nearby = sweep::plan(&bases[own..], &mut seen, &mut random);
    let nearby = &nearby[..nearby.partition_point(|sweep| sweep.priority <= Priority::Second)];
    sweep::run(&mut survey, &bases[own..], nearby, &mut random)?;

    survey.limit = budget;
    sweep::run(&mut survey, &bases, later, &mut random)?;
    Ok(finish(survey, bases))
}

fn finish(survey: Survey, bases: Vec<Base>) -> (Exploration, Tally) {
    let mut exploration = Exploration { probes: survey.probes, origins: survey.origins, ..Exploration::default() };
    let layouts = exploration.fields.0.entry(survey.variant.to_string()).or_default();
    for Base { sample, fields, .. } in bases {
        let fields = fields.iter().map(|field| field.described()).collect();
        let of_opcode = layouts.entry(opcode(&sample.text)).or_default();
        of_opcode.push(Layout { asm: sample.text, bytes: sample.encoding.bytes, fields });
    }
    let tally = Tally { variants: 1, opcodes: layouts.len(), ..survey.tally };
    (exploration, tally)
}
