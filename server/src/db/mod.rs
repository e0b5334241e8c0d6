//! Opening the database, running one of our own, backups and upgrades.

pub mod backup;
pub mod database;
pub mod postgres;
pub mod upgrade;

#[cfg(test)]
mod tests;
