//! The bubblewrap sandbox in which builds and tools run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use opwatch_model::config::Sandbox;
use opwatch_model::wire::Job;

/// Where the checkout is seen. A fixed path lets compiler caches and build folders serve any commit.
const CHECKOUT: &str = "/work/src";
const PROGRAM: &str = "/work/opwatch";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];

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

/// A place to run one step of a job.
pub struct Jail<'a> {
    pub job: &'a Job,
    /// The worker's folder, which is hidden apart from what is listed here.
    pub worker_dir: &'a Path,
    pub tree: &'a Path,
    /// Becomes `/tmp` and the home folder.
    pub scratch: &'a Path,
    /// Holds a folder for each of the recipe's `caches`.
    pub caches: &'a Path,
    /// Seen read-only, each at its own path.
    pub readable: Vec<PathBuf>,
    pub network: bool,
}

impl Jail<'_> {
    fn sandboxed(&self) -> bool {
        self.job.recipe.sandbox == Sandbox::Bubblewrap
    }

    /// The checkout's path, as the step sees it.
    pub fn checkout(&self) -> PathBuf {
        if self.sandboxed() { CHECKOUT.into() } else { self.tree.to_owned() }
    }

    /// The scratch folder's path, as the step sees it.
    pub fn tmp(&self) -> PathBuf {
        if self.sandboxed() { "/tmp".into() } else { self.scratch.to_owned() }
    }

    /// The path of this program, as the step sees it.
    pub fn own_program(&self) -> Result<PathBuf> {
        Ok(if self.sandboxed() { PROGRAM.into() } else { std::env::current_exe()? })
    }

    pub fn command(&self, program: &Path) -> Result<Command> {
        let recipe = &self.job.recipe;
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let path = std::env::var("PATH").ok().filter(|_| !self.sandboxed()).unwrap_or(PATH.into());
        let mut env: BTreeMap<String, String> = [
            ("PATH", path),
            ("HOME", text(self.tmp())),
            ("TMPDIR", text(self.tmp())),
            ("LANG", "C.UTF-8".into()),
            ("OPWATCH_COMMIT", self.job.commit.clone()),
        ]
        .map(|(name, value)| (name.to_owned(), value))
        .into();
        let mut caches = Vec::new();
        for name in &recipe.caches {
            let dir = self.caches.join(name);
            std::fs::create_dir_all(&dir)?;
            let seen = if self.sandboxed() { Path::new("/work/caches").join(name) } else { dir.clone() };
            env.insert(name.clone(), text(seen.clone()));
            caches.push((dir, seen));
        }
        env.extend(recipe.env.clone());
        if !self.sandboxed() {
            let mut command = Command::new(program);
            command.env_clear().envs(env).current_dir(self.tree);
            return Ok(command);
        }

        let mut command = bubblewrap()?;
        if self.network {
            command.arg("--share-net");
        }
        command.arg("--bind").arg(self.scratch).arg("/tmp");
        for mount in &recipe.mounts {
            ensure!(mount.exists(), "this worker lacks the mount {}", mount.display());
            command.arg("--ro-bind").arg(mount).arg(mount);
        }
        let exposed = SYSTEM.iter().map(Path::new).chain(recipe.mounts.iter().map(PathBuf::as_path));
        if exposed.into_iter().any(|dir| self.worker_dir.starts_with(dir)) {
            command.arg("--tmpfs").arg(self.worker_dir);
        }
        for path in &self.readable {
            command.arg("--ro-bind").arg(path).arg(path);
        }
        for (dir, seen) in caches {
            command.arg("--bind").arg(dir).arg(seen);
        }
        command.arg("--ro-bind").arg(std::env::current_exe()?).arg(PROGRAM);
        command.arg("--bind").arg(self.tree).args([CHECKOUT, "--chdir", CHECKOUT]);
        for (name, value) in env {
            command.args(["--setenv", &name, &value]);
        }
        command.arg("--").arg(program);
        Ok(command)
    }
}

/// bubblewrap with a read-only system, and nothing else of the machine.
fn bubblewrap() -> Result<Command> {
    let mut command = Command::new("bwrap");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "opwatch"]);
    let needed = |name: &std::ffi::OsStr| ETC.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
    let etc = std::fs::read_dir("/etc")?.flatten().filter(|entry| needed(&entry.file_name())).map(|entry| entry.path());
    for path in SYSTEM.iter().chain(&["/etc/ssl/certs"]).map(PathBuf::from).chain(etc) {
        command.arg("--ro-bind-try").arg(&path).arg(&path);
    }
    command.args(["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]);
    Ok(command)
}

/// Checks that a sandbox can be made on this machine.
pub fn check_bubblewrap() -> Result<()> {
    const OTHERWISE: &str = "or set `sandbox = \"none\"` to run builds and tools with no sandbox";
    let output = bubblewrap()?.args(["--", "/bin/sh", "-c", ":"]).output();
    let output = output.with_context(|| format!("can't run bwrap; install bubblewrap, {OTHERWISE}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!(
            "bubblewrap can't make a sandbox here ({}); allow user namespaces as docs/workers.md says, {OTHERWISE}",
            said.trim()
        );
    }
    Ok(())
}
