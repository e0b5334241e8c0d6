//! `opwatch explore`: the differences between two builds that no case shows.

use std::collections::BTreeSet;
use std::io::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use opwatch_corpus::analysis::explore;
use opwatch_corpus::analysis::explore::{Build, Finding, Options, export};
use opwatch_corpus::{File, Request, SuiteExt, Summary, drivers, formats};
use opwatch_model::base::text::{count, printable, some_of, thousands};
use opwatch_model::config::{CorpusSource, Suite};
use opwatch_model::{CaseResult, Difference, Kind};
use opwatch_worker::Stop;
use opwatch_worker::machine::Machine;

use super::check::checkout::Checkout;
use super::check::report::{describe, write_json};
use crate::support::config;
use crate::support::exit::{CASE_FAILED, COULD_NOT_RUN, SUCCESS};
use crate::support::print::Progress;

/// How many findings are spelt out for a person, and how many opcodes are named for each kind.
const SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// The tools whose answers are expected: a folder of programs, or with a config a built checkout
    #[arg(long, value_name = "DIR")]
    good: PathBuf,
    /// The tools under test, likewise
    #[arg(long, value_name = "DIR")]
    bad: PathBuf,
    /// The config file
    #[arg(long, default_value = "opwatch.toml")]
    config: PathBuf,
    /// The project, where the config has several
    #[arg(long)]
    project: Option<String>,
    /// Explore only these suites [default: all that can decode]
    #[arg(long = "suite", value_name = "SUITE")]
    suites: Vec<String>,
    /// Explore files of this format, in place of a config's suites
    #[arg(long, requires = "paths", conflicts_with_all = ["config", "project", "suites"], value_parser = PossibleValuesParser::new(formats::names(|format| format.rows().is_some() || format.instructions().is_some())))]
    format: Option<String>,
    /// With a --format other than lit: how the tools are spoken to
    #[arg(long, requires = "format", value_parser = PossibleValuesParser::new(drivers::taking(Kind::Encode)))]
    driver: Option<String>,
    /// With --driver: the command that decodes
    #[arg(long, requires = "driver")]
    command: Option<String>,
    /// With --driver: the command that encodes
    #[arg(long, requires = "driver", value_name = "COMMAND")]
    inverse: Option<String>,
    /// With --driver: the variant of the rows that name none
    #[arg(long, requires = "driver", allow_hyphen_values = true)]
    variant: Option<String>,
    /// With --format lit: a substitution for RUN lines
    #[arg(long = "substitute", requires = "format", value_name = "%NAME=TEXT", value_parser = super::check::substitution)]
    substitutions: Vec<(String, String)>,
    /// With --format lit: a feature that holds, or with a leading ! one that doesn't
    #[arg(long = "feature", requires = "format", value_name = "NAME")]
    features: Vec<String>,
    /// With --format: files, and folders of them
    #[arg(requires = "format", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Chooses among the encodings that the budget can't all cover
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The most encodings to generate for a suite [default: by the size of the corpus]
    #[arg(long, value_name = "N")]
    budget: Option<usize>,
    /// Also assemble the text on which the builds agree
    #[arg(long)]
    round_trips: bool,
    /// Write each finding's smallest example to this table
    #[arg(long, value_name = "FILE")]
    export_table: Option<PathBuf>,
    /// Write them to this folder as lit tests, one for each variant
    #[arg(long, value_name = "DIR")]
    export_lit: Option<PathBuf>,
    /// Seconds that one run of a tool may take
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU64>,
    /// How many tools run at once [default: one for each core]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    /// Print one JSON object a line, for each difference
    #[arg(long)]
    json: bool,
    /// Print what tools write to standard error
    #[arg(long, short)]
    verbose: bool,
}

