//! The drivers, each of which knows how to ask one kind of tool. CONTRIBUTING.md shows how to add one.

mod capstone;
mod cstool;
mod exec;
mod file;
pub mod gnu;
mod lines;
pub mod llvm;
mod maxas;
mod nasm;
mod simulators;

use anyhow::{Context, Result};
use opwatch_model::Kind;
use opwatch_model::config::Suite;

use crate::tool::descriptor::DriverDescriptor;

const DRIVERS: &[&DriverDescriptor] = &[
    &lines::DRIVER,
    &maxas::DRIVER,
    &llvm::DRIVER,
    &nasm::DRIVER,
    &gnu::DRIVER,
    &exec::DRIVER,
    &file::DRIVER,
    &capstone::DRIVER,
    &simulators::UNICORN,
    &simulators::QEMU,
    &simulators::NATIVE,
    &simulators::GPGPU_SIM,
    &simulators::CUDA,
];

/// The names of the drivers that pass a test.
pub fn names(wanted: impl Fn(&DriverDescriptor) -> bool) -> Vec<&'static str> {
    DRIVERS.iter().filter(|driver| wanted(driver)).map(|driver| driver.name).collect()
}

/// The names of the drivers that take a kind.
pub fn taking(kind: Kind) -> Vec<&'static str> {
    names(|driver| driver.kinds.contains(&kind))
}

/// Whether a suite, or one of its references, runs on a GPU.
pub fn needs_gpu(suite: &Suite) -> bool {
    let mut used = suite.driver.iter().chain(suite.references.iter().map(|reference| &reference.driver));
    used.any(|name| names(|driver| driver.needs_gpu).contains(&name.as_str()))
}

/// The driver that a suite names.
pub fn of(suite: &Suite) -> Result<&'static DriverDescriptor> {
    let name = suite.driver.as_ref().with_context(|| format!("format `{}` needs a `driver`", suite.format))?;
    let found = DRIVERS.iter().copied().find(|driver| driver.name == name);
    found.with_context(|| format!("there is no driver `{name}`; the drivers are {}", names(|_| true).join(", ")))
}
