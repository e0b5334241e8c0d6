//! Work beyond a corpus: audits, exploration, harvesting, inventories, and writing answers into tables.

pub mod accept;
pub mod add_tests;
pub mod audit;
pub mod explore;
pub mod harvest;
pub mod inventory;
mod probe;
pub mod record;
