//! What several commands share.

pub mod cache;
pub mod client;
pub mod config;
pub mod exit;
pub mod files;
pub mod local;
pub mod logs;
pub mod print;
pub mod worker_flags;
