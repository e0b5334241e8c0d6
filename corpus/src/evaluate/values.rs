//! Kind `execute`: comparing what an instruction computed with what it should have.

use std::collections::BTreeMap;

use opwatch_model::isa::value::Assignment;
use opwatch_model::{Difference, Outcome, Status};

use crate::base::row::Row;

/// Assignments written in one way, in the order of their names.
pub fn canonical(values: &[Assignment]) -> String {
    let sorted: BTreeMap<&String, String> = values.iter().map(|value| (&value.name, value.show(None))).collect();
    sorted.into_values().collect::<Vec<_>>().join(" ")
}

/// Drift inside a tolerance passes, and stays on record in what was observed.
pub fn compare(row: &Row, expected: &str, values: &BTreeMap<String, Vec<u8>>) -> Outcome {
    let (mut passes, mut observed, mut notes) = (true, BTreeMap::new(), Vec::new());
    for output in &row.outputs {
        let Some(bytes) = values.get(&output.name) else {
            return Outcome::failed(Difference::Other, expected, format!("no value for {}", output.name));
        };
        let compared = output.value.compare(&output.name, bytes);
        passes &= compared.passes;
        observed.insert(&output.name, output.show(Some(&compared.elements)));
        notes.extend(Some(compared.note).filter(|note| !note.is_empty()));
    }
    let observed = observed.into_values().collect::<Vec<_>>().join(" ");
    if passes {
        Outcome::new(Status::Pass, expected, observed)
    } else {
        Outcome::failed(Difference::WrongValue, expected, observed)
    }
    .noting(notes.join("\n"))
}
