//! Loading a config file, and choosing within it.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use opwatch_model::config::{Config, Project, Source};

const CONFIG_BYTES: u64 = 4 << 20;

/// The flags that choose suites of a config.
#[derive(clap::Args)]
pub struct Chosen {
    /// The config file
    #[arg(long, default_value = "opwatch.toml")]
    pub config: PathBuf,
    /// The project, where the config has several
    #[arg(long)]
    pub project: Option<String>,
    /// Run only these suites
    #[arg(long = "suite", value_name = "SUITE")]
    pub suites: Vec<String>,
}

pub fn load(file: &Path) -> Result<(Config, Source)> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(CONFIG_BYTES + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("can't read the config {}", file.display()))?;
    ensure!(
        size as u64 <= CONFIG_BYTES,
        "the config {} is over the limit of {} MiB",
        file.display(),
        CONFIG_BYTES >> 20
    );
    let source = Source { file: file.to_owned(), text: encoding_rs::UTF_8.decode(&bytes).0.into_owned() };
    let base = std::path::absolute(file)?.parent().context("the config has no folder")?.canonicalize()?;
    Ok((source.parse(&base, opwatch_corpus::check_suite)?, source))
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.cloned().collect::<Vec<_>>().join(", ")
}

/// The place of the project named, or of the only one.
pub fn choose_project(config: &Config, name: Option<&str>) -> Result<usize> {
    let names = listed(config.projects.iter().map(|project| &project.name));
    match name {
        Some(name) => config
            .projects
            .iter()
            .position(|project| project.name == name)
            .with_context(|| format!("there is no project {name:?}; the config has {names}")),
        None if config.projects.len() == 1 => Ok(0),
        None => bail!("choose a project with --project: {names}"),
    }
}

/// Keeps only the suites named, if any are.
pub fn keep_suites(project: &mut Project, wanted: &[String]) -> Result<()> {
    for name in wanted {
        let known = project.suites.iter().any(|suite| suite.name == *name);
        ensure!(
            known,
            "there is no suite {name:?}; the project has {}",
            listed(project.suites.iter().map(|suite| &suite.name))
        );
    }
    project.suites.retain(|suite| wanted.is_empty() || wanted.contains(&suite.name));
    Ok(())
}
