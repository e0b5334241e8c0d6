//! Compiler Explorer's binary view, as it is copied: bytes, then perhaps an address, then the instruction.

use super::gather::{Entry, Gatherer, Style};
use super::unmarked;
use crate::base::printed::{is_hex, split_words};
use crate::base::row::{LineError, Row};

fn is_bytes(line: &str) -> bool {
    matches!(split_words(line.trim()), (words, "") if !words.is_empty())
}

pub fn is_in(text: &str) -> bool {
    unmarked(text).any(|(line, _)| is_bytes(line))
}

pub fn read(text: &str, variant: &str) -> Result<Vec<Row>, LineError> {
    let mut gatherer = Gatherer::new(variant);
    // The bytes that wait for their instruction, and where that should stand.
    let (mut words, mut start, mut address, mut next) = (String::new(), 0, None, None);
    for (line, number) in unmarked(text).map(|(line, number)| (line.trim(), number)) {
        let (first, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let value = u64::from_str_radix(first, 16).ok().filter(|_| is_hex(first));
        let is_address =
            value.is_some() && (value == next || first.len() != 2 && first.contains(|c: char| c.is_ascii_digit()));
        let is_more = is_bytes(line) && (words.is_empty() || !rest.is_empty() || !is_address);
        if is_more && address.is_none() {
            start = if words.is_empty() { number } else { start };
            words = format!("{words} {line}").trim_start().to_owned();
        } else if !words.is_empty() && !line.is_empty() {
            let gives_address =
                address.is_none() && (is_address || first.len() == 2 && first.starts_with(char::is_numeric));
            address = address.or(value.filter(|_| gives_address));
            let text = if gives_address { rest.trim() } else { line };
            if text.ends_with(':') || text.starts_with(char::is_numeric) {
                break;
            } else if !text.is_empty() {
                gatherer.add(&Entry { line: number, address, words: &words, text, style: Style::Words })?;
                next = address.take().map(|own| own.wrapping_add(words.replace(' ', "").len() as u64 / 2));
                words.clear();
            }
        }
    }
    if words.is_empty() { Ok(gatherer.rows) } else { Err(LineError(start, "bytes with no instruction".into())) }
}
