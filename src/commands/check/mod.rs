//! `opwatch check`: suites on a working tree, with no database and no sandbox.

mod baseline;
mod bundle;
pub mod checkout;
mod comparison;
pub mod report;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use opwatch_corpus::{File, Request, SuiteExt, Summary, formats};
use opwatch_model::CaseResult;
use opwatch_model::config::{CorpusSource, Project, Suite, is_url};
use opwatch_model::findings::gate::{GateState, Verdict};
use opwatch_model::isa::instruction::identity;
use opwatch_model::plan::Rules;
use opwatch_model::results::history::CONFIRM_RUNS;
use opwatch_worker::Stop;
use opwatch_worker::machine::Machine;

use self::baseline::Baseline;
use self::checkout::Checkout;
use self::comparison::{Rerun, Runner};
use self::report::Report;
use super::gate::outputs::Outputs;
use crate::support::config;

#[derive(clap::Parser)]
#[command(mut_group("outputs", |outputs| outputs.requires("baseline")))]
pub struct Args {
    #[command(flatten)]
    chosen: config::Chosen,
    /// The working tree [default: this folder, or the project's `repo` if that is another working tree]
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,
    /// Check this revision out into a temporary folder, and use that
    #[arg(long, value_name = "REV", conflicts_with = "checkout")]
    commit: Option<String>,
    /// With --commit: take it from this repository, in place of the project's `repo`
    #[arg(long, value_name = "URL", requires = "commit")]
    repo: Option<String>,
    /// With --repo: fetch a suite from a server, in place of a config. A case's page gives the whole command
    #[arg(long, value_name = "URL", requires = "repo", conflicts_with_all = ["config", "project", "suites"])]
    from: Option<String>,
    /// Don't run the build command first
    #[arg(long)]
    no_build: bool,
    /// Report only the cases with this input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    input: Option<String>,
    /// Check files that say how they run, in place of a config's suites
    #[arg(long, requires = "paths", conflicts_with_all = ["config", "project", "suites", "checkout", "commit"], value_parser = PossibleValuesParser::new(formats::names(|format| format.names_its_tools())))]
    format: Option<String>,
    /// With --format: a folder that goes first on PATH
    #[arg(long, requires = "format", value_name = "DIR")]
    tools: Option<PathBuf>,
    /// With --format gas: the target, such as riscv64-linux-gnu [default: this machine's]
    #[arg(long, requires = "format", value_name = "TARGET", allow_hyphen_values = true)]
    variant: Option<String>,
    /// With --format: a substitution for RUN lines
    #[arg(long = "substitute", requires = "format", value_name = "%NAME=TEXT", value_parser = substitution)]
    substitutions: Vec<(String, String)>,
    /// With --format: a feature that holds, or with a leading ! one that doesn't
    #[arg(long = "feature", requires = "format", value_name = "NAME")]
    features: Vec<String>,
    /// With --format: files, and folders of them
    #[arg(requires = "format", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Assemble passing decode cases again, and flag the expectations that look wrong
    #[arg(long)]
    round_trips: bool,
    /// Seconds that one run of a tool may take
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<std::num::NonZeroU64>,
    /// How many tools run at once [default: one for each core]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    /// Print one JSON object a line, for each location of each case
    #[arg(long)]
    json: bool,
    /// Print what tools write to standard error
    #[arg(long, short)]
    verbose: bool,
    /// Fail only for what passed in this output of an earlier `check --json`
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// With --baseline: how often a case that newly fails is run again, to see if it is flaky
    #[arg(long, value_name = "N", requires = "baseline", default_value_t = CONFIRM_RUNS - 1)]
    reruns: u32,
    #[command(flatten)]
    outputs: Outputs,
    /// Cases with no expected answer are only to be watched, so a suite of them alone is no fault.
    #[arg(skip)]
    watching: bool,
}

pub fn substitution(text: &str) -> Result<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).context("expected %NAME=TEXT")
}

impl Args {
    pub fn watching(self) -> Self {
        Self { watching: true, ..self }
    }

    fn adjust(&self, mut request: Request) -> Request {
        let suite = &mut request.suite;
        suite.round_trips = suite.round_trips.filter(|_| !self.round_trips).or(Some(self.round_trips));
        suite.timeout = self.timeout.map(|seconds| std::time::Duration::from_secs(seconds.get())).or(suite.timeout);
        request
    }

    /// Runs a suite into the report, and judges it against the baseline if there is one. `alone`
    /// says that a baseline which names no suites can only be of this one.
    fn perform(&self, rerun: &Rerun, rules: &Rules, alone: bool, report: &mut Report) -> Result<Summary> {
        report.baseline.iter_mut().for_each(|baseline| baseline.begin_suite(&report.suite));
        let summary = (rerun.run)(rerun.request, &mut |case_results| report.add(case_results))?;
        if let Some(baseline) = &mut report.baseline {
            let (own, input) = (alone || !baseline.unnamed, self.input.as_deref().map(identity));
            let expected = |case_result: &CaseResult| {
                let named = |path: &PathBuf| {
                    case_result.locations.iter().any(|place| Path::new(&*place.file).starts_with(path))
                };
                own && input.as_ref().is_none_or(|input| *input == identity(&case_result.case.input))
                    && (self.paths.is_empty() || self.paths.iter().any(named))
            };
            baseline.end_suite(&report.suite, rerun, rules, expected)?;
        }
        Ok(summary)
    }

