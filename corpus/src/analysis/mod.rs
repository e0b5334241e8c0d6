//! Work that gives no outcomes: exploration, harvesting, inventories and recording.

pub mod explore;
pub mod harvest;
pub mod inventory;
pub mod record;
