//! A gate's audit, which looks for the differences that a request brings. It has three steps, each on one build.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use opwatch_model::Kind;
use opwatch_model::config::Suite;
use opwatch_model::findings::audit::{Audit, Disagreement};
use serde::{Deserialize, Serialize};

use super::bench::Bench;
use super::judge::Judge;
use super::{Audited, Build, Options, audit, sample};
use crate::drivers;
use crate::formats::{reference, table};

/// How many examples of each finding the base is asked about. The smallest may show a fault that it has too.
const EXAMPLES: usize = 40;

/// What one step leaves for the next.
#[derive(Serialize, Deserialize)]
pub enum Progress {
    /// A digest of the base's answers for each opcode.
    Base(BTreeMap<String, u64>),
    /// What differs at the commit, in the opcodes that it answers differently.
    Commit(Audit),
    /// The part of that which the base answers differently.
    Done(Audit),
}

/// A request waits for its gate, so this is less than an idle worker spends.
fn usual_budget(suite: &Suite) -> usize {
    let references = suite.references.iter().map(|own| reference::as_suite(suite, own));
    let is_slow =
        references.chain([suite.clone()]).any(|own| drivers::of(&own).is_ok_and(|driver| driver.process_per_row));
    if is_slow || reference::audited(suite) == Kind::Execute { 15_000 } else { 200_000 }
}

fn whole(build: Build, options: Options) -> Result<Audited> {
    audit(build, Options { examples: EXAMPLES, ..options })?.whole()
}

/// The first and the third step run on the base's build, and the second on the commit's.
pub fn step(build: Build, options: Options, earlier: Option<Progress>) -> Result<Progress> {
    let options = Options { budget: options.budget.or(Some(usual_budget(&build.request.suite))), ..options };
    Ok(match earlier {
        None => Progress::Base(whole(build, options)?.answers),
        Some(Progress::Base(before)) => {
            let Audited { audit: mut found, mut answers, .. } = whole(build, options)?;
            answers.retain(|opcode, own| before.get(opcode) != Some(own));
            let changed: BTreeSet<String> = answers.into_keys().collect();
            if !changed.is_empty() {
                let closer = whole(build, Options { seed: !options.seed, only: Some(&changed), ..options })?.audit;
                found.disagreements.extend(closer.disagreements);
                closer.opcodes.into_iter().for_each(|(opcode, own)| *found.opcodes.entry(opcode).or_default() += own);
            }
            found.disagreements.retain(|own| changed.contains(&own.example.case.opcode));
            found.opcodes.retain(|opcode, _| changed.contains(opcode));
            Progress::Commit(Audit { apart: Vec::new(), ..found })
        }
        Some(Progress::Commit(found) | Progress::Done(found)) => {
            Progress::Done(Audit { disagreements: new_ones(build, found.disagreements)?, ..found })
        }
    })
}

/// One example of each finding, among those to which this build gives another answer.
fn new_ones(base: Build, mut found: Vec<Disagreement>) -> Result<Vec<Disagreement>> {
    if found.is_empty() {
        return Ok(found);
    }
    let (bench, questions) = (&Bench::open(base)?, Vec::from_iter(found.iter().map(|own| own.question.clone())));
    let inputs = sample::read(bench.kind, &table::of_questions(bench.kind, &questions, true))?;
    let mut judge = Judge::new(bench, 0, &inputs)?;
    judge.add(inputs)?;
    let (mut before, mut seen) = (judge.trials.iter(), HashSet::new());
    found.retain(|own| {
        before.next().is_some_and(|trial| trial.observed() != own.example.outcome.observed) && seen.insert(own.key())
    });
    Ok(found)
}
