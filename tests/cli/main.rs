//! The real binary, on real git repositories, Postgres, bubblewrap and tools.

mod bisect;
mod builds;
mod check;
mod faults;
mod fleet;
mod harness;
mod lit;
mod operations;
mod order;
mod service;
mod simulators;
mod uploads;
mod verdicts;
