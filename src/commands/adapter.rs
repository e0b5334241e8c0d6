//! `opwatch adapter`.

use std::io::Write;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use include_dir::{Dir, include_dir};

static ADAPTERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples/adapters");

#[derive(clap::Args)]
pub struct Args {
    /// What the library does, and its language
    #[arg(value_parser = PossibleValuesParser::new(ADAPTERS.files().filter_map(|file| file.path().to_str())))]
    name: String,
}

/// The source of the adapter with this name.
pub fn source(name: &str) -> &'static str {
    ADAPTERS.get_file(name).and_then(|file| file.contents_utf8()).unwrap_or_default()
}

pub fn run(args: &Args) -> Result<()> {
    Ok(std::io::stdout().write_all(source(&args.name).as_bytes())?)
}
