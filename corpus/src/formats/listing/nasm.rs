//! The listing that `nasm -l` writes.

use std::collections::HashSet;
use std::sync::LazyLock;

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{is_directive, normalise, split_label};
use regex::Regex;

use super::unmarked;
use crate::base::branches::relative;
use crate::base::pattern::regex;
use crate::base::printed::split_words;
use crate::base::row::{LineError, Row};

/// A line's number, its address and bytes if it has any, the depth of its macro, and its source.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^\s*[1-9]\d* (?:([0-9A-F]{8}) ((?:[0-9A-F?()\[\]]|<(?:rep|res|bin) \w+>)+)(-?))?\s*(?:<\d+>)?\s*(.*)$")
});

static DATA: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)^(?:\S+ )?(?:times .+ )?(?:d[bwdqtoyz]|res[bwdqtoyz]|incbin|alignb?|istruc|iend|at)(?: |$)")
});

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^(?:([\w.$@?]+)(?::| (?:equ|d[bwdqtoyz]|res[bwdqtoyz]|times) )|(?:%i?x?define|%assign|extern) ([\w.$@?]+))",
    )
});

/// A branch, up to its target.
static BRANCH: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^(?:\w+ )?(?:j[a-z]+|call|loop\w*) (?:(?:strict|short|near|[dq]?word) )*"));

/// A line up to its comment.
static CODE: LazyLock<Regex> = LazyLock::new(|| regex(r#"^(?:'[^']*'|"[^"]*"|`[^`]*`|[^;])*"#));

static BITS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^\[?(?:bits |use)(16|32|64)\b"));

pub fn is_in(text: &str) -> bool {
    unmarked(text).any(|(line, _)| {
        LINE.captures(line).is_some_and(|found| found.get(1).is_some() && split_words(&found[4]).0.len() < 8)
    })
}

/// How far a branch goes, by its bytes. `None` for any other instruction.
fn distance(bytes: &[u8]) -> Option<u64> {
    let start = bytes.iter().position(|byte| ![0x66, 0x67, 0x2e, 0x3e, 0xf2].contains(byte))?;
    let field = match &bytes[start..] {
        [0x70..=0x7f | 0xe0..=0xe3 | 0xe8 | 0xe9 | 0xeb, field @ ..] | [0x0f, 0x80..=0x8f, field @ ..] => field,
        _ => return None,
    };
    let sign = i64::from(*field.last().filter(|_| field.len() <= 4)? as i8 >> 7);
    Some((field.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte)) + bytes.len() as i64) as u64)
}

pub fn read(text: &str, variant: &str) -> Result<Vec<Row>, LineError> {
    // Each row has its bytes as they are printed.
    let (mut listed, mut names): (Vec<(Row, String)>, _) = (Vec::new(), HashSet::new());
    let (mut own_variant, mut continues) = (variant.to_owned(), false);
    for (line, number) in unmarked(text) {
        let Some(found) = LINE.captures(line) else {
            super::lines::refuse_if_like_a_case(line, number)?;
            continue;
        };
        let mut asm = normalise(CODE.find(&found[4]).map_or("", |code| code.as_str()));
        names.extend(
            DEFINITION
                .captures(&asm)
                .and_then(|found| found.iter().flatten().nth(1))
                .map(|name| name.as_str().to_owned()),
        );
        if let Some((_, after)) = split_label(&asm).or(asm.split_once(' ').filter(|_| asm.starts_with('.'))) {
            asm = after.trim_start().to_owned();
        }
        if let Some(bits) = BITS.captures(&asm) {
            let flags = variant.split_whitespace().filter(|word| word.starts_with('-'));
            let takes_bits = variant.split_whitespace().all(|word| word.starts_with('-') || word.parse::<u8>().is_ok());
            if takes_bits {
                own_variant = flags.fold(bits[1].to_owned(), |all, flag| format!("{all} {flag}"));
            }
        }
        let Some(address) = found.get(1).and_then(|digits| u64::from_str_radix(digits.as_str(), 16).ok()) else {
            continue;
        };
        match listed.last_mut().filter(|_| continues || asm.is_empty()) {
            Some((_, bytes)) => *bytes += &found[2],
            None => {
                let row = Row { line: number, asm, address, variant: own_variant.clone(), ..Row::default() };
                listed.push((row, found[2].to_owned()));
            }
        }
        continues = !found[3].is_empty();
    }
    listed.retain(|(row, ..)| !DATA.is_match(&row.asm) && !is_directive(&row.asm));
    let finish = |(mut row, bytes): (Row, String)| {
        let (once, times) = bytes
            .split_once("<rep ")
            .map_or((&*bytes, "1"), |(once, times)| (once, times.trim_end_matches(['h', '>'])));
        let times = usize::from_str_radix(times, 16).ok().filter(|&times| times <= 4096);
        let encoding = times.and_then(|times| Encoding::parse(&once.replace(['(', ')'], "").repeat(times)));
        row.bytes = Some(
            encoding
                .filter(|_| !row.asm.is_empty())
                .ok_or(LineError(row.line, "the line needs an instruction, and its bytes in hex".into()))?,
        );
        let branch = BRANCH.find(&row.asm).zip(row.bytes.as_ref().and_then(|own| distance(&own.bytes)));
        if bytes.contains(['(', '[']) {
            row.unsupported = Some("the listing leaves some of its bytes to the linker");
        } else if let Some((start, distance)) = branch {
            row.asm = format!("{}{}", start.as_str(), relative(distance));
        } else if row
            .asm
            .split(|c: char| !c.is_alphanumeric() && !"_.$@?".contains(c))
            .any(|word| names.contains(word) || word == "$$")
            || row.asm.contains(" %")
        {
            row.unsupported = Some("it uses a name that its source defines elsewhere");
        } else {
            row.placed = row.asm.contains('$');
        }
        Ok(row)
    };
    listed.into_iter().map(finish).collect()
}
