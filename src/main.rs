//! The `opwatch` command.

mod commands;
mod support;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use opwatch_model::base::text;
use opwatch_worker::Stop;
use tokio::signal::unix::{SignalKind, signal};

use self::commands::{
    accept, adapter, audit, backup, bisect, check, demo, doctor, explore, gate, harvest, import, init, install, record,
    serve, token, triage, worker,
};
use self::support::exit::{COULD_NOT_RUN, SUCCESS};
use self::support::logs;

/// glibc's allocator keeps what a server's threads have freed, which doubles its size on a large suite.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Tracks regressions in assemblers, disassemblers and instruction simulators.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How logs are written
    #[arg(long, env = "OPWATCH_LOG_FORMAT", default_value = "text", global = true, value_name = "FORMAT")]
    log_format: logs::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Track a bundled sample project, with no network
    Demo(demo::Args),
    /// Run the database, the server and a worker in one process
    Up(serve::UpArgs),
    /// Run the server alone
    Server(serve::ServerArgs),
    /// Run a worker for a server
    Worker(worker::Args),
    /// Find the commits that broke instructions between two revisions
    Bisect(Box<bisect::Args>),
    /// Run suites on a working tree, with no database
    Check(Box<check::Args>),
    /// Write the working tree's answers into the suites' tables
    Accept(accept::Args),
    /// Compare a working tree's tools with a second tool, with no corpus
    Audit(audit::Args),
    /// Vary a corpus's encodings, and compare how two builds decode them
    Explore(Box<explore::Args>),
    /// Make a round-trip corpus from the instructions of real binaries
    Harvest(harvest::Args),
    /// Write a config for a checkout, and try it
    Init(init::Args),
    /// Print a short program that connects a library to opwatch
    Adapter(adapter::Args),
    /// Ask a server whether a commit breaks an instruction
    Gate(gate::Args),
    /// Upload a results file of an existing CI, or print its cases
    Import(import::Args),
    /// Fill in a table's expected values from a reference
    Record(record::Args),
    /// Install what a format needs
    #[command(subcommand)]
    Install(install::What),
    /// Create, list and revoke access tokens
    Token(token::Args),
    /// Acknowledge, comment on or rerun a server's regressions, or have it bisect a range
    Triage(triage::Args),
    /// Check this machine and a config, and say how to put each fault right
    Doctor(doctor::Args),
    /// Write the database to a file, whether or not a server is running
    Backup(backup::Args),
    /// Fill a new data folder or an empty database from a backup
    Restore(backup::Args),
    /// Move the embedded database to the newest installed PostgreSQL
    UpgradeDatabase(serve::Storage),
    /// What a worker runs inside its sandbox
    #[command(name = opwatch_worker::suite::COMMAND, hide = true)]
    RunSuite,
}

/// Requests a stop on SIGTERM, and insists on SIGINT or a second signal.
fn stop_on_signal(runtime: &tokio::runtime::Runtime) -> Result<Stop> {
    let (stop, _context) = (Stop::default(), runtime.enter());
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                if stop.requested() || kind == SignalKind::interrupt() { stop.insist() } else { stop.request() }
            }
        });
    }
    Ok(stop)
}

fn run(Cli { command, log_format }: Cli) -> Result<u8> {
    let level = if matches!(command, Command::Bisect(_)) { "warn" } else { "info" };
    logs::start(log_format, level);
    // On two cores, two long comparisons would otherwise hold up every other request.
    let threads = std::thread::available_parallelism()?.get().max(4);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let stop = stop_on_signal(&runtime)?;
    let mut code = SUCCESS;
    let done = match command {
        Command::Explore(args) => return explore::run(*args, &stop),
        Command::Check(args) => return check::run(*args, &stop),
        Command::Audit(args) => return audit::run(args, &stop),
        Command::Accept(args) => return accept::run(args, &stop),
        Command::Gate(args) => return gate::run(args, &stop),
        Command::Init(args) => return init::run(args, &stop),
        Command::Demo(args) => runtime.block_on(demo::run(args, &stop)),
        Command::Up(args) => runtime.block_on(serve::up(args, &stop)),
        Command::Server(args) => runtime.block_on(serve::server(args, &stop)),
        Command::Worker(args) => worker::run(args, &stop),
        Command::Bisect(args) => runtime.block_on(bisect::run(*args, &stop)).map(|ended| code = ended),
        Command::Import(args) => import::run(args, &stop),
        Command::Harvest(args) => harvest::run(args, &stop),
        Command::Record(args) => record::run(args, &stop),
        Command::Adapter(args) => adapter::run(&args),
        Command::Install(what) => install::run(what),
        Command::Token(args) => runtime.block_on(token::run(args)),
        Command::Triage(args) => triage::run(args),
        Command::Doctor(args) => return doctor::run(args, &runtime),
        Command::Backup(args) => runtime.block_on(backup::backup(args, &stop)),
        Command::Restore(args) => runtime.block_on(backup::restore(args, &stop)),
        Command::UpgradeDatabase(storage) => runtime.block_on(backup::upgrade(storage, &stop)),
        Command::RunSuite => {
            let order = serde_json::from_reader(std::io::stdin().lock())?;
            // The worker reads the reason from standard output, and the tool log from standard error.
            match opwatch_worker::suite::perform(order, &stop).inspect_err(|error| println!("{error:#}")) {
                Err(opwatch_corpus::RunError::CouldNotRun(_)) => {
                    return Ok(opwatch_worker::suite::COULD_NOT_RUN);
                }
                done => done.map_err(Into::into),
            }
        }
    };
    runtime.shutdown_background();
    done.map(|()| code)
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let structured = cli.log_format == logs::Format::Json;
    ExitCode::from(run(cli).unwrap_or_else(|error| {
        if structured {
            tracing::error!("{error:#}");
        } else if error
            .downcast_ref::<std::io::Error>()
            .is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe)
        {
            eprintln!("error: {}", text::printable(&format!("{error:#}")));
        }
        COULD_NOT_RUN
    }))
}
