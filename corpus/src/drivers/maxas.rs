//! Driver `maxas`: the Maxwell assembler's own test mode, which grades a listing.

use std::collections::HashMap;
use std::fmt::Write;

use opwatch_model::Kind;
use opwatch_model::config::Suite;
use opwatch_model::isa::instruction::identity;

use crate::base::row::Row;
use crate::tool::descriptor::DriverDescriptor;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, ended};

pub const DRIVER: DriverDescriptor = DriverDescriptor {
    kinds: &[Kind::Encode, Kind::Reject],
    interpreter: Some("perl"),
    ..DriverDescriptor::new("maxas", |suite, _| Ok(Box::new(Maxas::new(suite))))
};

/// The script moved when maxas became a Perl package.
const COMMAND: &str = r#"script=bin/maxas.pl; [ -f $script ] || script=maxas.pl; perl -I. -Ilib $script"#;

pub struct Maxas {
    command: String,
}

impl Maxas {
    pub fn new(suite: &Suite) -> Self {
        Self { command: suite.command.clone().unwrap_or(COMMAND.into()) }
    }
}

/// A row with no bytes gets a word that is not 0, which is what maxas makes of text that it doesn't know.
fn word(row: &Row) -> u64 {
    row.bytes.as_ref().map_or(1, |own| own.bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
}

/// A control word before every three instructions, and no blank before `;`.
fn listing(rows: &[&Row]) -> String {
    let mut text = String::from("\n");
    for group in rows.chunks(3) {
        let control = group.iter().rev().fold(0u64, |control, row| control << 21 | u64::from(row.reuse) << 17);
        let _ = writeln!(text, "  /* {control:#018x} */");
        for row in group {
            let _ = writeln!(
                text,
                "  /*{:04x}*/  {};  /* {:#018x} */",
                row.address,
                row.asm.trim_end_matches([';', ' ']),
                word(row)
            );
        }
    }
    text
}

/// Reads `PASS 0xWORD reuse 0xXOR reuse-xor text; captures` into what identifies the row, and its answer.
fn read_grade(line: &str) -> Option<((u64, u8, String), Answer)> {
    let (graded, captures) = line.split_once(';')?;
    let mut fields = graded.split_whitespace();
    let grade = fields.next().filter(|grade| matches!(*grade, "PASS" | "FAIL"))?;
    let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
    let (word, reuse, wrong, wrong_reuse) = (number()?, number()?, number()?, number()?);
    let bytes = (word ^ wrong).to_be_bytes().to_vec();
    let answer = if grade == "FAIL" && captures.trim().is_empty() && wrong == word {
        Answer::Rejected("error: maxas doesn't know this instruction".into())
    } else if wrong_reuse != 0 {
        Answer::Flawed(bytes, format!("reuse bits {:#x}, not {reuse:#x}", reuse ^ wrong_reuse))
    } else {
        Answer::Bytes(bytes)
    };
    Some(((word, reuse as u8, identity(&fields.collect::<Vec<_>>().join(" "))), answer))
}

impl Driver for Maxas {
    fn can(&self, direction: Direction) -> bool {
        direction == Direction::Encode
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, listing(batch.rows))?;
        let finished = batch.run(&self.command, &["--test", "--all", &file.path().to_string_lossy()], String::new())?;
        let output = finished.out();
        if !ended(&finished) || !output.contains("Op Code Coverage Totals") {
            return Err(BatchFailure::of(&finished, None));
        }
        // Grades come sorted, without addresses. Rows that look alike get one answer only if all of theirs agree.
        let mut grades = HashMap::new();
        for (row, answer) in output.lines().filter_map(read_grade) {
            if grades.insert(row, answer.clone()).is_some_and(|other| other != answer) {
                return Err(BatchFailure::of(&finished, None));
            }
        }
        let unread = || Answer::Rejected("error: maxas can't read this line".into());
        Ok(batch
            .rows
            .iter()
            .map(|row| grades.get(&(word(row), row.reuse, identity(&row.asm))).cloned().unwrap_or_else(unread))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grades_become_answers() {
        let answer = |line| read_grade(line).unwrap().1;
        let wrong = read_grade("FAIL 0x00000000000000f1 2 0x0000000000000010 0  @P0 OP.X R1,  R2;   r0, r8").unwrap();
        assert_eq!(wrong, ((0xf1, 2, "@P0 OP.X R1,R2".into()), Answer::Bytes(vec![0, 0, 0, 0, 0, 0, 0, 0xe1])));
        assert!(matches!(answer("FAIL 0x01 0 0x01 0   OP;   "), Answer::Rejected(_)));
        assert!(
            matches!(answer("FAIL 0x01 3 0x00 1   OP R1;  r0"), Answer::Flawed(_, why) if why == "reuse bits 0x2, not 0x3")
        );
        assert_eq!(read_grade("Grad OpCode R opCodeDiff r Pred Instruction Captures"), None);
    }

    #[test]
    fn reuse_bits_return_to_their_control_word() {
        let row = |reuse| Row {
            asm: "NOP".into(),
            bytes: opwatch_model::isa::encoding::Encoding::parse("0x0000000000000001"),
            reuse,
            address: 8,
            ..Row::default()
        };
        let rows = [row(1), row(0), row(15), row(6)];
        let read = crate::formats::listing::read(&listing(&rows.each_ref()), "", Kind::Encode).unwrap();
        assert_eq!(read.iter().map(|row| row.reuse).collect::<Vec<_>>(), [1, 0, 15, 6]);
    }
}
