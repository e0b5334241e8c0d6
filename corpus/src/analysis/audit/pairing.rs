//! Which of a tool's values stands for which of the reference's, in the texts of one form.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::spelling::{Spelling, Value, wraps};

/// The most texts of one form that a pairing is learned from.
const LEARNED_FROM: usize = 600;

/// How many forms must spell a word in one way, before another spelling is a fault.
const ESTABLISHED: usize = 3;

/// What the reference and the tool print for one trial.
pub struct Pair {
    pub at: usize,
    pub right: Spelling,
    pub given: Spelling,
}

/// How often each of the reference's values meets each of the tool's, at two places.
fn meetings<'a>(pairs: &[&'a Pair], place: usize, other: usize) -> BTreeMap<(&'a Value, &'a Value), usize> {
    let mut meetings = BTreeMap::new();
    for pair in pairs.iter().step_by(pairs.len().div_ceil(LEARNED_FROM)) {
        *meetings.entry((&pair.right.values[place], &pair.given.values[other])).or_default() += 1;
    }
    meetings
}

fn varies<'a>(mut values: impl Iterator<Item = &'a Value>) -> bool {
    values.next().is_some_and(|first| values.any(|value| value != first))
}

/// The tool's word for each of the reference's, and in how many forms it is used.
#[derive(Default)]
pub struct Names<'a>(HashMap<&'a Value, (&'a Value, usize)>);

impl<'a> Names<'a> {
    pub fn learn<'b>(forms: impl Iterator<Item = &'b [&'a Pair]>) -> Self
    where
        'a: 'b,
    {
        let mut votes: BTreeMap<(&Value, &Value), usize> = BTreeMap::new();
        let is_word = |values: &[Value], at: usize| matches!(values[at], Value::Word(_));
        for pairs in forms {
            let Pair { right, given, .. } = pairs[0];
            let is_alike = pairs.iter().all(|pair| pair.right.values == pair.given.values);
            for place in (0..right.values.len()).filter(|&at| is_word(&right.values, at)) {
                let others =
                    (0..given.values.len()).filter(|&at| is_word(&given.values, at) && (!is_alike || at == place));
                let best = others.map(|other| in_step(&meetings(pairs, place, other))).max_by_key(Vec::len);
                best.into_iter().flatten().for_each(|met| *votes.entry(met).or_default() += 1);
            }
        }
        let mut names = Self::default();
        for ((right, given), forms) in votes {
            let best = names.0.entry(right).or_insert((given, forms));
            if (forms, right == given) > (best.1, false) {
                *best = (given, forms);
            }
        }
        names
    }

    fn same(&self, right: &Value, given: &Value) -> bool {
        match (right, given) {
            (Value::Number(right), Value::Number(given)) => right == given || wraps(*right, *given, &[32, 64]),
            _ => right == given || self.0.get(right).is_some_and(|(name, _)| *name == given),
        }
    }
}

/// The values that go together, if two places change in step.
fn in_step<'a>(meetings: &BTreeMap<(&'a Value, &'a Value), usize>) -> Vec<(&'a Value, &'a Value)> {
    let (mut of_right, mut of_given) = (HashMap::<&Value, usize>::new(), HashMap::<&Value, usize>::new());
    for (&(right, given), times) in meetings {
        *of_right.entry(right).or_default() += times;
        *of_given.entry(given).or_default() += times;
    }
    let is_bound = |((right, given), times): &(&(&Value, &Value), &usize)| {
        right == given || 4 * **times > 3 * of_right[right].max(of_given[given])
    };
    let bound: Vec<_> = meetings.iter().filter(is_bound).collect();
    let explained: usize = bound.iter().map(|(_, times)| **times).sum();
    // Among values that are all different, any two places seem to be in step.
    let all: usize = meetings.values().sum();
    let is_shown =
        bound.len() > 1 && 5 * bound.len() < 4 * explained || bound.iter().all(|((right, given), _)| right == given);
    let holds = 4 * explained > 3 * all && is_shown;
    bound.into_iter().filter(|_| holds).map(|(met, _)| *met).collect()
}

/// How a text follows its form's pairing.
pub enum Fit {
    Follows,
    /// It follows, and leaves out something that the reference prints the same throughout the form.
    Omits,
    /// The value at the tool's place `given` is not the one for the reference's at `place`.
    Breaks {
        place: usize,
        given: usize,
    },
    Unknown,
}

#[derive(Clone)]
pub struct Pairing {
    /// For each of the reference's places, the tool's.
    pub sources: Vec<Option<usize>>,
    /// Which of the reference's places have more than one value, and which of the tool's.
    varying: [Vec<bool>; 2],
}

impl Pairing {
    pub fn learn(pairs: &[&Pair], names: &Names) -> Self {
        let Pair { right, given, .. } = pairs[0];
        let varying: [Vec<bool>; 2] = [
            (0..right.values.len()).map(|at| varies(pairs.iter().map(|pair| &pair.right.values[at]))).collect(),
            (0..given.values.len()).map(|at| varies(pairs.iter().map(|pair| &pair.given.values[at]))).collect(),
        ];
        let source = |place: usize| {
            let score = |other: usize| {
                let meetings = meetings(pairs, place, other);
                let all = meetings.keys().map(|met| met.0).collect::<HashSet<_>>().len();
                let same: Vec<usize> =
                    meetings.iter().filter(|(met, _)| names.same(met.0, met.1)).map(|own| *own.1).collect();
                let (times, total) = (same.iter().sum::<usize>(), meetings.values().sum::<usize>());
                // Two places that have nothing to do with each other still meet on some values.
                let holds = same.len() >= all.min(2)
                    && (3 * times > total || 2 * same.len() >= all && meetings.len() < 2 * all);
                holds.then_some((times * same.len(), other == place, other))
            };
            (0..given.values.len()).filter_map(score).max().map(|(.., other)| other)
        };
        let is_alike = pairs.iter().all(|pair| pair.right.values == pair.given.values);
        let sources = (0..right.values.len()).map(|place| if is_alike { Some(place) } else { source(place) }).collect();
        Self { sources, varying }
    }

    /// Whether each of the reference's values has a place of its own.
    pub fn is_whole(&self) -> bool {
        self.sources.iter().flatten().collect::<HashSet<_>>().len() == self.sources.len()
    }

    pub fn with_order(&self, sources: &[Option<usize>]) -> Self {
        Self { sources: sources.to_vec(), ..self.clone() }
    }

    pub fn fit(&self, Pair { right, given, .. }: &Pair, names: &Names) -> Fit {
        let is_unused = |at: &usize| !self.sources.contains(&Some(*at));
        let mut is_unknown = (0..given.values.len()).filter(is_unused).any(|at| self.varying[1][at]);
        let (mut omits, mut broken) = (false, None);
        for (place, (value, source)) in right.values.iter().zip(&self.sources).enumerate() {
            let Some(at) = *source else {
                (omits, is_unknown) = (true, is_unknown || self.varying[0][place]);
                continue;
            };
            match (value, &given.values[at]) {
                (value, own) if names.same(value, own) => {}
                (Value::Number(value), Value::Number(own)) if wraps(*value, *own, &[8, 16]) => is_unknown = true,
                (Value::Word(_), _) if names.0.get(value).is_none_or(|(_, forms)| *forms < ESTABLISHED) => {
                    is_unknown = true
                }
                _ => broken = broken.or(Some(Fit::Breaks { place, given: at })),
            }
        }
        // What stands in the place of something else may be another name for it, or a fault.
        let replaces = omits && (0..given.values.len()).any(|at| is_unused(&at));
        match () {
            () if !is_unknown && let Some(broken) = broken => broken,
            () if is_unknown || replaces => Fit::Unknown,
            () if omits => Fit::Omits,
            () => Fit::Follows,
        }
    }
}
