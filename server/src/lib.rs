//! The opwatch server: storage, scheduling, the API and the pages.

pub mod commands;
mod context;
mod db;
mod diagnosis;
mod error;
mod ingest;
mod integrations;
#[cfg(test)]
#[path = "../tests/life/mod.rs"]
mod life;
mod notify;
pub mod queries;
mod queue;
mod repo;
mod scheduler;
mod server;
mod store;
mod sync;
mod tasks;
mod web;

// Makes cargo run the query macros again when `scripts/sqlx-prepare` gives them a folder to write to.
const _: Option<&str> = option_env!("SQLX_OFFLINE_DIR");

pub use self::db::backup;
pub use self::db::database::Database;
pub use self::db::upgrade::{Upgrade, upgrade};
pub use self::error::{Error, Result};
pub use self::integrations::access::submodule_sources;
pub use self::integrations::clients::remote;
pub use self::repo::ranges::RangeRequest;
pub use self::server::{Options, Server};
pub use self::store::projects::Range;
