//! Opening the database, running one of our own, and backups.

pub mod backup;
pub mod database;
pub mod postgres;

#[cfg(test)]
mod tests;
