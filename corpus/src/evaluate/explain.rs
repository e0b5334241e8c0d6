//! Saying what kind of difference a wrong answer shows.

use std::sync::LazyLock;

use opwatch_model::isa::encoding::{Encoding, reorderings};
use opwatch_model::isa::instruction::{identity, parts, split_extras};
use opwatch_model::isa::target::{Family, Isa};
use opwatch_model::{Difference, Outcome, Status};
use regex::Regex;

use super::tool::Tool;
use crate::base::pattern::regex;
use crate::base::row::Row;
use crate::tool::driver::{Answer, Direction, bytes_of};

/// The notes on answers that the inverse tool refuses.
pub const NO_INSTRUCTION: &str = "decodes to no instruction";

pub const NO_BYTES: &str = "does not assemble";

/// What x86's disassemblers print only for a longer encoding: a displacement of 0, and a branch's size.
static SIZE_ONLY: LazyLock<Regex> = LazyLock::new(|| regex(r"\b0x0(\(%)|\+0x0(\])|( )(?:short|near) "));

/// Whether two decodings are one instruction. x86's `xchg` and `test` take their operands either way round.
pub fn same_instruction(a: &str, b: &str) -> bool {
    let [a, b] = &[a, b].map(|text| SIZE_ONLY.replace_all(text, "$1$2$3"));
    let [a_parts, b_parts] = [&**a, &**b].map(parts);
    let commutes =
        a_parts.opcode == b_parts.opcode && ["xchg", "test"].iter().any(|name| a_parts.opcode.starts_with(name));
    a == b || commutes && a_parts.operands.split(',').map(str::trim).eq(b_parts.operands.rsplit(',').map(str::trim))
}

fn differs_in_extras(outcome: &Outcome) -> bool {
    let [expected, observed] = [&outcome.expected, &outcome.observed].map(|text| split_extras(text).1);
    !expected.is_empty() && identity(expected) != identity(observed)
}

/// Says so where a row fails only because its bytes are written in another order than they are stored in.
pub fn note_byte_order(tool: Tool, direction: Direction, rows: &[&Row], outcomes: &mut [Outcome]) {
    let isa = Isa::of(tool.variant);
    let has_words = !matches!(isa.family, Family::X86 | Family::Other);
    let failing = rows.iter().zip(outcomes).filter(|(_, outcome)| outcome.status == Status::Fail);
    let mut orders: Vec<(&&Row, Vec<Vec<u8>>, &mut Outcome)> =
        failing.map(|(row, outcome)| (row, reorderings(bytes_of(row)), outcome)).collect();
    let asked = orders
        .iter()
        .filter(|_| has_words && direction == Direction::Decode)
        .flat_map(|own| own.1.iter().map(|order| Row::of_bytes(order)));
    let mut answers = tool.consult(Direction::Decode, &asked.collect::<Vec<_>>()).unwrap_or_default().into_iter();
    for (row, orders, outcome) in &mut orders {
        let given = Encoding::leading(&outcome.observed).filter(|_| direction == Direction::Encode);
        orders.retain(|order| match answers.next() {
            Some(answer) => matches!(answer, Answer::Text(text) if row.is_text(&text)),
            None => given.as_ref().is_some_and(|given| given.bytes == *order),
        });
        if let Some(order) = orders.first() {
            let advice = if isa.reverses_words() && !row.listed {
                "; a word as a manual prints it needs `0x` before it"
            } else {
                ""
            };
            outcome.note =
                format!("only the byte order differs: the tool has these bytes as {}{advice}", hex::encode(order));
        }
    }
}

/// Tells wrong code from another way to write the same instruction, by running the tool the other
/// way. Each outcome comes with the bytes that its instruction should have.
pub fn explain<'a>(tool: Tool, outcomes: impl Iterator<Item = (&'a [u8], &'a mut Outcome)>) {
    let mut unexplained: Vec<_> = outcomes
        .filter(|(_, outcome)| matches!(outcome.difference, Some(Difference::OtherBytes | Difference::OtherText)))
        .collect();
    // No tool can say whether other relocations or details mean the same.
    for (_, outcome) in unexplained.extract_if(.., |(_, outcome)| differs_in_extras(outcome)) {
        let extras = if outcome.difference == Some(Difference::OtherBytes) { "relocations" } else { "details" };
        outcome.note = format!("the {extras} differ");
    }
    let (encoded, decoded): (Vec<_>, Vec<_>) =
        unexplained.into_iter().partition(|(_, outcome)| outcome.difference == Some(Difference::OtherBytes));

    let encoded: Vec<_> = encoded
        .into_iter()
        .filter_map(|(right, outcome)| Some((right, Encoding::leading(&outcome.observed)?, outcome)))
        .collect();
    let rows: Vec<Row> =
        encoded.iter().flat_map(|(right, given, _)| [Row::of_bytes(right), Row::of_bytes(&given.bytes)]).collect();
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

    let text_row = |text: &str| Row { asm: split_extras(text).0.to_owned(), ..Row::default() };
    let rows: Vec<Row> =
        decoded.iter().flat_map(|(_, outcome)| [text_row(&outcome.expected), text_row(&outcome.observed)]).collect();
    let answers = tool.consult(Direction::Encode, &rows).unwrap_or_default();
    for ((input, outcome), pair) in decoded.into_iter().zip(answers.chunks(2)) {
        outcome.suspect = matches!(pair, [Answer::Bytes(expected), Answer::Bytes(given)] if super::suspect::truer(given, expected, input));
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
