//! Filling in a table's expected values from a reference.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use opwatch_model::Kind;
use opwatch_model::config::Suite;
use opwatch_model::isa::value::{Assignment, Rule};

use crate::base::files::File;
use crate::base::host::Host;
use crate::base::row::{LineError, Row};
use crate::drivers;
use crate::evaluate::tool;
use crate::formats::descriptor::Source;
use crate::formats::table::{self, Edit};
use crate::tool::driver::{Answer, Batch, Direction};
use crate::tool::isolate::{Unusable, ask_all};

/// A table with its outputs filled in by the suite's driver, and how many rows changed. Only
/// outputs written `?` are, unless `all`. Nothing is returned unless every such row got its answer.
pub fn record(suite: &Suite, file: &File, host: &dyn Host, all: bool) -> Result<(String, usize)> {
    let (text, driver) = (file.text()?, (drivers::of(suite)?.open)(suite, Kind::Execute)?);
    let located = |LineError(line, cause)| anyhow!("{}:{line}: {cause}", file.path.display());
    let is_open = |output: &Assignment| all || output.value.elements.is_empty();
    let rows = table::read(
        Source { variant: suite.variant.as_deref().unwrap_or_default(), ..Source::new(&text, Kind::Execute) },
        true,
    )
    .map_err(located)?;
    let mut by_variant: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.outputs.iter().any(is_open)) {
        by_variant
            .entry(if row.variant.is_empty() { suite.variant.as_deref().unwrap_or_default() } else { &row.variant })
            .or_default()
            .push(row);
    }
    let mut filled = BTreeMap::new();
    for (variant, rows) in by_variant {
        let batch =
            Batch { host, direction: Direction::Execute, variant, rows: &rows, timeout: table::FORMAT.timeout(suite) };
        for (row, answer) in rows.iter().zip(ask_all(&*driver, batch, 0, Unusable::IsError)?) {
            let no_answer = |said: String| located(LineError(row.line, format!("the reference has no answer: {said}")));
            let Answer::Values(values) = &answer else { bail!(no_answer(tool::show(row, &answer))) };
            let show = |output: &Assignment| {
                let bytes = values
                    .get(&output.name)
                    .filter(|bytes| bytes.len() == output.size())
                    .ok_or_else(|| no_answer(format!("no value for {}", output.name)))?;
                let mask = if let Rule::Mask(mask) = output.value.rule { mask } else { u128::MAX };
                let elements: Vec<u128> =
                    output.value.scalar.elements(bytes).into_iter().map(|bits| bits & mask).collect();
                Ok(output.show(is_open(output).then_some(&elements)))
            };
            filled.insert(row.line, row.outputs.iter().map(show).collect::<Result<Vec<_>>>()?.join(" "));
        }
    }
    let edit =
        |(line, field): (u32, String)| Edit { line, column: "outputs", change: Box::new(move |_| field.clone()) };
    let edits: Vec<Edit> = filled.into_iter().map(edit).collect();
    Ok((String::from_utf8(table::rewrite(text.as_bytes(), &edits).map_err(located)?)?, edits.len()))
}
