//! Saying what kind of difference a lit case shows, and doubting expectations, by round trips.

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{identity, without_comment};
use opwatch_model::{Case, Difference, Kind, Outcome, Status};

use super::split::{Split, Subject};
use crate::evaluate::explain::explain;
use crate::evaluate::suspect;
use crate::evaluate::tool::Tool;

/// The bytes of each `[0x01,0x02]` in some lines, joined.
fn bytes_in(text: &str) -> Option<Vec<u8>> {
    let lists = text
        .match_indices("[0x")
        .filter(|(at, _)| text[..*at].ends_with("encoding: ") || text[..*at].is_empty() || text[..*at].ends_with('\n'));
    let parsed: Option<Vec<Encoding>> = lists.map(|(at, _)| Encoding::parse(text[at..].split(']').next()?)).collect();
    parsed
        .map(|lists| lists.into_iter().flat_map(|list| list.bytes).collect::<Vec<u8>>())
        .filter(|bytes| !bytes.is_empty())
}

/// The instruction in some lines, if it is one and has no pattern in it.
fn text_in(text: &str) -> Option<&str> {
    let mut lines = text
        .lines()
        .map(|line| without_comment(line).trim())
        .filter(|line| line.starts_with(char::is_alphabetic) && !line.starts_with("encoding"));
    lines.next().filter(|line| !line.contains("{{") && lines.next().is_none())
}

/// The bytes that a failing case's instruction should have, and its failure as bytes alone or as text alone.
pub fn question(case: &Case, outcome: &Outcome, decoding: bool) -> Option<(Vec<u8>, Outcome)> {
    let input = if decoding { hex::decode(&case.input).ok() } else { None };
    let (wanted, given) = (bytes_in(&outcome.expected), bytes_in(&outcome.observed));
    let (wanted_text, given_text) = (text_in(&outcome.expected), text_in(&outcome.observed));
    let text_differs =
        wanted_text.is_none_or(|wanted| given_text.is_none_or(|given| !identity(given).contains(&identity(wanted))));
    match (wanted, given) {
        (Some(wanted), Some(given)) if wanted != given && (input.is_none() || !text_differs) => {
            Some((wanted.clone(), Outcome::failed(Difference::OtherBytes, hex::encode(wanted), hex::encode(given))))
        }
        (wanted, _) => {
            let right_text = if input.is_some() { wanted_text.unwrap_or_default() } else { &case.input };
            let failure = Outcome::failed(Difference::OtherText, right_text, given_text?);
            Some((input.or(wanted).unwrap_or_default(), failure))
        }
    }
}

/// Refines the failures that so far only say that the output differs.
pub fn classify(tool: Tool, split: &Split, outcomes: &mut [Outcome]) {
    let mut questions: Vec<(usize, Vec<u8>, Outcome)> = Vec::new();
    for (at, (Subject { case, .. }, outcome)) in split.subjects.iter().zip(outcomes.iter_mut()).enumerate() {
        if outcome.difference == Some(Difference::OtherText)
            && let Some((right, asked)) = question(case, outcome, split.chain.target.decoding)
            && (asked.difference == Some(Difference::OtherBytes) || !split.chain.all_or_nothing)
        {
            outcome.difference = asked.difference;
            questions.push((at, right, asked));
        }
    }
    // Outside its file, an instruction that needs its context would be misread.
    questions.retain(|(at, _, _)| {
        split.subjects[*at].case.context.is_empty() || split.subjects[*at].case.context == ".syntax unified"
    });
    explain(tool, questions.iter_mut().map(|(_, bytes, question)| (&bytes[..], question)));
    for (at, _, answer) in questions {
        (outcomes[at].difference, outcomes[at].note) = (answer.difference, answer.note);
        outcomes[at].suspect = answer.suspect && split.chain.target.decoding;
    }
}

/// Flags passing decode cases whose text doesn't say what their bytes do.
pub fn doubt(tool: Tool, split: &Split, outcomes: &mut [Outcome]) {
    let passing = split
        .subjects
        .iter()
        .zip(outcomes)
        .filter(|(subject, outcome)| subject.case.kind == Kind::Decode && outcome.status == Status::Pass);
    let decoded = passing.filter_map(|(subject, outcome)| {
        let (bytes, text) = (hex::decode(&subject.case.input).ok()?, text_in(&outcome.observed)?.to_owned());
        (!subject.checks.is_empty()).then_some((bytes, text, outcome))
    });
    suspect::flag(tool, decoded.collect());
}
