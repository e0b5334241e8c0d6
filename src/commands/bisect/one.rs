//! Bisecting one instruction with no config.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use opwatch_corpus::drivers;
use opwatch_model::config::{Sandbox, is_url};
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::normalise_lines;
use opwatch_model::{Difference, Kind, Outcome};

use crate::support::print::one_of;

#[derive(clap::Args)]
#[command(next_help_heading = "One instruction, with no config")]
#[group(id = "one")]
pub struct Flags {
    /// The repository: a URL or a path
    #[arg(long, requires = "driver")]
    repo: Option<String>,
    /// The build command, run in the checkout
    #[arg(long, requires = "repo", value_name = "COMMAND")]
    build: Option<String>,
    /// How the tool is spoken to
    #[arg(long, requires = "repo", value_parser = PossibleValuesParser::new(drivers::taking(Kind::Encode)))]
    driver: Option<String>,
    /// The tool's command, where the driver has no default
    #[arg(long, requires = "repo")]
    command: Option<String>,
    /// A folder of the checkout that goes first on PATH
    #[arg(long, requires = "repo", value_name = "DIR")]
    tools: Option<String>,
    /// The target, CPU and flags
    #[arg(long, requires = "repo", allow_hyphen_values = true)]
    variant: Option<String>,
    /// The text to assemble, which may have several lines. With no --bytes, the good end's are expected
    #[arg(long, requires = "repo", value_name = "TEXT")]
    asm: Option<String>,
    /// The bytes to decode, or those that --asm should give
    #[arg(long, requires = "repo", value_name = "HEX")]
    bytes: Option<String>,
    /// Where the instruction stands, in hex
    #[arg(long, requires = "repo", value_name = "HEX", value_parser = address)]
    address: Option<String>,
    /// With both --asm and --bytes, which way to test [default: encode]
    #[arg(long, requires = "repo", value_parser = one_of(&[Kind::Encode, Kind::Decode, Kind::Roundtrip]))]
    kind: Option<Kind>,
    /// What builds and tools run inside [default: bubblewrap]
    #[arg(long, requires = "repo", value_parser = one_of(Sandbox::ALL))]
    sandbox: Option<Sandbox>,
    /// Let the build reach the network
    #[arg(long, requires = "repo")]
    network: bool,
    /// A folder that the sandbox may read
    #[arg(long = "mount", requires = "repo", value_name = "DIR")]
    mounts: Vec<PathBuf>,
    /// An environment variable to point at a folder that lasts between builds, such as CCACHE_DIR
    #[arg(long = "cache", requires = "repo", value_name = "NAME")]
    caches: Vec<String>,
}

const TABLE: &str = "instruction.tsv";

fn address(text: &str) -> Result<String> {
    Ok(format!("{:#x}", u64::from_str_radix(text.trim_start_matches("0x"), 16)?))
}

/// A JSON object as a TOML table, without its nulls.
fn table(mut fields: serde_json::Value) -> Result<toml::Table> {
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(serde_json::from_value(fields)?)
}

impl Flags {
    pub fn repo(&self) -> Result<Option<String>> {
        let absolute = |repo: &String| {
            Ok(if is_url(repo) { repo.clone() } else { std::path::absolute(repo)?.to_string_lossy().into_owned() })
        };
        self.repo.as_ref().map(absolute).transpose()
    }

    /// Writes the flags down as a config and a table, which the command that reproduces a fault then uses.
    pub fn write_config(&self, repo: &str, data: &Path) -> Result<PathBuf> {
        ensure!(self.asm.is_some() || self.bytes.is_some(), "give the instruction with --asm or --bytes");
        ensure!(
            self.bytes.as_deref().is_none_or(|hex| Encoding::parse(hex).is_some()),
            "--bytes must be pairs of hex digits"
        );
        let dir = std::path::absolute(data)?.join("instructions").join(
            &opwatch_model::digest_hex([format!(
                "{:?}",
                (&self.asm, &self.bytes, &self.address, &self.variant, self.kind)
            )])[..8],
        );
        std::fs::create_dir_all(&dir).with_context(|| format!("can't create {}", dir.display()))?;
        self.write_table(&dir.join(TABLE), [self.asm.as_ref(), self.bytes.as_ref()])?;

        let kind = self.kind.unwrap_or(if self.asm.is_some() { Kind::Encode } else { Kind::Decode });
        let suite = table(serde_json::json!({
            "name": "instruction", "kind": kind, "format": "table", "corpus": { "dir": TABLE },
            "driver": self.driver, "command": self.command, "tools": self.tools, "variant": self.variant,
        }))?;
        let mounts: Vec<PathBuf> = self.mounts.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        let project = table(serde_json::json!({
            "name": format!("repo-{}", &opwatch_model::digest_hex([repo])[..8]), "repo": repo, "build": self.build, "sandbox": self.sandbox,
            "network": self.network, "mounts": mounts, "caches": self.caches, "suite": [suite],
        }))?;
        std::fs::write(dir.join("opwatch.toml"), table(serde_json::json!({ "project": [project] }))?.to_string())?;
        Ok(dir.join("opwatch.toml"))
    }

    /// Writes the answer that was expected into the table beside a config that [`Self::write_config`] made.
    pub fn write_answer(&self, config: &Path, outcome: &Outcome) -> Result<()> {
        let answer = Some(&outcome.expected).filter(|_| outcome.difference != Some(Difference::Accepted));
        match (&self.asm, &self.bytes, self.kind) {
            (Some(asm), None, None | Some(Kind::Encode)) => {
                self.write_table(&config.with_file_name(TABLE), [Some(asm), answer])
            }
            (None, Some(bytes), None | Some(Kind::Decode)) => {
                self.write_table(&config.with_file_name(TABLE), [answer, Some(bytes)])
            }
            _ => Ok(()),
        }
    }

    fn write_table(&self, path: &Path, [asm, bytes]: [Option<&String>; 2]) -> Result<()> {
        let mut rows =
            csv::WriterBuilder::new().delimiter(b'\t').quote_style(csv::QuoteStyle::Always).from_path(path)?;
        rows.write_record(["asm", "bytes", "address"])?;
        let row = [asm, bytes, self.address.as_ref()];
        rows.write_record(row.map(|field| normalise_lines(field.map_or("", String::as_str))))?;
        Ok(rows.flush()?)
    }
}
