//! What people are told: regressions, gates, inquiries and audits, with their wording.

pub mod audit;
pub mod diagnosis;
pub mod gate;
pub mod inquiry;
pub mod message;
pub mod regression;
pub mod relation;
pub mod request;
