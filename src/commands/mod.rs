//! A module for each command.

pub mod accept;
pub mod adapter;
pub mod audit;
pub mod backup;
pub mod bisect;
pub mod check;
pub mod demo;
pub mod doctor;
pub mod explore;
pub mod gate;
pub mod harvest;
pub mod import;
pub mod init;
pub mod install;
pub mod record;
pub mod serve;
pub mod token;
pub mod triage;
pub mod worker;
