//! The mirrors of the projects' repositories.

pub mod mirror;
pub mod other_servers;
pub mod ranges;
