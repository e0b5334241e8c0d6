//! The exploration of one variant: what has been asked, and what has been answered.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::Result;
use opwatch_model::Location;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::opcode;

use super::ask::Asker;
use super::isolate::{Input, Question};
use super::words::{mnemonic, statements};
use super::{Origin, Probe, Tally};
use crate::tool::driver::Answer;

/// Longer encodings are compared, but not varied.
const LONGEST_BYTES: usize = 32;

pub struct Survey<'a> {
    pub asker: Asker<'a>,
    pub variant: Arc<str>,
    pub origins: Vec<Origin>,
    /// For each origin, how many instructions its probes may decode to. More are no longer one encoding.
    statements: Vec<usize>,
    pub probes: Vec<Probe>,
    /// How many encodings were queued before each, by its hash.
    known: HashMap<u64, u32>,
    /// In that order, each one's place among the probes, if it has one.
    places: Vec<Option<u32>>,
    queued: Vec<Probe>,
    /// The corpus's instructions that can be varied.
    pub samples: Vec<Sample>,
    /// How many generated encodings may have been queued by the end of this stage.
    pub limit: usize,
    pub tally: Tally,
}

pub fn hash(bytes: &[u8]) -> u64 {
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
            places: Vec::new(),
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
            place.insert((self.places.len() + self.queued.len()) as u32);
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
        let first = self.places.len();
        self.places.resize(first + queued.len(), None);
        self.probes.reserve(queued.len());
        for ((probe, answer), place) in queued.into_iter().zip(answers).zip(&mut self.places[first..]) {
            let text = match answer {
                Some(Answer::Text(text)) if statements(&text) > self.statements[probe.origin] => continue,
                Some(Answer::Text(text)) => Some(text),
                Some(Answer::Rejected(_)) => None,
                _ => {
                    self.tally.failed += 1;
                    continue;
                }
            };
            *place = Some(self.probes.len() as u32);
            self.probes.push(Probe { text, ..probe });
        }
        Ok(())
    }

    /// What an encoding decoded to.
    pub fn text(&self, encoding: &Encoding) -> Option<&str> {
        let place = (*self.places.get(*self.known.get(&hash(&encoding.bytes))? as usize)?)?;
        self.probes[place as usize].text.as_deref()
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
