//! What people are told: regressions, gates and inquiries, with their wording.

pub mod gate;
pub mod inquiry;
pub mod message;
pub mod regression;
pub mod relation;
pub mod request;
