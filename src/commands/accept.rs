//! `opwatch accept`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use opwatch_corpus::analysis::accept::{Acceptance, Failure, Table};
use opwatch_model::base::text::{count, printable};
use opwatch_model::config::{CorpusSource, Suite};
use opwatch_worker::Stop;

use super::check::checkout::Checkout;
use crate::support::exit::{CASE_FAILED, SUCCESS};
use crate::support::{config, files};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: config::Chosen,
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
    let (config, _) = config::load(&args.chosen.config)?;
    let whole = &config.projects[config::choose_project(&config, args.chosen.project.as_deref())?];
    let mut project = whole.clone();
    config::keep_suites(&mut project, &args.chosen.suites)?;
    project.suites.retain(|suite| {
        why_not(suite).inspect(|why| eprintln!("Skipping suite {}, whose corpus {why}.", suite.name)).is_none()
    });
    ensure!(!project.suites.is_empty(), "there is no table to write answers into");

    let mut checkout = Checkout::choose(&config, &project, args.checkout.as_deref(), None)?;
    let (mut acceptance, mut found) = (Acceptance::default(), Vec::new());
    let is_chosen = |suite: &Suite| project.suites.iter().any(|own| own.name == suite.name);
    let others = whole.suites.iter().filter(|suite| !is_chosen(suite) && why_not(suite).is_none());
    for suite in project.suites.iter().chain(others) {
        let opcodes = is_chosen(suite).then_some(&args.opcodes[..]);
        if opcodes.is_none() && !acceptance.would_affect(suite, &checkout.corpus(&suite.corpus)?) {
            continue;
        }
        let asked = checkout
            .prepare(&project, suite, !args.no_build, stop)
            .and_then(|(request, machine)| acceptance.ask(&request, &machine, opcodes));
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

/// Why a suite's corpus can't take new answers.
fn why_not(suite: &Suite) -> Option<&'static str> {
    match suite.corpus {
        _ if !Acceptance::takes(suite) => Some("is no table of kind encode, decode or execute"),
        _ if suite.generate.is_some() => Some("is printed by a command"),
        CorpusSource::Tree { pin: Some(_), .. } => Some("is pinned to a revision"),
        _ => None,
    }
}

fn describe(path: &Path, Failure { line, input, outcome, refusal }: &Failure) -> String {
    let (place, observed) = (format!("{}:{line}: {input}", path.display()), &outcome.observed);
    match refusal {
        Some(why) => format!("{place}: not accepted, because {why}: {observed}"),
        None => format!("{place}: {} is now {observed}", outcome.expected),
    }
}
