//! The exploration of one variant: what is asked in which order, and what has been answered.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::Result;
use opwatch_model::Location;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::fields::Layout;
use opwatch_model::isa::instruction::opcode;

use super::ask::Asker;
use super::isolate::Input;
use super::isolate::Question;
use super::learn;
use super::learn::Base;
use super::sweep::{self, Priority};
use super::words::{mnemonic, statements};
use super::{Exploration, Origin, Probe, Tally};
use crate::tool::driver::Answer;

/// Longer encodings are compared, but not varied.
const LONGEST_BYTES: usize = 32;

pub struct Survey<'a> {
    asker: Asker<'a>,
    variant: Arc<str>,
    origins: Vec<Origin>,
    /// For each origin, how many instructions its probes may decode to. More are no longer one encoding.
    statements: Vec<usize>,
    probes: Vec<Probe>,
    /// Each encoding that was queued, by its hash, with its place among the probes if it has one.
    known: HashMap<u64, Option<usize>>,
    queued: Vec<Probe>,
    /// The corpus's instructions that can be varied.
    samples: Vec<Sample>,
    /// How many generated encodings may have been queued by the end of this stage.
    limit: usize,
    tally: Tally,
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// The [`Probe::change`] of the first value of some bits, or of flipping them. Each further value adds to it.
pub fn change(encoding: &Encoding, bits: &[usize], flipping: bool) -> u32 {
    let mut hasher = DefaultHasher::new();
    (encoding.bytes.len(), bits, flipping).hash(&mut hasher);
    hasher.finish() as u32
}

impl<'a> Survey<'a> {
    /// Decodes the corpus's own encodings, which cost no budget.
    pub fn new(asker: Asker<'a>, variant: &str, seeds: Vec<(Location, Encoding)>) -> Result<Self> {
        let (origins, statements_allowed, probes, known, queued, samples, tally) = Default::default();
        let variant = variant.into();
        let mut survey = Self {
            asker,
            variant,
            origins,
            statements: statements_allowed,
            probes,
            known,
            queued,
            samples,
            limit: usize::MAX,
            tally,
        };
        for (location, encoding) in seeds {
            survey.queue(&encoding.bytes, survey.origins.len(), 0);
            // No two seeds are given up together.
            survey.origins.push(Origin {
                location,
                word: encoding.word,
                opcode: encoding.hex(),
                varied: String::new(),
            });
            survey.statements.push(usize::MAX);
        }
        survey.flush()?;
        survey.tally.own = std::mem::take(&mut survey.tally.generated);
        for probe in &survey.probes {
            let origin = &mut survey.origins[probe.origin];
            origin.opcode = opcode(probe.text.as_deref().unwrap_or_default());
            if let Some(text) = probe.text.clone().filter(|_| probe.bytes.len() <= LONGEST_BYTES) {
                let encoding = Encoding { bytes: probe.bytes.clone(), word: origin.word };
                survey.samples.push(Sample { location: origin.location.clone(), encoding, text });
            }
        }
        Ok(survey)
    }

    pub fn variant(&self) -> &str {
        &self.variant
    }

    /// How many mnemonics the corpus has, counting each length apart.
    pub fn mnemonics(&self) -> usize {
        let kinds = self.samples.iter().map(|sample| (mnemonic(&sample.text), sample.encoding.bytes.len()));
        kinds.collect::<HashSet<_>>().len()
    }

