//! `opwatch check`: suites on a working tree, with no database and no sandbox.

pub mod checkout;
pub mod report;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use opwatch_corpus::files::{self, File};
use opwatch_corpus::{Request, Summary};
use opwatch_model::config::{CorpusSource, Format, Project, Suite};
use opwatch_worker::Stop;
use opwatch_worker::suite::Machine;

use self::checkout::Checkout;
use self::report::Report;
use crate::config;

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
    /// The working tree [default: this folder, or the project's `repo` if that is another working tree]
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,
    /// Check this revision out into a temporary folder, and use that
    #[arg(long, value_name = "REV", conflicts_with = "checkout")]
    commit: Option<String>,
    /// Don't run the build command first
    #[arg(long)]
    no_build: bool,
    /// Report only the cases with this input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    input: Option<String>,
    /// Check files that say how they run, in place of a config's suites
    #[arg(long, requires = "paths", conflicts_with_all = ["config", "project", "suites", "checkout", "commit"], value_parser = crate::print::one_of(&[Format::Lit, Format::Offload]))]
    format: Option<Format>,
    /// With --format: a folder that goes first on PATH
    #[arg(long, requires = "format", value_name = "DIR")]
    tools: Option<PathBuf>,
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
}

pub fn substitution(text: &str) -> Result<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).context("expected %NAME=TEXT")
}

impl Args {
    fn request(&self, mut suite: Suite, root: PathBuf) -> Request {
        suite.round_trips = suite.round_trips.filter(|_| !self.round_trips).or(Some(self.round_trips));
        suite.timeout = self.timeout.map(|seconds| std::time::Duration::from_secs(seconds.get())).or(suite.timeout);
        Request::new(suite, root)
    }

    fn machine(&self, cwd: &Path, tools: Option<&Path>, env: BTreeMap<String, String>, stop: &Stop) -> Result<Machine> {
        let mut machine = Machine::new(cwd, tools, env, stop)?;
        machine.jobs = self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        machine.verbose = self.verbose;
        Ok(machine)
    }
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    let mut report = Report::new(args.json, args.input.as_deref());
    if let Some(format) = args.format {
        let ran = run_files(&args, format, &mut report, stop);
        report.end_suite(format.name(), ran)?;
        return report.exit_code();
    }
    let (mut config, source) = config::load(&args.config)?;
    let index = config::choose_project(&config, args.project.as_deref())?;
    let mut project = config.projects.swap_remove(index);
    for (at, suite) in project.suites.iter().enumerate() {
        if let CorpusSource::Dir(dir) = &suite.corpus {
            ensure!(
                dir.exists(),
                source.error(index, Some(at), "corpus", format!("the corpus {} does not exist", dir.display()))
            );
        }
    }
    config::keep_suites(&mut project, &args.suites)?;
    for suite in project.suites.extract_if(.., |suite| suite.is_imported()) {
        eprintln!("Skipping suite {}, which has no `command` and takes only uploads.", suite.name);
    }
    ensure!(!project.suites.is_empty(), "there is no suite to run");
    let mut checkout = Checkout::choose(&project, args.checkout.as_deref(), args.commit.as_deref())?;
    for suite in &project.suites {
        report.suite.clone_from(&suite.name);
        let ran = run_suite(&args, &project, suite, &mut checkout, &mut report, stop);
        report.end_suite(&suite.name, ran.with_context(|| format!("suite {} could not run", suite.name)))?;
        ensure!(!stop.requested(), "interrupted");
    }
    report.exit_code()
}

fn run_files(args: &Args, format: Format, report: &mut Report, stop: &Stop) -> Result<Summary> {
    let suite = Suite::new(format.name(), format, CorpusSource::Dir(PathBuf::new()));
    let suite =
        Suite { substitutions: args.substitutions.iter().cloned().collect(), features: args.features.clone(), ..suite };
    let mut all = Vec::new();
    for path in &args.paths {
        // A file is reported under the path by which it was named.
        all.extend(
            files::list(&suite, path)?
                .into_iter()
                .map(|file| File { name: file.path.to_string_lossy().into(), ..file }),
        );
    }
    if let Some(tools) = &args.tools {
        ensure!(tools.is_dir(), "--tools: {} is not a folder", tools.display());
    }
    let machine = args.machine(&std::env::current_dir()?, args.tools.as_deref(), BTreeMap::new(), stop)?;
    opwatch_corpus::run_files(&args.request(suite, PathBuf::new()), all, &machine, &mut |verdicts| report.add(verdicts))
}

fn run_suite(
    args: &Args,
    project: &Project,
    suite: &Suite,
    checkout: &mut Checkout,
    report: &mut Report,
    stop: &Stop,
) -> Result<Summary> {
    let recipe = project.recipe(suite);
    if !args.no_build {
        report.progress.aside(|| checkout.build(&recipe))?;
    }
    let env = recipe.env.into_iter().chain(suite.env.clone()).collect();
    let machine = args.machine(&checkout.dir, suite.tools.as_deref().map(Path::new), env, stop)?;
    let request = args.request(suite.clone(), checkout.corpus(&suite.corpus)?);
    opwatch_corpus::run(&request, &machine, &mut |verdicts| report.add(verdicts))
}
