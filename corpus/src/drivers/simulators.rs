//! The drivers that run an adapter under `adapters/`.

use opwatch_model::Kind;
use opwatch_model::isa::target::{Family, Isa};
use procfs_core::{CpuInfo, FromRead};

use crate::tool::descriptor::{DriverDescriptor, Open};
use crate::tool::simulator::{PYTHON, Simulator};

const fn adapter(name: &'static str, open: Open) -> DriverDescriptor {
    DriverDescriptor {
        kinds: &[Kind::Execute, Kind::Reject],
        interpreter: Some(PYTHON),
        ..DriverDescriptor::new(name, open)
    }
}

pub const UNICORN: DriverDescriptor =
    adapter("unicorn", |suite, _| Ok(Box::new(Simulator::adapter(suite, &["cpu.unicorn"])?)));

fn qemu_program(variant: &str) -> Option<String> {
    let name = match (Isa::of(variant).family, variant.contains("64")) {
        (Family::X86, true) => "x86_64",
        (Family::X86, false) => "i386",
        (Family::Aarch64, _) => "aarch64",
        (Family::Arm | Family::Thumb, _) => "arm",
        (Family::Riscv, true) => "riscv64",
        (Family::Riscv, false) => "riscv32",
        _ => return None,
    };
    Some(format!("qemu-{name}"))
}

pub const QEMU: DriverDescriptor = adapter("qemu", |suite, _| {
    let mut simulator = Simulator::adapter(suite, &["cpu.qemu"])?;
    simulator.program = qemu_program;
    Ok(Box::new(simulator))
});

/// This machine's own CPU.
pub const NATIVE: DriverDescriptor = DriverDescriptor {
    describe: |_| {
        let cpus = CpuInfo::from_file("/proc/cpuinfo").ok();
        format!("a real CPU, {}", cpus.as_ref().and_then(|cpus| cpus.model_name(0)).unwrap_or(std::env::consts::ARCH))
    },
    ..adapter("native", |suite, _| Ok(Box::new(Simulator::adapter(suite, &["cpu.qemu", "--native"])?)))
};

pub const GPGPU_SIM: DriverDescriptor =
    adapter("gpgpu-sim", |suite, _| Ok(Box::new(Simulator::adapter(suite, &["ptx.gpgpu_sim"])?)));

/// A real NVIDIA GPU.
pub const CUDA: DriverDescriptor = DriverDescriptor {
    needs_gpu: true,
    ..adapter("cuda", |suite, _| Ok(Box::new(Simulator::adapter(suite, &["ptx.cuda"])?)))
};
