//! What `opwatch check` prints.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use opwatch_corpus::Summary;
use opwatch_corpus::formats::report::Line;
use opwatch_model::base::text::{clip, count, indented, printable, thousands};
use opwatch_model::isa::encoding::{Encoding, wrong_bits};
use opwatch_model::isa::instruction::identity;
use opwatch_model::{CaseResult, Difference, Location, Outcome, Status};

use super::baseline::Baseline;
use crate::support::exit::{CASE_FAILED, COULD_NOT_RUN, SUCCESS};
use crate::support::print::Progress;

/// How many failures of a suite are spelt out for a person.
const SHOWN: usize = 50;

/// How many reasons for unsupported cases are.
const REASONS: usize = 5;

fn mask(case_result: &CaseResult) -> Option<Encoding> {
    Some(&case_result.outcome)
        .filter(|outcome| outcome.status.failing())
        .and_then(|outcome| wrong_bits(&outcome.expected, &outcome.observed))
}

pub fn describe(case_result: &CaseResult) -> String {
    let CaseResult { case, outcome, locations } = case_result;
    let bits =
        mask(case_result).map(|mask| format!("{} ({})", mask.describe_bits(), mask.spaced())).unwrap_or_default();
    let difference = outcome.difference.map_or("", Difference::describe);
    let fields = [
        ("variant", &*case.variant),
        ("context", &case.context),
        ("expected", &outcome.expected),
        ("observed", &outcome.observed),
        (Difference::bits_are(outcome.difference), &bits),
        ("kind", difference),
        ("note", &outcome.note),
    ];
    let lines = fields
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| format!("{name:9} {}", text.replace('\n', "\n          ")));
    let status = if outcome.suspect && outcome.difference.is_none() { "suspect" } else { outcome.status.name() };
    let place = locations.first().map(Location::to_string).unwrap_or_default();
    format!(
        "{}\n{}",
        printable(&format!("{place}: {status}: {} {}", case.kind, case.input)),
        indented(&lines.collect::<Vec<_>>().join("\n"))
    )
}

pub struct Report {
    pub progress: Progress,
    /// Takes the verdicts, and has the say on which of them are shown.
    pub baseline: Option<Baseline>,
    /// Whether it is no fault that a suite has no expected answers.
    pub watching: bool,
    json: bool,
    input: Option<String>,
    /// The suite in hand. Only a config's suites have a name.
    pub suite: String,
    statuses: BTreeMap<Status, u64>,
    /// Why its cases were unsupported: how many for each reason, and the first of them.
    reasons: BTreeMap<String, (u64, Location)>,
    /// How many of its cases gave an answer where none is expected.
    unjudged: u64,
    notable: Vec<CaseResult>,
    unwritten: Option<std::io::Error>,
    /// All suites.
    cases: u64,
    failed: bool,
    /// The first thing that could not be run.
    pub problem: Option<String>,
}

impl Report {
    pub fn new(json: bool, input: Option<&str>) -> Self {
        let (statuses, notable, unwritten) = Default::default();
        Self {
            progress: Progress::new(),
            baseline: None,
            watching: false,
            json,
            input: input.map(identity),
            suite: String::new(),
            statuses,
            reasons: BTreeMap::new(),
            unjudged: 0,
            notable,
            unwritten,
            cases: 0,
            failed: false,
            problem: None,
        }
    }

    pub fn add(&mut self, mut case_results: Vec<CaseResult>) {
        case_results
            .retain(|case_result| self.input.as_ref().is_none_or(|input| *input == identity(&case_result.case.input)));
        if self.json && self.unwritten.is_none() {
            self.unwritten = self.progress.aside(|| write_json(&self.suite, &case_results)).err();
        }
        for case_result in case_results {
            let status = case_result.outcome.status;
            *self.statuses.entry(status).or_default() += 1;
            self.cases += 1;
            if status == Status::Unsupported {
                let first = case_result.locations.first().cloned().unwrap_or_default();
                let own = self.reasons.entry(case_result.outcome.observed.clone()).or_insert((0, first.clone()));
                *own = (own.0 + 1, first.min(own.1.clone()));
            }
            self.unjudged += u64::from(status == Status::Pass && case_result.outcome.expected == Outcome::NOT_GIVEN);
            self.failed |= status.failing() || status == Status::Xpass;
            if let Some(baseline) = &mut self.baseline {
                baseline.add(case_result);
            } else if !self.json
                && (status.failing() || status == Status::Xpass || case_result.outcome.suspect || self.input.is_some())
            {
                self.notable.push(case_result);
            }
        }
        self.progress.tick(format!("{} checked", count(self.cases, "case")));
    }

