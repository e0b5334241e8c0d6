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
    /// Compare the build with the suite's references. With a `base`, only what it answers differently counts.
    /// `basis` names the config, so that an edit of that asks for another audit.
    Audit { seed: u64, budget: Option<u32>, base: Option<String>, basis: String },
}

impl Analysis {
    /// The commit on whose build each step is done. `own` is the job's.
    pub fn steps<'a>(&'a self, own: &'a str) -> Vec<&'a str> {
        match self {
            Self::Explore { good, .. } => vec![good, own],
            Self::Audit { base: Some(base), .. } => vec![base, own, base],
            _ => vec![own],
        }
    }
}
