//! `opwatch record`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use opwatch_corpus::base::files::File;
use opwatch_model::Kind;
use opwatch_model::config::{CorpusSource, DriverName, Format, Suite};
use opwatch_model::base::text::count;
use opwatch_model::base::text::printable;
use opwatch_worker::Stop;
use opwatch_worker::suite::Machine;

#[derive(clap::Args)]
pub struct Args {
    /// The reference: `native` is this machine's CPU, and `lines` any command that speaks the simulator protocol
    #[arg(long, value_parser = crate::print::one_of(DriverName::SIMULATORS))]
    driver: DriverName,
    /// The reference's command for `lines`, or else the Python that runs the adapter
    #[arg(long, required_if_eq("driver", "lines"))]
    command: Option<String>,
    /// An argument for the reference
    #[arg(long = "arg", allow_hyphen_values = true, value_name = "ARG")]
    args: Vec<String>,
    /// The variant of the rows that name none
    #[arg(long)]
    variant: Option<String>,
    /// Replace every expected value, not only those written `?`
    #[arg(long)]
    all: bool,
    /// Where the answers come from, such as the CPU's model. It heads the table
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// Rewrite the table, in place of printing it
    #[arg(long)]
    in_place: bool,
    /// A table of kind `execute`
    table: PathBuf,
}

/// What to say of the reference when the user says nothing.
fn reference(args: &Args) -> String {
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpu.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    match args.driver {
        DriverName::Native => format!("a real CPU, {}", model.unwrap_or(std::env::consts::ARCH)),
        DriverName::Lines => format!("`{}`", args.command.as_deref().unwrap_or_default()),
        driver => format!("driver {driver}"),
    }
}

pub fn run(args: Args, stop: &Stop) -> Result<()> {
    let plain = Suite::new("record", Format::Table, CorpusSource::Dir(args.table.clone()));
    let suite = Suite {
        kind: Some(Kind::Execute),
        driver: Some(args.driver),
        command: args.command.clone(),
        args: args.args.clone(),
        variant: args.variant.clone(),
        ..plain
    };
    let machine = Machine::new(&std::env::current_dir()?, None, BTreeMap::new(), stop)?;
    let file = File { path: args.table.clone(), name: args.table.to_string_lossy().into() };
    let (table, rows) = opwatch_corpus::record(&suite, &file, &machine, args.all)?;
    ensure!(rows > 0, "no output of {} is written `?`; --all replaces every value", args.table.display());
    let source = printable(&args.source.clone().unwrap_or_else(|| reference(&args))).replace('\n', " ");
    let text = format!("# The answers of {} were recorded from {source}.\n{table}", count(rows, "row"));
    if args.in_place {
        let path = args.table.canonicalize()?;
        let mut fresh = tempfile::NamedTempFile::new_in(path.parent().context("the table has no folder")?)?;
        fresh.write_all(text.as_bytes())?;
        fresh.as_file().set_permissions(path.metadata()?.permissions())?;
        fresh.persist(path)?;
    } else {
        std::io::stdout().write_all(text.as_bytes())?;
    }
    eprintln!("Recorded {}.", count(rows, "row"));
    Ok(())
}
