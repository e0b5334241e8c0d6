//! Running a suite's tools as child processes: inside the sandbox for a job, and directly for `opwatch check`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use opwatch_corpus::{Call, Elsewhere, Finished, Host};
use opwatch_model::base::text::printable;

use crate::Stop;
use crate::process::{self, Excess, Limits};

/// The most that one run of a tool may print.
const OUTPUT_BYTES: usize = 512 << 20;

/// Runs tools as child processes of this one.
pub struct Machine {
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    path: OsString,
    pub jobs: usize,
    /// Whether the tool log goes to standard error.
    pub verbose: bool,
    /// Environment variables of this process that tools don't inherit.
    pub secrets: Vec<String>,
    stop: Stop,
}

impl Machine {
    /// Tools run in `cwd`, with `env` added and `tools` first on `PATH`.
    pub fn new(cwd: &Path, tools: Option<&Path>, env: BTreeMap<String, String>, stop: &Stop) -> Result<Self> {
        let inherited = env.get("PATH").map(OsString::from).or(std::env::var_os("PATH")).unwrap_or_default();
        let path = std::env::join_paths(
            tools.map(|tools| cwd.join(tools)).into_iter().chain(std::env::split_paths(&inherited)),
        )?;
        Ok(Self { cwd: cwd.to_owned(), env, path, jobs: 1, verbose: false, secrets: Vec::new(), stop: stop.clone() })
    }
}

impl Host for Machine {
    fn run(&self, call: Call) -> Result<Finished> {
        let (program, arguments) = call.argv.split_first().ok_or_else(|| anyhow::anyhow!("an empty command"))?;
        let mut command = Command::new(self.find(program).unwrap_or(program.into()));
        command.args(arguments).current_dir(call.cwd.as_ref().unwrap_or(&self.cwd));
        for secret in &self.secrets {
            command.env_remove(secret);
        }
        command.envs(&self.env).env("PATH", &self.path).envs(call.env);
        let (timeout, merge_stderr) = (call.timeout, call.merge_stderr);
        process::run(
            command,
            &call.stdin,
            &Limits {
                timeout,
                output: Excess::Stop(OUTPUT_BYTES),
                merge_stderr,
                grace: Duration::ZERO,
                stop: &self.stop,
                live: None,
            },
        )
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let runnable =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if program.contains('/') {
            return Some(self.cwd.join(program)).filter(runnable);
        }
        std::env::split_paths(&self.path).map(|dir| self.cwd.join(dir).join(program)).find(runnable)
    }

    fn log(&self, text: &str) {
        if self.verbose {
            eprintln!("{}", printable(text.trim_end()));
        }
    }

    fn jobs(&self) -> usize {
        self.jobs
    }

    fn checkout(&self) -> &Path {
        &self.cwd
    }

    fn other(&self, Elsewhere { cwd, tools, env, without }: Elsewhere) -> Result<Box<dyn Host>> {
        let shared = self.env.clone().into_iter().filter(|(name, _)| !without.contains_key(name));
        let other = Self::new(cwd, tools, shared.chain(env.clone()).collect(), &self.stop)?;
        Ok(Box::new(Self { jobs: self.jobs, verbose: self.verbose, secrets: self.secrets.clone(), ..other }))
    }
}
