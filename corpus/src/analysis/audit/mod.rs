//! Audits: comparing a tool with a reference, on inputs that the reference makes. `docs/references.md` has the method.

mod bench;
pub mod changes;
mod cpu;
mod decoder;
mod dialect;
mod effect;
mod encoder;
mod encodings;
mod findings;
mod gaps;
mod judge;
mod opinions;
mod pairing;
pub(crate) mod sample;
mod simulator;
mod source;
mod spelling;
mod states;
mod targets;
mod trial;
mod undefined;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use opwatch_model::base::text::{count, thousands};
use opwatch_model::findings::audit::Audit;
use opwatch_model::findings::inquiry::Question;

use self::bench::Bench;
use self::judge::Judge;
use self::source::Source;
pub use self::trial::LACKING;
use self::trial::{Trial, Verdict};
pub use super::probe::Build;
use super::probe::survey::hash;
use crate::formats::descriptor::PlacedRows;
use crate::formats::suite::SuiteExt;
use crate::formats::{rows, table};

/// So many inputs are judged at a time. An audit that is stopped keeps those that it has finished.
const CHUNK: usize = 160_000;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub seed: u64,
    /// The most inputs. By default it grows with the reference's opcodes.
    pub budget: Option<usize>,
    /// The examples of earlier findings, which are tried again.
    pub again: &'a [Question],
    /// The opcodes on which the budget is spent, if not on all.
    pub only: Option<&'a BTreeSet<String>>,
    /// How many examples of each finding are given.
    pub examples: usize,
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Options<'_> {
    pub fn new(seed: u64, budget: Option<usize>) -> Self {
        Self { seed, budget, again: &[], only: None, examples: 1, progress: &|_| {} }
    }
}

pub struct Audited {
    pub audit: Audit,
    /// A digest of the tool's answers for each opcode.
    pub answers: BTreeMap<String, u64>,
    /// Why it ended before its budget was spent.
    pub cut_short: Option<anyhow::Error>,
}

impl Audited {
    pub fn whole(mut self) -> Result<Self> {
        self.cut_short.take().map_or(Ok(self), Err)
    }
}

/// Two tools that agree on nothing are set to different things, and then no finding means anything.
fn require_agreement(bench: &Bench, trials: &[Trial]) -> Result<()> {
    let example = trials
        .iter()
        .find(|own| own.verdict != Verdict::Void)
        .map(|own| own.case_result(bench.kind, "", findings::location()));
    let example = example.map_or("the reference answers none".into(), |own| {
        format!(
            "for {}, it gives “{}” and the reference “{}”",
            own.case.input, own.outcome.observed, own.outcome.expected
        )
    });
    ensure!(
        trials.iter().any(|own| own.verdict == Verdict::Agrees),
        "the tool and its reference agree on no input: {example}. Check the command, and both variants"
    );
    Ok(())
}

fn corpus(build: Build) -> Result<PlacedRows> {
    let (request, mut all) = (build.request, Vec::new());
    if request.suite.has_rows() {
        rows::scan_rows(&request.suite, &request.root, |location, row| all.push((location, row)))?;
    }
    Ok(all)
}

/// Spends the rest of the budget.
fn deepen(source: &mut Source, judge: &mut Judge, sample: usize, options: Options) -> Result<()> {
    judge.tool.widen();
    // What the tool lacks needs no more inputs. To be compared, though, two builds must be given the same ones.
    let is_compared = options.examples > 1 && options.only.is_none();
    let sample = if is_compared { 0 } else { sample };
    let tally = findings::tally(&judge.trials[..sample]);
    let is_wanted = |opcode: &str| {
        options.only.is_none_or(|only| only.contains(opcode))
            && tally.get(opcode).is_none_or(|own| own.lacking < own.inputs() || own.inputs() < 8)
    };
    for step in 0.. {
        let Some(trials) = source.deepen(step, &judge.trials[..sample], &is_wanted)? else { break };
        let mut trials = trials.into_iter().peekable();
        while trials.peek().is_some() {
            judge.add(trials.by_ref().take(CHUNK).collect())?;
            let differ = judge.trials.iter().filter(|own| own.proof().is_some()).count();
            (options.progress)(&format!(
                "Compared {}, of which {} differ so far",
                count(judge.trials.len(), "input"),
                thousands(differ as u64)
            ));
        }
    }
    Ok(())
}

/// Compares a build with its suite's references.
pub fn audit(build: Build, options: Options) -> Result<Audited> {
    let bench = &Bench::open(build)?;
    (options.progress)(&format!("Finding the instructions of {}", bench.references[0].name));
    let mut source = Source::discover(bench, corpus(build)?, options.seed, options.budget)?;
    let sample = source.sample()?;
    let (mut judge, sampled) = (Judge::new(bench, 0, &sample)?, sample.len());
    (options.progress)(&format!("Comparing a first {}", count(sampled, "input")));
    judge.add(sample)?;
    let again = sample::read(bench.kind, &table::of_questions(bench.kind, options.again, true))?;
    let again = sample::judge_again(&mut judge, again)?;

    let mut cut_short = deepen(&mut source, &mut judge, sampled, options).err();
    let bases = source.into_bases();
    judge.settle();
    if cut_short.is_none() {
        (options.progress)("Confirming the differences");
        cut_short = judge.confirm().and_then(|()| opinions::gather(bench, &mut judge.trials, sampled)).err();
    }
    require_agreement(bench, &judge.trials)?;

    let groups = findings::group(&judge.trials);
    let mut examples: Vec<(Trial, usize)> = Vec::new();
    for group in &groups {
        examples.extend(
            group.iter().step_by(group.len().div_ceil(options.examples)).map(|&own| (own.clone(), group.len())),
        );
    }
    if cut_short.is_none() && options.examples == 1 {
        cut_short = simulator::shrink(&judge, &mut examples.iter_mut().map(|own| &mut own.0).collect::<Vec<_>>()).err();
    }
    let described =
        examples.iter().filter_map(|(trial, inputs)| findings::disagreement(&judge, trial, *inputs, &bases));
    let mut disagreements: Vec<_> = described.collect();
    findings::rank(&mut disagreements);

    let mut answers: BTreeMap<String, u64> = BTreeMap::new();
    for trial in judge.trials.iter().filter(|own| options.examples > 1 && !own.text.is_empty()) {
        let own = answers.entry(trial.opcode().to_owned()).or_default();
        *own = own.wrapping_add(hash(&trial.bytes).rotate_left(1) ^ hash(trial.observed().as_bytes()));
    }
    let opcodes = findings::tally(&judge.trials);
    let again = judge.trials[again].iter().map(|own| own.case_result(bench.kind, &bench.variant, findings::location()));
    let audit = Audit {
        disagreements,
        apart: findings::apart(bench, &judge.trials, &opcodes),
        again: again.collect(),
        opcodes,
    };
    Ok(Audited { audit, answers, cut_short })
}
