//! The real binary, on real git repositories, Postgres, bubblewrap and tools.

mod backup;
mod bisect;
mod builds;
mod check;
mod doctor;
mod explore;
mod faults;
mod fleet;
mod harness;
mod harvest;
mod lit;
mod operations;
mod order;
mod sandbox;
mod service;
mod simulators;
mod uploads;
mod verdicts;
