//! Storing what workers and other CI upload.

pub mod analyses;
mod audits;
pub mod explanations;
pub mod runs;
pub mod uploads;
