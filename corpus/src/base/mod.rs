//! The host, files and rows.

pub mod adapters;
pub mod files;
pub mod host;
pub mod objdump;
pub mod parallel;
pub mod pattern;
pub mod request;
pub mod row;
pub mod scrub;
pub mod yaml;
