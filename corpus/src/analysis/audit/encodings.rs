//! The inputs of a decoder's or an encoder's audit, which the reference's decoder finds.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, ensure};
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{opcode, parts};
use opwatch_model::isa::target::Family;
use opwatch_model::{Kind, Location};

use super::bench::{Bench, assemble, decode};
use super::trial::Trial;
use crate::analysis::probe::ask::Asker;
use crate::analysis::probe::discover::{self, Known, is_sound};
use crate::analysis::probe::learn::{self, Base};
use crate::analysis::probe::survey::{Survey, hash};
use crate::analysis::probe::sweep::{self, Priority};
use crate::tool::apart::leaves_state;

/// With no budget given: the inputs for each opcode, and the most in all.
const USUAL_PER_OPCODE: usize = 4000;
const USUAL_IN_ALL: usize = 1_500_000;

/// The same where each input costs a process.
const USUAL_ALONE: usize = 40_000;

/// The most encodings that are decoded to find the opcodes.
const EFFORT: usize = 900_000;

pub struct Encodings<'a> {
    survey: Survey<'a>,
    known: Known,
    kind: Kind,
    respell: fn(&str) -> String,
    random: fastrand::Rng,
    pub budget: usize,
    pub bases: Vec<Base>,
    /// How many of the survey's origins are a corpus's.
    seeds: usize,
    /// How many of the survey's probes the search for opcodes made.
    discovered: usize,
    /// The inputs that have been handed out.
    given: HashSet<u64>,
}

/// The trials whose text the reference assembles, and decodes again, with the bytes that it makes of them.
fn assembled(reference: &Asker, mut trials: Vec<Trial>) -> Result<Vec<Trial>> {
    let assembled = assemble(reference, trials.iter().map(|own| own.text.as_str()))?;
    let others =
        trials.iter().zip(&assembled).filter_map(|(trial, bytes)| bytes.as_deref().filter(|own| *own != trial.bytes));
    let (mut texts, mut assembled) = (decode(reference, others)?.into_iter(), assembled.into_iter());
    trials.retain_mut(|trial| {
        assembled.next().flatten().is_some_and(|bytes| {
            std::mem::replace(&mut trial.bytes, bytes) == trial.bytes
                || texts.next().flatten().as_ref() == Some(&trial.text)
        })
    });
    Ok(trials)
}

impl<'a> Encodings<'a> {
    /// Finds the reference's opcodes, starting from a corpus's encodings if there are some.
    pub fn discover(
        bench: &'a Bench,
        seeds: Vec<(Location, Encoding)>,
        seed: u64,
        budget: Option<usize>,
    ) -> Result<Self> {
        let (reference, tool) = (bench.reference(0)?, bench.tool(&[])?.descriptor);
        let is_slow = reference.descriptor.process_per_row;
        let usual = if is_slow || tool.process_per_row { USUAL_ALONE } else { USUAL_IN_ALL };
        let effort =
            if is_slow { budget.unwrap_or(usual) / 2 } else { budget.unwrap_or(usual).saturating_mul(20).min(EFFORT) };
        let (variant, own) = (reference.variant().to_owned(), seeds.len());
        let (mut survey, mut known) = (Survey::new(reference, &variant, seeds)?, Known::default());
        discover::discover(&mut survey, &mut known, bench.family, effort.max(1000), seed)?;
        ensure!(
            !known.forms.is_empty(),
            "the reference {} decodes none of the bytes that were tried",
            bench.references[0].name
        );
        let opcodes: BTreeSet<&str> = known.forms.keys().map(|(mnemonic, _)| parts(mnemonic).opcode).collect();
        let budget = budget.unwrap_or(usual.min(USUAL_PER_OPCODE * opcodes.len()));
        let (discovered, random, (bases, given)) =
            (survey.probes.len(), fastrand::Rng::with_seed(seed), Default::default());
        let respell = if bench.family == Family::X86 { tool.respell } else { str::to_owned };
        Ok(Self { survey, known, kind: bench.kind, respell, random, budget, bases, seeds: own, discovered, given })
    }

