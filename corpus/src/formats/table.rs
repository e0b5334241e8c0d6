//! Format `table`: CSV or TSV with a header.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use opwatch_model::Kind;
use opwatch_model::base::text;
use opwatch_model::config::{CorpusSource, Suite};
use opwatch_model::findings::inquiry::Question;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::normalise;
use opwatch_model::isa::value::{Assignment, Rule};

use super::descriptor::{FormatDescriptor, Method, Rows};
use crate::base::files::text_of;
use crate::base::row;
use crate::base::row::{LineError, Row};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "table",
    reads: |file| ["csv", "tsv", "tab"].contains(&file.extension),
    options: &[],
    method: Method::Rows(Rows {
        kinds: &[Kind::Encode, Kind::Decode, Kind::Reject, Kind::Roundtrip, Kind::Execute],
        keeps_variants: true,
        ..Rows::new(|text, _, kind, take| scan(text, kind, false, take))
    }),
};

/// A suite for rows that opwatch writes itself, or that come from no config.
pub fn suite(name: &str, corpus: impl Into<PathBuf>) -> Suite {
    Suite::new(name, FORMAT.name, CorpusSource::Dir(corpus.into()))
}

/// How far down the header is looked for, below titles and comments.
const HEADER_LINES: usize = 100;

/// The header's index among the lines, and the separator that it uses.
fn find_header(text: &str) -> Option<(usize, u8, Vec<String>)> {
    let mut candidates = Vec::new();
    for delimiter in *b"\t,;|" {
        let mut splitter = Splitter::new(delimiter);
        for (index, line) in text.lines().enumerate().take(HEADER_LINES) {
            let Some(fields) = splitter.split(line) else { continue };
            let names: Vec<String> = fields.iter().map(|name| name.trim().trim_matches('"').to_lowercase()).collect();
            let known = names.iter().filter(|name| ["asm", "bytes"].contains(&name.as_str())).count();
            candidates.extend((known > 0).then_some((std::cmp::Reverse(known), index, delimiter, names)));
        }
    }
    candidates.into_iter().min().map(|(_, index, delimiter, names)| (index, delimiter, names))
}

