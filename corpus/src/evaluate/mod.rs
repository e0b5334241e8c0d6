//! Asking a tool, and explaining how its answer differs from the right one.

pub mod explain;
pub mod judge;
pub mod selection;
pub mod spool;
pub mod suspect;
pub mod tool;
pub mod values;
pub mod xfail;
