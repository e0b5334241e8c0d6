//! What people can ask the server to do.

pub mod acceptances;
pub mod checkup;
pub mod deliveries;
pub mod findings;
pub mod gates;
pub mod inquiries;
pub mod jobs;
pub mod ranges;
pub mod repairs;
pub mod requests;
pub mod sessions;
pub mod tokens;
pub mod triage;
