//! Exploration: finding the differences between two builds that no case of a corpus shows.
//!
//! One build is asked which bits of the corpus's encodings drive which operand, and then what each
//! field's values decode to. Those encodings are the probes, and another build decodes them again.

mod differ;
pub mod export;
mod seeds;
mod stages;

use anyhow::{Result, bail, ensure};
use opwatch_model::CaseResult;
use opwatch_model::base::text::{count, thousands};
use opwatch_model::isa::fields::Fields;
use serde::{Deserialize, Serialize};

pub use self::differ::Finding;
use super::probe::Tally;
use super::probe::survey::Survey;
pub use super::probe::{Build, Origin, Probe};
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::parallel::parallel;
use crate::base::request::{Request, Summary};

/// The largest budget.
pub const MOST_PROBES: usize = 20_000_000;

/// With no budget given: the probes for each mnemonic of each variant, and the most for one variant
/// and for all.
const USUAL_PER_MNEMONIC: usize = 12_000;
const USUAL_PER_VARIANT: usize = 1_500_000;
const USUAL_IN_ALL: usize = 10_000_000;

/// The same for each mnemonic, where each probe costs a process.
const USUAL_PER_MNEMONIC_ALONE: usize = 200;

/// A variant with more probes than this can keep several runs of the tool busy by itself.
const LARGE: usize = 200_000;

/// What one build was asked, and what it answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exploration {
    /// Each variant's stand together.
    pub probes: Vec<Probe>,
    pub origins: Vec<Origin>,
    pub fields: Fields,
    /// What was explored, and what could not be.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub seed: u64,
    /// The most encodings to generate. By default it grows with the corpus.
    pub budget: Option<usize>,
    /// Is told each variant as its turn comes.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.variants += other.variants;
        self.own += other.own;
        self.generated += other.generated;
        self.opcodes += other.opcodes;
        self.unswept += other.unswept;
        self.failed += other.failed;
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = vec![format!(
            "Decoded the corpus's {} and {} more, varying {} under {}.",
            count(self.own, "encoding"),
            thousands(self.generated as u64),
            count(self.opcodes, "opcode"),
            count(self.variants, "variant")
        )];
        if self.unswept > 0 {
            notes.push(format!("The budget left {} of the corpus unswept.", count(self.unswept, "field")));
        }
        if self.failed > 0 {
            let failed = count(self.failed, "encoding");
            notes.push(format!("Left out {failed}, to get past crashes or hangs of the good build."));
        }
        notes
    }
}

/// Each survey's part of the budget, by the number of its mnemonics.
fn shares(request: &Request, surveys: &[Survey], budget: Option<usize>) -> Vec<usize> {
    let alone = crate::drivers::of(&request.suite).is_ok_and(|driver| driver.process_per_row);
    let each = if alone { USUAL_PER_MNEMONIC_ALONE } else { USUAL_PER_MNEMONIC };
    let wanted: Vec<usize> = surveys.iter().map(|survey| USUAL_PER_VARIANT.min(each * survey.mnemonics())).collect();
    let sum: usize = wanted.iter().sum();
    let budget = budget.unwrap_or(sum.min(USUAL_IN_ALL));
    wanted.iter().map(|wanted| budget * wanted / sum.max(1)).collect()
}

/// Explores each variant, and hands it to `finish` with the number of tools that it may run at once.
fn each_variant<T: Send>(
    good: Build,
    files: &[File],
    options: Options,
    finish: impl Fn(Exploration, usize) -> Result<T> + Sync,
) -> Result<(Vec<T>, Summary)> {
    ensure!(
        options.budget.is_none_or(|budget| budget <= MOST_PROBES),
        "the budget is over the limit of {}",
        count(MOST_PROBES, "encoding")
    );
    let mut summary = Summary::default();
    let surveys = seeds::survey(good, files, &mut summary)?;
    if surveys.is_empty() {
        let cause = summary.problems.iter().chain(&summary.notes).next();
        bail!("there is nothing to explore: {}", cause.map_or("no instruction of the corpus decodes", |cause| cause));
    }
    let shares = shares(good.request, &surveys, options.budget);
    let turns = surveys.into_iter().zip(shares).map(|(survey, share)| (std::sync::Mutex::new(Some(survey)), share));
    let (large, small): (Vec<_>, Vec<_>) = turns.partition(|(_, share)| *share > LARGE);
    let jobs = good.host.jobs();
    let (mut results, mut tally) = (Vec::new(), Tally::default());
    for (turns, together) in [(large, 1), (small, jobs)] {
        let within = (jobs / together.min(turns.len()).max(1)).max(1);
        let done = parallel(together, &turns, |(survey, share)| {
            let survey = survey.lock().ok().and_then(|mut survey| survey.take()).expect("each has one turn");
            (options.progress)(survey.variant());
            let (exploration, tally) = stages::explore(survey, options.seed, *share, within)?;
            anyhow::Ok((finish(exploration, within)?, tally))
        });
        for one in done {
            let (result, own) = one?;
            results.push(result);
            tally.add(&own);
        }
    }
    summary.notes.splice(0..0, tally.notes());
    Ok((results, summary))
}

/// Explores a suite with one build. It generates at most `budget` encodings, and the same ones for
/// the same seed.
pub fn probes(request: &Request, host: &dyn Host, seed: u64, budget: usize) -> Result<Exploration> {
    let options = Options { seed, budget: Some(budget), progress: &|_| {} };
    let files = crate::formats::files::list(&request.suite, &request.root)?;
    let (parts, summary) = each_variant(Build { request, host }, &files, options, |part, _| Ok(part))?;
    let mut whole = Exploration { notes: [summary.notes, summary.problems].concat(), ..Exploration::default() };
    for part in parts {
        let first = whole.origins.len();
        whole.probes.extend(part.probes.into_iter().map(|probe| Probe { origin: first + probe.origin, ..probe }));
        whole.origins.extend(part.origins);
        whole.fields.0.extend(part.fields.0);
    }
    Ok(whole)
}

/// Decodes the probes with another build. Gives the smallest example of each opcode and kind of
/// difference as a failed case, worst first. Its kind is `decode`, or `reject` for bytes that only
/// this build accepts.
pub fn compare(exploration: &Exploration, request: &Request, host: &dyn Host) -> Result<Vec<CaseResult>> {
    let (mut findings, other) = (Vec::new(), Build { request, host });
    for probes in exploration.probes.chunk_by(|a, b| a.variant == b.variant) {
        let compared = differ::compare(exploration, probes, None, other, host.jobs())?;
        compared.notes.iter().for_each(|note| host.log(note));
        findings.extend(compared.findings);
    }
    differ::rank(&mut findings);
    Ok(findings.into_iter().filter_map(|finding| finding.cases.into_iter().next()).collect())
}

/// Explores files with two builds that are both at hand, holding few variants' probes at a time.
/// The findings come worst first.
pub fn between(good: Build, bad: Build, files: &[File], options: Options) -> Result<(Vec<Finding>, Summary)> {
    let finish = |part: Exploration, jobs| differ::compare(&part, &part.probes, Some(good), bad, jobs);
    let (parts, mut summary) = each_variant(good, files, options, finish)?;
    if !parts.iter().any(|part| part.ran) {
        bail!("{}", parts.iter().flat_map(|part| &part.notes).next().map_or("nothing was compared", |note| note));
    }
    let mut findings = Vec::new();
    for part in parts {
        findings.extend(part.findings);
        if part.ran { &mut summary.notes } else { &mut summary.problems }.extend(part.notes);
    }
    differ::rank(&mut findings);
    Ok((findings, summary))
}
