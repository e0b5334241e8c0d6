//! Jobs that the planner carries, and never asks for.

use serde::{Deserialize, Serialize};

use crate::results::coverage::InventoryFormat;

/// Work that uses a suite's build and tools, and gives no outcomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Analysis {
    /// Read the list of what exists from what a command prints.
    Inventory { command: String, format: InventoryFormat },
    /// Explore the build of the commit `good`, and put the same encodings to the job's own.
    Explore { good: String, seed: u64, budget: u32 },
}
