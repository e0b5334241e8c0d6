//! Learning which bits of an instruction drive which operand, by flipping them.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::fields::Field;
use opwatch_model::isa::instruction::parts;

use super::survey::{Sample, Survey, change};
use super::words::{Effect, Part, Words, mnemonic};

/// How many more forms of each mnemonic are learned in each round. The early rounds are narrow,
/// since what they learn shows most of the other samples to be no new form.
const ROUNDS: [usize; 4] = [1, 2, 8, 64];

/// How far from a field a bit may be, and still be tried as one of its own.
const REACH: usize = 2;

/// Bits with one effect.
pub struct Learned {
    pub part: Part,
    pub operand: usize,
    /// Least significant first, as far as the decodings tell.
    pub bits: Vec<usize>,
    /// The least by which a bit changes the operand's number.
    pub step: Option<u64>,
    /// Its values are names, such as those of system registers, so one says nothing of the next.
    pub is_named: bool,
    label: String,
}

impl Learned {
    pub fn described(&self) -> Field {
        Field::new(&self.bits, self.label.clone())
    }
}

/// A sample whose fields are known.
pub struct Base {
    pub sample: Sample,
    pub fields: Vec<Learned>,
    /// The bits in which another sample may differ and still be of this form.
    free: Encoding,
}

impl Base {
    /// In how many bits outside its fields some bytes differ from it.
    pub fn distance(&self, bytes: &[u8]) -> Option<u32> {
        let pairs = self.sample.encoding.bytes.iter().zip(bytes).zip(&self.free.bytes);
        (bytes.len() == self.free.bytes.len()).then(|| pairs.map(|((a, b), free)| ((a ^ b) & !free).count_ones()).sum())
    }

    fn covers(&self, other: &Sample) -> bool {
        self.distance(&other.encoding.bytes) == Some(0)
    }
}

type Kind = (String, usize);

fn kind(sample: &Sample) -> Kind {
    let (opcode, flags) = mnemonic(&sample.text);
    (format!("{opcode}{flags}"), sample.encoding.bytes.len())
}

/// Adds a base for each form among the samples that `bases` lacks, as far as the budget goes.
pub fn learn(
    survey: &mut Survey,
    mut samples: Vec<Sample>,
    bases: &mut Vec<Base>,
    random: &mut fastrand::Rng,
) -> Result<()> {
    // The plainest instruction gives the smallest examples. One that the tool complains of is a last resort.
    samples.sort_by_key(|sample| (sample.text.contains("/*"), sample.text.len()));
    let mut waiting: BTreeMap<Kind, Vec<Sample>> = BTreeMap::new();
    samples.into_iter().for_each(|sample| waiting.entry(kind(&sample)).or_default().push(sample));
    for most in ROUNDS {
        let mut learned: HashMap<Kind, Vec<&Base>> = HashMap::new();
        bases.iter().for_each(|base| learned.entry(kind(&base.sample)).or_default().push(base));
        let mut chosen: Vec<Sample> = Vec::new();
        for (kind, samples) in &mut waiting {
            samples.retain(|sample| !learned.get(kind).into_iter().flatten().any(|base| base.covers(sample)));
            let mut shapes = HashSet::new();
            chosen.extend(
                samples.iter().filter(|sample| shapes.insert(Words::new(&sample.text).shape())).take(most).cloned(),
            );
        }
        random.shuffle(&mut chosen);
        // Flipping pairs takes about as many probes again as flipping single bits.
        let mut room = survey.left();
        chosen
            .retain(|sample| room.checked_sub(16 * sample.encoding.bytes.len()).inspect(|left| room = *left).is_some());
        bases.extend(flip(survey, chosen)?);
    }
    Ok(())
}

/// What one bit, or a pair, does to a sample. `None` also when it makes another opcode, or none.
fn effect(survey: &Survey, sample: &Sample, words: &Words, bits: &[usize]) -> Option<Effect> {
    let text = survey.text(&sample.encoding.flipped(bits))?;
    words.effect(&Words::new(text)).filter(|_| parts(text).opcode == parts(&sample.text).opcode)
}

