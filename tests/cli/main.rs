//! The real binary, on real git repositories, Postgres, bubblewrap and tools.

mod backup;
mod baseline;
mod bisect;
mod builds;
mod check;
mod deploy;
mod doctor;
mod explore;
mod faults;
mod fleet;
mod gate;
mod harness;
mod harvest;
mod init;
mod limits;
mod lit;
mod operations;
mod order;
mod report;
mod sandbox;
mod service;
mod simulators;
mod uploads;
mod verdicts;
