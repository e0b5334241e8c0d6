//! `opwatch harvest`.

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use opwatch_corpus::analysis::harvest::Harvest;
use opwatch_model::base::text::{count, thousands};
use opwatch_worker::Stop;
use opwatch_worker::machine::Machine;

#[derive(clap::Args)]
pub struct Args {
    /// The reference: an objdump, llvm-objdump or cuobjdump [default: cuobjdump for .cubin and .fatbin, or else objdump]
    #[arg(long, value_name = "PROGRAM")]
    disassembler: Option<String>,
    /// A folder that goes first on PATH
    #[arg(long, value_name = "DIR")]
    tools: Option<PathBuf>,
    /// The variant of the rows [default: by the files' format]
    #[arg(long, allow_hyphen_values = true)]
    variant: Option<String>,
    /// How many instructions to keep of each opcode and operand form
    #[arg(long, value_name = "N", default_value = "3")]
    per_form: NonZeroUsize,
    /// Don't try the round trips, and leave out every instruction that names an address
    #[arg(long)]
    no_verify: bool,
    /// Write the corpus to this file, in place of printing it
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Object files, archives, libraries, programs or cubins
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: Args, stop: &Stop) -> Result<()> {
    let output = args.output.as_ref().and_then(|output| output.canonicalize().ok());
    for file in &args.files {
        ensure!(file.is_file(), "{} is not a file", file.display());
        ensure!(file.canonicalize().ok() != output, "--output would overwrite {}", file.display());
    }
    if let Some(tools) = &args.tools {
        ensure!(tools.is_dir(), "--tools: {} is not a folder", tools.display());
    }
    let for_gpu =
        |file: &PathBuf| file.extension().is_some_and(|extension| extension == "cubin" || extension == "fatbin");
    let usual = if args.files.iter().all(for_gpu) { "cuobjdump" } else { "objdump" };
    let harvest = Harvest {
        disassembler: args.disassembler.unwrap_or(usual.into()),
        variant: args.variant,
        per_form: args.per_form.get(),
        verify: !args.no_verify,
    };
    let mut machine = Machine::new(&std::env::current_dir()?, args.tools.as_deref(), BTreeMap::new(), stop)?;
    machine.jobs = std::thread::available_parallelism().map_or(1, usize::from);
    let corpus = harvest.run(&machine, &args.files)?;
    match &args.output {
        Some(file) => std::fs::write(file, &corpus.text).with_context(|| format!("can't write {}", file.display()))?,
        None => std::io::stdout().write_all(corpus.text.as_bytes())?,
    }
    let (kept, forms) = (thousands(corpus.kept as u64), count(corpus.forms - corpus.lost_forms, "form"));
    eprintln!("Kept {kept} of {}, in {forms}.", count(corpus.instructions, "instruction"));
    if corpus.lost_forms > 0 {
        eprintln!("Left out {}, for depending on position or making no round trip.", count(corpus.lost_forms, "form"));
    }
    let keys = corpus.driver.map(|driver| format!(", kind = \"roundtrip\", driver = \"{driver}\""));
    eprintln!("Its suite has format = \"{}\"{}.", corpus.format, keys.unwrap_or_default());
    Ok(())
}
