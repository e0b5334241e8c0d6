//! The Python adapters that ship inside the binary.

use anyhow::Result;

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../adapters/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "protocol.py",
    "cpu_aarch64.py",
    "cpu_assemble.py",
    "cpu_batch.py",
    "cpu_case.py",
    "cpu_machine.py",
    "cpu_program.py",
    "cpu_riscv64.py",
    "cpu_x86_64.py",
    "qemu_user.py",
    "unicorn_sim.py",
    "gpgpu_sim.py",
    "gpgpu_sim_host.py",
    "gpgpu_sim_kernel.py",
    "cuda_gpu.py",
    "offload.py",
    "offload_constants.py",
    "offload_features.py",
    "offload_request.py",
    "offload_slang.py",
    "offload_spirv.py",
];

/// Installs what format `offload` needs, into the folder that is its argument.
pub const INSTALL_OFFLOAD: &str = include_str!("../../adapters/install_offload.sh");

/// The exit status by which an adapter says that its simulator or device is missing.
pub(crate) const UNAVAILABLE: i32 = 69;

/// Writes the adapters into a temporary folder.
pub(crate) fn unpack() -> Result<tempfile::TempDir> {
    let dir = tempfile::tempdir()?;
    FILES.iter().try_for_each(|(name, text)| std::fs::write(dir.path().join(name), text))?;
    Ok(dir)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_adapter_module_is_embedded() {
        let names = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../adapters"))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let missing: Vec<String> =
            names.filter(|name| name.ends_with(".py") && super::FILES.iter().all(|(own, _)| own != name)).collect();
        assert_eq!(missing, [""; 0]);
    }
}