/// Each bit that has no effect by itself, with each bit of a field that is close to it.
fn pairs(effects: &[Option<Effect>]) -> Vec<[usize; 2]> {
    let mut pairs = Vec::new();
    for bit in (0..effects.len()).filter(|&bit| effects[bit].is_none()) {
        let near = &effects[bit.saturating_sub(REACH)..effects.len().min(bit + REACH + 1)];
        let beside = |effect: &Effect| near.iter().flatten().any(|near| near.part == effect.part);
        let partners = (0..effects.len()).filter(|&other| other.abs_diff(bit) <= 10);
        pairs.extend(partners.filter(|&other| effects[other].as_ref().is_some_and(beside)).map(|other| [bit, other]));
    }
    pairs
}

fn queue(survey: &mut Survey, sample: &Sample, bits: &[usize], origin: usize) {
    survey.queue(&sample.encoding.flipped(bits).bytes, origin, change(&sample.encoding, bits, true));
}

fn flip(survey: &mut Survey, samples: Vec<Sample>) -> Result<Vec<Base>> {
    let width = |sample: &Sample| 8 * sample.encoding.bytes.len();
    let mut origins = Vec::new();
    for sample in &samples {
        let origin = survey.origin(sample, "single bits".into());
        (0..width(sample)).for_each(|bit| queue(survey, sample, &[bit], origin));
        origins.push(origin);
    }
    survey.flush()?;

    // One value of a field may be invalid, or print as an alias. Its bit then shows together with another.
    let mut singles: Vec<Vec<Option<Effect>>> = Vec::new();
    for (sample, origin) in samples.iter().zip(origins) {
        let words = Words::new(&sample.text);
        let effects: Vec<_> = (0..width(sample)).map(|bit| effect(survey, sample, &words, &[bit])).collect();
        pairs(&effects).iter().for_each(|pair| queue(survey, sample, pair, origin));
        singles.push(effects);
    }
    survey.flush()?;
    Ok(samples.into_iter().zip(singles).map(|(sample, effects)| base(survey, sample, effects)).collect())
}

fn base(survey: &Survey, sample: Sample, mut effects: Vec<Option<Effect>>) -> Base {
    let words = Words::new(&sample.text);
    let text = |bits: &[usize]| survey.text(&sample.encoding.flipped(bits));
    for pair @ [bit, partner] in pairs(&effects) {
        if effects[bit].is_none() && text(&pair) != text(&[partner]) {
            let alike = |found: &Effect| effects[partner].as_ref().is_some_and(|known| known.part == found.part);
            let found = effect(survey, &sample, &words, &pair).filter(alike);
            effects[bit] = found.map(|found| Effect { step: None, ..found });
        }
    }
    let mut fields: Vec<Learned> = Vec::new();
    let mut free = Encoding { bytes: vec![0; sample.encoding.bytes.len()], ..sample.encoding };
    for (bit, effect) in effects.iter().enumerate() {
        let Some(effect) = effect else {
            free.set(bit, text(&[bit]) == Some(&sample.text));
            continue;
        };
        // A lone bit that makes another kind of register makes another form. One in a run is part of a value.
        let alike = |other: &&Option<Effect>| other.as_ref().is_some_and(|other| other.part == effect.part);
        let run =
            effects[..bit].iter().rev().take_while(alike).count() + effects[bit..].iter().take_while(alike).count();
        free.set(bit, effect.mild || run >= 4);
        match fields.iter_mut().find(|field| field.part == effect.part) {
            Some(field) => field.bits.push(bit),
            None => {
                let (part, label) = (effect.part.clone(), words.label(effect));
                let is_named = words.shape_of(&part).starts_with(char::is_alphabetic);
                fields.push(Learned { part, operand: effect.operand, bits: vec![bit], step: None, is_named, label });
            }
        }
    }
    for field in &mut fields {
        let step = |bit: &usize| effects[*bit].as_ref().and_then(|effect| effect.step);
        field.step = field.bits.iter().filter_map(step).min();
        if field.bits.iter().all(|bit| step(bit).is_some()) {
            field.bits.sort_by_key(step);
        }
    }
    Base { sample, fields, free }
}

/// The instructions that are one bit away from a base, and may be of another opcode or form.
pub fn neighbours(survey: &Survey, bases: &[Base]) -> Vec<Sample> {
    let mut found = Vec::new();
    for Base { sample, free, .. } in bases {
        let free = free.set_bits();
        for bit in (0..8 * sample.encoding.bytes.len()).filter(|bit| !free.contains(bit)) {
            let encoding = sample.encoding.flipped(&[bit]);
            if let Some(text) = survey.text(&encoding).filter(|text| !text.contains("/*")) {
                found.push(Sample { location: sample.location.clone(), text: text.to_owned(), encoding });
            }
        }
    }
    found
}
