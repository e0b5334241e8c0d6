//! `opwatch bisect`: `up`, limited to one range.

mod one;
mod report;
mod session;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use opwatch_model::config::{Config, Project, Source, Suite};
use opwatch_model::{Difference, digest_hex};
use opwatch_server::RangeRequest;
use opwatch_worker::Stop;

use self::session::Session;
use crate::support::print::Progress;
use crate::support::worker_flags::Flags;
use crate::support::{cache, config, local};

#[derive(clap::Args)]
pub struct Args {
    /// A revision at which the cases pass
    #[arg(long, value_name = "REV")]
    good: String,
    /// A revision at which some fail
    #[arg(long, value_name = "REV")]
    bad: String,
    /// The config file [default: opwatch.toml]
    #[arg(long, conflicts_with = "repo")]
    config: Option<PathBuf>,
    /// Where results and builds are kept, so that an interrupted bisection goes on [default: under ~/.cache/opwatch]
    #[arg(long)]
    data: Option<PathBuf>,
    /// A PostgreSQL database to use, in place of one under --data
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// The project, where the config has several
    #[arg(long)]
    project: Option<String>,
    /// Run only these suites
    #[arg(long = "suite", value_name = "SUITE")]
    suites: Vec<String>,
    /// Follow only these opcodes
    #[arg(long = "opcode", visible_alias = "opcodes", value_delimiter = ',', value_name = "OPCODE")]
    opcodes: Vec<String>,
    /// Stop after this many commits have been tried, the ends included
    #[arg(long, value_name = "N")]
    max_builds: Option<u32>,
    /// Follow changes of spelling too
    #[arg(long)]
    spelling: bool,
    /// Find each culprit's guilty hunks, and prove a repair on the bad end
    #[arg(long)]
    explain: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    worker: Flags,
    #[command(flatten)]
    one: one::Flags,
}

/// The config and the data folder: those named, or those made up for one instruction.
fn prepare(args: &Args) -> Result<(Config, Source, PathBuf)> {
    let own_data = |key: &str| anyhow::Ok(cache::cache_dir()?.join(format!("bisect-{}", &digest_hex([key])[..12])));
    let data_for = |key: &str| args.data.clone().map_or_else(|| own_data(key), Ok);
    let (file, data) = match args.one.repo()? {
        Some(repo) => {
            let data = data_for(&repo)?;
            (args.one.write_config(&repo, &data)?, data)
        }
        None => {
            let file = args.config.clone().unwrap_or("opwatch.toml".into());
            let data = data_for(&std::path::absolute(&file)?.to_string_lossy())?;
            (file, data)
        }
    };
    let (config, source) = config::load(&file)?;
    Ok((config, source, data))
}

/// Names this machine as it is now, so that results from before a change of its programs are not used.
fn environment(args: &Args, project: &Project, data: &Path) -> String {
    let of_suite = |suite: &Suite| {
        opwatch_worker::fingerprint(&project.recipe(suite), &suite.commands().collect::<Vec<_>>(), &[data.to_owned()])
    };
    let programs: BTreeSet<String> = project.suites.iter().map(of_suite).collect();
    digest_hex(programs.iter().chain([&args.worker.environment]))
}

pub async fn run(args: Args, stop: &Stop) -> Result<u8> {
    let (mut config, source, data) = prepare(&args)?;
    let index = config::choose_project(&config, args.project.as_deref())?;
    let project = &mut config.projects[index];
    config::keep_suites(project, &args.suites)?;
    local::check_machine(&source, index, project)?;
    project.explain = args.explain;
    project.follow.get_or_insert(vec![opwatch_model::plan::Follow::NewCases]);
    if args.spelling || args.one.repo()?.is_some() {
        project.regressions.get_or_insert_with(|| Difference::ALL.to_vec()).push(Difference::EquivalentText);
    }

    let worker = Flags { environment: environment(&args, project, &data), ..args.worker.clone() };
    let mut session = Session { args: &args, worker, source, data, index, stop, builds: 0, progress: Progress::new() };
    let request = RangeRequest {
        good: args.good.clone(),
        bad: args.bad.clone(),
        opcodes: args.opcodes.clone(),
        max_builds: args.max_builds,
    };
    let findings = session.run(config, &request).await?;
    if let Some(case) = findings.regressions.first().and_then(|found| found.smallest.as_ref()?.outcome.as_ref()) {
        args.one.write_answer(&session.source.file, case)?;
    }
    let builds = session.builds;
    drop(session);
    report::print(&findings, builds, args.json)
}
