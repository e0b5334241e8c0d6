//! `opwatch doctor`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use indicatif::BinaryBytes;
use opwatch_model::base::text::{count, printable};
use opwatch_model::config::{Config, Project, Sandbox, Source, Suite};
use opwatch_server::commands::checkup;

use super::serve::Storage;
use crate::support::client::DEFAULT_URL;
use crate::support::config;
use crate::support::exit::{CASE_FAILED, SUCCESS};

const DEFAULT_CONFIG: &str = "opwatch.toml";

/// The first with `rev-list --no-commit-header`.
const OLDEST_GIT: [u32; 2] = [2, 33];

const LEAST_FREE_BYTES: u64 = 1 << 30;

/// Words that can start a shell command and are no program.
const SHELL_WORDS: &[&str] = &[
    "case", "cd", "command", "eval", "exec", "exit", "export", "for", "if", "set", "trap", "ulimit", "umask", "unset",
    "until", "while",
];

/// Which of opwatch's parts this machine runs.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    Up,
    Server,
    Worker,
}

#[derive(clap::Args)]
pub struct Args {
    /// The command that this machine is to run
    #[arg(value_enum, default_value = "up")]
    role: Role,
    /// The config file [default: opwatch.toml, if there is one]
    #[arg(long)]
    config: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
    /// For a worker: the server's URL
    #[arg(long, env = "OPWATCH_SERVER", default_value = DEFAULT_URL)]
    server: String,
    /// For a worker: its token
    #[arg(long, env = "OPWATCH_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

/// Prints each finding as it comes.
#[derive(Default)]
struct Findings {
    faults: u32,
    warnings: u32,
}

fn print(grade: &str, subject: &str, text: &str) {
    println!("{grade:<8} {}", printable(&format!("{subject}: {text}")).replace('\n', "\n         "));
}

impl Findings {
    /// opwatch can't work unless this holds. Returns whether it does.
    fn need(&mut self, subject: &str, found: Result<String>) -> bool {
        match &found {
            Ok(text) => print("ok", subject, text),
            Err(error) => print("FAULT", subject, &format!("{error:#}")),
        }
        self.faults += u32::from(found.is_err());
        found.is_ok()
    }

    fn warn(&mut self, subject: &str, text: &str) {
        self.warnings += 1;
        print("warning", subject, text);
    }
}

fn git() -> Result<String> {
    let output = Command::new("git").arg("--version").output().context("install it (`apt-get install git`)")?;
    let said = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    let version: Vec<u32> = said.split([' ', '.']).filter_map(|part| part.parse().ok()).collect();
    let [major, minor] = OLDEST_GIT;
    ensure!(version[..] >= OLDEST_GIT[..], "{said} is too old; install {major}.{minor} or later");
    Ok(said)
}

fn data_folder(findings: &mut Findings, data: &Path) -> Result<String> {
    let data = std::path::absolute(data)?;
    let nearest = data.ancestors().find(|dir| dir.exists()).unwrap_or(&data);
    tempfile::tempfile_in(nearest)
        .with_context(|| format!("choose another --data, or let this user write in {}", nearest.display()))?;
    let free = BinaryBytes(opwatch_worker::free_bytes(nearest)?.try_into()?);
    if free.0 < LEAST_FREE_BYTES {
        findings.warn("disk", &format!("only {free} is free; free some, or put --data on another disk"));
    }
    Ok(format!("{}, with {free} free", data.display()))
}

fn sandbox(findings: &mut Findings) {
    if !findings.need("sandbox", opwatch_worker::check_bubblewrap().map(|()| "bubblewrap works".into())) {
        return;
    }
    if !opwatch_worker::forbids_nesting() {
        let text = "builds can make namespaces, and pass the limit on memory; install bubblewrap 0.8 or later";
        findings.warn("sandbox", text);
    }
    if nix::unistd::Uid::effective().is_root() {
        findings.warn("sandbox", "under root, builds own the devices that they see; run workers as an ordinary user");
    }
}

fn server(args: &Args) -> Result<String> {
    const MAKE: &str = "`opwatch token create --scope worker` on the server makes a token";
    let token = args.token.clone().with_context(|| format!("set OPWATCH_TOKEN; {MAKE}"))?;
    opwatch_worker::check_server(&args.server, token.into())
        .with_context(|| format!("check --server and the token; {MAKE}"))?;
    Ok(format!("{} takes the token", opwatch_git::without_credentials(&args.server)))
}

/// The programs that a suite is sure to look for on the machine, and not in what it builds.
fn programs<'a>(project: &'a Project, suite: &'a Suite) -> Vec<&'a str> {
    let plain = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c));
    let build = suite.build.as_ref().or(project.build.as_ref()).and_then(|build| build.split_whitespace().next());
    let driver = opwatch_corpus::drivers::of(suite).ok();
    let interpreter =
        driver.and_then(|own| own.interpreter).filter(|_| suite.command.is_none() && !suite.env.contains_key("PATH"));
    build.filter(plain).filter(|word| !SHELL_WORDS.contains(word)).into_iter().chain(interpreter).collect()
}

