//! Putting rows to a driver, and saying how each answer differs from the right one.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{identity, opcode};
use opwatch_model::results::verdict::compare_values;
use opwatch_model::{Case, CaseResult, Difference, Kind, Location, Outcome, Status};

use super::explain::explain;
use super::selection::{Selector, is_among};
use super::tool::{Tool, require_program, show};
use super::values;
use crate::base::request::Request;
use crate::base::row::Row;
use crate::tool::driver::{Answer, Direction, bytes_of};

fn hex_of(row: &Row) -> String {
    row.bytes.as_ref().map(Encoding::to_string).unwrap_or_default()
}

/// Which way a row is first put to the tool.
pub fn direction(kind: Kind, row: &Row) -> Direction {
    match kind {
        Kind::Decode => Direction::Decode,
        Kind::Execute => Direction::Execute,
        Kind::Roundtrip if row.bytes.is_some() => Direction::Decode,
        Kind::Reject if row.asm.is_empty() => Direction::Decode,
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
fn case_of(kind: Kind, row: &Row) -> (Case, String) {
    let input = input_of(kind, row);
    let expected = match kind {
        Kind::Encode | Kind::Decode if row.asm.is_empty() || row.bytes.is_none() => Outcome::NOT_GIVEN.into(),
        Kind::Execute if row.outputs.iter().all(|output| output.value.elements.is_empty()) => Outcome::NOT_GIVEN.into(),
        Kind::Decode => row.asm.clone(),
        Kind::Execute => values::canonical(&row.outputs),
        Kind::Reject if row.error.is_empty() => "error".into(),
        Kind::Reject => format!("error: {}", row.error),
        Kind::Roundtrip if row.bytes.is_none() => "the same bytes again".into(),
        _ => hex_of(row),
    };
    let (context, twin) = (values::canonical(&row.inputs), String::new());
    // Statements before the last only set the machine up.
    let tested = row
        .asm
        .rsplit(';')
        .find(|statement| !statement.trim().is_empty())
        .filter(|_| kind == Kind::Execute)
        .unwrap_or(&row.asm);
    (Case { kind, variant: row.variant.clone(), input, context, twin, opcode: opcode(tested) }, expected)
}

fn kind_of(row: &Row, usual: Kind) -> Kind {
    if row.reject { Kind::Reject } else { usual }
}

pub(crate) fn is_chosen(selector: &Selector, kind: Kind, row: &Row) -> bool {
    let (case, expected) = case_of(kind_of(row, kind), row);
    selector.wants(&case, &expected)
}

/// A row's case, as it is when it gives what it expects.
pub fn passing(kind: Kind, location: Location, row: &Row) -> CaseResult {
    let (case, expected) = case_of(kind_of(row, kind), row);
    CaseResult { case, outcome: Outcome::new(Status::Pass, &expected, &expected), locations: vec![location] }
}

/// Gives the rows their outcomes. The tool is set to each row's variant in turn.
pub fn judge(
    request: &Request,
    tool: Tool,
    kind: Kind,
    rows: Vec<(Location, Row)>,
    only: Option<&Selector>,
) -> Result<Vec<CaseResult>> {
    let kind = |row: &Row| kind_of(row, kind);
    let cases: Vec<(Case, String)> = rows.iter().map(|(_, row)| case_of(kind(row), row)).collect();
    let mut groups: BTreeMap<(&str, Kind, bool), Vec<usize>> = BTreeMap::new();
    for (index, (_, row)) in rows.iter().enumerate() {
        if only.is_none_or(|only| only.wants(&cases[index].0, &cases[index].1)) {
            groups
                .entry((&row.variant, kind(row), direction(kind(row), row) == Direction::Decode))
                .or_default()
                .push(index);
        }
    }
    let mut outcomes: Vec<Option<Outcome>> = vec![None; rows.len()];
    for ((variant, kind, _), indices) in groups {
        let (mut indices, others): (Vec<usize>, Vec<usize>) =
            indices.iter().partition(|&&at| is_among(&request.run_alone, &cases[at].0, &cases[at].1));
        let run_alone = indices.len();
        indices.extend(others);
        let tool = Tool { variant, ..tool };
        let group: Vec<&Row> = indices.iter().map(|&at| &rows[at].1).collect();
        let expected: Vec<&str> = indices.iter().map(|&at| cases[at].1.as_str()).collect();
        require_program(request, tool, direction(kind, group[0]))?;
        let mut judged = judge_group(tool, kind, &group, &expected, run_alone)?;
        if request.explains && kind != Kind::Roundtrip {
            explain(tool, group.iter().map(|row| bytes_of(row)).zip(&mut judged));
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
            if case.kind == Kind::Decode && row.asm.is_empty() && outcome.status == Status::Pass {
                case.opcode = opcode(&outcome.observed);
            }
            Some(CaseResult { case, outcome, locations: vec![location] })
        })
        .collect())
}

fn judge_group(tool: Tool, kind: Kind, rows: &[&Row], expected: &[&str], run_alone: usize) -> Result<Vec<Outcome>> {
    let first = direction(kind, rows[0]);
    let answers = tool.ask(first, rows, run_alone)?;
    if kind == Kind::Roundtrip {
        return round_trip(tool, first, rows, expected, answers);
    }
    let grade = |((row, expected), answer): ((&&Row, &&str), Answer)| match (kind, answer) {
        (Kind::Reject, Answer::Rejected(said)) if said.to_lowercase().contains(&row.error.to_lowercase()) => {
            Outcome::new(Status::Pass, *expected, *expected)
        }
        (Kind::Reject, Answer::Rejected(said)) => Outcome::failed(Difference::Other, *expected, said),
        (Kind::Reject, answer @ (Answer::Bytes(_) | Answer::Text(_))) => {
            Outcome::failed(Difference::Accepted, *expected, show(row, &answer))
        }
        (_, answer) => compare(row, expected, &answer),
    };
    Ok(rows.iter().zip(expected).zip(answers).map(grade).collect())
}

fn compare(row: &Row, expected: &str, answer: &Answer) -> Outcome {
    let difference = match answer {
        Answer::Bytes(_) | Answer::Flawed(..) | Answer::Text(_) if expected == Outcome::NOT_GIVEN => {
            return Outcome::new(Status::Pass, expected, show(row, answer));
        }
        Answer::Bytes(bytes) if bytes == bytes_of(row) => return Outcome::new(Status::Pass, expected, expected),
        Answer::Text(text) if identity(text) == identity(&row.asm) => {
            return Outcome::new(Status::Pass, expected, expected);
        }
        Answer::Values(values) => return compare_values(&row.outputs, expected, values),
        Answer::Unsupported(why) => return Outcome::new(Status::Unsupported, expected, why),
        Answer::Bytes(_) | Answer::Flawed(..) => Difference::OtherBytes,
        Answer::Text(_) => Difference::OtherText,
        Answer::Rejected(_) => Difference::Rejected,
        Answer::Nonsense(_) => Difference::Other,
        Answer::Crashed(_) => Difference::Crash,
        Answer::TimedOut => Difference::Timeout,
    };
    Outcome::failed(difference, expected, show(row, answer))
}

/// Decodes bytes and assembles the text again. A row that gives only text is assembled first.
fn round_trip(
    tool: Tool,
    first: Direction,
    rows: &[&Row],
    expected: &[&str],
    mut answers: Vec<Answer>,
) -> Result<Vec<Outcome>> {
    let mut rows: Vec<Row> = rows.iter().map(|&row| row.clone()).collect();
    let mut step = |direction, answers: &mut Vec<Answer>| -> Result<()> {
        let mut going = Vec::new();
        for (at, answer) in answers.iter().enumerate() {
            match (direction, answer) {
                (Direction::Decode, Answer::Bytes(bytes)) => rows[at].bytes = Some(Encoding::from_bytes(bytes.clone())),
                (Direction::Encode, Answer::Text(text)) => rows[at].asm = text.clone(),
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
