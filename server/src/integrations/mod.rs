//! Clients of forges, chat and mail. They know nothing of the rest of the server.

pub mod access;
pub mod announcement;
pub mod clients;
pub mod error;
pub mod forge;
pub mod identity;
pub mod mail;
pub mod slack;