    /// Prints a suite's failures, worst first, and its totals. With `--json` the totals go to standard error.
    pub fn end_suite(&mut self, name: &str, ran: Result<Summary>) -> Result<()> {
        self.unwritten.take().map_or(Ok(()), Err)?;
        let (statuses, mut notable) = (std::mem::take(&mut self.statuses), std::mem::take(&mut self.notable));
        notable.sort_by(|a, b| {
            (a.outcome.difference.is_none(), a.outcome.difference, &a.locations).cmp(&(
                b.outcome.difference.is_none(),
                b.outcome.difference,
                &b.locations,
            ))
        });
        let mut lines: Vec<String> = notable.iter().take(SHOWN).map(describe).collect();
        if notable.len() > SHOWN {
            lines.push(format!("… and {} more; --json lists them all.", thousands((notable.len() - SHOWN) as u64)));
        }
        let mut reasons = Vec::from_iter(std::mem::take(&mut self.reasons));
        reasons.sort_by_key(|(_, (cases, _))| std::cmp::Reverse(*cases));
        lines.extend(reasons.iter().take(REASONS).map(|(why, (cases, first))| {
            printable(&format!("{first}: unsupported ({}): {}", count(*cases, "case"), clip(why, 300)))
        }));
        if reasons.len() > REASONS {
            lines.push(format!("… and {}; --json lists them all.", count(reasons.len() - REASONS, "more reason")));
        }
        if !statuses.is_empty() {
            let parts: Vec<String> =
                statuses.iter().map(|(status, cases)| format!("{} {status}", thousands(*cases))).collect();
            lines.push(format!("{name}: {}: {}", count(statuses.values().sum::<u64>(), "case"), parts.join(", ")));
        }
        let Summary { notes, mut problems, unresolved } =
            ran.unwrap_or_else(|error| Summary { problems: vec![format!("{error:#}")], ..Summary::default() });
        lines.extend(notes);
        if problems.is_empty() && statuses.keys().eq([&Status::Unsupported]) && self.input.is_none() {
            problems.push(format!("no case of {name} ran: all are unsupported"));
        }
        let unjudged = std::mem::take(&mut self.unjudged);
        if unjudged > 0 && self.baseline.is_none() {
            let advice = "compare them with `--baseline`, or write today's answers down with `opwatch accept`";
            let said = format!("{name} has no expected answer for {}; {advice}", count(unjudged, "case"));
            if statuses.values().sum::<u64>() == unjudged && !self.watching { &mut problems } else { &mut lines }
                .push(said);
        }
        // A verdict counts those of them that the base ran.
        if unresolved > 0 && self.baseline.is_none() {
            problems.push(format!("in {name}, {} ended with no result", count(unresolved, "test")));
        }
        self.problem = self.problem.take().or(problems.first().cloned());
        self.progress.aside(|| {
            let mut out: Box<dyn Write> =
                if self.json { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
            problems.iter().for_each(|problem| eprintln!("error: {}", printable(problem)));
            lines.iter().try_for_each(|line| writeln!(out, "{line}"))
        })?;
        Ok(())
    }

    pub fn exit_code(self) -> Result<u8> {
        ensure!(self.problem.is_some() || self.cases > 0, "no case has that input");
        Ok(match (self.problem.is_some(), self.failed) {
            (true, _) => COULD_NOT_RUN,
            (false, true) => CASE_FAILED,
            (false, false) => SUCCESS,
        })
    }
}

pub fn write_json(suite: &str, case_results: &[CaseResult]) -> std::io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    for (case_result, location) in case_results
        .iter()
        .flat_map(|case_result| case_result.locations.iter().map(move |location| (case_result, location)))
    {
        serde_json::to_writer(&mut out, &Line::new(suite, case_result, location))?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
