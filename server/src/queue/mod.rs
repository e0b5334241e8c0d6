//! Leases: which worker has which job.

pub mod describe;
pub mod leases;
pub mod lost_leases;
