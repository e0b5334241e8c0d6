//! Format `table`: CSV or TSV with a header.

mod columns;
mod split;
mod write;

use std::borrow::Cow;
use std::path::PathBuf;

use opwatch_model::Kind;
use opwatch_model::config::{CorpusSource, Suite};

use self::columns::Columns;
use self::split::{Splitter, find_header};
pub use self::write::{Edit, append, columns, of_questions, rewrite, write};
use super::descriptor::{FormatDescriptor, Method, Rows, Source};
use crate::base::row;
use crate::base::row::{LineError, Row};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "table",
    reads: |file| ["csv", "tsv", "tab"].contains(&file.extension),
    options: &[],
    method: Method::Rows(Rows {
        kinds: &[Kind::Encode, Kind::Decode, Kind::Reject, Kind::Roundtrip, Kind::Execute],
        ..Rows::new(|source, take| scan(source, false, take))
    }),
};

/// The most text of a record that has several lines.
const RECORD_BYTES: usize = 8 << 10;

/// A suite for rows that opwatch writes itself, or that come from no config.
pub fn suite(name: &str, corpus: impl Into<PathBuf>) -> Suite {
    Suite::new(name, FORMAT.name, CorpusSource::Dir(corpus.into()))
}

/// A row may give only its input. With `to_record`, it may also give only some of its outputs.
pub fn read(source: Source, to_record: bool) -> Result<Vec<Row>, LineError> {
    let mut rows = Vec::new();
    scan(source, to_record, |row| {
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

/// Whether a line is a comment, or Markdown's fence or rule.
fn is_decoration(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with('#') || line.starts_with("```") || line.contains("--") && line.chars().all(|c| "|-:+ ".contains(c))
}

/// As [`read`], a row at a time.
fn scan(source: Source, to_record: bool, mut take: impl FnMut(Row) -> Result<(), LineError>) -> Result<(), LineError> {
    row::check_lines(source.text)?;
    let no_header =
        || LineError(1, "no header names a column `asm` or `bytes`, separated by tabs, commas or semicolons".into());
    let (header, delimiter, names) = find_header(source.text).ok_or_else(no_header)?;
    let columns =
        Columns::new(&names, delimiter, source, to_record).map_err(|cause| LineError(header as u32 + 1, cause))?;

    // Each record is read from its own line, so that a stray quote can't swallow the rows after it.
    let mut lines = source.text.lines().zip(1u32..).skip(header + 1).peekable();
    let mut splitter = Splitter::new(delimiter);
    while let Some((line, number)) = lines.next() {
        if is_decoration(line) {
            continue;
        }
        let fault = |cause: String| LineError(number, cause);
        let mut record = Cow::from(line);
        let fields = loop {
            match splitter.split(&record) {
                Some(fields) => break fields,
                None if record.len() > RECORD_BYTES || lines.peek().is_none() => {
                    return Err(fault("a quote is never closed".into()));
                }
                // Only a line with a quote in it can end the record.
                None => {
                    for (line, _) in lines.by_ref() {
                        record.to_mut().extend(["\n", line]);
                        if line.contains('"') || record.len() > RECORD_BYTES {
                            break;
                        }
                    }
                }
            }
        };
        let repeats_header = fields.len() == names.len()
            && fields.iter().zip(&names).all(|(field, name)| field.trim().eq_ignore_ascii_case(name));
        if !fields.iter().all(|field| field.trim().is_empty()) && !repeats_header {
            take(Row { line: number, ..columns.row(&fields, record.contains('"')).map_err(fault)? })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<(String, String)> {
        read(Source::new(text, Kind::Encode), false)
            .unwrap()
            .into_iter()
            .map(|row| (row.asm, row.bytes.unwrap().hex()))
            .collect()
    }

    #[test]
    fn tables_as_people_save_them_read_alike() {
        let clean = pairs("asm\tbytes\nadd r1, r2\t0a0b\nnop\t00\n");
        assert_eq!(clean, [("add r1, r2".into(), "0a0b".into()), ("nop".into(), "00".into())]);
        for text in [
            "asm,bytes\n\"add r1, r2\",0a0b\nnop,00",
            "sep=;\nOur bytes\n\n Bytes ;ASM;Note\n0A 0B;add  r1, r2;\"two\nlines\"\n;;\n# later\n00;nop;;\n",
            "```\n| `asm` | bytes |\n|:--|---|\n| `add r1, r2` | `0a0b` |\n| nop | 00 |\n```\n",
            "asm\tbytes\nadd r1, r2\t0x0a,0x0b\nasm\tbytes\nnop\t00\n",
        ] {
            assert_eq!(pairs(text), clean, "{text}");
        }
    }

    #[test]
    fn each_fault_names_its_line() {
        for (text, line, cause) in [
            ("a,b\n", 1, "no header"),
            ("title\nasm,hex\n", 2, "needs the columns"),
            ("asm,bytes,asm\n", 1, "two columns"),
            ("asm,bytes\n\nadd r1,r2,00\n", 3, "put quotes"),
            ("asm,bytes\nnop,1E+10\n", 2, "hex digits"),
            ("asm,bytes\n,00\n", 2, "`asm` is empty"),
            ("asm,bytes\nnop,00\n\"add,01\nsub,02\n", 3, "never closed"),
            ("asm,bytes\n\"add,01\nsub\",02\n", 2, "spans lines"),
            ("asm,bytes,note\nadd al,10,0410\n", 2, "put quotes"),
            ("bytes,asm,note\n0410,add al,10\n", 2, "put quotes"),
            ("asm,bytes,address\nnop,00,here\n", 2, "`address`"),
        ] {
            let LineError(at, said) = read(Source::new(text, Kind::Encode), false).unwrap_err();
            assert!(at == line && said.contains(cause), "{text:?}: {at}: {said}");
        }
    }
}
