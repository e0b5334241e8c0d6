//! Running the formats that give an instruction's text and bytes, and leave the rest to a driver.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::mpsc::sync_channel;

use anyhow::{Context, Result, anyhow, ensure};
use opwatch_model::config::Suite;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::identity;
use opwatch_model::protocol::TEXT_BYTES;
use opwatch_model::results::shard::Shard;
use opwatch_model::{CaseResult, Kind, Location, Status};
use regex::Regex;

use super::descriptor::Source;
use super::suite::SuiteExt;
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::parallel::parallel;
use crate::base::pattern::regex;
use crate::base::request::{Request, Sink, Summary};
use crate::base::row::{LineError, Row};
use crate::drivers;
use crate::evaluate::judge::{input_of, is_chosen, judge, passing};
use crate::evaluate::selection::Selector;
use crate::evaluate::spool::Spool;
use crate::evaluate::tool::Tool;
use crate::tool::isolate::Unusable;

/// A corpus is judged in parts, which bounds the memory that it takes. Each has this many rows and values.
const PART: usize = 100_000;

/// So many rows are looked through for the chosen cases at a time.
const SIFTED_AT_ONCE: usize = 16_000;

/// The codes with which a tool colours its output for a terminal.
static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*[mK]"));

/// Gives a row with no answer the one that the suite holds for it.
fn fill_answer(suite: &Suite, row: &mut Row) {
    let Some(answers) = &suite.answers else { return };
    let input = match &row.bytes {
        Some(bytes) if row.asm.is_empty() => bytes.hex(),
        Some(_) => return,
        None => row.asm.clone(),
    };
    match answers.get(&Suite::answer_key(&row.variant, &input)) {
        Some(answer) if answer.is_empty() => row.reject = true,
        Some(answer) if row.bytes.is_none() => row.bytes = Encoding::parse(answer),
        Some(answer) => row.asm = answer.clone(),
        None => {}
    }
}

/// Reads every row of a suite.
pub fn scan_rows(suite: &Suite, root: &Path, mut take: impl FnMut(Location, Row)) -> Result<()> {
    let mut empty = true;
    for file in super::files::list(suite, root)? {
        scan_file(suite, &file, |location, row| {
            empty = false;
            take(location, row);
        })?;
    }
    ensure!(!empty, "the suite has no cases: {} holds no instruction", root.display());
    Ok(())
}

/// Writes each of a suite's cases as an upload's entry, as it is when it passes. No tool is run.
pub fn list_cases(suite: &Suite, root: &Path, out: &mut dyn Write) -> Result<()> {
    let (mut spool, kind) = (Spool::new(1)?, suite.kind());
    scan_rows(suite, root, |location, row| spool.add(&[passing(kind, location, &row)]))?;
    spool.fold(None, out)
}

pub fn read_files(suite: &Suite, files: &[File]) -> Result<Vec<(Location, Row)>> {
    let mut rows = Vec::new();
    for file in files {
        scan_file(suite, file, |location, row| rows.push((location, row)))?;
    }
    Ok(rows)
}

fn scan_file(suite: &Suite, file: &File, mut take: impl FnMut(Location, Row)) -> Result<()> {
    let format =
        super::of(suite)?.rows().with_context(|| format!("files of format `{}` list no encodings", suite.format))?;
    let variant = suite.variant_of(&file.name);
    let mut each = |mut row: Row| {
        let size =
            row.asm.len().max(row.variant.len()).max(row.bytes.as_ref().map_or(0, |bytes| 2 * bytes.bytes.len()));
        if size > TEXT_BYTES && !format.long_rows {
            return Err(LineError(row.line, format!("a field is over the limit of {TEXT_BYTES} bytes")));
        }
        if row.variant.is_empty() {
            variant.clone_into(&mut row.variant);
        }
        fill_answer(suite, &mut row);
        take(Location { file: file.name.clone(), line: row.line }, row);
        Ok(())
    };
    let (text, kind, rejects) = (file.text()?, suite.kind(), suite.kind == Some(Kind::Reject));
    let source = Source {
        path: &file.path,
        text: &COLOUR.replace_all(&text, ""),
        kind,
        variant,
        rejects,
        ignore: &suite.ignore,
    };
    let scanned = (format.scan)(source, &mut each);
    scanned.map_err(|LineError(line, cause)| anyhow!("{}:{line}: {cause}", file.path.display()))
}

