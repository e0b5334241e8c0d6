//! Instructions, encodings, fields and values.

pub mod encoding;
pub mod fields;
pub mod flags;
pub mod instruction;
pub mod search;
pub mod target;
pub mod value;
