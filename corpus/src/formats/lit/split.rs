//! One FileCheck of a RUN line, as a case for each instruction.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use opwatch_model::isa::instruction::{normalise, opcode};
use opwatch_model::{Case, Difference, Kind, Outcome, Status};
use regex::Regex;

use super::align::{Aligner, Found, Group};
use super::chain::Chain;
use super::filecheck::{Check, Checks, Rule};
use super::output::Output;
use super::source::{self, Source};
use crate::base::pattern::regex;

static LINE: LazyLock<Regex> = LazyLock::new(|| regex(r"\[\[#? *@LINE[^\]]*\]\]"));

/// An instruction that a FileCheck says something about.
pub struct Subject {
    pub line: u32,
    pub case: Case,
    pub expected: String,
    pub checks: Vec<usize>,
}

pub struct Split {
    pub chain: Chain,
    pub checks: Checks,
    pub source: Arc<Source>,
    /// By line.
    pub subjects: Vec<Subject>,
    /// The line of each check's subject.
    owners: Vec<Option<u32>>,
}

/// What a split FileCheck found.
#[derive(Default)]
pub struct Judged {
    /// One for each subject.
    pub outcomes: Vec<Outcome>,
    /// What is wrong that no instruction accounts for.
    pub residue: Option<String>,
}

fn expectation(checks: &[&Check]) -> String {
    let line = |check: &&Check| {
        let text = if check.pattern.line.is_some() {
            LINE.replace_all(&check.text, "LINE")
        } else {
            check.text.as_str().into()
        };
        format!("{}{}", if check.rule == Rule::Not { "not: " } else { "" }, text.trim())
    };
    checks.iter().filter(|check| check.rule != Rule::Empty).map(line).collect::<Vec<_>>().join("\n")
}

impl Split {
    /// `statements` gives each check's statement. `must_succeed` says that the tool is not under `not`.
    pub fn new(
        chain: Chain,
        checks: Checks,
        source: Arc<Source>,
        statements: Vec<Option<usize>>,
        must_succeed: bool,
    ) -> Result<Self, &'static str> {
        let mut owned: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        let mut owners = vec![None; statements.len()];
        for (index, (check, statement)) in checks.list.iter().zip(&statements).enumerate() {
            if let Some(at) = statement.filter(|&at| {
                source.statements[at].is_instruction || check.pattern.line.is_some() || owned.contains_key(&at)
            }) {
                owned.entry(at).or_default().push(index);
                owners[index] = Some(source.statements[at].line);
            }
        }
        let (placed, guessed) =
            (owners.iter().flatten().count(), statements.iter().filter(|statement| statement.is_none()).count());
        if 8 * placed < owners.len() || 5 * guessed > owners.len() {
            return Err(if 5 * guessed > owners.len() {
                "its checks can't be paired with its instructions"
            } else {
                "it checks directives, not instructions"
            });
        }

