//! Lists as CSV and JSON.

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::Value;

use crate::queries::Page;
use crate::web::error::Result;
use crate::web::request::Export;

/// Nested objects become dotted columns, and lists of plain values one cell.
fn flatten(name: &str, value: &Value, cells: &mut Vec<(String, String)>) {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Null => {}
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| flatten(format!("{name}.{key}").trim_start_matches('.'), value, cells)),
        Value::Array(items) => cells.push((name.to_owned(), items.iter().map(plain).collect::<Vec<_>>().join(" "))),
        _ => cells.push((name.to_owned(), plain(value))),
    }
}

/// A spreadsheet takes a cell that starts with one of these for a formula, unless a quote comes first.
fn defuse(cell: &str) -> String {
    let risky = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{cell}", if risky { "'" } else { "" })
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
    writer.write_record(&columns)?;
    for cells in rows {
        writer.write_record(columns.iter().map(|column| {
            cells.iter().find(|(name, _)| name == column).map(|(_, cell)| defuse(cell)).unwrap_or_default()
        }))?;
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
}
