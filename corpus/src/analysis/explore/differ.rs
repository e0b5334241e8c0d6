//! Decoding one variant's probes with another build, and saying how its answers differ.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::base::text::count;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{identity, opcode};
use opwatch_model::{Case, CaseResult, Difference, Kind, Outcome};

use super::{Build, Exploration, Probe};
use crate::analysis::probe::ask::Asker;
use crate::analysis::probe::isolate::{Input, Question};
use crate::base::row::Row;
use crate::evaluate::tool::show;
use crate::tool::driver::Answer;

/// In how many opcodes a crash on one value of one field is reported.
const WITNESSES: usize = 12;

/// The differences of one kind in one opcode, under one variant.
#[derive(Debug)]
pub struct Finding {
    /// The first case's text assembled to its bytes again, and no longer does.
    pub lost_round_trip: bool,
    /// The smallest comes first.
    pub cases: Vec<CaseResult>,
}

#[derive(Default)]
pub struct Compared {
    /// The build has the variant.
    pub ran: bool,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

/// Worst first.
pub fn rank(findings: &mut [Finding]) {
    findings.sort_by_cached_key(|Finding { lost_round_trip, cases }| {
        let CaseResult { case, outcome, .. } = &cases[0];
        (!lost_round_trip, outcome.difference, case.opcode.clone(), case.variant.clone())
    });
}

fn agrees(probe: &Probe, answer: &Answer) -> bool {
    match (&probe.text, answer) {
        (Some(text), Answer::Text(given)) => text == given || identity(text) == identity(given),
        (None, Answer::Rejected(_)) => true,
        _ => false,
    }
}

fn text_of(answer: &Answer) -> Option<&str> {
    if let Answer::Text(text) = answer { Some(text) } else { None }
}

/// A probe, and the other build's answer.
type Answered<'a> = (&'a Probe, Answer);

struct Comparison<'a> {
    exploration: &'a Exploration,
    /// The explored build, if it is at hand.
    good: Option<Asker<'a>>,
    other: Asker<'a>,
}

/// `probes` are those of one variant. Without `good`, the other build's assembler judges both texts.
pub fn compare(
    exploration: &Exploration,
    probes: &[Probe],
    good: Option<Build>,
    other: Build,
    jobs: usize,
) -> Result<Compared> {
    let Some(variant) = probes.first().map(|probe| &*probe.variant) else { return Ok(Compared::default()) };
    let origin = |probe: &Probe| &exploration.origins[probe.origin];
    let own = probes.iter().filter(|probe| probe.text.is_some() && origin(probe).varied.is_empty());
    let known: Vec<&[u8]> = own.map(|probe| &probe.bytes[..]).collect();
    let mut comparison = Comparison { exploration, good: None, other: Asker::new(other, variant, jobs)? };
    comparison.other.witnesses = WITNESSES;
    // With an opcode's probes together, a crash is traced once for all of them.
    let mut runs: Vec<&[Probe]> = probes.chunk_by(|a, b| a.origin == b.origin).collect();
    runs.sort_by_key(|run| &origin(&run[0]).opcode);
    let probes: Vec<&Probe> = runs.into_iter().flatten().collect();

    let mut compared = Compared { ran: true, ..Compared::default() };
    let (mut differing, mut same, mut given_up) = (Vec::new(), Vec::new(), 0);
    match comparison.other.prepare(&known)? {
        Some(Answer::Unsupported(why)) => {
            let notes = vec![format!("The bad build can't decode under `{variant}`: {why}")];
            return Ok(Compared { notes, ..Compared::default() });
        }
        Some(answer) => {
            let own = probes.iter().filter(|probe| origin(probe).varied.is_empty());
            let cases = own.map(|probe| comparison.judge(probe, &answer, None, None));
            return Ok(Compared { findings: group(cases), ..compared });
        }
        None => {}
    }
    for (&probe, answer) in probes.iter().zip(comparison.decode(&comparison.other, &probes)?) {
        match answer {
            None | Some(Answer::Unsupported(_)) => given_up += 1,
            Some(answer) if agrees(probe, &answer) => same.push(probe),
            Some(answer) => differing.push((probe, answer)),
        }
    }
    let round_trips = other.request.suite.round_trips == Some(true);
    if let Some(good) = good.filter(|_| round_trips || !differing.is_empty()) {
        comparison.good.insert(Asker::new(good, variant, jobs)?).prepare(&known)?;
    }
    let unsteady = differing.len();
    let differing = comparison.confirm(differing)?;
    let unsteady = unsteady - differing.len();
    let mut cases = comparison.explain(&differing)?;
    if round_trips {
        cases.extend(comparison.reassemble(&same)?);
    }
    compared.findings = group(cases.into_iter());
    for (left_out, why) in
        [(given_up, "to get past crashes or hangs of the bad build"), (unsteady, "whose answers vary from run to run")]
    {
        compared.notes.extend(
            (left_out > 0).then(|| format!("Left out {} under `{variant}`, {why}.", count(left_out, "encoding"))),
        );
    }
    Ok(compared)
}

