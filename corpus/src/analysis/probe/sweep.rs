//! Which values of which fields are tried, and in what order.

use std::collections::HashSet;

use anyhow::Result;

use super::learn::{Base, Learned};
use super::survey::{Survey, change};
use super::words::{Part, Words, mnemonic};

/// Fields of up to these widths are swept whole first, second and last.
const NARROW: usize = 9;
const MIDDLE: usize = 13;
const WIDE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    First,
    Second,
    /// A field that another form of the mnemonic has too.
    Repeat,
    Wide,
    /// Two fields of one operand together, and wide repeats.
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Values {
    All,
    /// Each bit alone, the values around each power of two, and the smallest of either sign.
    Edges,
    /// The smallest few thousand of either sign, each top byte, and some at random.
    Some,
}

pub struct Sweep {
    pub priority: Priority,
    base: usize,
    bits: Vec<usize>,
    values: Values,
    varied: String,
}

/// What makes two fields print the same values.
pub type Signature = (String, usize, Vec<usize>, String, Option<u64>);

impl Values {
    fn list(self, width: usize, random: &mut fastrand::Rng) -> Vec<u64> {
        let all = u64::MAX >> (64 - width);
        let small = |count: u64| (0..count).flat_map(move |value| [value & all, !value & all]);
        match self {
            Self::All => (0..=all).collect(),
            Self::Edges => {
                let powers = (0..width).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
                small(32).chain(powers.flat_map(|value: u64| [value & all, !value & all])).collect()
            }
            Self::Some => {
                let tops = (0..256).map(|top| top << (width - 8));
                small(if width > 24 { 256 } else { 1024 })
                    .chain(tops)
                    .chain((0..128).map(|_| random.u64(..=all)))
                    .collect()
            }
        }
    }
}

/// The sweeps of some bits, by their width.
fn by_width(width: usize) -> &'static [(Priority, Values)] {
    match width {
        _ if width <= NARROW => &[(Priority::First, Values::All)],
        _ if width <= MIDDLE => &[(Priority::First, Values::Edges), (Priority::Second, Values::All)],
        _ if width <= WIDE => {
            &[(Priority::First, Values::Edges), (Priority::Second, Values::Some), (Priority::Wide, Values::All)]
        }
        _ => &[(Priority::First, Values::Edges), (Priority::Second, Values::Some)],
    }
}

/// When two fields are swept together, if ever. Those that drive one word make one value.
fn together(a: &Learned, b: &Learned) -> Option<Priority> {
    let shared =
        matches!((&a.part, &b.part), (Part::Words(a), Part::Words(b)) if a.iter().any(|word| b.contains(word)));
    match a.bits.len() + b.bits.len() {
        width if width >= MIDDLE => None,
        _ if shared => Some(Priority::Second),
        width if a.operand == b.operand => Some(if width < NARROW { Priority::Second } else { Priority::Last }),
        _ => None,
    }
}

/// The sweeps of the bases' fields, most wanted first. `seen` holds the fields that are planned already.
pub fn plan(bases: &[Base], seen: &mut HashSet<Signature>, random: &mut fastrand::Rng) -> Vec<Sweep> {
    let mut sweeps = Vec::new();
    for (base, Base { sample, fields, .. }) in bases.iter().enumerate() {
        let (words, (opcode, flags)) = (Words::new(&sample.text), mnemonic(&sample.text));
        let mut add = |parts: &[&Learned], plans: &[(Priority, Values)]| {
            let bits: Vec<usize> = parts.iter().flat_map(|field| field.bits.iter().copied()).collect();
            let shape = parts.iter().map(|field| words.shape_of(&field.part)).collect();
            let new = seen.insert((format!("{opcode}{flags}"), parts[0].operand, bits.clone(), shape, parts[0].step));
            let varied = parts.iter().map(|field| field.described().to_string()).collect::<Vec<_>>().join("; ");
            // A field of over 64 bits is swept 64 at a time.
            for (&(priority, values), bits) in
                plans.iter().flat_map(|plan| bits.chunks(64).map(move |bits| (plan, bits)))
            {
                let priority = match priority {
                    _ if new => priority,
                    Priority::First => Priority::Repeat,
                    _ => Priority::Last,
                };
                let values = if bits.len() <= NARROW { Values::All } else { values };
                sweeps.push(Sweep { priority, base, bits: bits.to_vec(), values, varied: varied.clone() });
            }
        };
        for (at, field) in fields.iter().enumerate() {
            let width = field.bits.len();
            add(&[field], by_width(if field.is_named && width <= WIDE { width.min(MIDDLE) } else { width }));
            for other in &fields[..at] {
                together(other, field)
                    .into_iter()
                    .for_each(|priority| add(&[other, field], &[(priority, Values::All)]));
            }
        }
    }
    random.shuffle(&mut sweeps);
    sweeps.sort_by_key(|sweep| (sweep.priority, if sweep.values == Values::All { sweep.bits.len() } else { 0 }));
    sweeps
}

/// Makes sweeps until the budget is spent. Says how many it could not finish.
pub fn run(survey: &mut Survey, bases: &[Base], sweeps: &[Sweep], random: &mut fastrand::Rng) -> Result<usize> {
    let mut finished = 0;
    for sweep in sweeps {
        let sample = &bases[sweep.base].sample;
        let mut values = sweep.values.list(sweep.bits.len(), random);
        if values.len() > survey.left() {
            random.shuffle(&mut values);
        }
        let (mut encoding, origin) = (sample.encoding.clone(), survey.origin(sample, sweep.varied.clone()));
        let mut rising = sweep.bits.clone();
        rising.sort_unstable();
        let first = change(&encoding, &rising, false);
        let whole = values.iter().all(|value| {
            sweep.bits.iter().enumerate().for_each(|(at, &bit)| encoding.set(bit, value >> at & 1 == 1));
            let plain =
                rising.iter().rev().fold(0u32, |plain, &bit| plain.rotate_left(1) ^ u32::from(encoding.get(bit)));
            survey.queue(&encoding.bytes, origin, first.wrapping_add(plain))
        });
        if !whole {
            break;
        }
        finished += 1;
    }
    survey.flush()?;
    Ok(sweeps.len() - finished)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_fit_their_field_and_include_its_ends() {
        for width in 1..=64 {
            let all = u64::MAX >> (64 - width);
            for (_, values) in by_width(width) {
                let list = values.list(width, &mut fastrand::Rng::with_seed(1));
                assert!(list.iter().all(|&value| value <= all), "{values:?} of {width}");
                assert!([0, all, all / 2 + 1].iter().all(|end| list.contains(end)), "{values:?} of {width}");
            }
        }
    }
}
