//! Work that gives no outcomes: exploration, harvesting, inventories, and writing answers into tables.

pub mod accept;
pub mod explore;
pub mod harvest;
pub mod inventory;
pub mod record;
