//! Cases, their outcomes, and the history of those outcomes.

pub mod case;
pub mod cell;
pub mod coverage;
pub mod history;
pub mod shard;
pub mod verdict;
