//! `opwatch accept`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use opwatch_corpus::analysis::accept::{Acceptance, Failure, Table};
use opwatch_model::base::text::{count, printable};
use opwatch_model::config::CorpusSource;
use opwatch_worker::Stop;

use super::check::checkout::Checkout;
use crate::support::exit::{CASE_FAILED, SUCCESS};
use crate::support::{config, files};

#[derive(clap::Args)]
pub struct Args {
    /// The config file
    #[arg(long, default_value = "opwatch.toml")]
    config: PathBuf,
    /// The project, where the config has several
    #[arg(long)]
    project: Option<String>,
    /// Run only these suites
    #[arg(long = "suite", value_name = "SUITE")]
    suites: Vec<String>,
    /// Accept only the answers of these opcodes
    #[arg(long = "opcode", value_name = "NAME")]
    opcodes: Vec<String>,
    /// The working tree [default: this folder, or the project's `repo` if that is another working tree]
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,
    /// Don't run the build command first
    #[arg(long)]
    no_build: bool,
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    let (config, _) = config::load(&args.config)?;
    let mut project = config.projects[config::choose_project(&config, args.project.as_deref())?].clone();
    config::keep_suites(&mut project, &args.suites)?;
    project.suites.retain(|suite| {
        let why_not = match suite.corpus {
            _ if !Acceptance::takes(suite) => "is no table of kind encode, decode or execute",
            CorpusSource::Tree { pin: Some(_), .. } => "is pinned to a revision",
            _ => return true,
        };
        eprintln!("Skipping suite {}, whose corpus {why_not}.", suite.name);
        false
    });
    ensure!(!project.suites.is_empty(), "there is no table to write answers into");

    let mut checkout = Checkout::choose(&config, &project, args.checkout.as_deref(), None)?;
    let (mut acceptance, mut found) = (Acceptance::default(), Vec::new());
    for suite in &project.suites {
        let asked = checkout
            .prepare(&project, suite, !args.no_build, stop)
            .and_then(|(request, machine)| acceptance.ask(&request, &machine, &args.opcodes));
        found.extend(asked.with_context(|| format!("suite {} could not run", suite.name))?);
        ensure!(!stop.requested(), "interrupted");
    }
    for opcode in &args.opcodes {
        ensure!(found.contains(&opcode), "no table has the opcode {opcode:?}");
    }

    let tables = acceptance.finish()?;
    for Table { path, rewritten, .. } in &tables {
        rewritten.iter().try_for_each(|bytes| files::replace(path, bytes))?;
    }
    let (here, mut accepted, mut refused) = (std::env::current_dir()?, 0, 0);
    for Table { path, failures, .. } in &tables {
        for failure in failures {
            *if failure.refusal.is_some() { &mut refused } else { &mut accepted } += 1usize;
            println!("{}", printable(&describe(path.strip_prefix(&here).unwrap_or(path), failure)));
        }
    }
    let left = if refused > 0 { format!(", and left {} failing", count(refused, "row")) } else { String::new() };
    println!("Accepted {}{left}.", count(accepted, "answer"));
    Ok(if refused > 0 { CASE_FAILED } else { SUCCESS })
}

fn describe(path: &Path, Failure { line, input, outcome, refusal }: &Failure) -> String {
    let (place, observed) = (format!("{}:{line}: {input}", path.display()), &outcome.observed);
    match refusal {
        Some(why) => format!("{place}: not accepted, because {why}: {observed}"),
        None => format!("{place}: {} is now {observed}", outcome.expected),
    }
}
