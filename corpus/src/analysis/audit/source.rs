//! Where an audit's inputs come from.

use anyhow::Result;
use opwatch_model::Kind;

use super::bench::Bench;
use super::encodings::Encodings;
use super::states::States;
use super::trial::{Trial, Verdict};
use crate::analysis::probe::learn::Base;
use crate::formats::descriptor::PlacedRows;

pub enum Source<'a> {
    Encodings(Box<Encodings<'a>>),
    States(States),
}

impl<'a> Source<'a> {
    /// `corpus` holds any rows that the suite has of its own.
    pub fn discover(bench: &'a Bench, mut corpus: PlacedRows, seed: u64, budget: Option<usize>) -> Result<Self> {
        corpus.retain(|(_, row)| row.variant.is_empty() || row.variant == bench.variant);
        Ok(if bench.kind == Kind::Execute {
            Self::States(States::discover(bench, corpus.into_iter().map(|(_, row)| row).collect(), seed, budget)?)
        } else {
            let seeds = corpus.into_iter().filter_map(|(location, row)| Some((location, row.bytes?)));
            Self::Encodings(Box::new(Encodings::discover(bench, seeds.collect(), seed, budget)?))
        })
    }

    /// A few inputs of every opcode, which take at most a third of the budget.
    pub fn sample(&mut self) -> Result<Vec<Trial>> {
        match self {
            Self::Encodings(own) => own.sample(32, own.budget.div_ceil(3)),
            Self::States(own) => Ok(own.sample()),
        }
    }

    /// The next inputs for the wanted opcodes, until the steps run out. Forms that the tool refused in `sample` get none.
    pub fn deepen(
        &mut self,
        step: usize,
        sample: &[Trial],
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Vec<Trial>>> {
        match self {
            Self::Encodings(own) => {
                let refused = sample.iter().filter(|trial| trial.verdict == Verdict::Lacking);
                own.deepen(step, &refused.map(|trial| &trial.bytes[..]).collect(), is_wanted)
            }
            Self::States(own) => Ok(own.deepen(step, sample, is_wanted)),
        }
    }

    pub fn into_bases(self) -> Vec<Base> {
        if let Self::Encodings(own) = self { own.bases } else { Vec::new() }
    }
}
