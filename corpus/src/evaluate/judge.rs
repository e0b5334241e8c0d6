//! Putting rows to a driver, and saying how each answer differs from the right one.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use opwatch_model::base::text::clip;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{WITH, identity, opcode, split_extras};
use opwatch_model::results::verdict::compare_values;
use opwatch_model::{Case, CaseResult, Difference, Kind, Location, Outcome, Status};

use super::explain::{explain, note_byte_order};
use super::selection::{Selector, is_among};
use super::tool::{Tool, require_program, show};
use super::values;
use crate::base::request::Request;
use crate::base::row::Row;
use crate::tool::driver::{Answer, Direction, bytes_of};

fn hex_of(row: &Row) -> String {
    row.bytes.as_ref().map(Encoding::to_string).unwrap_or_default()
}

/// Which way a row is first put to the tool, in a suite of this kind.
pub fn direction(kind: Kind, row: &Row) -> Direction {
    match kind {
        Kind::Decode => Direction::Decode,
        Kind::Execute => Direction::Execute,
        Kind::Roundtrip if row.bytes.is_some() => Direction::Decode,
        _ if kind_of(row, kind) == Kind::Reject && row.asm.is_empty() => Direction::Decode,
        _ => Direction::Encode,
    }
}

pub fn input_of(kind: Kind, row: &Row) -> String {
    match direction(kind, row) {
        Direction::Encode => row.asm.clone(),
        Direction::Execute if !row.asm.is_empty() => row.asm.clone(),
        _ => hex::encode(bytes_of(row)),
    }
}

/// A row's case, and what it expects.
fn case_of(usual: Kind, row: &Row) -> (Case, String) {
    let (input, kind) = (input_of(usual, row), kind_of(row, usual));
    let expected = match kind {
        Kind::Encode | Kind::Decode if row.asm.is_empty() || row.bytes.is_none() => Outcome::NOT_GIVEN.into(),
        Kind::Execute if row.outputs.iter().all(|output| output.value.elements.is_empty()) => Outcome::NOT_GIVEN.into(),
        Kind::Decode => row.asm.clone(),
        Kind::Execute => values::canonical(&row.outputs),
        Kind::Reject if row.error.is_empty() => "error".into(),
        Kind::Reject => format!("error: {}", row.error),
        Kind::Roundtrip if row.bytes.is_none() => "the same bytes again".into(),
        Kind::Encode if !row.relocations.is_empty() => format!("{}{WITH}{}", hex_of(row), row.relocations),
        _ => hex_of(row),
    };
    let context = if row.placed { format!("at {:#x}", row.address) } else { values::canonical(&row.inputs) };
    // Statements before the last only set the machine up.
    let tested = row
        .asm
        .rsplit([';', '\n'])
        .find(|statement| !statement.trim().is_empty())
        .filter(|_| usual == Kind::Execute)
        .unwrap_or(&row.asm);
    let opcode = if row.opcode.is_empty() { opcode(tested) } else { clip(&row.opcode, 100) };
    (Case { kind, variant: row.variant.clone(), input, context, twin: String::new(), opcode }, expected)
}

fn kind_of(row: &Row, usual: Kind) -> Kind {
    if row.reject { Kind::Reject } else { usual }
}

pub(crate) fn is_chosen(selector: &Selector, kind: Kind, row: &Row) -> bool {
    let (case, expected) = case_of(kind, row);
    selector.wants(&case, &expected)
}

/// A row's case, as it is when it gives what it expects.
pub fn passing(kind: Kind, location: Location, row: &Row) -> CaseResult {
    let (case, expected) = case_of(kind, row);
    CaseResult { case, outcome: Outcome::passed(&expected), locations: vec![location] }
}

