//! Giving a process of its own to each row that could change the rows after it.

use opwatch_model::isa::instruction::{assigned_name, is_directive, split_label};

use super::driver::{Answer, Batch, BatchFailure};
use crate::base::blocks::governed_by;
use crate::base::parallel::until_error;
use crate::base::row::Row;

pub type Ask<'a> = &'a (dyn Fn(Batch) -> Result<Vec<Answer>, BatchFailure> + Sync);

/// Whether an assembler might remember some text: a directive, a label, or a block that is left open.
pub fn leaves_state(asm: &str) -> bool {
    let remembered = |statement: &str| {
        let mut words = statement.split(' ');
        let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        is_directive(statement)
            || split_label(statement).is_some()
            || governed_by(first) > 0
            || first.eq_ignore_ascii_case("movprfx")
            || second.eq_ignore_ascii_case("equ")
            || second.starts_with(".re")
            || second.starts_with(".equ")
            || second == ".set"
            || second == ".dn"
            || second == ".qn"
            || assigned_name(statement).is_some_and(|name| {
                !name.contains(|c: char| c.is_ascii_digit()) || asm.contains(';') && !asm.starts_with('{')
            })
    };
    let count = |sign| asm.bytes().filter(|&c| c == sign).count();
    asm.contains(['\n', '"', '\\'])
        || asm.contains("/*")
        || count(b'{') != count(b'}')
        || asm.split(';').map(str::trim).any(remembered)
}

/// Answers a batch: the chosen rows each by `alone`, on up to `jobs` threads, and the others together.
pub fn apart(
    batch: Batch,
    jobs: usize,
    is_chosen: impl Fn(&Row) -> bool,
    together: Ask,
    alone: Ask,
) -> Result<Vec<Answer>, BatchFailure> {
    let (chosen, others): (Vec<usize>, Vec<usize>) = (0..batch.rows.len()).partition(|&at| is_chosen(batch.rows[at]));
    if chosen.is_empty() {
        return together(batch);
    }
    let ask = |ask: Ask, places: &[usize]| {
        let rows: Vec<&Row> = places.iter().map(|&at| batch.rows[at]).collect();
        let mut answers = if rows.is_empty() { Ok(Vec::new()) } else { ask(Batch { rows: &rows, ..batch }) };
        if let Err(BatchFailure::Batch { hint, .. }) = &mut answers {
            *hint = hint.or((places.len() == 1).then_some(0)).and_then(|at| places.get(at).copied());
        }
        answers
    };
    let mut answers: Vec<(&usize, Answer)> = others.iter().zip(ask(together, &others)?).collect();
    answers.extend(chosen.iter().zip(until_error(jobs, &chosen, |&at| ask(alone, &[at]))?.into_iter().flatten()));
    answers.sort_by_key(|(at, _)| **at);
    Ok(answers.into_iter().map(|(_, answer)| answer).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_text_that_may_be_remembered_stands_alone() {
        for asm in [
            ".code16; push %bx",
            "nop; .thumb",
            "1: jmp 1b",
            "bits 16",
            "size = 4",
            "n1=1; push $n1",
            "count .req x1",
            "ITTE eq",
            "{ r0 = r1",
            "nop /* a",
        ] {
            assert!(super::leaves_state(asm), "{asm}");
        }
        for asm in
            ["rep; movsb", "jmp .+2", "{ r0 = r1; jump:nt 0x10 }", "v_add_f16 v0, v1, v2 op_sel:[0,1]", "item r1"]
        {
            assert!(!super::leaves_state(asm), "{asm}");
        }
    }
}
