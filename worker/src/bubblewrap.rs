//! What every sandbox starts from, and whether this machine can make one.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};

pub const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];

/// The starts of the names in `/etc` that toolchains need. The rest may hold secrets.
const ETC: &[&str] = &[
    "alternatives",
    "ld.so.",
    "passwd",
    "group",
    "nsswitch.conf",
    "hosts",
    "resolv.conf",
    "localtime",
    "os-release",
    "debian_version",
    "perl",
    "python",
    "java",
    "fonts",
    "protocols",
    "services",
    "vulkan",
    "ca-certificates",
];

/// In a user namespace of its own, a step could mount a file system in memory, and fill it.
const NO_NESTING: [&str; 2] = ["--unshare-user", "--disable-userns"];

/// Kernel settings that forbid user namespaces, the values at which they do, and the cure.
const SETTINGS: [(&str, &str, &str); 3] = [
    ("user/max_user_namespaces", "0", "run `sudo sysctl user.max_user_namespaces=15000`"),
    ("kernel/unprivileged_userns_clone", "0", "run `sudo sysctl kernel.unprivileged_userns_clone=1`"),
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "give bwrap an AppArmor profile with `userns`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
    ),
];

const IN_CONTAINER: &str = "start the container with `--security-opt` set to each of `seccomp=unconfined`, \
    `apparmor=unconfined` and `systempaths=unconfined`";

fn base() -> Result<Command> {
    let mut command = Command::new("bwrap");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1"]);
    command.args(["--cap-drop", "ALL", "--hostname", "opwatch"]);
    let needed = |name: &std::ffi::OsStr| ETC.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
    let etc = std::fs::read_dir("/etc")?.flatten().filter(|entry| needed(&entry.file_name())).map(|entry| entry.path());
    for path in SYSTEM.iter().chain(&["/etc/ssl/certs"]).map(PathBuf::from).chain(etc) {
        command.arg("--ro-bind-try").arg(&path).arg(&path);
    }
    command.args(["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]);
    Ok(command)
}

/// Whether steps can be kept from making namespaces. That takes bubblewrap 0.8, and not as setuid.
pub fn forbids_nesting() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let tried =
            base().and_then(|mut command| Ok(command.args(NO_NESTING).args(["/bin/sh", "-c", ":"]).output()?));
        tried.is_ok_and(|output| output.status.success())
    });
    *WORKS
}

/// bubblewrap with a read-only system, and nothing else of the machine.
pub fn bubblewrap() -> Result<Command> {
    let mut command = base()?;
    if forbids_nesting() {
        command.args(NO_NESTING);
    }
    Ok(command)
}

/// Adds the devices of the machine's NVIDIA GPUs, and `/sys`, without which their library does not start.
pub fn show_gpus(command: &mut Command) -> Result<()> {
    for entry in std::fs::read_dir("/dev")?.flatten() {
        // Under WSL, `dxg` stands for them all.
        if entry.file_name().as_encoded_bytes().starts_with(b"nvidia") || entry.file_name() == "dxg" {
            command.arg("--dev-bind").arg(entry.path()).arg(entry.path());
        }
    }
    command.args(["--ro-bind-try", "/sys", "/sys"]);
    Ok(())
}

/// What would allow user namespaces, on a machine whose files `read` gives.
fn cure(read: impl Fn(&str) -> Option<String>) -> String {
    let forbids = |name: &str, value: &str| read(&format!("/proc/sys/{name}")).is_some_and(|text| text.trim() == value);
    let settings = SETTINGS.iter().filter(|(name, value, _)| forbids(name, value)).map(|(_, _, cure)| *cure);
    let contained = ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| read(marker).is_some());
    settings.chain(contained.then_some(IN_CONTAINER)).map(|cure| format!(": {cure}")).collect::<Vec<_>>().join(", and")
}

/// Checks that a sandbox can be made on this machine. The error says how to allow it.
pub fn check_bubblewrap() -> Result<()> {
    const OTHERWISE: &str = "or set `sandbox = \"none\"` to run builds and tools with no sandbox";
    let output = base()?.args(["--", "/bin/sh", "-c", ":"]).output();
    let output = output.with_context(|| format!("can't run bwrap; install bubblewrap, {OTHERWISE}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!(
            "bubblewrap can't make a sandbox here ({}); allow user namespaces as docs/workers.md says{}; {OTHERWISE}",
            said.trim(),
            cure(|file| std::fs::read_to_string(file).ok())
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_cure_names_only_what_stands_in_the_way() {
        let cure = |files: &[(&str, &str)]| {
            super::cure(|name| files.iter().find(|(file, _)| name.ends_with(file)).map(|(_, text)| (*text).to_owned()))
        };
        assert_eq!(cure(&[("max_user_namespaces", "100\n"), ("userns_clone", "1\n")]), "");
        assert_eq!(cure(&[("userns_clone", "0\n")]), ": run `sudo sysctl kernel.unprivileged_userns_clone=1`");
        let both = cure(&[("restrict_unprivileged_userns", "1\n"), (".dockerenv", "")]);
        assert!(both.contains("AppArmor profile") && both.contains("seccomp=unconfined"), "{both}");
    }
}
