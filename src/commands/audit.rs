//! `opwatch audit`: a working tree's tools, compared with their references.

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use opwatch_corpus::analysis::audit::{self, Audited, Build, LACKING, Options};
use opwatch_model::CaseResult;
use opwatch_model::base::text::{count, indented, printable, some_of, thousands};
use opwatch_model::config::{Project, Suite};
use opwatch_model::findings::audit::{Audit, Disagreement};
use opwatch_worker::Stop;

use super::check::checkout::Checkout;
use super::check::report::{describe, write_json};
use crate::support::config;
use crate::support::exit::{CASE_FAILED, COULD_NOT_RUN, SUCCESS};
use crate::support::print::Progress;

/// How many findings are spelt out for a person, and how many opcodes are named in a list.
const SHOWN: usize = 30;
const NAMED: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: config::Chosen,
    /// The working tree [default: this folder, or the project's `repo` if that is another working tree]
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,
    /// Don't run the build command first
    #[arg(long)]
    no_build: bool,
    /// The most inputs to try for a suite [default: by the number of the reference's opcodes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Suite::MOST_AUDITED)))]
    budget: Option<u32>,
    /// Chooses the inputs
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many tools run at once [default: one for each core]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    /// Print one JSON object a line, as `check` does
    #[arg(long)]
    json: bool,
    /// Print what tools write to standard error
    #[arg(long, short)]
    verbose: bool,
}

/// The findings of one cause, by the smallest example of them all.
fn spell_out(alike: &[Disagreement]) -> String {
    let (first, inputs) = (&alike[0], alike.iter().map(|own| own.inputs).sum::<u64>());
    let opcodes: Vec<String> = alike.iter().map(|own| own.example.case.opcode.clone()).collect();
    let title = printable(&format!("{}: {}, such as", some_of(&opcodes, NAMED), count(inputs, "input")));
    format!(
        "{title}\n{}\n  To see it:\n{}\n",
        describe(&first.example),
        indented(&indented(&printable(&first.commands)))
    )
}

fn report(audit: &Audit) -> Vec<String> {
    let causes: Vec<&[Disagreement]> = audit.disagreements.chunk_by(|a, b| a.cause == b.cause).collect();
    let mut lines: Vec<String> = causes.iter().take(SHOWN).map(|alike| spell_out(alike)).collect();
    lines.extend(
        (causes.len() > SHOWN)
            .then(|| format!("… and {} more; --json lists them all.\n", thousands((causes.len() - SHOWN) as u64))),
    );
    let mut reasons: BTreeMap<&str, Vec<&CaseResult>> = BTreeMap::new();
    audit.apart.iter().for_each(|own| reasons.entry(&own.outcome.note).or_default().push(own));
    for (why, cases) in reasons {
        let opcodes = some_of(&cases.iter().map(|own| own.case.opcode.clone()).collect::<Vec<_>>(), NAMED);
        let CaseResult { case, outcome, .. } = cases[0];
        lines.push(printable(&match why {
            LACKING => format!("lacking: {opcodes}"),
            _ => {
                format!("{why}: {opcodes}\n  such as {}: “{}” for “{}”", case.input, outcome.observed, outcome.expected)
            }
        }));
    }
    lines
}

fn summary(suite: &str, audit: &Audit) -> String {
    let causes = audit.disagreements.chunk_by(|a, b| a.cause == b.cause).count();
    format!("{suite}: {}, in {} and {}", count(causes, "finding"), count(audit.opcodes.len(), "opcode"), audit.total())
}

impl Args {
    fn audit(&self, project: &Project, suite: &Suite, checkout: &mut Checkout, stop: &Stop) -> Result<Audited> {
        let (request, mut machine) = checkout.prepare(project, suite, !self.no_build, stop)?;
        machine.jobs = self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        machine.verbose = self.verbose;
        let progress = Mutex::new(Progress::new());
        let tell = |step: &str| progress.lock().into_iter().for_each(|mut own| own.step(printable(step)));
        let options = Options { progress: &tell, ..Options::new(self.seed, self.budget.map(|own| own as usize)) };
        audit::audit(Build { request: &request, host: &machine }, options)
    }
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    let (config, source) = config::load(&args.chosen.config)?;
    let index = config::choose_project(&config, args.chosen.project.as_deref())?;
    let mut project = config.projects[index].clone();
    opwatch_server::commands::checkup::check_glue(&source, index, &project)?;
    config::keep_suites(&mut project, &args.chosen.suites)?;
    project.suites.retain(|suite| !args.chosen.suites.is_empty() || !suite.references.is_empty());
    ensure!(
        !project.suites.is_empty(),
        "no suite has a `reference`, such as reference = {{ driver = \"llvm-mc\", variant = \"riscv64\" }}"
    );
    let (mut checkout, mut code) = (Checkout::choose(&config, &project, args.checkout.as_deref(), None)?, SUCCESS);
    for suite in project.suites.iter().take_while(|_| !stop.requested()) {
        let problem = match args.audit(&project, suite, &mut checkout, stop) {
            Ok(Audited { audit, cut_short, .. }) => {
                code = code.max(if audit.disagreements.is_empty() { SUCCESS } else { CASE_FAILED });
                if args.json {
                    let shown = |Disagreement { example, commands, .. }: &Disagreement| {
                        let note = format!("{}\n{commands}", example.outcome.note).trim().to_owned();
                        CaseResult { outcome: example.outcome.clone().noting(note), ..example.clone() }
                    };
                    write_json(
                        &suite.name,
                        &Vec::from_iter(audit.disagreements.iter().map(shown).chain(audit.apart.clone())),
                    )?;
                    eprintln!("{}", summary(&suite.name, &audit));
                } else {
                    let lines = [report(&audit), vec![summary(&suite.name, &audit)]].concat();
                    lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}"))?;
                }
                cut_short.map(|error| {
                    format!(
                        "the audit of suite {} ended early, and may not have confirmed its findings: {error:#}",
                        suite.name
                    )
                })
            }
            Err(error) => Some(format!("suite {} could not be audited: {error:#}", suite.name)),
        };
        if let Some(problem) = problem {
            eprintln!("error: {}", printable(&problem));
            code = COULD_NOT_RUN;
        }
    }
    Ok(if stop.requested() { COULD_NOT_RUN } else { code })
}