impl Args {
    /// The suite that the flags describe, and its files under the paths by which they were named.
    fn named_files(&self, format: &str) -> Result<(Suite, Vec<File>)> {
        let needs_driver = formats::names(|format| format.rows().is_some()).contains(&format);
        ensure!(!needs_driver || self.driver.is_some(), "--format {format} needs a --driver");
        ensure!(needs_driver || self.driver.is_none(), "{format} files name their own tools, and take no --driver");
        let suite = Suite {
            // A row of this kind may give its bytes, its text or both.
            kind: self.driver.as_ref().map(|_| Kind::Roundtrip),
            driver: self.driver.clone(),
            command: self.command.clone(),
            inverse: self.inverse.clone(),
            variant: self.variant.clone(),
            substitutions: self.substitutions.iter().cloned().collect(),
            features: self.features.clone(),
            ..Suite::new(format, format, CorpusSource::Dir(PathBuf::new()))
        };
        ensure!(decodes(&suite), "the driver can't decode, or needs a --command to do so");
        let mut all = Vec::new();
        for path in &self.paths {
            let listed = opwatch_corpus::formats::files::list(&suite, path)?.into_iter();
            all.extend(listed.map(|file| File { name: file.path.to_string_lossy().into(), ..file }));
        }
        Ok((suite, all))
    }

    /// The config's suites, and their files. A corpus in the tree is the good checkout's.
    fn configured(&self, checkout: &mut Option<Checkout>, stop: &Stop) -> Result<Vec<(Suite, Vec<File>)>> {
        let (config, _) = config::load(&self.config)?;
        let mut project = config.projects[config::choose_project(&config, self.project.as_deref())?].clone();
        config::keep_suites(&mut project, &self.suites)?;
        project.suites.retain(|suite| !self.suites.is_empty() || decodes(suite));
        ensure!(!project.suites.is_empty(), "no suite can decode; an `encode` suite may name a decoder in `inverse`");
        let checkout = checkout.insert(Checkout::choose(&config, &project, Some(&self.good), None)?);
        let with_files = |suite: &Suite| {
            let suite =
                Suite { env: project.local_env().into_iter().chain(suite.env.clone()).collect(), ..suite.clone() };
            let (request, _) = checkout.prepare(&project, &suite, false, stop)?;
            let files = opwatch_corpus::formats::files::list(&request.suite, &request.root)?;
            Ok((request.suite, files))
        };
        project.suites.iter().map(with_files).collect()
    }

    /// One of the two builds. Its commands run in its folder.
    fn build(&self, dir: &Path, suite: &Suite, stop: &Stop) -> Result<(Request, Machine)> {
        let dir = dir.canonicalize()?;
        let tools = dir.join(suite.tools.as_deref().unwrap_or_default());
        let mut machine = Machine::new(&dir, Some(&tools), suite.env.clone(), stop)?;
        machine.jobs = self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        machine.verbose = self.verbose;
        let timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.get())).or(suite.timeout);
        let suite = Suite { timeout, round_trips: Some(self.round_trips), ..suite.clone() };
        // With the machine's own tool on both sides, nothing would ever differ.
        Ok((Request { built_in: Some(dir), ..Request::new(suite, PathBuf::new()) }, machine))
    }

    fn explore(&self, suite: &Suite, files: &[File], stop: &Stop) -> Result<(Vec<Finding>, Summary)> {
        let (good, bad) = (self.build(&self.good, suite, stop)?, self.build(&self.bad, suite, stop)?);
        let [good, bad] = [&good, &bad].map(|(request, host)| Build { request, host });
        let progress = Progress::new();
        progress.tick("Decoding the corpus".into());
        let tell = |variant: &str| progress.tick(printable(&format!("Exploring {variant}")));
        explore::between(good, bad, files, Options { seed: self.seed, budget: self.budget, progress: &tell })
    }

    fn export(&self, examples: &[CaseResult]) -> Result<()> {
        let write = |path: &Path, text: String| {
            std::fs::write(path, text).with_context(|| format!("can't write {}", path.display()))
        };
        self.export_table.iter().try_for_each(|file| write(file, export::table(examples)))?;
        let Some(dir) = &self.export_lit else { return Ok(()) };
        std::fs::create_dir_all(dir).with_context(|| format!("can't make {}", dir.display()))?;
        let testable = examples.iter().filter(|example| example.case.kind != Kind::Roundtrip);
        for variant in testable.map(|example| &*example.case.variant).collect::<BTreeSet<_>>() {
            let words: Vec<&str> =
                variant.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(4).collect();
            let name = format!("{}-{}.txt", words.join("-"), &opwatch_model::digest_hex([variant])[..6]);
            write(&dir.join(name), export::lit(variant, examples))?;
        }
        Ok(())
    }
}

