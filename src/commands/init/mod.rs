//! `opwatch init`: a first config for a checkout.

mod build;
mod draft;
mod found;
mod golden;
mod library;
mod programs;
mod reference;
mod starter;
mod survey;
mod trial;
mod unit;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use clap::Parser;
use opwatch_model::base::text::printable;
use opwatch_worker::Stop;

use self::build::Build;
use self::draft::Draft;
use self::found::Found;
use self::programs::Programs;
use self::survey::Survey;
use self::trial::Trials;
use crate::support::exit::{COULD_NOT_RUN, SUCCESS};

/// For so long are ways tried to start the project's programs.
const GUESSING: Duration = Duration::from_secs(120);

/// So many of a failed build's last lines are shown.
const LOG_LINES: usize = 15;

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

/// What the suites are proposed from.
struct Context<'a> {
    survey: &'a Survey,
    /// The config's folder.
    base: &'a Path,
    programs: Programs,
    /// `None` if there is no build to try a guess on.
    trials: Option<Trials<'a>>,
}

fn say(text: &str) {
    println!("{}", printable(text));
}

fn create(path: &Path, text: &str) -> Result<()> {
    path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
    let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("can't write {}", path.display()))?;
    say(&format!("Wrote {}.", path.display()));
    Ok(())
}

/// The first of these that builds the checkout.
fn first_working<'a>(survey: &Survey, builds: &'a [Build], stop: &Stop) -> Result<Option<&'a Build>> {
    for build in builds {
        say(&format!("Building with {}: {}", build.system, build.command));
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec 2>&1; {}", build.command)]).current_dir(&survey.root).stdin(Stdio::null());
        let output = command.output()?;
        ensure!(!stop.requested(), "interrupted");
        if output.status.success() {
            return Ok(Some(build));
        }
        let log = String::from_utf8_lossy(&output.stdout);
        log.lines()
            .skip(log.lines().count().saturating_sub(LOG_LINES))
            .for_each(|line| eprintln!("    {}", printable(line)));
        say("That build failed.");
    }
    Ok(None)
}

fn propose(context: &Context, found: &Found, build: Build) -> Draft {
    let mut draft = Draft { build, ..Draft::default() };
    found.propose(context, &mut draft);
    golden::propose(context, &mut draft);
    starter::for_drivers(context, &mut draft);
    unit::propose(context, &mut draft);
    if !draft.has_instructions && found.steps.is_empty() {
        starter::for_programs(context, &mut draft);
    }
    if !draft.has_instructions || !found.steps.is_empty() {
        library::propose(context, &found.steps, &mut draft);
    }
    draft
}

/// Runs the suites that need nothing more of the user, on the build that there is.
fn check(args: &Args, survey: &Survey, draft: &Draft, stop: &Stop) -> Result<()> {
    say("Trying it.");
    let words = ["check", "--no-build", "--config"].map(OsStr::new).into_iter().chain([args.config.as_os_str()]);
    let suites = draft.suites.iter().filter(|own| !own.waits).flat_map(|own| ["--suite", &own.name].map(OsStr::new));
    let check = super::check::Args::try_parse_from(
        words.chain(["--checkout".as_ref(), survey.root.as_os_str()]).chain(suites),
    )?;
    let again = || format!("the config doesn't work yet; edit {}, and run `opwatch check`", args.config.display());
    ensure!(super::check::run(check.watching(), stop).with_context(again)? != COULD_NOT_RUN, again());
    Ok(())
}

pub fn run(args: Args, stop: &Stop) -> Result<u8> {
    let config = args.config.display();
    ensure!(args.config.symlink_metadata().is_err(), "{config} exists; move it, or name another with --config");
    let base = std::path::absolute(&args.config)?.parent().and_then(|folder| folder.canonicalize().ok());
    let base = &base.with_context(|| format!("the folder of {config} does not exist"))?;
    let survey = &Survey::take(&args.checkout)?;
    let found = Found::in_survey(survey);
    let builds = build::candidates(survey, &found.needs(survey));
    let is_put_off = survey.is_large && !args.no_build && !builds.is_empty();
    let must_build = !(args.no_try || args.no_build || is_put_off || builds.is_empty());
    let working = if must_build { first_working(survey, &builds, stop)? } else { None };
    let build = working.or(builds.first()).cloned().unwrap_or_default();
    let can_try = working.is_some() || !(must_build || args.no_try || is_put_off);
    let deadline = Instant::now() + GUESSING;
    let trials = can_try.then_some(Trials { survey, stop, deadline }).inspect(|_| say("Trying ways to run its tests."));
    let mut draft = propose(&Context { survey, base, programs: Programs::find(survey, &build), trials }, &found, build);
    ensure!(!stop.requested(), "interrupted");

    if can_try && Instant::now() > deadline {
        say(&format!("Guessing was stopped after {} s, so look the config over.", GUESSING.as_secs()));
    }
    if !draft.build.system.is_empty() {
        say(&format!("Found a project built with {}.", draft.build.system));
    }
    draft.suites.iter().for_each(|suite| say(&format!("Suite {} runs {}.", suite.name, suite.found)));
    draft.left_out.iter().for_each(|what| say(&format!("Left out {what}.")));
    if reference::offer(survey, &mut draft) {
        say(
            "This machine has a second tool for the instruction set. To compare the two, take the `#` off the line with `reference`, and run `opwatch audit`.",
        );
    }
    for (name, text) in draft.files.iter().filter(|(name, _)| !base.join(name).exists()) {
        create(&args.config.with_file_name(name), text)?;
    }
    create(&args.config, &draft.text(survey, base))?;
    ensure!(
        !must_build || working.is_some(),
        "the config doesn't work yet; correct `build` in {config}, and run `opwatch check`, or build by hand and run `opwatch init --no-build` anew"
    );
    if can_try && draft.suites.iter().any(|suite| !suite.waits) {
        check(&args, survey, &draft, stop)?;
    }
    say(&match () {
        () if draft.suites.is_empty() => {
            "It has nothing to run yet. Next, fill in a suite, or upload your CI's results with `opwatch import`."
                .into()
        }
        () if !draft.next.is_empty() => format!("Next, {}, and run `opwatch check`.", draft.next.join(", ")),
        () if is_put_off => {
            "The build is long, so it was not started. Next, look the config over, and try it with `opwatch check`."
                .into()
        }
        () if !can_try => "Next, try it with `opwatch check`.".into(),
        () => "It works. Next, `opwatch up` watches the repository.".into(),
    });
    if !draft.suites.is_empty() {
        say("Cases that fail or are rejected from the start are no regressions.");
    }
    Ok(SUCCESS)
}
