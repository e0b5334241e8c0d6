//! Errands: work that uses a suite's build and tools, and gives no outcomes.

use anyhow::Result;
use opwatch_model::wire::{Entry, Errand};

use crate::suite::{Machine, Order};

/// Does an errand inside the sandbox.
pub fn perform(errand: &Errand, order: &Order, machine: &Machine) -> Result<()> {
    let Errand::Inventory { command, format } = errand;
    let inventory = opwatch_corpus::inventory::of_command(command, *format, &order.request.suite, machine)?;
    Ok(std::fs::write(&order.output, serde_json::to_vec(&Entry::Inventory(inventory))?)?)
}