fn decodes(suite: &Suite) -> bool {
    suite.asking("", Kind::Decode).is_some()
}

/// The worst findings with their smallest examples, and then the opcodes of each kind.
fn report(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for Finding { cases, .. } in findings.iter().take(SHOWN) {
        let opcode = printable(&cases[0].case.opcode);
        lines.push(format!("{opcode}: {}, such as\n{}\n", count(cases.len(), "difference"), describe(&cases[0])));
    }
    if findings.len() > SHOWN {
        lines.push(format!("… and {} more; --json lists them all.\n", thousands((findings.len() - SHOWN) as u64)));
    }
    for &difference in Difference::ALL {
        let alike = findings
            .iter()
            .map(|finding| &finding.cases[0])
            .filter(|first| first.outcome.difference == Some(difference));
        let opcodes: Vec<String> =
            alike.map(|first| printable(&first.case.opcode)).collect::<BTreeSet<_>>().into_iter().collect();
        lines.extend((!opcodes.is_empty()).then(|| format!("{}: {}", difference.describe(), some_of(&opcodes, SHOWN))));
    }
    lines
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    for (flag, dir) in [("--good", &args.good), ("--bad", &args.bad)] {
        ensure!(dir.is_dir(), "{flag}: {} is not a folder", dir.display());
    }
    // It holds the files of a pinned corpus.
    let mut checkout = None;
    let suites = match &args.format {
        Some(format) => vec![args.named_files(format)?],
        None => args.configured(&mut checkout, stop)?,
    };
    ensure!(
        args.export_lit.is_none() || suites.iter().all(|(suite, _)| export::suits_lit(suite)),
        "--export-lit is for llvm-mc"
    );
    if let Some(table) = args.export_table.as_ref().and_then(|table| table.canonicalize().ok()) {
        let mut inputs = suites.iter().flat_map(|(_, files)| files).filter_map(|file| file.path.canonicalize().ok());
        ensure!(
            inputs.all(|input| input != table),
            "--export-table would replace {}, which is in the corpus",
            table.display()
        );
    }
    let (mut examples, mut incomplete) = (Vec::new(), false);
    for (suite, files) in &suites {
        let (findings, Summary { notes, problems, .. }) = match args.explore(suite, files, stop) {
            Ok(explored) => explored,
            Err(error) if suites.len() == 1 || stop.requested() => return Err(error),
            Err(error) => {
                eprintln!("error: {}", printable(&format!("suite {} could not be explored: {error:#}", suite.name)));
                incomplete = true;
                continue;
            }
        };
        let mut lines = Vec::new();
        if args.json {
            findings.iter().try_for_each(|finding| write_json(&suite.name, &finding.cases))?;
        } else {
            lines = report(&findings);
        }
        let differences: usize = findings.iter().map(|finding| finding.cases.len()).sum();
        let opcodes = findings.iter().map(|finding| &finding.cases[0].case.opcode).collect::<BTreeSet<_>>().len();
        lines.push(format!("{}: {} in {}", suite.name, count(differences, "difference"), count(opcodes, "opcode")));
        lines.extend(notes.iter().map(|note| printable(note)));
        let mut out: Box<dyn Write> = if args.json { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        problems.iter().for_each(|problem| eprintln!("error: {}", printable(problem)));
        incomplete |= !problems.is_empty();
        examples.extend(findings.into_iter().filter_map(|finding| finding.cases.into_iter().next()));
    }
    args.export(&examples)?;
    Ok(match (incomplete, examples.is_empty()) {
        (true, _) => COULD_NOT_RUN,
        (false, false) => CASE_FAILED,
        (false, true) => SUCCESS,
    })
}
