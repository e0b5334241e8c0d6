//! A source whose golden file is a listing or a disassembly.

use anyhow::Result;
use opwatch_model::isa::instruction::{normalise, opcode};
use opwatch_model::{Case, Outcome};

use super::source::Source;
use crate::base::files::text_of;
use crate::base::printed::split_words;
use crate::base::statements::Statements;
use crate::formats::dump::{Dump, Role, Shown, Verdicts, Want, uniformly};
use crate::formats::each_file::{SUCCESS, unanswered};
use crate::tool::driver::Answer;

/// A line's number or an address, and the rest of the line.
fn split_position(line: &str) -> Option<(&str, u64, &str)> {
    let (word, rest) = line.trim_start().split_once([' ', '\t']).unwrap_or((line.trim_start(), ""));
    let digits = word.trim_start_matches("0x").trim_start_matches('$').trim_end_matches(':');
    let value = u64::from_str_radix(digits, 16)
        .ok()
        .filter(|_| word.ends_with(':') || digits.len() != 3 || digits.contains(char::is_numeric))?;
    Some((word, value, rest.trim_start()))
}

/// How many columns of line numbers and addresses a listing starts with. Such a column only rises.
fn positions(mut lines: Vec<&str>) -> usize {
    for column in 0..2 {
        let own: Vec<_> =
            lines.iter().filter_map(|line| split_position(line)).filter(|own| !own.2.is_empty()).collect();
        let falls = own.windows(2).filter(|pair| pair[1].1 < pair[0].1).count();
        let has_bytes_after = |own: &(&str, u64, &str)| own.0.ends_with(':') || !split_words(own.2).0.is_empty();
        let is_marked = 2 * own.iter().filter(|own| has_bytes_after(own)).count() > own.len();
        let starts_round = own.first().is_some_and(|first| first.0.len() >= 4 && first.1 % 256 == 0);
        // Bytes set apart by spaces may rise by chance, but they have only two digits.
        let is_bytes = own.iter().all(|own| own.0.len() == 2 && !own.0.ends_with(':'));
        if is_bytes
            || 10 * falls > own.len()
            || !is_marked && !starts_round && (column > 0 || own.len() < lines.len() || own[0].0.len() > 1)
        {
            return column;
        }
        lines = own.iter().map(|own| own.2).collect();
    }
    2
}

fn unplaced(line: &str, columns: usize) -> &str {
    (0..columns).fold(line.trim(), |rest, _| split_position(rest).map_or(rest, |own| own.2))
}

fn role(line: &str, needs_bytes: bool) -> Role {
    let first = line.split([' ', '\t']).next().unwrap_or_default();
    // NASM marks the bytes that a linker may change, and those that go on in the next line.
    let is_marked = first.contains(['[', '(', '-'])
        && first.starts_with(|c: char| c.is_ascii_hexdigit())
        && first.chars().all(|c| c.is_ascii_hexdigit() || "[]()-".contains(c));
    let (words, text) = if is_marked { line.split_at(first.len()) } else { split_words(line) };
    let words = words.replace(['[', ']', '(', ')', '-'], "");
    match Statements::find(&format!("\t{text}")).all.pop() {
        Some(own) if !words.is_empty() || !needs_bytes && !text.trim_end().ends_with(':') => {
            Role::Instruction(Shown { words, text: own.text })
        }
        None if !words.is_empty() && text.trim().is_empty() => Role::More(Shown { words, text: String::new() }),
        _ => Role::Other,
    }
}

/// The cases stand on the golden file's lines.
pub fn judge(source: &Source, golden: &str) -> Result<Verdicts> {
    let numbered: Vec<(&str, u32)> = golden.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).collect();
    let right: Vec<&str> = numbered.iter().map(|own| own.0).collect();
    let columns = if right.is_empty() { 0 } else { positions(right.clone()) };
    let has_bytes = right.iter().any(|line| matches!(role(unplaced(line, columns), true), Role::Instruction(_)));
    let read = |line: &str| role(unplaced(line, columns), has_bytes);
    let mut wants: Vec<Want> = Vec::new();
    for &(text, line) in &numbered {
        let role = read(text).after(wants.last());
        wants.push(Want { line, role, after_gap: false, optional: false });
    }
    let (output, gone) = match source.assemble()? {
        Ok((output, gone)) => (text_of(&output), gone),
        Err(answer) => {
            return Ok(Verdicts {
                cases: uniformly(&wants, |own| unanswered(own, &answer)),
                rest: unanswered(SUCCESS, &answer),
            });
        }
    };
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.iter().map(|line| normalise(line)).eq(right.iter().map(|line| normalise(line))) {
        let rest = gone.values().next().map_or_else(|| Outcome::passed(SUCCESS), |answer| unanswered(SUCCESS, answer));
        return Ok(Verdicts { cases: uniformly(&wants, Outcome::passed), rest });
    }
    let fits = |at: usize, line: &str| {
        unplaced(right[at], columns).split_whitespace().eq(unplaced(line, columns).split_whitespace())
    };
    let missing = |case: &Case| {
        let alike = gone.iter().find(|(at, _)| opcode(&source.statements.all[**at].text) == case.opcode);
        alike.map_or(Answer::Nonsense("it is not in the output".into()), |own| own.1.clone())
    };
    let has_target = &|text: &str| text.contains('<') || source.statements.is_relative(text);
    Ok(Dump { wants: &wants, open_end: false, fits: &fits, read: &read, has_target }.judge(&lines, &missing))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_numbers_and_addresses_are_told_from_bytes() {
        for (listing, last) in [
            (
                "  1                top:\n  2 00000000 90    nop\n  3 00000001 B8[0000]  mov ax,top ; one",
                "B80000|mov ax,top",
            ),
            ("0600  A9 01   lda #1\n0602  60      rts", "60|rts"),
            ("01 02 add r2\n02 03 sub r3", "02 03|sub r3"),
            ("00100093 addi x1,x0,1\n00208133 add x2,x1,x2", "00208133|add x2,x1,x2"),
            ("0x0: nop\n0x4: add r1, r2", "|add r1, r2"),
            ("nop\nadd r1, r2", "|add r1, r2"),
        ] {
            let lines: Vec<&str> = listing.lines().collect();
            let Role::Instruction(own) = role(unplaced(lines[lines.len() - 1], positions(lines.clone())), false) else {
                panic!("{listing}")
            };
            assert_eq!(format!("{}|{}", own.words, own.text), last);
        }
    }
}