    fn tune(&self, mut machine: Machine) -> Machine {
        machine.jobs = self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        machine.verbose = self.verbose;
        machine
    }
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    let mut report = Report::new(args.json, args.input.as_deref());
    report.watching = args.watching;
    let Some(file) = &args.baseline else {
        run_all(&args, &mut report, stop)?;
        return report.exit_code();
    };
    let ran = Baseline::load(file).and_then(|baseline| {
        report.baseline = Some(baseline);
        run_all(&args, &mut report, stop)
    });
    let problem = ran.err().map(|error| format!("{error:#}")).or(report.problem.take());
    let verdict = match report.baseline.take() {
        Some(baseline) => baseline.judge(problem),
        None => Verdict { state: GateState::NoVerdict, reason: problem.unwrap_or_default(), ..Verdict::empty() },
    };
    drop(report);
    args.outputs.deliver(&verdict, args.json)
}

fn run_all(args: &Args, report: &mut Report, stop: &Stop) -> Result<()> {
    if let Some(format) = &args.format {
        let ran = run_files(args, format, report, stop);
        return report.end_suite(format, ran);
    }
    let fetched = tempfile::tempdir()?;
    let (config, source) = match args.from.as_ref().zip(args.commit.as_ref()) {
        Some((url, commit)) => config::load(&bundle::fetch(url, commit, fetched.path())?)?,
        None => config::load(&args.chosen.config)?,
    };
    let index = config::choose_project(&config, args.chosen.project.as_deref())?;
    let mut project = config.projects[index].clone();
    if let Some(repo) = &args.repo {
        // The config's credentials are for its own repository.
        project.credentials = Default::default();
        project.repo = if is_url(repo) { repo.clone() } else { std::path::absolute(repo)?.to_string_lossy().into() };
    }
    opwatch_server::commands::checkup::check_glue(&source, index, &project)?;
    for (at, suite) in project.suites.iter().enumerate() {
        if let CorpusSource::Dir(dir) = &suite.corpus {
            ensure!(
                dir.exists(),
                source.error(index, Some(at), "corpus", format!("the corpus {} does not exist", dir.display()))
            );
        }
    }
    config::keep_suites(&mut project, &args.chosen.suites)?;
    for suite in project.suites.extract_if(.., |suite| suite.is_imported()) {
        eprintln!("Skipping suite {}, which has no `command` and takes only uploads.", suite.name);
    }
    project
        .suites
        .retain(|suite| args.baseline.is_none() || suite.gate != Some(false) || !args.chosen.suites.is_empty());
    ensure!(!project.suites.is_empty(), "there is no suite to run");
    let mut checkout = Checkout::choose(&config, &project, args.checkout.as_deref(), args.commit.as_deref())?;
    for suite in &project.suites {
        report.suite.clone_from(&suite.name);
        let ran = run_suite(args, &project, suite, &mut checkout, report, stop);
        report.end_suite(&suite.name, ran.with_context(|| format!("suite {} could not run", suite.name)))?;
        ensure!(!stop.requested(), "interrupted");
    }
    Ok(())
}

fn run_files(args: &Args, format: &str, report: &mut Report, stop: &Stop) -> Result<Summary> {
    let suite = Suite::new(format, format, CorpusSource::Dir(PathBuf::new()));
    let (substitutions, features) = (args.substitutions.iter().cloned().collect(), args.features.clone());
    let tools = args.tools.as_ref().map(|tools| tools.to_string_lossy().into_owned());
    let suite = Suite { substitutions, features, tools, variant: args.variant.clone(), ..suite };
    let mut all = Vec::new();
    for path in &args.paths {
        // A file is reported under the path by which it was named.
        all.extend(
            opwatch_corpus::formats::files::list(&suite, path)?
                .into_iter()
                .map(|file| File { name: file.path.to_string_lossy().into(), ..file }),
        );
    }
    if let Some(tools) = &args.tools {
        ensure!(tools.is_dir(), "--tools: {} is not a folder", tools.display());
    }
    let machine = args.tune(Machine::new(&std::env::current_dir()?, args.tools.as_deref(), BTreeMap::new(), stop)?);
    let run: Runner = &|request, sink| opwatch_corpus::run_files(request, all.clone(), &machine, sink);
    let (request, checkout) = (&args.adjust(Request::new(suite, PathBuf::new())), &std::env::current_dir()?);
    args.perform(&Rerun { request, checkout, run, times: args.reruns }, &Rules::default(), true, report)
}

fn run_suite(
    args: &Args,
    project: &Project,
    suite: &Suite,
    checkout: &mut Checkout,
    report: &mut Report,
    stop: &Stop,
) -> Result<Summary> {
    let (request, machine) = report.progress.aside(|| checkout.prepare(project, suite, !args.no_build, stop))?;
    let (request, machine) = (&args.adjust(request), args.tune(machine));
    let run: Runner = &|request, sink| opwatch_corpus::run(request, &machine, sink);
    let (rerun, alone) =
        (Rerun { request, checkout: &checkout.dir, run, times: args.reruns }, project.suites.len() == 1);
    args.perform(&rerun, &suite.rules(project), alone && args.chosen.suites.is_empty(), report)
}
