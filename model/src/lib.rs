//! The vocabulary of opwatch, and every decision that needs no IO.

pub mod base;
pub mod config;
pub mod findings;
pub mod isa;
pub mod plan;
pub mod protocol;
pub mod results;

pub use self::results::case::Case;
pub use self::results::case::CaseKey;
pub use self::results::case::Difference;
pub use self::results::case::Kind;
pub use self::results::case::Location;
pub use self::results::case::Outcome;
pub use self::results::case::Status;
pub use self::results::case::Verdict;
pub use self::results::cell::CaseId;
pub use self::results::cell::Cell;
pub use self::results::cell::Change;
pub use self::results::cell::Shift;
pub use self::base::graph::Commit;
pub use self::base::graph::Graph;
pub use self::base::digest::{digest, digest_hex};
pub use self::results::cell::CaseSet;