/// Reads the rows of a request's chosen cases, so that running it again and again reads no file.
pub fn read_chosen(request: &mut Request, jobs: usize) -> Result<()> {
    let Some(selector) = request.only.as_ref().filter(|_| request.suite.has_rows()).map(Selector::new) else {
        return Ok(());
    };
    let (mut rows, mut waiting, kind) = (Vec::new(), Vec::new(), request.suite.kind());
    let mut sift = |waiting: &mut Vec<(Location, Row)>| {
        let chosen = |chunk: &&[(Location, Row)]| {
            chunk.iter().filter(|own| is_chosen(&selector, kind, &own.1)).cloned().collect::<Vec<_>>()
        };
        rows.extend(parallel(jobs, &waiting.chunks(1000).collect::<Vec<_>>(), chosen).concat());
        waiting.clear();
    };
    scan_rows(&request.suite, &request.root, |location, row| {
        waiting.push((location, row));
        if waiting.len() == SIFTED_AT_ONCE {
            sift(&mut waiting);
        }
    })?;
    sift(&mut waiting);
    request.chosen_rows = Some(rows);
    Ok(())
}

pub fn run(request: &Request, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let (suite, kind) = (&request.suite, request.suite.kind());
    let (descriptor, timeout) = (drivers::of(suite)?, super::of(suite)?.timeout(suite));
    let (driver, selector) = ((descriptor.open)(suite, kind)?, request.only.as_ref().map(Selector::new));
    let unusable = if selector.is_some() { Unusable::FailsAll } else { Unusable::IsError };
    let tool = Tool { driver: &*driver, host, variant: "", timeout, unusable };
    let (mut ran, mut has_rows) = (false, false);
    let mut reason = "none of the chosen cases is in the corpus".to_owned();
    let mut run_part = |rows: Vec<(Location, Row)>, is_last: bool| {
        has_rows |= !rows.is_empty();
        let case_results = judge(request, tool, kind, rows, selector.as_ref())?;
        // A variant may be too new for the tool, but one that no case can run under is probably misspelt.
        let counts =
            |case_result: &CaseResult| !descriptor.checks_variants || case_result.outcome.status != Status::Unsupported;
        ran |= case_results.iter().any(counts);
        case_results.first().into_iter().for_each(|first| reason.clone_from(&first.outcome.observed));
        if ran || !is_last {
            sink(case_results);
        }
        Ok(())
    };
    match request.chosen_rows.clone() {
        Some(rows) => run_part(rows, true)?,
        None => in_parts(request, run_part)?,
    }
    ensure!(ran || !has_rows && request.shard != Shard::WHOLE, "{reason}");
    Ok(Summary::default())
}

/// Hands over the rows of a request's shard, and says which part is the last. The next part is read meanwhile.
fn in_parts(request: &Request, mut take: impl FnMut(Vec<(Location, Row)>, bool) -> Result<()>) -> Result<()> {
    let (suite, kind, (sender, parts)) = (&request.suite, request.suite.kind(), sync_channel(0));
    let read = move || {
        let (mut part, mut size, mut is_empty) = (Vec::new(), 0, true);
        for file in super::files::list(suite, &request.root)? {
            scan_file(suite, &file, |location, row| {
                is_empty = false;
                // Rows with one input stay together, so that they are told apart as in a whole run.
                if request.shard == Shard::WHOLE || request.shard.holds(&identity(&input_of(kind, &row))) {
                    size += 1 + row.inputs.len() + row.outputs.len();
                    part.push((location, row));
                }
            })?;
            if size >= PART && sender.send((std::mem::take(&mut part), false)).is_err() {
                return Ok(());
            }
            size = if part.is_empty() { 0 } else { size };
        }
        ensure!(!is_empty, "the suite has no cases: {} holds no instruction", request.root.display());
        let _ = sender.send((part, true));
        Ok(())
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(read);
        for (rows, is_last) in parts {
            let mut rows = rows.into_iter();
            while rows.len() > PART {
                take(rows.by_ref().take(PART).collect(), false)?;
            }
            take(rows.collect(), is_last)?;
        }
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
