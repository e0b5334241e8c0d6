//! The vocabulary of opwatch, and every decision that needs no IO.

pub mod base;
pub mod config;
pub mod findings;
pub mod isa;
pub mod plan;
pub mod protocol;
pub mod results;

pub use self::base::digest::{digest, digest_hex};
pub use self::base::graph::{Commit, Graph};
pub use self::results::case::{Case, CaseKey, CaseResult, Difference, Kind, Location, Outcome, Status};
pub use self::results::cell::{CaseId, CaseSet, Cell, CellDiff, Change};
