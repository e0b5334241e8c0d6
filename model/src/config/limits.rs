//! A project's `limits`.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// The most that one step of a job may use: a build command, or a suite with all its tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Memory in use, not address space. Without it, a share of the worker's.
    pub memory_mib: Option<NonZeroU32>,
    /// Threads count too.
    pub processes: NonZeroU32,
    pub file_mib: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_mib: None,
            processes: const { NonZeroU32::new(8192).unwrap() },
            file_mib: const { NonZeroU32::new(32 << 10).unwrap() },
        }
    }
}

impl Limits {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
