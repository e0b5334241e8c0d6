//! Instructions that no corpus holds: what may be typed, and what counts as its answer.

use serde::{Deserialize, Serialize};

use crate::isa::encoding::Encoding;
use crate::isa::instruction::normalise;
use crate::isa::value::Assignment;
use crate::results::case::{Difference, Outcome, Status};

/// The longest instruction that may be typed.
pub const TEXT_BYTES: usize = 300;
/// The longest encoding that may be typed.
pub const ENCODING_BYTES: usize = 64;
/// The most text of inputs and outputs that may be typed.
pub const VALUE_BYTES: usize = 2000;

/// Words with which an assembler reads a file or repeats itself, even with no dot before them.
const DIRECTIVES: [&str; 12] =
    ["incbin", "include", "times", "dup", "rept", "irp", "irpc", "macro", "fill", "skip", "space", "org"];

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

/// Typed text as one instruction, or why it is none. An assembler would also obey a directive,
/// which could show a file or fill a disk.
pub fn typed_text(text: &str) -> Result<String, String> {
    let text = text.trim();
    let statement = text.trim_end_matches([';', ' ', '\t']);
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let starts_directive = |(at, _): (usize, &str)| {
        !statement[..at].ends_with(|c| in_word(c) || "])".contains(c))
            && statement[at + 1..].starts_with(|c: char| !c.is_ascii_digit() && in_word(c))
    };
    let is_directive = |word: &str| DIRECTIVES.iter().any(|name| word.eq_ignore_ascii_case(name));
    let fault = match () {
        () if text.len() > TEXT_BYTES => return Err(format!("an instruction is at most {TEXT_BYTES} bytes")),
        () if statement.is_empty() => "the instruction is empty",
        () if statement.contains(['\n', '\r', ';']) => "give one instruction, on one line and with no comment",
        () if !statement.chars().all(|c| c.is_ascii_graphic() || c == ' ' || c == '\t') => {
            "an instruction is plain ASCII"
        }
        () if statement.contains(['"', '\'', '`', '\\']) => "an instruction can't hold quotes or backslashes",
        () if !statement.starts_with(|c: char| c.is_ascii_alphabetic() || "@{(".contains(c))
            || statement.match_indices('.').any(starts_directive)
            || statement.split(|c| !in_word(c)).any(is_directive) =>
        {
            "give an instruction, with no directive or local label"
        }
        () => return Ok(normalise(text)),
    };
    Err(fault.into())
}

/// Typed bytes as plain hex, or why they are none.
pub fn typed_bytes(text: &str) -> Result<String, String> {
    let too_long = || format!("an encoding is at most {ENCODING_BYTES} bytes");
    if text.len() > 8 * ENCODING_BYTES {
        return Err(too_long());
    }
    let encoding =
        Encoding::parse(text.trim()).ok_or("bytes are pairs of hex digits, such as `0f 05` or `[0x0f,0x05]`")?;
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
        ] {
            assert_eq!(typed_text(&format!(" {text}\r\n")).as_deref(), Ok(text));
        }
    }

    #[test]
    fn directives_and_second_statements_may_not() {
        for (text, cause) in [
            (".incbin x", "no directive"),
            ("a: .byte 1", "no directive"),
            ("nop %%.zero 99999", "no directive"),
            ("TIMES 99999 nop", "no directive"),
            ("%define a b", "no directive"),
            ("--help", "no directive"),
            ("db 'a'", "quotes"),
            ("nop\nnop", "one line"),
            ("nop; nop", "one line"),
            ("nop\0", "ASCII"),
            ("nop\u{2028}nop", "ASCII"),
            (" ; ", "empty"),
            (&"a".repeat(301), "at most 300"),
        ] {
            assert!(typed_text(text).unwrap_err().contains(cause), "{text}");
        }
        assert_eq!(typed_bytes(" [0x0F, 0x05] ").as_deref(), Ok("0f05"));
        assert!(typed_bytes("0f0").is_err() && typed_bytes(&"00".repeat(65)).is_err());
    }
}