/// Gives the rows their outcomes. The tool is set to each row's variant in turn.
pub fn judge(
    request: &Request,
    tool: Tool,
    usual: Kind,
    rows: Vec<(Location, Row)>,
    only: Option<&Selector>,
) -> Result<Vec<CaseResult>> {
    let cases: Vec<(Case, String)> = rows.iter().map(|(_, row)| case_of(usual, row)).collect();
    let mut outcomes: Vec<Option<Outcome>> = vec![None; rows.len()];
    let mut groups: BTreeMap<(&str, Kind, bool), Vec<usize>> = BTreeMap::new();
    for (index, ((_, row), (case, expected))) in rows.iter().zip(&cases).enumerate() {
        match row.unsupported {
            _ if only.is_some_and(|only| !only.wants(case, expected)) => {}
            Some(why) => outcomes[index] = Some(Outcome::new(Status::Unsupported, expected, why)),
            None => groups
                .entry((&row.variant, case.kind, direction(usual, row) == Direction::Decode))
                .or_default()
                .push(index),
        }
    }
    for ((variant, kind, _), indices) in groups {
        let (mut indices, others): (Vec<usize>, Vec<usize>) =
            indices.iter().partition(|&&at| is_among(&request.run_alone, &cases[at].0, &cases[at].1));
        let run_alone = indices.len();
        indices.extend(others);
        let tool = Tool { variant, ..tool };
        let group: Vec<&Row> = indices.iter().map(|&at| &rows[at].1).collect();
        let expected: Vec<&str> = indices.iter().map(|&at| cases[at].1.as_str()).collect();
        let first = direction(usual, group[0]);
        require_program(request, tool, first)?;
        // A branch comes back as the same bytes only if both tools take it to stand at one address.
        let placed: Vec<Row> = group
            .iter()
            .filter(|_| kind == Kind::Roundtrip)
            .map(|&row| Row { placed: true, address: row.origin(), ..row.clone() })
            .collect();
        let asked =
            if first == Direction::Decode && !placed.is_empty() { placed.iter().collect() } else { group.clone() };
        let answers = tool.ask(first, &asked, run_alone)?;
        if let Some((at, Answer::Invalid(mistake))) =
            indices.iter().zip(&answers).find(|(_, own)| matches!(own, Answer::Invalid(_)))
        {
            bail!("{}: {mistake}", rows[*at].0);
        }
        let mut judged = match kind {
            Kind::Roundtrip => round_trip(tool, first, placed, &expected, answers)?,
            _ => grade(kind, &group, &expected, answers),
        };
        if request.explains && kind != Kind::Roundtrip {
            explain(tool, group.iter().map(|row| bytes_of(row)).zip(&mut judged));
            note_byte_order(tool, first, &group, &mut judged);
        }
        if kind == Kind::Decode && only.is_none() && request.suite.round_trips == Some(true) {
            let passing = group
                .iter()
                .zip(&mut judged)
                .filter(|(row, outcome)| outcome.status == Status::Pass && !row.asm.is_empty());
            super::suspect::flag(
                tool,
                passing.map(|(row, outcome)| (bytes_of(row).to_vec(), row.asm.clone(), outcome)).collect(),
            );
        }
        for (at, outcome) in indices.iter().zip(judged) {
            outcomes[*at] = Some(outcome);
        }
    }
    let judged = rows.into_iter().zip(cases).zip(outcomes);
    Ok(judged
        .filter_map(|(((location, row), (mut case, _)), outcome)| {
            let outcome = outcome?;
            // Bytes alone are named by what the tool makes of them.
            if case.kind == Kind::Decode
                && row.asm.is_empty()
                && row.opcode.is_empty()
                && outcome.status == Status::Pass
            {
                case.opcode = opcode(&outcome.observed);
            }
            Some(CaseResult { case, outcome, locations: vec![location] })
        })
        .collect())
}

fn grade(kind: Kind, rows: &[&Row], expected: &[&str], answers: Vec<Answer>) -> Vec<Outcome> {
    let grade = |((row, expected), answer): ((&&Row, &&str), Answer)| match (kind, answer) {
        (Kind::Reject, Answer::Rejected(said)) if said.to_lowercase().contains(&row.error.to_lowercase()) => {
            Outcome::passed(expected)
        }
        (Kind::Reject, Answer::Rejected(said)) => Outcome::failed(Difference::Other, *expected, said),
        (
            Kind::Reject,
            answer @ (Answer::Bytes(_)
            | Answer::Relocated(..)
            | Answer::Flawed(..)
            | Answer::Text(_)
            | Answer::Values(_)),
        ) => Outcome::failed(Difference::Accepted, *expected, show(row, &answer)),
        (_, answer) => compare(row, expected, &answer),
    };
    rows.iter().zip(expected).zip(answers).map(grade).collect()
}

