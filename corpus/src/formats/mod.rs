//! The formats, each of which knows how to read one kind of corpus. CONTRIBUTING.md shows how to add one.

mod capstone;
pub mod descriptor;
mod dump;
mod each_file;
pub mod explain_again;
pub mod files;
#[cfg(test)]
mod fuzz;
mod gas;
pub mod generate;
pub mod golden;
pub mod listing;
pub mod lit;
mod offload;
pub mod programs;
pub mod reference;
pub mod report;
pub mod rows;
mod steps;
pub mod suite;
pub mod table;
mod unit;

use anyhow::{Context, Result};
use opwatch_model::config::Suite;

use self::descriptor::FormatDescriptor;

const FORMATS: &[&FormatDescriptor] = &[
    &table::FORMAT,
    &listing::FORMAT,
    &capstone::FORMAT,
    &steps::FORMAT,
    &lit::FORMAT,
    &offload::FORMAT,
    &gas::FORMAT,
    &golden::FORMAT,
    &programs::FORMAT,
    &report::FORMAT,
    &unit::FORMAT,
    &reference::FORMAT,
];

/// The names of the formats that pass a test.
pub fn names(wanted: impl Fn(&FormatDescriptor) -> bool) -> Vec<&'static str> {
    FORMATS.iter().filter(|format| wanted(format)).map(|format| format.name).collect()
}

/// The format that a suite names.
pub fn of(suite: &Suite) -> Result<&'static FormatDescriptor> {
    let (name, all) = (&suite.format, || names(|_| true).join(", "));
    let found = FORMATS.iter().copied().find(|format| format.name == name);
    found.with_context(|| format!("there is no format `{name}`; the formats are {}", all()))
}
