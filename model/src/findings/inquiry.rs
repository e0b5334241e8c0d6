//! Instructions that no corpus holds: what may be typed, and what counts as its answer.

use serde::{Deserialize, Serialize};

use crate::isa::encoding::Encoding;
use crate::isa::instruction::{normalise_lines, split_label};
use crate::isa::target::Isa;
use crate::isa::value::Assignment;
use crate::results::case::{Difference, Outcome, Status};

/// The most text that may be typed for one case.
pub const TEXT_BYTES: usize = 1000;
/// The longest encoding that may be typed.
pub const ENCODING_BYTES: usize = 64;
/// The most text of inputs and outputs that may be typed.
pub const VALUE_BYTES: usize = 2000;

/// Words with which an assembler reads a file or repeats itself, even with no dot before them.
const FILLERS: &[&str] = &[
    "incbin", "include", "times", "dup", "rept", "irp", "irpc", "macro", "fill", "skip", "space", "org", "align",
    "alignb", "section", "segment", "absolute", "resb", "resw", "resd", "resq", "rest", "reso", "resy", "resz",
];

/// The directives that may be typed. They choose a mode, name a symbol or give a few bytes.
const DIRECTIVES: &[&str] = &[
    "code16",
    "code32",
    "code64",
    "code",
    "intel_syntax",
    "att_syntax",
    "syntax",
    "arm",
    "thumb",
    "thumb_func",
    "arch",
    "arch_extension",
    "cpu",
    "fpu",
    "machine",
    "option",
    "module",
    "set",
    "equ",
    "globl",
    "global",
    "weak",
    "hidden",
    "type",
    "text",
    "byte",
    "2byte",
    "4byte",
    "8byte",
    "short",
    "hword",
    "word",
    "long",
    "quad",
    "inst",
    "insn",
    "ltorg",
];

/// One instruction that is put to a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Question {
    pub variant: String,
    /// Text to assemble, or hex to decode.
    pub input: String,
    /// What the good end of the range made of it. Empty for a rejection.
    pub answer: Option<String>,
    /// What a simulator needs besides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub execution: Option<Execution>,
}

/// The fields of a simulator's row, as a table has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Execution {
    pub asm: String,
    pub bytes: String,
    pub inputs: String,
    /// Each has `?` for its value.
    pub outputs: String,
}

impl Execution {
    /// Typed registers in a table's notation, or why they are none. An output may be only a name.
    pub fn typed(asm: String, bytes: String, inputs: &str, outputs: &str) -> Result<Self, String> {
        if inputs.len() + outputs.len() > VALUE_BYTES {
            return Err(format!("inputs and outputs are at most {VALUE_BYTES} bytes"));
        }
        let open = |output: &str| if output.contains('=') { output.to_owned() } else { format!("{output}=?") };
        let outputs = outputs.split_whitespace().map(open).collect::<Vec<_>>().join(" ");
        let (inputs, outputs) = (Assignment::parse_all(inputs)?, Assignment::parse_all(&outputs)?);
        if inputs.iter().any(|own| own.value.elements.is_empty())
            || outputs.iter().any(|own| !own.value.elements.is_empty())
        {
            return Err("give each input a value, as in `rax=5`, and each output none, as in `rax`".into());
        }
        let show = |all: Vec<Assignment>| all.iter().map(|own| own.show(None)).collect::<Vec<_>>().join(" ");
        Ok(Self { asm, bytes, inputs: show(inputs), outputs: show(outputs) })
    }
}

/// Typed text as a case's, or why it is none. An assembler obeys directives, and some could show a file or
/// fill a disk.
pub fn typed_text(text: &str) -> Result<String, String> {
    if text.len() > TEXT_BYTES {
        return Err(format!("an instruction is at most {TEXT_BYTES} bytes"));
    }
    if !text.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace()) {
        return Err("an instruction is plain ASCII".into());
    }
    if text.contains(['"', '\'', '`', '\\']) || text.contains("/*") {
        return Err("an instruction can't hold quotes, backslashes or block comments".into());
    }
    let text = normalise_lines(&text.replace('\r', "\n"));
    let statements = || text.split(['\n', ';']).map(str::trim).filter(|statement| !statement.is_empty());
    match statements().find_map(refused_in) {
        Some(word) => Err(format!("`{word}` can't be tried here, though a table may hold it")),
        None if statements().next().is_none() => Err("the instruction is empty".into()),
        None => Ok(text),
    }
}