        let decoding = chain.target.decoding;
        let usual = if chain.round_trip {
            Kind::Roundtrip
        } else if decoding {
            Kind::Decode
        } else {
            Kind::Encode
        };
        // An instruction with no check of its own may still be bound by the exit status, or by --implicit-check-not.
        let banned =
            checks.options.implicit_not.first().filter(|_| chain.sees_stderr).map(|text| format!("not: {text}"));
        let implied = banned.or((must_succeed && !decoding).then(|| "accepted".to_owned()));
        let mut subjects = Vec::new();
        for (at, statement) in source.statements.iter().enumerate() {
            let indices = owned.remove(&at).unwrap_or_default();
            let own: Vec<&Check> = indices.iter().map(|&index| &checks.list[index]).collect();
            let (expected, context) = match &implied {
                _ if !own.is_empty() => (expectation(&own), statement.context.clone()),
                Some(implied) if statement.is_instruction && !statement.conditional => (
                    implied.clone(),
                    format!("{}; no check of its own", statement.context).trim_start_matches("; ").to_owned(),
                ),
                _ => continue,
            };
            let refuses = |check: &&Check| {
                let unlike_output = !must_succeed
                    && !check.text.contains("warning")
                    && !check.text.contains("encoding:")
                    && !statement.text.starts_with(opcode(&check.text).as_str());
                check.rule != Rule::Not
                    && (check.text.contains("rror") || check.text.contains("invalid instruction") || unlike_output)
            };
            let kind = if chain.sees_stderr && own.first().is_some_and(refuses) { Kind::Reject } else { usual };
            let (input, opcode) = match decoding.then(|| source::bytes(&statement.text)).flatten() {
                Some(bytes) => (
                    hex::encode(bytes),
                    source::mnemonic(&expected)
                        .filter(|_| kind != Kind::Reject && !own.is_empty())
                        .unwrap_or(UNNAMED)
                        .to_owned(),
                ),
                None => (statement.text.clone(), opcode(&statement.text)),
            };
            let case = Case { kind, variant: chain.variant.clone(), input, context, twin: String::new(), opcode };
            subjects.push(Subject { line: statement.line, case, expected, checks: indices });
        }
        Ok(Self { chain, checks, source, subjects, owners })
    }

    pub fn subject_at(&self, line: u32) -> Option<usize> {
        self.subjects.binary_search_by_key(&line, |subject| subject.line).ok()
    }

    fn passed(&self, output: &Output, places: &[Option<std::ops::Range<usize>>]) -> Vec<Outcome> {
        let outcome = |subject: &Subject| {
            let lines = subject
                .checks
                .iter()
                .filter_map(|&check| places[check].as_ref())
                .filter(|place| !place.is_empty())
                .map(|place| output.line_at(place.start));
            let observed =
                Some(output.show(lines)).filter(|shown| !shown.is_empty()).unwrap_or_else(|| subject.expected.clone());
            Outcome::new(Status::Pass, subject.expected.clone(), observed)
        };
        self.subjects.iter().map(outcome).collect()
    }

    /// Judges the FileCheck's input. `rejected` holds the lines that the tool turned down, and
    /// `excused` those that were left out of its input.
    pub fn judge(&self, input: &[u8], rejected: &BTreeMap<u32, String>, excused: &dyn Fn(u32) -> bool) -> Judged {
        let text = self.checks.options.canonical(input);
        let output = Output::new(&text);
        if let Some(places) = self.checks.verify(&text) {
            return Judged { outcomes: self.passed(&output, &places), residue: None };
        }

        let indices: Vec<usize> = (0..self.owners.len()).collect();
        let runs = indices.chunk_by(|&a, &b| self.owners[a].is_some() && self.owners[a] == self.owners[b]);
        let groups: Vec<Group> =
            runs.map(|run| Group { checks: run[0]..run[0] + run.len(), subject: self.owners[run[0]] }).collect();
        let subjects = if self.chain.sees_stderr { output.subjects() } else { vec![None; output.lines()] };
        let mut silenced = if self.chain.sees_stderr { BTreeMap::new() } else { rejected.clone() };
        silenced.extend(
            self.subjects.iter().filter(|subject| excused(subject.line)).map(|subject| (subject.line, String::new())),
        );
        let aligner = Aligner { checks: &self.checks, output: &output, subjects: &subjects, silenced: &silenced };
        let found = aligner.align(&groups);

        let mut places = vec![None; self.owners.len()];
        let mut faults: Vec<(Option<u32>, String, bool)> = Vec::new();
        for (group, found) in groups.iter().zip(&found) {
            let positive = group.checks.clone().filter(|&check| self.checks.list[check].rule != Rule::Not);
            match (found, group.subject) {
                (Found::Match(matched), _) => {
                    positive.zip(matched).for_each(|(check, place)| places[check] = Some(place.clone()))
                }
                (Found::Miss(lines), Some(line)) => faults.push((Some(line), output.show(lines.clone()), true)),
                (Found::Miss(_), None) => {
                    faults.push((None, format!("no match for `{}`", self.checks.list[group.checks.start].text), true))
                }
            }
        }
        faults.extend(
            aligner
                .intrusions(&groups, &found)
                .into_iter()
                .map(|(line, subject)| (subject, output.show([line]), false)),
        );

        let mut judged = Judged { outcomes: self.passed(&output, &places), residue: None };
        for (line, seen, missed) in &faults {
            let Some(at) = line.and_then(|line| self.subject_at(line)) else {
                judged
                    .residue
                    .get_or_insert_with(|| if *missed { seen.clone() } else { format!("unexpected output: {seen}") });
                continue;
            };
            let Subject { line, case, expected, .. } = &self.subjects[at];
            let (difference, seen) = match (case.kind, rejected.get(line)) {
                _ if judged.outcomes[at].status != Status::Pass => continue,
                (Kind::Reject, None) if !seen.starts_with(":LINE:") => (Difference::Accepted, "accepted".into()),
                (Kind::Reject, Some(said)) if seen.is_empty() => (Difference::Other, said.clone()),
                (Kind::Reject, _) => (Difference::Other, seen.clone()),
                (_, Some(said)) => (Difference::Rejected, said.clone()),
                _ if seen.is_empty() => (Difference::Other, NO_OUTPUT.into()),
                _ if !missed => (Difference::Other, format!("also: {seen}")),
                _ => (Difference::OtherText, seen.lines().map(normalise).collect::<Vec<_>>().join("\n")),
            };
            judged.outcomes[at] = Outcome::failed(difference, expected.clone(), seen);
        }
        if faults.is_empty() && !self.subjects.iter().any(|subject| excused(subject.line)) {
            judged.residue = Some("FileCheck fails, though each instruction's checks match".into());
        }
        judged
    }
}

/// The opcode of bytes whose check names none.
pub const UNNAMED: &str = "(bytes)";
pub const NO_OUTPUT: &str = "(no output)";