    /// How many more encodings this stage may generate.
    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.tally.generated)
    }

    /// Notes how the next probes are made.
    pub fn origin(&mut self, sample: &Sample, varied: String) -> usize {
        let (location, word) = (sample.location.clone(), sample.encoding.word);
        self.origins.push(Origin { location, word, opcode: opcode(&sample.text), varied });
        self.statements.push(statements(&sample.text).max(1));
        self.origins.len() - 1
    }

    /// Has an encoding decoded by the next flush, unless it is known. False once the budget is spent.
    pub fn queue(&mut self, bytes: &[u8], origin: usize, change: u32) -> bool {
        let left = self.left() > 0;
        if left && let std::collections::hash_map::Entry::Vacant(place) = self.known.entry(hash(bytes)) {
            place.insert(None);
            self.queued.push(Probe {
                variant: self.variant.clone(),
                bytes: bytes.to_vec(),
                text: None,
                origin,
                change,
            });
            self.tally.generated += 1;
        }
        left
    }

    pub fn flush(&mut self) -> Result<()> {
        let queued = std::mem::take(&mut self.queued);
        let questions: Vec<Question> = queued
            .iter()
            .map(|Probe { bytes, origin, change, .. }| {
                let Origin { opcode, varied, .. } = &self.origins[*origin];
                Question { input: Input::Bytes(bytes), group: (opcode, varied), change: *change }
            })
            .collect();
        let answers = self.asker.ask(&questions)?;
        for (probe, answer) in queued.into_iter().zip(answers) {
            let text = match answer {
                Some(Answer::Text(text)) if statements(&text) > self.statements[probe.origin] => continue,
                Some(Answer::Text(text)) => Some(text),
                Some(Answer::Rejected(_)) => None,
                _ => {
                    self.tally.troubled += 1;
                    continue;
                }
            };
            self.known.insert(hash(&probe.bytes), Some(self.probes.len()));
            self.probes.push(Probe { text, ..probe });
        }
        Ok(())
    }

    /// What an encoding decoded to.
    pub fn text(&self, encoding: &Encoding) -> Option<&str> {
        self.probes[(*self.known.get(&hash(&encoding.bytes))?)?].text.as_deref()
    }

    /// Spends the budget: first on the corpus's own forms, then on those a bit away from them, and
    /// last on the corpus's widest fields and on pairs of fields.
    pub fn explore(mut self, seed: u64, budget: usize, jobs: usize) -> Result<(Exploration, Tally)> {
        let mut random = fastrand::Rng::with_seed(seed ^ hash(self.variant.as_bytes()));
        let (samples, mut bases) = (std::mem::take(&mut self.samples), Vec::new());
        self.asker.jobs = jobs;
        self.limit = budget / 2;
        learn::learn(&mut self, samples, &mut bases, &mut random)?;

        self.limit = budget;
        let mut seen = HashSet::new();
        let sweeps = sweep::plan(&bases, &mut seen, &mut random);
        let (first, later) = sweeps.split_at(sweeps.partition_point(|sweep| sweep.priority <= Priority::Second));
        self.tally.unswept = sweep::run(&mut self, &bases, first, &mut random)?;

        let (own, part) = (bases.len(), self.left() / 3);
        self.limit = self.tally.generated + part / 4;
        let neighbours = learn::neighbours(&self, &bases);
        learn::learn(&mut self, neighbours, &mut bases, &mut random)?;
        self.limit += part - part / 4;
        let nearby = sweep::plan(&bases[own..], &mut seen, &mut random);
        let nearby = &nearby[..nearby.partition_point(|sweep| sweep.priority <= Priority::Second)];
        sweep::run(&mut self, &bases[own..], nearby, &mut random)?;

        self.limit = budget;
        sweep::run(&mut self, &bases, later, &mut random)?;
        Ok(self.finish(bases))
    }

    fn finish(self, bases: Vec<Base>) -> (Exploration, Tally) {
        let mut exploration = Exploration { probes: self.probes, origins: self.origins, ..Exploration::default() };
        let layouts = exploration.fields.0.entry(self.variant.to_string()).or_default();
        for Base { sample, fields, .. } in bases {
            let fields = fields.iter().map(|field| field.described()).collect();
            let of_opcode = layouts.entry(opcode(&sample.text)).or_default();
            of_opcode.push(Layout { asm: sample.text, bytes: sample.encoding.bytes, fields });
        }
        let tally = Tally { variants: 1, opcodes: layouts.len(), ..self.tally };
        (exploration, tally)
    }
}

/// An instruction that decodes.
#[derive(Clone)]
pub struct Sample {
    /// Of the corpus's instruction that it is, or derives from.
    pub location: Location,
    pub encoding: Encoding,
    pub text: String,
}
