//! Format `golden`: a source beside the output that it should give, with one result for each instruction.

mod bytes;
mod cut;
mod source;
mod text;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use opwatch_model::base::text::{count, some_of};
use opwatch_model::{Case, CaseResult, Location};

use self::bytes::Golden;
use self::source::{Learned, Source};
use super::descriptor::{FormatDescriptor, Method, Scripts};
use super::each_file::{each_file, whole_test};
use crate::base::files::{File, text_of};
use crate::base::host::Host;
use crate::base::image::hex_lines;
use crate::base::request::{Request, Sink, Summary};
use crate::base::row::LineError;
use crate::base::statements::Statements;
use crate::tool::assembler::SOURCE;
use crate::tool::driver::{Batch, Direction};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "golden",
    reads: |file| SOURCES.contains(&file.extension),
    options: &["variants"],
    method: Method::Scripts(Scripts { run, placeholder: Some(SOURCE), instructions: None }),
};

/// The usual extensions of sources.
pub const SOURCES: [&str; 9] = ["asm", "s", "a", "a51", "a65", "a68", "a80", "z80", "nasm"];

/// Those of golden files, and of them those that never hold text. Of several beside one source, the first counts.
const GOLDEN: [&str; 8] = ["bin", "hex", "img", "com", "prg", "rom", "out", "lst"];
const BINARY: [&str; 5] = [".bin", ".img", ".com", ".prg", ".rom"];

/// Endings that mark a file as the expected one, alone or after one of the others.
const MARKS: [&str; 5] = ["expected", "golden", "ref", "ok", "t"];

/// The names that a source's golden file may have, the first choice first: `add.hex.ref`, `add.hex` or `add.s.hex` for `add.s`.
pub fn names_beside(source: &str) -> impl Iterator<Item = String> {
    let stem = source.rsplit_once('.').map_or(source, |(stem, _)| stem);
    let marked = GOLDEN.iter().flat_map(|ending| MARKS.map(|mark| format!("{ending}.{mark}")));
    let endings = marked.chain(MARKS[..4].iter().chain(&GOLDEN).map(|&ending| ending.to_owned()));
    let spellings = move |ending: String| {
        [
            format!("{stem}.{ending}"),
            format!("{source}.{ending}"),
            format!("{stem}.{}", ending.to_uppercase()),
            format!("{stem}.{ending}").to_uppercase(),
        ]
    };
    endings.flat_map(spellings).filter(move |name| name != source)
}

pub fn beside(source: &Path) -> Option<PathBuf> {
    names_beside(source.file_name()?.to_str()?).map(|name| source.with_file_name(name)).find(|path| path.is_file())
}

fn run_file(source: &Source, path: PathBuf) -> Result<Vec<CaseResult>> {
    let short = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let lower = short.to_lowercase();
    let golden = File { name: Path::new(&*source.file.name).with_file_name(&short).to_string_lossy().into(), path };
    let bytes = golden.bytes()?;
    let text = text_of(&bytes);
    let is_text = !BINARY.iter().any(|ending| lower.contains(ending))
        && !text.contains(|c: char| c == '\u{fffd}' || c.is_control() && !c.is_whitespace());
    let (verdicts, file) = match is_text.then(|| hex_lines(&text)) {
        Some(Err(LineError(line, cause))) if lower.contains(".hex") => {
            return Err(anyhow!("{}:{line}: {cause}", golden.name));
        }
        Some(Err(_)) => (text::judge(source, &text)?, &golden),
        Some(Ok(lines)) => {
            let own = Golden { name: &short, bytes: lines.concat(), lines: lines.iter().map(Vec::len).collect() };
            (bytes::judge(source, &own)?, source.file)
        }
        None => (bytes::judge(source, &Golden { name: &short, bytes, lines: Vec::new() })?, source.file),
    };
    let variant = source.batch.variant;
    let placed = |(line, case, outcome)| CaseResult {
        case: Case { variant: variant.into(), ..case },
        outcome,
        locations: vec![Location { file: file.name.clone(), line }],
    };
    Ok(verdicts.cases.into_iter().map(placed).chain([whole_test(source.file, variant, verdicts.rest)]).collect())
}

fn run(request: &Request, files: Vec<File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let (suite, learned) = (&request.suite, &Learned::default());
    let (command, timeout) = (suite.command.as_deref().unwrap_or_default(), FORMAT.timeout(suite));
    let goldens: HashMap<PathBuf, PathBuf> =
        files.iter().filter_map(|file| Some((file.path.clone(), beside(&file.path)?))).collect();
    let (files, others): (Vec<File>, Vec<File>) = files.into_iter().partition(|file| goldens.contains_key(&file.path));
    let is_whole = request.shard == opwatch_model::results::shard::Shard::WHOLE;
    ensure!(
        !files.is_empty() || !is_whole,
        "the suite has no cases: no source has a file .{} beside it",
        GOLDEN.join(", .")
    );
    each_file(request, files, host, sink, &|file| {
        let (bytes, variant) = (file.bytes()?, suite.variant_of(&file.name));
        // A disassembler's source is bytes, which hold no lines.
        let text = &Some(text_of(&bytes))
            .filter(|text| !text.contains('\0') && file.path.extension().is_none_or(|own| own != "bin" && own != "hex"))
            .unwrap_or_default();
        let batch = Batch { host, direction: Direction::Encode, variant, rows: &[], timeout };
        let source = Source {
            batch,
            command,
            learned,
            file,
            text,
            statements: Statements::find(text),
            taken: Default::default(),
        };
        Ok((run_file(&source, goldens[&file.path].clone())?, ()))
    })?;
    let names: Vec<String> = others.iter().map(|file| file.name.to_string()).collect();
    let note = format!("Left out {} with no golden file: {}.", count(names.len(), "source"), some_of(&names, 3));
    Ok(Summary { notes: Vec::from_iter((!names.is_empty()).then_some(note)), ..Summary::default() })
}
