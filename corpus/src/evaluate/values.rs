//! Kind `execute`: writing an instruction's inputs and outputs.

use std::collections::BTreeMap;

use opwatch_model::isa::value::Assignment;

/// Assignments written in one way, in the order of their names.
pub fn canonical(values: &[Assignment]) -> String {
    let sorted: BTreeMap<&String, String> = values.iter().map(|value| (&value.name, value.show(None))).collect();
    sorted.into_values().collect::<Vec<_>>().join(" ")
}
