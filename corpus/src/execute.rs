//! Kind `execute`: comparing what an instruction computed, and recording it from a reference.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, anyhow, bail};
use opwatch_model::config::Suite;
use opwatch_model::value::Assignment;
use opwatch_model::{Difference, Kind, Outcome, Status};

use crate::batch::{Unusable, ask_all};
use crate::drivers::{Answer, Batch, Direction, driver};
use crate::files::File;
use crate::formats::{Fault, Row, table};
use crate::host::Host;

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

/// A table with its outputs filled in by the suite's driver, and how many rows changed. Only
/// outputs written `?` are, unless `all`. Nothing is returned unless every such row got its answer.
pub fn record(suite: &Suite, file: &File, host: &dyn Host, all: bool) -> Result<(String, usize)> {
    let (text, driver) = (file.text()?, driver(suite)?);
    let located = |Fault(line, cause)| anyhow!("{}:{line}: {cause}", file.path.display());
    let is_open = |output: &Assignment| all || output.value.elements.is_empty();
    let rows = table::read(&text, Kind::Execute, true).map_err(located)?;
    let mut by_variant: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.outputs.iter().any(is_open)) {
        by_variant
            .entry(if row.variant.is_empty() { suite.variant.as_deref().unwrap_or_default() } else { &row.variant })
            .or_default()
            .push(row);
    }
    let mut filled = HashMap::new();
    for (variant, rows) in by_variant {
        let batch = Batch { host, direction: Direction::Execute, variant, rows: &rows, timeout: suite.timeout() };
        for (row, answer) in rows.iter().zip(ask_all(&*driver, batch, 0, Unusable::IsError)?) {
            let no_answer = |said: String| located(Fault(row.line, format!("the reference has no answer: {said}")));
            let Answer::Values(values) = &answer else { bail!(no_answer(crate::judge::show(row, &answer))) };
            let show = |output: &Assignment| {
                let bytes = values
                    .get(&output.name)
                    .filter(|bytes| bytes.len() == output.size())
                    .ok_or_else(|| no_answer(format!("no value for {}", output.name)))?;
                let mask =
                    if let opwatch_model::value::Rule::Mask(mask) = output.value.rule { mask } else { u128::MAX };
                let elements: Vec<u128> =
                    output.value.scalar.elements(bytes).into_iter().map(|bits| bits & mask).collect();
                Ok(output.show(is_open(output).then_some(&elements)))
            };
            filled.insert(row.line, row.outputs.iter().map(show).collect::<Result<Vec<_>>>()?.join(" "));
        }
    }
    Ok((table::rewrite(&text, "outputs", &filled).map_err(located)?, filled.len()))
}