/// The part of a statement that may not be typed. Some targets end a statement at other signs than `;`, so
/// directives are looked for all along it.
fn refused_in(mut statement: &str) -> Option<&str> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let whole = statement;
    while let Some((_, after)) = split_label(statement) {
        statement = after.trim_start();
    }
    let dotted = |(at, _): (usize, &str)| {
        let (before, after) = (&whole[..at], &whole[at + 1..]);
        let name = after.split(|c| !in_word(c)).next().unwrap_or_default();
        let harmless = match name.chars().next() {
            _ if before.ends_with(|c| in_word(c) || "])".contains(c)) => true,
            // Setting `.` fills the gap.
            None => !after.trim_start().starts_with([',', '=']),
            Some(first) => first.is_ascii_digit() || first == 'L' || DIRECTIVES.contains(&&*name.to_lowercase()),
        };
        (!harmless).then(|| &whole[at..=at + name.len()])
    };
    let is_filler = |word: &&str| FILLERS.iter().any(|name| word.eq_ignore_ascii_case(name));
    let starts_oddly = statement.starts_with(|c: char| !c.is_ascii_alphabetic() && !"@{}(.".contains(c));
    let start = statement.split(' ').next().filter(|_| starts_oddly);
    start.or(whole.match_indices('.').find_map(dotted)).or(whole.split(|c| !in_word(c)).find(is_filler))
}

/// Typed bytes as plain hex, or why they are none.
pub fn typed_bytes(text: &str, variant: &str) -> Result<String, String> {
    let too_long = || format!("an encoding is at most {ENCODING_BYTES} bytes");
    if text.len() > 8 * ENCODING_BYTES {
        return Err(too_long());
    }
    let encoding = Encoding::parse_for(text.trim(), Isa::of(variant))
        .ok_or("bytes are pairs of hex digits, such as `0f 05` or `[0x0f,0x05]`")?;
    if encoding.bytes.len() > ENCODING_BYTES { Err(too_long()) } else { Ok(encoding.hex()) }
}

/// What a tool made of a row that expects nothing, as a question holds it. `None` for a
/// crash, a hang or nonsense, which no other build can be held to.
pub fn answer_of(outcome: &Outcome) -> Option<String> {
    match outcome.difference {
        None if outcome.status == Status::Pass => Some(outcome.observed.clone()),
        Some(Difference::Rejected) => Some(String::new()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_of_each_target_may_be_typed() {
        for text in [
            "@P0 TLDS.LZ.P R10, R28, R0, 0x56, 1D, RGBA ;",
            "v_pk_fma_f32 v[0:1], v[2:3], -|v4|, .5 op_sel:[1,0,0]",
            "ld1 { v0.8b, v1.8b }, [x0], #16",
            "{vex} vpdpbusd (%rax){1to8}, %ymm1, %ymm2",
            "jmp .+2",
            "add. 1, 2, 3",
            ".code16; push bx",
            "bits 16\njmp near next\nnext:",
            ".L1: bne .L1",
        ] {
            assert_eq!(typed_text(&format!(" {text}\r\n")).as_deref(), Ok(text));
        }
    }

    #[test]
    fn what_reads_a_file_or_fills_a_disk_may_not() {
        for (text, cause) in [
            (".incbin x", "`.incbin`"),
            ("nop\na: .p2align 30", "`.p2align`"),
            ("nop %%.zero 99999", "`.zero`"),
            ("nop; TIMES 99999 nop", "`TIMES`"),
            ("a: resb 99999", "`resb`"),
            (".set ., .+99999", "`.`"),
            (". = 99999", "`.`"),
            ("a: %define a b", "`%define`"),
            ("nop\r[map all x]", "`[map`"),
            ("--help", "`--help`"),
            ("db 'a'", "quotes"),
            ("nop\0", "ASCII"),
            ("nop\u{2028}nop", "ASCII"),
            (" ; ", "empty"),
            (&"a".repeat(1001), "at most 1000"),
        ] {
            assert!(typed_text(text).unwrap_err().contains(cause), "{text}");
        }
        assert_eq!(typed_bytes(" [0x0F, 0x05] ", "").as_deref(), Ok("0f05"));
        assert_eq!(typed_bytes("0xd2800020", "aarch64").as_deref(), Ok("200080d2"));
        assert!(typed_bytes("0f0", "").is_err() && typed_bytes(&"00".repeat(65), "").is_err());
    }
}
