//! A corpus's own encodings, from which each variant's exploration starts.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use opwatch_model::Location;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::parts;

use super::Build;
use crate::analysis::probe::ask::Asker;
use crate::analysis::probe::isolate::{Input, Question};
use crate::analysis::probe::survey::Survey;
use crate::base::files::File;
use crate::base::parallel::parallel;
use crate::base::request::Summary;
use crate::base::row::Row;
use crate::evaluate::tool;
use crate::formats;
use crate::tool::driver::Answer;

/// A survey of each variant under which the build decodes something of the corpus.
pub fn survey<'a>(build: Build<'a>, files: &[File], summary: &mut Summary) -> Result<Vec<Survey<'a>>> {
    let rows = match formats::of(&build.request.suite)?.instructions() {
        Some(own) => (own.rows)(build.request, files, build.host, summary)?,
        None => formats::rows::read_files(&build.request.suite, files)?,
    };
    let mut variants: BTreeMap<&str, Vec<&(Location, Row)>> = BTreeMap::new();
    rows.iter().for_each(|placed| variants.entry(&placed.1.variant).or_default().push(placed));
    let variants: Vec<_> = variants.into_iter().collect();
    let started = parallel(build.host.jobs(), &variants, |(variant, rows)| {
        let mut asker = Asker::new(build, variant, 1)?;
        let seeds = encodings(&asker, rows)?;
        let known: Vec<&[u8]> = seeds.iter().map(|(_, encoding)| &encoding.bytes[..]).collect();
        anyhow::Ok(match asker.prepare(&known)? {
            Some(answer) => Err(tool::show(&Row::default(), &answer)),
            None => Ok(Survey::new(asker, variant, seeds)?),
        })
    });
    let mut surveys = Vec::new();
    for ((variant, _), started) in variants.iter().zip(started) {
        match started? {
            Ok(survey) => surveys.extend((survey.mnemonics() > 0).then_some(survey)),
            Err(why) => summary.notes.push(format!("The good build can't decode under `{variant}`: {why}")),
        }
    }
    Ok(surveys)
}

/// The rows' distinct encodings. Rows that give only text are assembled.
fn encodings(asker: &Asker, rows: &[&(Location, Row)]) -> Result<Vec<(Location, Encoding)>> {
    let (mut texts, can_encode) = (HashSet::new(), asker.can_encode());
    let written: Vec<_> =
        rows.iter().filter(|(_, row)| can_encode && row.bytes.is_none() && texts.insert(&row.asm)).collect();
    let questions: Vec<Question> = written
        .iter()
        .map(|(_, row)| Question { input: Input::Text(&row.asm), group: (parts(&row.asm).opcode, ""), change: 0 })
        .collect();
    let assembled = written.iter().zip(asker.ask(&questions)?).filter_map(|((location, _), answer)| match answer? {
        Answer::Bytes(bytes) => Some((location.clone(), Encoding::from_bytes(bytes))),
        _ => None,
    });
    let given = rows.iter().filter_map(|(location, row)| Some((location.clone(), row.bytes.clone()?)));
    let mut seen = HashSet::new();
    Ok(assembled
        .chain(given)
        .filter(|(_, encoding)| !encoding.bytes.is_empty() && seen.insert(encoding.bytes.clone()))
        .collect())
}