/// Takes cases, each with whether it lost its round trip.
fn group(cases: impl Iterator<Item = (bool, CaseResult)>) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<(bool, CaseResult)>> = BTreeMap::new();
    for (lost, case_result) in cases {
        groups
            .entry((case_result.case.opcode.clone(), case_result.outcome.difference))
            .or_default()
            .push((lost, case_result));
    }
    let finding = |mut cases: Vec<(bool, CaseResult)>| {
        cases.sort_by_cached_key(|(lost, CaseResult { case, outcome, .. })| {
            let text = if case.kind == Kind::Reject { &outcome.observed } else { &outcome.expected };
            (!lost, case.input.len(), text.len(), case.input.clone())
        });
        Finding { lost_round_trip: cases[0].0, cases: cases.into_iter().map(|(_, case_result)| case_result).collect() }
    };
    groups.into_values().map(finding).collect()
}

impl<'a> Comparison<'a> {
    fn question<'b>(&'b self, probe: &Probe, input: Input<'b>) -> Question<'b> {
        Question { input, group: (&self.exploration.origins[probe.origin].opcode, ""), change: probe.change }
    }

    fn decode(&self, asker: &Asker, probes: &[&'a Probe]) -> Result<Vec<Option<Answer>>> {
        asker.ask(&probes.iter().map(|probe| self.question(probe, Input::Bytes(&probe.bytes))).collect::<Vec<_>>())
    }

    /// What each text assembles to, where there is a text and an assembler.
    fn encode(&self, asker: &Asker, texts: Vec<(&Probe, Option<&str>)>) -> Result<Vec<Option<Answer>>> {
        let questions: Vec<Question> =
            texts.iter().filter_map(|(probe, text)| Some(self.question(probe, Input::Text((*text)?)))).collect();
        let mut answers = if asker.can_encode() { asker.ask(&questions)? } else { Vec::new() }.into_iter();
        Ok(texts.iter().map(|(_, text)| text.and_then(|_| answers.next().flatten())).collect())
    }

    /// Keeps the differences that show again among other neighbours, on both builds.
    fn confirm(&self, differing: Vec<Answered<'a>>) -> Result<Vec<Answered<'a>>> {
        let answered = |(_, answer): &Answered| matches!(answer, Answer::Text(_) | Answer::Rejected(_));
        let (mut steady, failed): (Vec<Answered>, Vec<Answered>) = differing.into_iter().rev().partition(answered);
        let probes = |all: &[Answered<'a>]| all.iter().map(|(probe, _)| *probe).collect::<Vec<_>>();
        let mut again = self.decode(&self.other, &probes(&steady))?.into_iter();
        steady.retain(|(_, answer)| again.next().flatten().as_ref() == Some(answer));
        for (probe, answer) in failed {
            let repeats = answer == Answer::TimedOut
                || !matches!(self.decode(&self.other, &[probe])?[0], Some(Answer::Text(_) | Answer::Rejected(_)));
            steady.extend(repeats.then_some((probe, answer)));
        }
        if let Some(good) = &self.good {
            let mut again = self.decode(good, &probes(&steady))?.into_iter();
            steady.retain(|(probe, _)| again.next().flatten().is_some_and(|answer| agrees(probe, &answer)));
        }
        Ok(steady)
    }

    /// Assembles both builds' texts, to tell wrong text from another spelling.
    fn explain(&self, differing: &[Answered]) -> Result<Vec<(bool, CaseResult)>> {
        let expected = differing.iter().map(|(probe, _)| (*probe, probe.text.as_deref())).collect();
        let observed =
            differing.iter().map(|(probe, answer)| (*probe, probe.text.as_ref().and(text_of(answer)))).collect();
        let before = self.encode(self.good.as_ref().unwrap_or(&self.other), expected)?;
        let trips = differing.iter().zip(&before).zip(self.encode(&self.other, observed)?);
        let mut cases: Vec<(bool, CaseResult)> =
            trips.map(|(((probe, answer), before), after)| self.judge(probe, answer, before.clone(), after)).collect();
        // A build that lost an operand both ways takes its own text for equivalent.
        let Some(good) = &self.good else { return Ok(cases) };
        let equivalent = |&at: &usize| cases[at].1.outcome.difference == Some(Difference::EquivalentText);
        let doubted: Vec<usize> = (0..cases.len()).filter(equivalent).collect();
        let texts = doubted.iter().map(|&at| (differing[at].0, text_of(&differing[at].1))).collect();
        for (at, after) in doubted.into_iter().zip(self.encode(good, texts)?) {
            // What the good build refuses may be a spelling newer than it.
            let after = after.filter(|after| matches!(after, Answer::Bytes(_)));
            cases[at] = self.judge(differing[at].0, &differing[at].1, before[at].clone(), after);
        }
        Ok(cases)
    }

    /// `before` and `after` are what the expected and the observed text assemble to.
    fn judge(
        &self,
        probe: &Probe,
        answer: &Answer,
        before: Option<Answer>,
        after: Option<Answer>,
    ) -> (bool, CaseResult) {
        let before = if let Some(Answer::Bytes(bytes)) = before { Some(bytes) } else { None };
        let mut mask = None;
        let (difference, note) = match (answer, after) {
            (Answer::Text(_), _) if probe.text.is_none() => (Difference::Accepted, String::new()),
            (Answer::Text(_), Some(Answer::Bytes(after))) if after == probe.bytes => {
                (Difference::EquivalentText, "assembles to the same bytes".into())
            }
            (Answer::Text(_), Some(Answer::Bytes(after))) if before.as_ref() == Some(&after) => {
                (Difference::EquivalentText, format!("both assemble to {}", hex::encode(after)))
            }
            (Answer::Text(_), Some(Answer::Bytes(after))) if !after.is_empty() => {
                mask = self.encoding(probe, before.as_ref().unwrap_or(&probe.bytes)).xor(&self.encoding(probe, &after));
                (Difference::WrongText, format!("assembles to {}", hex::encode(after)))
            }
            (Answer::Text(_), Some(Answer::Rejected(_))) if before.is_some() => {
                (Difference::WrongText, "does not assemble".into())
            }
            (Answer::Text(_), Some(Answer::Rejected(_))) => (Difference::OtherText, "neither text assembles".into()),
            (Answer::Text(_), _) => (Difference::OtherText, String::new()),
            (Answer::Rejected(_), _) => (Difference::Rejected, String::new()),
            (Answer::Crashed(_), _) => (Difference::Crash, String::new()),
            (Answer::TimedOut, _) => (Difference::Timeout, String::new()),
            _ => (Difference::Other, String::new()),
        };
        let lost = before.as_ref() == Some(&probe.bytes) && !difference.equivalent();
        let (kind, expected) = probe.text.as_deref().map_or((Kind::Reject, "error"), |text| (Kind::Decode, text));
        let outcome = Outcome::failed(difference, expected, show(&Row::default(), answer)).noting(note);
        (lost, self.case_result(probe, kind, outcome, text_of(answer), mask, lost))
    }

    /// Finds the texts that both builds print, and that only the explored one assembles to their bytes.
    fn reassemble(&self, same: &[&Probe]) -> Result<Vec<(bool, CaseResult)>> {
        let Some(good) = &self.good else { return Ok(Vec::new()) };
        let encode = |asker, probes: &[&Probe]| {
            self.encode(asker, probes.iter().map(|probe| (*probe, probe.text.as_deref())).collect())
        };
        let holds = |probe: &Probe, answer: &Answer| matches!(answer, Answer::Bytes(bytes) if *bytes == probe.bytes);
        let failing = same.iter().zip(encode(&self.other, same)?);
        let (probes, answers): (Vec<&Probe>, Vec<Answer>) = failing
            .filter_map(|(&probe, answer)| Some((probe, answer.filter(|answer| !holds(probe, answer))?)))
            .unzip();
        let mut cases = Vec::new();
        for ((probe, answer), before) in probes.iter().zip(answers).zip(encode(good, &probes)?) {
            if !before.is_some_and(|before| holds(probe, &before)) {
                continue;
            }
            let right = self.encoding(probe, &probe.bytes);
            let (difference, mask) = match &answer {
                Answer::Bytes(bytes) => (Difference::OtherBytes, right.xor(&self.encoding(probe, bytes))),
                Answer::Rejected(_) => (Difference::Rejected, None),
                Answer::Crashed(_) => (Difference::Crash, None),
                Answer::TimedOut => (Difference::Timeout, None),
                _ => (Difference::Other, None),
            };
            let (expected, row) = (right.to_string(), Row { bytes: Some(right), ..Row::default() });
            let outcome = Outcome::failed(difference, expected, show(&row, &answer))
                .noting(format!("by way of “{}”", probe.text.as_deref().unwrap_or_default()));
            cases.push((true, self.case_result(probe, Kind::Roundtrip, outcome, None, mask, true)));
        }
        Ok(cases)
    }

    fn encoding(&self, probe: &Probe, bytes: &[u8]) -> Encoding {
        Encoding { bytes: bytes.to_vec(), word: self.exploration.origins[probe.origin].word }
    }

    /// Adds to the note whether the round trip was lost, and which field is wrong or was being swept.
    fn case_result(
        &self,
        probe: &Probe,
        kind: Kind,
        outcome: Outcome,
        observed: Option<&str>,
        mask: Option<Encoding>,
        lost: bool,
    ) -> CaseResult {
        let origin = &self.exploration.origins[probe.origin];
        let opcode = match (probe.text.as_deref(), observed) {
            // Of several instructions, the first that differs is to blame.
            (Some(expected), Some(observed)) => {
                let mut pairs = expected.split("; ").zip(observed.split("; "));
                opcode(pairs.find(|(a, b)| a != b).map_or(expected, |(differing, _)| differing))
            }
            (Some(text), None) | (None, Some(text)) => opcode(text),
            (None, None) => origin.opcode.clone(),
        };
        let right = self.encoding(probe, &probe.bytes);
        let place = match mask.and_then(|mask| self.exploration.fields.label(&probe.variant, &opcode, &right, &mask)) {
            Some(label) => format!("wrong in {label}"),
            None if origin.varied.is_empty() => "the corpus has this encoding".into(),
            None => format!("found by varying {}", origin.varied),
        };
        let notes = [if lost { "its round trip held, and now fails" } else { "" }, &outcome.note, &place];
        let note = notes.iter().filter(|note| !note.is_empty()).copied().collect::<Vec<_>>().join("; ");
        let (variant, input) = (probe.variant.to_string(), right.hex());
        let case = Case { kind, variant, input, context: String::new(), twin: String::new(), opcode };
        CaseResult { case, outcome: outcome.noting(note), locations: vec![origin.location.clone()] }
    }
}
