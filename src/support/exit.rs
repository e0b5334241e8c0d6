//! The exit codes.

/// Nothing failed.
pub const SUCCESS: u8 = 0;

/// A case failed, or `doctor` found a fault.
pub const CASE_FAILED: u8 = 1;

/// The command could not do its work. A wrong flag gives this too.
pub const COULD_NOT_RUN: u8 = 2;
