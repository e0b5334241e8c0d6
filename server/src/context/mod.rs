//! What every part of a running server shares.

pub mod app;
pub mod catalog;
pub mod live_logs;
pub mod metrics;
pub mod paging;
pub mod project;
pub mod supervisor;
