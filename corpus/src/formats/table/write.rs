//! Writing tables, and changing fields of one that a person wrote.

use opwatch_model::Kind;
use opwatch_model::findings::inquiry::Question;

use super::split::{Splitter, find_header};
use crate::base::files::text_of;
use crate::base::row::LineError;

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

/// A table of an inquiry's inputs, with their answers or without. A simulator's has none.
pub fn of_questions(kind: Kind, questions: &[Question], with_answers: bool) -> String {
    let line = |fields: &[&str]| write_line(fields, b'\t', csv::QuoteStyle::Always);
    let row = |Question { variant, input, execution, answer }: &Question| match execution {
        Some(own) => line(&[&own.asm, &own.bytes, variant, &own.inputs, &own.outputs]),
        None if kind == Kind::Encode => {
            line(&[input, answer.as_deref().filter(|_| with_answers).unwrap_or_default(), variant])
        }
        None => line(&[answer.as_deref().filter(|_| with_answers).unwrap_or_default(), input, variant]),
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

/// The table with more rows at its end, each as its columns' names and texts. `None` if it lacks such a column.
pub fn append(table: &[u8], rows: &[Vec<(&str, &str)>]) -> Option<Vec<u8>> {
    let text = str::from_utf8(table).ok()?;
    let (_, delimiter, columns) = find_header(&text_of(table))?;
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut out = if text.ends_with('\n') { text.to_owned() } else { format!("{text}{end}") };
    for row in rows {
        row.iter().try_for_each(|field| columns.iter().any(|name| name == field.0).then_some(()))?;
        let fields = columns.iter().map(|name| row.iter().find(|field| field.0 == name).map_or("", |field| field.1));
        out.extend([write_line(fields, delimiter, csv::QuoteStyle::Necessary).trim_end_matches('\n'), end]);
    }
    Some(out.into_bytes())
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
