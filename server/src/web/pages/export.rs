//! Lists as CSV and JSON.

use std::sync::LazyLock;

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use crate::queries::Page;
use crate::web::error::Result;
use crate::web::request::Export;

/// Text that a spreadsheet would not show as it is: a formula, or what it takes for a number, a date or a truth value.
static MISREAD: LazyLock<Regex> = LazyLock::new(|| {
    let formula = r"^['\t\r]|^\s*[-=+@－＝＋＠]";
    let month = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";
    let number = r"[\s($€£]*[.,]?\d[\d\s.,:/-]*(e[-+]?\d+|[ap]m?|[%)$€£])?";
    Regex::new(&format!(r"(?i){formula}|^({number}|\d+[ /-]?({month})[ /-]?\d*|({month})[ /-]?\d+|true|false)\s*$"))
        .unwrap()
});

/// A quote before a cell makes it text.
fn defuse(text: &str) -> String {
    format!("{}{text}", if MISREAD.is_match(text) { "'" } else { "" })
}

/// Nested objects become dotted columns, and lists of plain values one cell.
fn flatten(name: &str, value: &Value, cells: &mut Vec<(String, String)>) {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Null => {}
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| flatten(format!("{name}.{key}").trim_start_matches('.'), value, cells)),
        Value::Array(items) => {
            cells.push((name.to_owned(), defuse(&items.iter().map(plain).collect::<Vec<_>>().join(" "))))
        }
        Value::String(text) => cells.push((name.to_owned(), defuse(text))),
        Value::Bool(_) | Value::Number(_) => cells.push((name.to_owned(), value.to_string())),
    }
}

fn csv<T: Serialize>(items: &[T]) -> crate::error::Result<Vec<u8>> {
    let (mut columns, mut rows): (Vec<String>, Vec<_>) = Default::default();
    for item in items {
        let mut cells = Vec::new();
        flatten("", &serde_json::to_value(item)?, &mut cells);
        for (name, _) in &cells {
            if !columns.contains(name) {
                columns.push(name.clone());
            }
        }
        rows.push(cells);
    }
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(columns.iter().map(|name| defuse(name)))?;
    for cells in rows {
        writer.write_record(
            columns.iter().map(|column| cells.iter().find(|(name, _)| name == column).map_or("", |(_, cell)| cell)),
        )?;
    }
    Ok(writer.into_inner()?)
}

pub fn respond<T: Serialize>(format: Export, page: &Page<T>) -> Result<Response> {
    Ok(match format {
        Export::Json => Json(page).into_response(),
        Export::Csv => (
            [
                (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
                (header::CONTENT_DISPOSITION, "attachment; filename=opwatch.csv"),
            ],
            csv(&page.items)?,
        )
            .into_response(),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_becomes_a_formula() {
        let items = [
            serde_json::json!({ "input": "@P0 BRA;=1", "outcome": { "observed": " =cmd()" }, "n": 3 }),
            serde_json::json!({ "input": "nop" }),
        ];
        assert_eq!(
            String::from_utf8(super::csv(&items).unwrap()).unwrap(),
            "\"input\",\"outcome.observed\",\"n\"\n\"'@P0 BRA;=1\",\"' =cmd()\",3\n\"nop\",\"\",\"\"\n"
        );
    }

    #[test]
    fn hex_that_looks_like_a_number_or_a_date_stays_text() {
        for text in
            ["0410", "1e10", "00", "12345678901234567890", "dec1", "01dec0", "10 02", "1.10", "1/2", "true", "'a'"]
        {
            assert_eq!(super::defuse(text), format!("'{text}"));
        }
        for text in ["0f01", "e10", "0x10", "dec", "dec r1", "b744f88", "2025-08-05T21:48:27Z", ""] {
            assert_eq!(super::defuse(text), text);
        }
    }
}
