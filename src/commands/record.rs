//! `opwatch record`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use opwatch_corpus::formats::table;
use opwatch_corpus::{File, drivers};
use opwatch_model::Kind;
use opwatch_model::base::text::{count, printable};
use opwatch_model::config::Suite;
use opwatch_worker::Stop;
use opwatch_worker::machine::Machine;

#[derive(clap::Args)]
pub struct Args {
    /// The reference: `native` is this machine's CPU, and `lines` any command that speaks the simulator protocol
    #[arg(long, value_parser = PossibleValuesParser::new(drivers::taking(Kind::Execute)))]
    driver: String,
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

pub fn run(args: Args, stop: &Stop) -> Result<()> {
    let plain = table::suite("record", &args.table);
    let suite = Suite {
        kind: Some(Kind::Execute),
        driver: Some(args.driver.clone()),
        command: args.command.clone(),
        args: args.args.clone(),
        variant: args.variant.clone(),
        ..plain
    };
    let machine = Machine::new(&std::env::current_dir()?, None, BTreeMap::new(), stop)?;
    let file = File { path: args.table.clone(), name: args.table.to_string_lossy().into() };
    let (table, rows) = opwatch_corpus::record(&suite, &file, &machine, args.all)?;
    ensure!(rows > 0, "no output of {} is written `?`; --all replaces every value", args.table.display());
    let source = printable(&args.source.clone().unwrap_or((drivers::of(&suite)?.describe)(&suite))).replace('\n', " ");
    let text = format!("# The answers of {} were recorded from {source}.\n{table}", count(rows, "row"));
    if args.in_place {
        crate::support::files::replace(&args.table, text.as_bytes())?;
    } else {
        std::io::stdout().write_all(text.as_bytes())?;
    }
    eprintln!("Recorded {}.", count(rows, "row"));
    Ok(())
}
