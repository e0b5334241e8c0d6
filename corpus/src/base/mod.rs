//! The host, files and rows.

pub mod adapters;
pub mod blocks;
pub mod branches;
pub mod capstone;
pub mod files;
pub mod host;
pub mod image;
pub mod numbers;
pub mod parallel;
pub mod pattern;
pub mod printed;
pub mod request;
pub mod row;
pub mod scrub;
pub mod statements;
pub mod yaml;
