//! Putting rows to a driver, and saying how each answer differs from the right one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use opwatch_model::config::{DriverName, Suite};
use opwatch_model::encoding::Encoding;
use opwatch_model::instruction::{identity, opcode, parts};
use opwatch_model::{Case, Difference, Kind, Location, Outcome, Status, Verdict};

use crate::batch::{Unusable, ask_all};
use crate::drivers::{Answer, Batch, Direction, Driver, bytes_of, driver};
use crate::formats::Row;
use crate::selection::{Selector, is_among};
use crate::{Host, Request, execute};

/// The notes on answers that the inverse tool refuses.
pub const NO_INSTRUCTION: &str = "decodes to no instruction";
pub const NO_BYTES: &str = "does not assemble";

/// A driver, set to one variant.
#[derive(Clone, Copy)]
pub struct Tool<'a> {
    pub driver: &'a dyn Driver,
    pub host: &'a dyn Host,
    pub variant: &'a str,
    pub timeout: std::time::Duration,
    pub unusable: Unusable,
}

impl Tool<'_> {
    pub fn ask(&self, direction: Direction, rows: &[&Row], loners: usize) -> Result<Vec<Answer>> {
        let Self { host, variant, timeout, .. } = *self;
        ensure!(
            self.driver.can(direction) || rows.is_empty(),
            "the driver has no command to {direction:?} with; set `inverse`"
        );
        ask_all(self.driver, Batch { host, direction, variant, rows, timeout }, loners, self.unusable)
    }

    /// Asks about inputs that only help to explain a result. A tool that can't help gives nothing.
    pub fn consult(&self, direction: Direction, rows: &[Row]) -> Option<Vec<Answer>> {
        if rows.is_empty() {
            return None;
        }
        let helper = Self { unusable: Unusable::IsError, ..*self };
        helper.ask(direction, &rows.iter().collect::<Vec<_>>(), 0).ok()
    }
}

fn hex_of(row: &Row) -> String {
    row.bytes.as_ref().map(Encoding::to_string).unwrap_or_default()
}

/// Which way a row is first put to the tool.
fn direction(kind: Kind, row: &Row) -> Direction {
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
        Kind::Encode | Kind::Decode if row.asm.is_empty() || row.bytes.is_none() => Suite::UNANSWERED.into(),
        Kind::Decode => row.asm.clone(),
        Kind::Execute => execute::canonical(&row.outputs),
        Kind::Reject if row.error.is_empty() => "error".into(),
        Kind::Reject => format!("error: {}", row.error),
        Kind::Roundtrip if row.bytes.is_none() => "the same bytes again".into(),
        _ => hex_of(row),
    };
    let (context, twin) = (execute::canonical(&row.inputs), String::new());
    // Statements before the last only set the machine up.
    let tested = row
        .asm
        .rsplit(';')
        .find(|statement| !statement.trim().is_empty())
        .filter(|_| kind == Kind::Execute)
        .unwrap_or(&row.asm);
    (Case { kind, variant: row.variant.clone(), input, context, twin, opcode: opcode(tested) }, expected)
}

