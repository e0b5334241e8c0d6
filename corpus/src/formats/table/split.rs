//! Finding a table's header, and splitting its records.

use std::borrow::Cow;
use std::ops::Range;

/// How far down the header is looked for, below titles and comments.
const HEADER_LINES: usize = 100;

/// The header's index among the lines, and the separator that it uses.
pub fn find_header(text: &str) -> Option<(usize, u8, Vec<String>)> {
    let mut candidates = Vec::new();
    for delimiter in *b"\t,;|" {
        let mut splitter = Splitter::new(delimiter);
        for (index, line) in text.lines().enumerate().take(HEADER_LINES) {
            let Some(fields) = splitter.split(line) else { continue };
            let names: Vec<String> =
                fields.iter().map(|name| name.trim().trim_matches(['"', '`', '*']).to_lowercase()).collect();
            let known = names.iter().filter(|name| ["asm", "bytes"].contains(&name.as_str())).count();
            candidates.extend((known > 0).then_some((std::cmp::Reverse(known), index, delimiter, names)));
        }
    }
    candidates.into_iter().min().map(|(_, index, delimiter, names)| (index, delimiter, names))
}

/// Splits one record at a time.
pub struct Splitter(csv_core::Reader, u8);

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        Self(csv_core::ReaderBuilder::new().delimiter(delimiter).build(), delimiter)
    }

    /// Where a field of the record at `start` is written, quotes included, and its text.
    pub fn field(&mut self, table: &[u8], mut start: usize, mut index: usize) -> Option<(Range<usize>, String)> {
        use csv_core::ReadFieldResult::{End, Field, InputEmpty, OutputFull};
        self.0.reset();
        let (mut at, mut text, mut buffer) = (start, Vec::new(), [0; 256]);
        loop {
            let (result, read, written) = self.0.read_field(&table[at..], &mut buffer);
            text.extend(&buffer[..written]);
            at += read;
            match result {
                // The byte that ended the field was read too, unless the file ended it.
                Field { .. } if index == 0 => {
                    return Some((start..at - usize::from(read > 0), String::from_utf8_lossy(&text).into_owned()));
                }
                Field { record_end: false } => (start, index, text) = (at, index - 1, Vec::new()),
                Field { record_end: true } | End => return None,
                InputEmpty | OutputFull => {}
            }
        }
    }

    /// The record's fields, or `None` when it ends inside quotes.
    pub fn split<'a>(&mut self, record: &'a str) -> Option<Vec<Cow<'a, str>>> {
        if !record.contains('"') {
            return Some(record.split(char::from(self.1)).filter(|_| !record.is_empty()).map(Cow::from).collect());
        }
        self.0.reset();
        let (mut output, mut ends) = (vec![0; record.len() + 1], vec![0; record.len() + 2]);
        let (result, _, _, count) = self.0.read_record(format!("{record}\n").as_bytes(), &mut output, &mut ends);
        let starts = std::iter::once(0).chain(ends.iter().copied());
        let fields = starts
            .zip(&ends[..count])
            .map(|(start, &end)| String::from_utf8_lossy(&output[start..end]).into_owned().into());
        (result == csv_core::ReadRecordResult::Record).then(|| fields.collect())
    }
}
