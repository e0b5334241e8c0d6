//! `opwatch init`: a first config for a checkout.

mod generic;
mod known;
mod survey;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use opwatch_corpus::SuiteExt;
use opwatch_model::base::text::printable;
use opwatch_worker::Stop;

use self::survey::Survey;
use crate::support::config;
use crate::support::exit::{COULD_NOT_RUN, SUCCESS};

#[derive(clap::Args)]
pub struct Args {
    /// The working tree to look at
    #[arg(value_name = "DIR", default_value = ".")]
    checkout: PathBuf,
    /// The config file to write. It must not exist
    #[arg(long, default_value = "opwatch.toml")]
    config: PathBuf,
    /// Try the config on what is already built
    #[arg(long)]
    no_build: bool,
    /// Only write the config
    #[arg(long, conflicts_with = "no_build")]
    no_try: bool,
}

/// What is proposed for a checkout.
#[derive(Default)]
struct Draft {
    /// What was recognised, for people.
    found: Vec<String>,
    /// TOML for the project, and for its suites.
    project: String,
    suites: String,
    /// Cases to start from, where the project has none: a file to go beside the config, and its text.
    starter: Option<(&'static str, &'static str)>,
    /// The build takes too long to start unasked. This path exists once it has been done.
    slow_build: Option<&'static str>,
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn compose(survey: &Survey, draft: &Draft, base: &Path) -> String {
    let folder = survey.root.file_name().unwrap_or_default().to_string_lossy();
    let name = folder.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
    let name = name.trim_start_matches(['-', '_', '.']);
    let name = if name.is_empty() { "project" } else { &name[..name.len().min(64)] };
    format!(
        "# `opwatch check` tries this on the working tree, and `opwatch up` watches the repository.\n\
         # Relative paths start at this file. docs/configuration.md describes every key.\n\n\
         [[project]]\nname = {}\nrepo = {}    # or its URL\n\
         # branches = [\"main\"]    # by default, the repository's own default\n\
         backfill = 10    # past commits to test at first, or \"all\"\n{}{}",
        quoted(name),
        quoted(&survey::seen_from(base, &survey.root)),
        draft.project,
        draft.suites
    )
}

fn create(path: &Path, text: &str) -> Result<()> {
    let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("can't write {}", path.display()))?;
    println!("Wrote {}.", path.display());
    Ok(())
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    let config = args.config.display();
    ensure!(args.config.symlink_metadata().is_err(), "{config} exists; move it, or name another with --config");
    let base = std::path::absolute(&args.config)?.parent().and_then(|folder| folder.canonicalize().ok());
    let base = base.with_context(|| format!("the folder of {config} does not exist"))?;
    let survey = Survey::take(&args.checkout)?;
    let draft = known::draft(&survey).unwrap_or_else(|| generic::draft(&survey, &base));
    draft.found.iter().for_each(|found| println!("Found {}.", printable(found)));
    if let Some((name, text)) = draft.starter.filter(|(name, _)| !base.join(name).exists()) {
        create(&args.config.with_file_name(name), text)?;
    }
    create(&args.config, &compose(&survey, &draft, &base))?;

    let runnable = config::load(&args.config)?.0.projects[0].suites.iter().any(|suite| !suite.is_imported());
    let no_build = args.no_build || draft.slow_build.is_some();
    if !runnable {
        println!("It has nothing to run yet. Fill in a suite, or upload your CI's results with `opwatch import`.");
    } else if args.no_try {
        println!("Try it with `opwatch check`.");
    } else if draft.slow_build.is_some_and(|built| !survey.root.join(built).exists()) {
        println!("The build is long, so it was not started. Look the config over, then try it with `opwatch check`.");
    } else {
        println!("Trying it.");
        let words = ["check".as_ref(), "--config".as_ref(), args.config.as_os_str()];
        let words = words.into_iter().chain(["--checkout".as_ref(), survey.root.as_os_str()]);
        let words = words.chain(no_build.then_some("--no-build".as_ref()));
        let check = super::check::Args::try_parse_from(words)?;
        let again = || format!("the config doesn't work yet; edit {config}, and run `opwatch check`");
        ensure!(super::check::run(check, stop).with_context(again)? != COULD_NOT_RUN, again());
        println!("It works. `opwatch up` now watches the repository; cases that already fail are no regressions.");
    }
    Ok(SUCCESS)
}
