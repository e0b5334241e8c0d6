//! What every driver has in common: its trait and descriptor, batches, and isolating a bad row.

pub mod apart;
pub mod assembler;
pub mod by_hand;
pub mod commands;
pub mod descriptor;
pub mod driver;
pub mod fence;
pub mod isolate;
pub mod marker;
pub mod object;
pub mod positions;
pub mod program;
pub mod salvage;
pub mod simulator;
