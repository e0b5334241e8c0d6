//! Reading YAML.

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use super::row::LineError;

/// Reads YAML of any size that a corpus file may have.
pub fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, LineError> {
    let size = text.len().max(100_000);
    let options = serde_saphyr::options! { with_snippet: false, budget: serde_saphyr::budget! { max_nodes: size, max_events: 2 * size } };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| LineError(error.location().map_or(1, |place| place.line() as u32), error.to_string()))
}

const MAX_DEPTH: usize = 32;

/// YAML with every scalar left as text, since `0x3C00`, `-0` and `nan` mean what their buffer's format says.
pub fn plain_yaml(text: &str) -> Result<Value, LineError> {
    let mut open: Vec<Vec<Value>> = vec![Vec::new()];
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| LineError(error.marker().line() as u32, error.info()))?;
        let value = match event {
            Event::SequenceStart { .. } | Event::MappingStart { .. } if open.len() < MAX_DEPTH => {
                open.push(Vec::new());
                continue;
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } | Event::Alias { .. } => {
                return Err(LineError(
                    span.start.line() as u32,
                    format!("aliases, and nesting over the limit of {MAX_DEPTH} deep, are not read"),
                ));
            }
            Event::Scalar { value, .. } => Value::from(&*value),
            Event::SequenceEnd { .. } => open.pop().unwrap_or_default().into(),
            Event::MappingEnd { .. } => open
                .pop()
                .unwrap_or_default()
                .chunks_exact_mut(2)
                .map(|pair| (pair[0].as_str().unwrap_or_default().to_owned(), pair[1].take()))
                .collect(),
            _ => continue,
        };
        if let Some(parent) = open.last_mut() {
            parent.push(value);
        }
    }
    Ok(open.into_iter().flatten().next().unwrap_or_default())
}
