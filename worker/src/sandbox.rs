//! The bubblewrap sandbox in which builds and tools run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use opwatch_corpus::{Exit, Finished};
use opwatch_model::config::{GLUE_VARIABLE, Recipe, Sandbox};
use opwatch_model::protocol::Job;

use crate::bubblewrap::{SYSTEM, bubblewrap, show_gpus};
use crate::meter::Meter;
use crate::process::{self, Limits};

/// Where the checkout is seen. A fixed path lets compiler caches and build folders serve any commit.
const CHECKOUT: &str = "/work/src";
const GLUE: &str = "/work/glue";
const PROGRAM: &str = "/work/opwatch";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Starts a step, with the largest file in blocks of 512 bytes and the most processes as its first
/// arguments. It makes the step the kernel's first choice when memory runs out. In a sandbox the
/// shell stays, as the first process: when that ends, the kernel ends all the others.
const LAUNCHER: &str = r#"{
    ulimit -c 0; ulimit -f "$1"
    [ $$ != 1 ] || ulimit -u "$2" || ulimit -p "$2"
    echo 1000 >/proc/self/oom_score_adj
} 2>/dev/null
shift 2
[ $$ = 1 ] || exec "$@"
"$@"; exit"#;

/// A place to run one step of a job.
pub struct StepSandbox<'a> {
    pub job: &'a Job,
    /// The file of this very program.
    pub own_program: &'a Path,
    /// The worker's folder, which is hidden apart from what is listed here.
    pub worker_dir: &'a Path,
    /// More folders to hide.
    pub hidden: &'a [PathBuf],
    pub tree: &'a Path,
    /// Becomes `/tmp` and the home folder.
    pub scratch: &'a Path,
    /// Holds a folder for each of the recipe's `caches`.
    pub caches: &'a Path,
    /// Seen read-only, each at its own path.
    pub readable: Vec<PathBuf>,
    pub glue: Option<PathBuf>,
    pub network: bool,
    pub gpus: bool,
}

/// How a step ended.
pub struct Step {
    pub finished: Finished,
    /// The limit that it was stopped for passing, as in "it used over its limit of…".
    pub overrun: Option<String>,
}

