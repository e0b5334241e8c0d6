//! The instructions of lit files as rows, under each variant that their RUN lines give llvm-mc.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::Location;
use opwatch_model::isa::encoding::Encoding;

use super::conditions::Features;
use super::script::Standing;
use super::{Context, file, source};
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::parallel::parallel;
use crate::base::request::{Request, Summary};
use crate::base::row::{LineError, Row};
use crate::drivers::llvm::Target;

/// Each row has its bytes or its text. A file that can't be read is one of the summary's problems.
pub fn read(request: &Request, files: &[File], host: &dyn Host, summary: &mut Summary) -> Result<Vec<(Location, Row)>> {
    let context = Context { request, host, features: Features::new(host, &request.suite.features), round_trips: false };
    let read = parallel(host.jobs(), files, |file| anyhow::Ok(rows_of(&context, file, &file.text()?)));
    let mut all = Vec::new();
    for (file, rows) in files.iter().zip(read) {
        match rows? {
            Ok(rows) => {
                all.extend(rows.into_iter().map(|row| (Location { file: file.name.clone(), line: row.line }, row)))
            }
            Err(LineError(line, cause)) => summary.problems.push(format!("{}:{line}: {cause}", file.name)),
        }
    }
    Ok(all)
}

fn rows_of(context: &Context, file: &File, text: &str) -> Result<Vec<Row>, LineError> {
    let (_, pipelines, standing) = file::read_script(context, file, text)?;
    if pipelines.is_empty() {
        return Err(LineError(1, "it has no RUN line".into()));
    }
    let running = pipelines.iter().filter(|_| !matches!(standing, Standing::Unsupported(_)));
    let stages = running.filter_map(|pipeline| pipeline.stages.iter().find(|stage| stage.program() == "llvm-mc"));
    let targets: BTreeMap<(String, bool), Target> = stages
        .map(|stage| Target::parse(&stage.words[1..]))
        .map(|target| ((target.to_string(), target.decoding), target))
        .collect();
    let (mut rows, mut sources) = (Vec::new(), BTreeMap::new());
    for ((variant, decoding), target) in targets {
        let sign = source::comment_sign(&target.triple);
        let source = sources.entry((sign, decoding)).or_insert_with(|| source::read(text, sign, decoding));
        let row = |line, asm: &str, bytes: Option<Vec<u8>>| Row {
            line,
            asm: asm.to_owned(),
            bytes: bytes.map(Encoding::from_bytes),
            variant: variant.clone(),
            ..Row::default()
        };
        let instructions = || source.statements.iter().filter(|statement| statement.is_instruction);
        if decoding {
            rows.extend(instructions().map(|statement| row(statement.line, "", source::bytes(&statement.text))));
            continue;
        }
        rows.extend(instructions().map(|statement| row(statement.line, &statement.text, None)));
        // What can't be assembled outside its file is taken from the checks.
        if source.has_macros || instructions().any(|statement| !statement.context.is_empty()) {
            let listed = |line: &str| source::bytes(line.split_once("encoding: [")?.1.split(']').next()?);
            rows.extend(text.lines().zip(1..).filter_map(|(line, number)| Some(row(number, "", Some(listed(line)?)))));
        }
    }
    Ok(rows)
}