pub fn judge(
    request: &Request,
    host: &dyn Host,
    rows: Vec<(Location, Row)>,
    only: Option<&Selector>,
) -> Result<Vec<Verdict>> {
    let driver = driver(&request.suite)?;
    let kind = |row: &Row| if row.reject { Kind::Reject } else { request.suite.kind() };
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
            indices.iter().partition(|&&at| is_among(&request.loners, &cases[at].0, &cases[at].1));
        let loners = indices.len();
        indices.extend(others);
        let unusable = if only.is_some() { Unusable::FailsAll } else { Unusable::IsError };
        let tool = Tool { driver: &*driver, host, variant, timeout: request.suite.timeout(), unusable };
        let group: Vec<&Row> = indices.iter().map(|&at| &rows[at].1).collect();
        let expected: Vec<&str> = indices.iter().map(|&at| cases[at].1.as_str()).collect();
        require_program(request, tool, direction(kind, group[0]))?;
        let mut judged = judge_group(tool, kind, &group, &expected, loners)?;
        if kind == Kind::Decode && only.is_none() && request.suite.round_trips == Some(true) {
            let passing = group.iter().zip(&mut judged).filter(|(_, outcome)| outcome.status == Status::Pass);
            crate::suspect::flag(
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
        .filter_map(|(((location, _), (case, _)), outcome)| {
            Some(Verdict { case, outcome: outcome?, locations: vec![location] })
        })
        .collect())
}

/// Fails unless the driver's program is there, and is the build's own.
pub fn require_program(request: &Request, tool: Tool, direction: Direction) -> Result<()> {
    let Some(program) = tool.driver.program(direction, tool.variant) else { return Ok(()) };
    let at_top = tool.host.find(&format!("./{program}")).filter(|_| request.suite.driver == Some(DriverName::Nasm));
    let found = at_top.or_else(|| tool.host.find(&program));
    // An adapter says itself how to install what it lacks.
    ensure!(found.is_some() || direction == Direction::Execute, "missing tool {program}");
    found.iter().try_for_each(|found| request.check_own(found)).map_err(anyhow::Error::msg)
}

fn judge_group(tool: Tool, kind: Kind, rows: &[&Row], expected: &[&str], loners: usize) -> Result<Vec<Outcome>> {
    let first = direction(kind, rows[0]);
    let answers = tool.ask(first, rows, loners)?;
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
    let mut outcomes: Vec<Outcome> = rows.iter().zip(expected).zip(answers).map(grade).collect();
    let answered = rows
        .iter()
        .map(|row| bytes_of(row))
        .zip(&mut outcomes)
        .filter(|(_, outcome)| outcome.expected != Suite::UNANSWERED);
    explain(tool, answered);
    Ok(outcomes)
}

/// An answer as an outcome shows it. Bytes are written as the row's own are.
pub fn show(row: &Row, answer: &Answer) -> String {
    let written =
        |bytes: &[u8]| Encoding { bytes: bytes.to_vec(), word: row.bytes.as_ref().is_some_and(|own| own.word) };
    match answer {
        Answer::Bytes(bytes) if bytes.is_empty() => "(no bytes)".into(),
        Answer::Bytes(bytes) => written(bytes).to_string(),
        Answer::Flawed(bytes, flaw) => format!("{} ({flaw})", written(bytes)),
        Answer::Nonsense(said) if said.is_empty() => "(no answer)".into(),
        Answer::Text(said) | Answer::Rejected(said) | Answer::Nonsense(said) | Answer::Crashed(said) => said.clone(),
        Answer::Unsupported(why) => why.clone(),
        Answer::Values(values) => format!("{values:x?}"),
        Answer::TimedOut => "timed out".into(),
    }
}

fn compare(row: &Row, expected: &str, answer: &Answer) -> Outcome {
    let difference = match answer {
        Answer::Bytes(bytes) if bytes == bytes_of(row) => return Outcome::new(Status::Pass, expected, expected),
        Answer::Text(text) if identity(text) == identity(&row.asm) => {
            return Outcome::new(Status::Pass, expected, expected);
        }
        Answer::Values(values) => return execute::compare(row, expected, values),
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

/// Whether two decodings are one instruction. x86's `xchg` and `test` take their operands either way round.
fn same_instruction(a: &str, b: &str) -> bool {
    let [a_parts, b_parts] = [a, b].map(parts);
    let commutes =
        a_parts.opcode == b_parts.opcode && ["xchg", "test"].iter().any(|name| a_parts.opcode.starts_with(name));
    a == b || commutes && a_parts.operands.split(',').map(str::trim).eq(b_parts.operands.rsplit(',').map(str::trim))
}

/// Tells wrong code from another way to write the same instruction, by running the tool the other
/// way. Each outcome comes with the bytes that its instruction should have.
pub fn explain<'a>(tool: Tool, outcomes: impl Iterator<Item = (&'a [u8], &'a mut Outcome)>) {
    let unexplained = outcomes
        .filter(|(_, outcome)| matches!(outcome.difference, Some(Difference::OtherBytes | Difference::OtherText)));
    let (encoded, decoded): (Vec<_>, Vec<_>) =
        unexplained.partition(|(_, outcome)| outcome.difference == Some(Difference::OtherBytes));

    let encoded: Vec<_> = encoded
        .into_iter()
        .filter_map(|(right, outcome)| Some((right, Encoding::leading(&outcome.observed)?, outcome)))
        .collect();
    let bytes_row = |bytes: &[u8]| Row { bytes: Some(Encoding::from_bytes(bytes.to_vec())), ..Row::default() };
    let rows: Vec<Row> =
        encoded.iter().flat_map(|(right, given, _)| [bytes_row(right), bytes_row(&given.bytes)]).collect();
    let answers = tool.consult(Direction::Decode, &rows).unwrap_or_default();
    for ((_, _, outcome), pair) in encoded.into_iter().zip(answers.chunks(2)) {
        let (difference, note) = match pair {
            [Answer::Text(right), Answer::Text(given)] if same_instruction(right, given) => {
                (Difference::EquivalentBytes, format!("both decode to “{given}”"))
            }
            [Answer::Text(_), Answer::Text(given)] => (Difference::WrongBytes, format!("decodes to “{given}”")),
            [Answer::Text(_), Answer::Rejected(_)] => (Difference::WrongBytes, NO_INSTRUCTION.into()),
            _ => continue,
        };
        (outcome.difference, outcome.note) = (Some(difference), note);
    }

    let text_row = |text: &str| Row { asm: text.to_owned(), ..Row::default() };
    let rows: Vec<Row> =
        decoded.iter().flat_map(|(_, outcome)| [text_row(&outcome.expected), text_row(&outcome.observed)]).collect();
    let answers = tool.consult(Direction::Encode, &rows).unwrap_or_default();
    for ((input, outcome), pair) in decoded.into_iter().zip(answers.chunks(2)) {
        outcome.suspect = matches!(pair, [Answer::Bytes(expected), Answer::Bytes(given)] if crate::suspect::truer(given, expected, input));
        let (difference, note) = match pair {
            [_, Answer::Bytes(given)] if given.is_empty() => continue,
            [_, Answer::Bytes(given)] if given == input => {
                (Difference::EquivalentText, "assembles to the same bytes".into())
            }
            [Answer::Bytes(right), Answer::Bytes(given)] if right == given => {
                (Difference::EquivalentText, format!("both assemble to {}", hex::encode(given)))
            }
            [_, Answer::Bytes(given)] => (Difference::WrongText, format!("assembles to {}", hex::encode(given))),
            [_, Answer::Rejected(_)] => (Difference::WrongText, NO_BYTES.into()),
            _ => continue,
        };
        (outcome.difference, outcome.note) = (Some(difference), note);
    }
}