fn compare(row: &Row, expected: &str, answer: &Answer) -> Outcome {
    let scheduled =
        if let Answer::Bytes(bytes) = answer { row.with_unshown_bits(bytes).map(Answer::Bytes) } else { None };
    let answer = scheduled.as_ref().unwrap_or(answer);
    let difference = match answer {
        Answer::Bytes(_) | Answer::Relocated(..) | Answer::Flawed(..) | Answer::Text(_)
            if expected == Outcome::NOT_GIVEN =>
        {
            return Outcome::new(Status::Pass, expected, show(row, answer));
        }
        Answer::Bytes(bytes) if row.relocations.is_empty() && bytes == bytes_of(row) => {
            return Outcome::passed(expected);
        }
        Answer::Relocated(bytes, own)
            if bytes == bytes_of(row)
                && (row.relocations.is_empty() || identity(own) == identity(&row.relocations)) =>
        {
            return Outcome::new(Status::Pass, expected, show(row, answer));
        }
        Answer::Relocated(bytes, own)
            if row.placed && row.relocations.is_empty() && bytes.len() == bytes_of(row).len() =>
        {
            return Outcome::new(
                Status::Unsupported,
                expected,
                format!("the assembler leaves its bytes to the linker: {own}"),
            );
        }
        Answer::Text(text) if row.is_text(text) => {
            return Outcome::new(Status::Pass, expected, if text.contains(WITH) { text } else { expected });
        }
        Answer::Values(values) => return compare_values(&row.outputs, expected, values),
        Answer::Unsupported(why) => return Outcome::new(Status::Unsupported, expected, why),
        Answer::Bytes(_) | Answer::Relocated(..) | Answer::Flawed(..) => Difference::OtherBytes,
        Answer::Text(_) => Difference::OtherText,
        Answer::Rejected(_) => Difference::Rejected,
        Answer::Nonsense(_) | Answer::Invalid(_) => Difference::Other,
        Answer::Crashed(_) => Difference::Crash,
        Answer::TimedOut => Difference::Timeout,
    };
    Outcome::failed(difference, expected, show(row, answer))
}

/// Decodes bytes and assembles the text again. A row that gives only text is assembled first.
fn round_trip(
    tool: Tool,
    first: Direction,
    mut rows: Vec<Row>,
    expected: &[&str],
    mut answers: Vec<Answer>,
) -> Result<Vec<Outcome>> {
    let mut step = |direction, answers: &mut Vec<Answer>| -> Result<()> {
        let mut going = Vec::new();
        for (at, answer) in answers.iter().enumerate() {
            match (direction, answer) {
                (Direction::Decode, Answer::Bytes(bytes)) => rows[at].bytes = Some(Encoding::from_bytes(bytes.clone())),
                (Direction::Encode, Answer::Text(text)) => split_extras(text).0.clone_into(&mut rows[at].asm),
                _ => continue,
            }
            going.push(at);
        }
        let next = tool.ask(direction, &going.iter().map(|&at| &rows[at]).collect::<Vec<_>>(), 0)?;
        going.into_iter().zip(next).for_each(|(at, answer)| answers[at] = answer);
        Ok(())
    };
    if first == Direction::Encode {
        step(Direction::Decode, &mut answers)?;
    }
    step(Direction::Encode, &mut answers)?;
    let grade = |((row, expected), answer): ((&Row, &&str), &Answer)| match compare(row, expected, answer) {
        passed if passed.status == Status::Pass => passed,
        failed => failed.noting(format!("by way of “{}” and {}", row.asm, hex_of(row))),
    };
    let mut outcomes: Vec<Outcome> = rows.iter().zip(expected).zip(&answers).map(grade).collect();
    explain(tool, rows.iter().map(bytes_of).zip(&mut outcomes));
    Ok(outcomes)
}