/// Checks that this machine can run a project's jobs.
fn tools(source: &Source, index: usize, project: &Project) -> Result<String> {
    for mount in &project.mounts {
        let cause = format!("the mount {} does not exist; create it, or take it out", mount.display());
        ensure!(mount.exists(), source.error(index, None, "mounts", cause));
    }
    let mut found = BTreeSet::new();
    for suite in &project.suites {
        for name in programs(project, suite) {
            let cause = format!(
                "builds and tools can't find `{name}`; install it under /usr, or add its folder to `mounts` and to `env.PATH`"
            );
            ensure!(
                opwatch_worker::sees_program(&project.recipe(suite), name),
                source.error(index, None, "build", cause)
            );
            found.insert(name);
        }
    }
    let found: Vec<_> = found.into_iter().collect();
    Ok(if found.is_empty() { "nothing is known to be missing".into() } else { format!("found {}", found.join(", ")) })
}

fn load(findings: &mut Findings, args: &Args) -> Option<(Config, Source)> {
    let file = args.config.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG));
    if args.config.is_none() && !file.exists() {
        if args.role != Role::Worker {
            findings.warn("config", &format!("there is no {DEFAULT_CONFIG} here to check; name one with --config"));
        }
        return None;
    }
    let mut loaded = None;
    let described = config::load(file)
        .map(|both| format!("{}, with {}", file.display(), count(loaded.insert(both).0.projects.len(), "project")));
    findings.need("config", described);
    loaded
}

fn projects(findings: &mut Findings, role: Role, config: &Config, source: &Source) {
    for (index, project) in config.projects.iter().enumerate() {
        let subject = |part: &str| format!("{}, {part}", project.name);
        if role != Role::Worker {
            findings.need(&subject("repository"), checkup::repository(source, index, project));
            let corpora = checkup::check_corpora(source, index, project);
            findings.need(&subject("corpora"), corpora.map(|()| "those outside the repository can be read".into()));
            let secrets = checkup::secrets(config, source, index, project);
            findings.need(&subject("secrets"), secrets.map(|()| "none is missing".into()));
            if let Some(forge) = checkup::forge(project) {
                findings.need(&subject("forge"), forge);
            }
        }
        if role != Role::Server {
            findings.need(&subject("tools"), tools(source, index, project));
        }
        if project.sandbox == Some(Sandbox::None) {
            let text = "its commits can do whatever the worker can; remove `sandbox = \"none\"` unless you trust them";
            findings.warn(&subject("sandbox"), text);
        }
    }
}

pub fn run(args: Args, runtime: &tokio::runtime::Runtime) -> Result<u8> {
    let mut findings = Findings::default();
    let loaded = load(&mut findings, &args);
    findings.need("git", git());
    let folder = data_folder(&mut findings, &args.storage.data);
    findings.need("data folder", folder);
    if args.role == Role::Worker {
        findings.need("server", server(&args));
    } else {
        let database = runtime.block_on(checkup::database(&args.storage.data, args.storage.url()));
        let backups = database.as_ref().ok().map(|(major, _)| checkup::backups(*major));
        findings.need("database", database.map(|(_, text)| text));
        match backups {
            Some(Ok(program)) => print("ok", "backups", &program),
            Some(Err(error)) => findings.warn("backups", &error.to_string()),
            None => {}
        }
    }
    let unconfined =
        |(config, _): &(Config, _)| config.projects.iter().all(|project| project.sandbox == Some(Sandbox::None));
    if args.role != Role::Server && !loaded.as_ref().is_some_and(unconfined) {
        sandbox(&mut findings);
    }
    if let Some((config, source)) = &loaded {
        projects(&mut findings, args.role, config, source);
    }
    println!("{}, {}", count(findings.faults, "fault"), count(findings.warnings, "warning"));
    Ok(if findings.faults == 0 { SUCCESS } else { CASE_FAILED })
}