    /// Some of each opcode's encodings, with those of a corpus first, and then each of its forms.
    pub fn sample(&mut self, per_opcode: usize, most: usize) -> Result<Vec<Trial>> {
        let forms = self.known.forms.values().flat_map(|own| own.iter().map(|own| &own.encoding.bytes[..]).zip(0..));
        let forms: HashMap<&[u8], usize> = forms.collect();
        let mut by_opcode: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (at, probe) in self.survey.probes.iter().enumerate() {
            let Some(text) = probe.text.as_ref().filter(|text| is_sound(text)) else { continue };
            by_opcode.entry(parts(text).opcode).or_default().push((
                (probe.origin >= self.seeds, forms.get(&probe.bytes[..]).copied().unwrap_or(usize::MAX)),
                hash(&probe.bytes),
                at,
            ));
        }
        let mut turns = Vec::new();
        for own in by_opcode.values_mut() {
            own.sort_unstable();
            turns.extend(own.iter().take(per_opcode).enumerate().map(|(turn, &(.., at))| (turn, at)));
        }
        turns.sort_unstable();
        turns.truncate(most);
        let mut places: Vec<usize> = turns.into_iter().map(|(_, at)| at).collect();
        places.sort_by_cached_key(|&at| self.survey.probes[at].text.as_deref().map(opcode));
        self.trials(places.into_iter())
    }

    /// Learns each form's fields and sweeps them, for the opcodes that are wanted. Each step makes some more inputs,
    /// and the last gives `None`.
    pub fn deepen(
        &mut self,
        step: usize,
        refused: &HashSet<&[u8]>,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Vec<Trial>>> {
        let (left, first) = (self.budget.saturating_sub(self.given.len()), self.survey.probes.len());
        let (survey, random) = (&mut self.survey, &mut self.random);
        let (shares, mut seen) = ([3, 2, 4, 2, 1], HashSet::new());
        let Some(share) = shares.get(step) else { return Ok(None) };
        survey.limit = survey.tally.generated + left / share;
        let mut samples = match step {
            0 => self.known.forms.values().flatten().cloned().collect(),
            // A sweep comes upon aliases, and upon instructions with no operand.
            2 => [self.known.take_new(survey), learn::neighbours(survey, &self.bases)].concat(),
            _ => Vec::new(),
        };
        samples.retain(|sample| {
            is_sound(&sample.text)
                && is_wanted(parts(&sample.text).opcode)
                && !refused.contains(&sample.encoding.bytes[..])
        });
        learn::learn(survey, samples, &mut self.bases, random)?;
        let mut sweeps = sweep::plan(&self.bases, &mut seen, random);
        sweeps.retain(|sweep| match step {
            1 => sweep.priority == Priority::First,
            3 => sweep.priority <= Priority::Second,
            4 => true,
            _ => false,
        });
        sweep::run(survey, &self.bases, &sweeps, random)?;
        let new = first..self.survey.probes.len();
        // What is left of the budget goes to the random encodings, in which all fields vary at once.
        let spare = if step + 1 == shares.len() { left.saturating_sub(new.len()) } else { 0 };
        let is_spare =
            |&at: &usize| self.survey.probes[at].text.as_ref().is_some_and(|own| is_wanted(parts(own).opcode));
        let spare: Vec<usize> = (0..self.discovered).filter(is_spare).take(spare).collect();
        self.trials(new.chain(spare)).map(Some)
    }

    fn trials(&mut self, places: impl Iterator<Item = usize>) -> Result<Vec<Trial>> {
        let (mut trials, is_encoded) = (Vec::new(), self.kind == Kind::Encode);
        for probe in places.map(|at| &self.survey.probes[at]) {
            let text = probe.text.as_deref().unwrap_or_default();
            let is_fair =
                if is_encoded { is_sound(text) && !leaves_state(text) } else { text.is_empty() || is_sound(text) };
            if is_fair && self.given.insert(hash(if is_encoded { text.as_bytes() } else { &probe.bytes })) {
                trials.push(Trial { change: probe.change, ..Trial::new(probe.bytes.clone(), text.to_owned()) });
            }
        }
        if is_encoded && self.survey.asker.can_encode() {
            trials = assembled(&self.survey.asker, trials)?;
        }
        trials.iter_mut().filter(|_| is_encoded).for_each(|trial| trial.text = (self.respell)(&trial.text));
        Ok(trials)
    }
}