impl StepSandbox<'_> {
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

    /// Runs a build's script under the project's limits.
    pub fn run_script(&self, script: &str, limits: &Limits) -> Result<Step> {
        let mut command = self.command(Path::new("/bin/sh"))?;
        command.args(["-c", script]);
        self.run(command, b"", limits, Meter::new(self.job.recipe.limits))
    }

    /// Runs a command of opwatch's own, which runs tools. A tool that takes too much memory is ended
    /// alone, as if it had crashed, so that the guilty case can be found.
    pub fn run_own(&self, name: &str, stdin: &[u8], limits: &Limits) -> Result<Step> {
        let mut command = self.command(if self.sandboxed() { Path::new(PROGRAM) } else { self.own_program })?;
        command.arg(name);
        // bubblewrap and the launcher come before it.
        let depth = if self.sandboxed() { 2 } else { 0 };
        self.run(command, stdin, limits, Meter::new(self.job.recipe.limits).sparing(depth))
    }

    fn run(&self, command: Command, stdin: &[u8], limits: &Limits, mut meter: Meter) -> Result<Step> {
        const TOO_LARGE: [&str; 2] = ["File size limit exceeded", "File too large"];
        let mut finished = process::run_watched(command, stdin, limits, &mut meter)?;
        let said = finished.out() + finished.err();
        let too_large = finished.exit.signal() == Some(Signal::SIGXFSZ as i32)
            || matches!(finished.exit, Exit::Code(1..)) && TOO_LARGE.iter().any(|words| said.contains(words));
        let file_mib = self.job.recipe.limits.file_mib;
        let file = too_large.then(|| format!("wrote a file over its limit of {file_mib} MiB (`limits.file_mib`)"));
        finished.stderr.extend(meter.notes().bytes());
        Ok(Step { finished, overrun: meter.overrun.take().or(file) })
    }

    /// Binds the project's mounts. Returns the empty folders that cover what they must not show.
    fn mount(&self, command: &mut Command) -> Result<Vec<PathBuf>> {
        let mut mounts = self.job.recipe.mounts.clone();
        mounts.sort();
        let mut shown: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).filter(|dir| dir.exists()).collect();
        for mount in mounts {
            mount.metadata().with_context(|| format!("this worker lacks the mount {}", mount.display()))?;
            command.arg("--ro-bind").arg(&mount).arg(&mount);
            shown.push(mount);
        }
        let hidden = self.hidden.iter().map(PathBuf::as_path).chain([self.worker_dir]);
        let mut covers = Vec::new();
        for secret in hidden.filter_map(|dir| dir.canonicalize().ok()) {
            for dir in &shown {
                covers.extend(secret.strip_prefix(dir.canonicalize()?).map(|rest| dir.join(rest)));
            }
        }
        covers.sort();
        covers.dedup();
        for cover in &covers {
            command.arg("--tmpfs").arg(cover);
        }
        Ok(covers)
    }

    fn command(&self, program: &Path) -> Result<Command> {
        let recipe = &self.job.recipe;
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let mut env: BTreeMap<String, String> = [
            ("PATH", search_path(recipe)),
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
        let glue = self.glue.clone().map(|dir| if self.sandboxed() { GLUE.into() } else { dir });
        env.extend(glue.map(|dir| (GLUE_VARIABLE.to_owned(), text(dir))));
        env.extend(recipe.env.clone());
        // The kernel's limit on processes only backs the meter up, which can say why it stopped a step.
        let (blocks, processes) =
            (u64::from(recipe.limits.file_mib.get()) << 11, u64::from(recipe.limits.processes.get()));
        let launch = ["-c", LAUNCHER, "opwatch", &blocks.to_string(), &(2 * processes).max(4096).to_string()];
        if !self.sandboxed() {
            let mut command = Command::new("/bin/sh");
            command.args(launch).arg(program).env_clear().envs(env).current_dir(self.tree);
            return Ok(command);
        }

        let mut command = bubblewrap()?;
        if self.network {
            command.arg("--share-net");
        }
        if self.gpus {
            show_gpus(&mut command)?;
        }
        command.arg("--bind").arg(self.scratch).arg("/tmp");
        command.arg("--bind").arg(self.scratch).arg("/dev/shm");
        let covers = self.mount(&mut command)?;
        for path in &self.readable {
            command.arg("--ro-bind").arg(path).arg(path);
        }
        if let Some(dir) = &self.glue {
            command.arg("--ro-bind").arg(dir).arg(GLUE);
        }
        for (dir, seen) in caches {
            command.arg("--bind").arg(dir).arg(seen);
        }
        command.arg("--ro-bind").arg(self.own_program).arg(PROGRAM);
        command.arg("--bind").arg(self.tree).args([CHECKOUT, "--chdir", CHECKOUT]);
        for (name, value) in env {
            command.args(["--setenv", &name, &value]);
        }
        // These are held in memory, which writing to them would use up.
        for dir in covers.iter().map(PathBuf::as_path).chain(["/dev", "/"].map(Path::new)) {
            command.arg("--remount-ro").arg(dir);
        }
        command.args(["--", "/bin/sh"]).args(launch).arg(program);
        Ok(command)
    }
}

/// Whether a project's builds would find a program, going by this machine's files.
pub fn sees_program(recipe: &Recipe, name: &str) -> bool {
    let shown = |file: &Path| {
        let mounts = recipe.mounts.iter().flat_map(|mount| mount.canonicalize().into_iter().chain([mount.clone()]));
        SYSTEM.iter().map(PathBuf::from).chain(mounts).any(|dir| file.starts_with(dir))
    };
    let reachable = |file: PathBuf| {
        file.canonicalize().is_ok_and(|real| recipe.sandbox == Sandbox::None || shown(&file) && shown(&real))
    };
    std::env::split_paths(&search_path(recipe)).any(|dir| reachable(dir.join(name)))
}

pub(crate) fn search_path(recipe: &Recipe) -> String {
    let inherited = || std::env::var("PATH").ok().filter(|_| recipe.sandbox == Sandbox::None);
    recipe.env.get("PATH").cloned().or_else(inherited).unwrap_or(PATH.into())
}