/// A row may give only its input. With `to_record`, it may also give only some of its outputs.
pub fn read(text: &str, kind: Kind, to_record: bool) -> Result<Vec<Row>, LineError> {
    let mut rows = Vec::new();
    scan(text, kind, to_record, |row| {
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

/// As [`read`], a row at a time.
pub fn scan(
    text: &str,
    kind: Kind,
    to_record: bool,
    mut take: impl FnMut(Row) -> Result<(), LineError>,
) -> Result<(), LineError> {
    row::check_lines(text)?;
    let no_header =
        || LineError(1, "no header names a column `asm` or `bytes`, separated by tabs, commas or semicolons".into());
    let (header, delimiter, columns) = find_header(text).ok_or_else(no_header)?;
    let at_header = |cause| LineError(header as u32 + 1, cause);
    let column = |name: &str| {
        let mut found = (0..columns.len()).filter(|&at| columns[at] == name);
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(at_header(format!("two columns are named `{name}`"))),
            (first, None) => Ok(first),
        }
    };
    let (asm, bytes, variant, error) = (column("asm")?, column("bytes")?, column("variant")?, column("error")?);
    let (needs_asm, needs_bytes) = (kind == Kind::Encode, kind == Kind::Decode);
    // Where the answers' column is missing, another column may be that one under a wrong name.
    let inputs_alone = columns.iter().all(|name| ["asm", "bytes", "variant", ""].contains(&name.as_str()));
    let lacks = |input: Option<usize>, answer: Option<usize>| input.is_none() || answer.is_none() && !inputs_alone;
    if needs_asm && lacks(asm, bytes) || needs_bytes && lacks(bytes, asm) {
        return Err(at_header(format!("kind `{kind}` needs the columns `asm` and `bytes`")));
    }

    let (inputs, outputs) = (column("inputs")?, column("outputs")?);
    if kind == Kind::Execute && outputs.is_none() {
        return Err(at_header("kind `execute` needs the column `outputs`".into()));
    }

    // Each record is read from its own line, so that a stray quote can't swallow the rows after it.
    let mut lines = text.lines().zip(1u32..).skip(header + 1).peekable();
    let mut splitter = Splitter::new(delimiter);
    while let Some((line, number)) = lines.next() {
        if line.trim_start().starts_with('#') {
            continue;
        }
        let fault = |cause: String| LineError(number, cause);
        let mut record = Cow::from(line);
        let fields = loop {
            match splitter.split(&record) {
                Some(fields) => break fields,
                None if record.len() > 4096 || lines.peek().is_none() => {
                    return Err(fault("a quote is never closed".into()));
                }
                // Only a line with a quote in it can end the record.
                None => {
                    for (line, _) in lines.by_ref() {
                        record.to_mut().extend(["\n", line]);
                        if line.contains('"') || record.len() > 4096 {
                            break;
                        }
                    }
                }
            }
        };
        let repeats_header = fields.len() == columns.len()
            && fields.iter().zip(&columns).all(|(field, name)| field.trim().eq_ignore_ascii_case(name));
        if fields.iter().all(|field| field.trim().is_empty()) || repeats_header {
            continue;
        }
        if fields.iter().skip(columns.len()).any(|field| !field.trim().is_empty()) {
            let cause = format!(
                "the row has {} fields and the header {}; put quotes around a field that holds the separator",
                fields.len(),
                columns.len()
            );
            return Err(fault(cause));
        }
        let raw = |at: Option<usize>| at.and_then(|at| fields.get(at)).map_or("", |field| field.trim());
        if [asm, bytes].iter().any(|&at| raw(at).contains('\n')) {
            return Err(fault("an instruction spans lines; is a quote not closed?".into()));
        }
        let field = |at| normalise(raw(at));
        let mut row =
            Row { line: number, asm: field(asm), variant: field(variant), error: field(error), ..Row::default() };
        if !raw(bytes).is_empty() {
            let not_hex =
                || fault(format!("`bytes` must be pairs of hex digits, not {:?}", text::clip(raw(bytes), 60)));
            row.bytes = Some(Encoding::parse(&field(bytes)).ok_or_else(not_hex)?);
        }
        if kind == Kind::Execute {
            (row.inputs, row.outputs) = read_values(raw(inputs), raw(outputs), to_record).map_err(fault)?;
        }
        match (row.asm.is_empty(), row.bytes.is_none()) {
            (true, true) => return Err(fault("`asm` and `bytes` are both empty".into())),
            (true, false) if needs_asm => return Err(fault("`asm` is empty".into())),
            (false, true) if needs_bytes => return Err(fault("`bytes` is empty".into())),
            _ => take(row)?,
        }
    }
    Ok(())
}

fn read_values(inputs: &str, outputs: &str, to_record: bool) -> Result<(Vec<Assignment>, Vec<Assignment>), String> {
    let (inputs, outputs) = (Assignment::parse_all(inputs)?, Assignment::parse_all(outputs)?);
    if let Some(odd) = inputs.iter().find(|input| input.value.elements.is_empty() || input.value.rule != Rule::Exact) {
        return Err(format!("the input `{}` needs a value, and takes no rule", odd.name));
    }
    let is_open = |output: &&Assignment| output.value.elements.is_empty();
    match outputs.iter().find(is_open).filter(|_| !to_record && !outputs.iter().all(|output| is_open(&output))) {
        Some(open) => Err(format!("the output `{}` has no value yet; `opwatch record` fills it in", open.name)),
        None if outputs.is_empty() => Err("`outputs` is empty".into()),
        None => Ok((inputs, outputs)),
    }
}

/// One line of a table.
fn write_line(fields: impl IntoIterator<Item = impl AsRef<[u8]>>, delimiter: u8, style: csv::QuoteStyle) -> String {
    let mut line = csv::WriterBuilder::new().delimiter(delimiter).quote_style(style).from_writer(Vec::new());
    line.write_record(fields).expect("memory takes any record");
    String::from_utf8_lossy(&line.into_inner().unwrap_or_default()).into_owned()
}

/// A table of rows that each give their bytes, their text and their variant.
pub fn write<'a>(rows: impl IntoIterator<Item = [&'a str; 3]>) -> String {
    [["bytes", "asm", "variant"]]
        .into_iter()
        .chain(rows)
        .map(|row| write_line(row, b'\t', csv::QuoteStyle::Necessary))
        .collect()
}

/// A table of an inquiry's inputs, with no answers.
pub fn of_questions(kind: Kind, questions: &[Question]) -> String {
    let line = |fields: &[&str]| write_line(fields, b',', csv::QuoteStyle::Always);
    let row = |Question { variant, input, execution, .. }: &Question| match execution {
        Some(own) => line(&[&own.asm, &own.bytes, variant, &own.inputs, &own.outputs]),
        None if kind == Kind::Encode => line(&[input, "", variant]),
        None => line(&["", input, variant]),
    };
    questions
        .iter()
        .fold(line(&["asm", "bytes", "variant", "inputs", "outputs"]), |table, question| table + &row(question))
}

/// A change to one field of the row that starts on a line.
pub struct Edit<'a> {
    pub line: u32,
    pub column: &'a str,
    /// Gives the new text from the old.
    pub change: Box<dyn Fn(&str) -> String + 'a>,
}

/// The names in a table's header.
pub fn columns(table: &[u8]) -> Vec<String> {
    find_header(&text_of(table)).map(|(_, _, columns)| columns).unwrap_or_default()
}

/// The table with some fields changed, and every other byte as it was. The edits go down the table.
pub fn rewrite(table: &[u8], edits: &[Edit]) -> Result<Vec<u8>, LineError> {
    let (_, delimiter, columns) = find_header(&text_of(table)).ok_or(LineError(1, "there is no header".into()))?;
    let ends_line = |&at: &usize| table[at] == b'\n' || table[at] == b'\r' && table.get(at + 1) != Some(&b'\n');
    let starts: Vec<usize> = [0].into_iter().chain((0..table.len()).filter(ends_line).map(|at| at + 1)).collect();
    let (mut out, mut copied, mut splitter) = (Vec::new(), 0, Splitter::new(delimiter));
    for Edit { line, column, change } in edits {
        let mut locate = || {
            let index = columns.iter().position(|name| name == column)?;
            splitter.field(table, *starts.get(*line as usize - 1)?, index)
        };
        let (span, old) = locate().ok_or_else(|| LineError(*line, format!("the row has no field `{column}`")))?;
        let (lead, trail) = (old.len() - old.trim_start().len(), old.trim_end().len());
        let new = format!("{}{}{}", &old[..lead], change(old.trim()), &old[trail.max(lead)..]);
        // A row that starts with `#` would be a comment.
        let quoted = table[span.clone()].starts_with(b"\"") || new.trim_start().starts_with('#');
        let style = if quoted { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        out.extend(&table[copied..span.start]);
        out.extend(write_line([new], delimiter, style).trim_end_matches('\n').bytes());
        copied = span.end;
    }
    out.extend(&table[copied..]);
    Ok(out)
}

/// Splits one record at a time.
struct Splitter(csv_core::Reader, u8);

impl Splitter {
    fn new(delimiter: u8) -> Self {
        Self(csv_core::ReaderBuilder::new().delimiter(delimiter).build(), delimiter)
    }

    /// Where a field of the record at `start` is written, quotes included, and its text.
    fn field(&mut self, table: &[u8], mut start: usize, mut index: usize) -> Option<(Range<usize>, String)> {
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
    fn split<'a>(&mut self, record: &'a str) -> Option<Vec<Cow<'a, str>>> {
        if !record.contains('"') {
            return Some(record.split(char::from(self.1)).filter(|_| !record.is_empty()).map(Cow::from).collect());
        }
        self.0.reset();
        let (mut output, mut ends) = (vec![0; record.len() + 1], vec![0; record.len() + 2]);
        let (result, _, _, count) = self.0.read_record(format!("{record}\n").as_bytes(), &mut output, &mut ends);
        let starts = std::iter::once(0).chain(ends.iter().copied());
        let fields =
            starts.zip(&ends[..count]).map(|(start, &end)| String::from_utf8_lossy(&output[start..end]).into_owned().into());
        (result == csv_core::ReadRecordResult::Record).then(|| fields.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<(String, String)> {
        read(text, Kind::Encode, false).unwrap().into_iter().map(|row| (row.asm, row.bytes.unwrap().hex())).collect()
    }

    #[test]
    fn tables_as_people_save_them_read_alike() {
        let clean = pairs("asm\tbytes\nadd r1, r2\t0a0b\nnop\t00\n");
        assert_eq!(clean, [("add r1, r2".into(), "0a0b".into()), ("nop".into(), "00".into())]);
        for text in [
            "asm,bytes\n\"add r1, r2\",0a0b\nnop,00",
            "sep=;\nOur bytes\n\n Bytes ;ASM;Note\n0A 0B;add  r1, r2;\"two\nlines\"\n;;\n# later\n00;nop;;\n",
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
        ] {
            let LineError(at, said) = read(text, Kind::Encode, false).unwrap_err();
            assert!(at == line && said.contains(cause), "{text:?}: {at}: {said}");
        }
    }
}
