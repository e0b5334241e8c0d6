//! Writing cases into a corpus that lacks them, in that corpus's own format.

use std::collections::BTreeSet;
use std::path::Path;

use opwatch_model::config::Suite;
use opwatch_model::{CaseResult, Kind};

use super::explore::export;
use crate::formats::suite::SuiteExt;
use crate::formats::{files, table};

pub struct NewTests<'a> {
    pub suite: &'a Suite,
    /// The corpus's place in the repository, and all files at or under it.
    pub root: &'a str,
    pub files: &'a [String],
    pub read: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    /// For a new file.
    pub name: &'a str,
    /// Each expects the right answer.
    pub tests: &'a [CaseResult],
}

/// A test as the fields of a table's row.
fn fields<'a>(
    CaseResult { case, outcome, .. }: &'a CaseResult,
    usual_variant: &str,
) -> Option<Vec<(&'static str, &'a str)>> {
    let mut fields = match case.kind {
        Kind::Encode => vec![("asm", &*case.input), ("bytes", &outcome.expected)],
        Kind::Decode => vec![("bytes", &*case.input), ("asm", &outcome.expected)],
        Kind::Execute => vec![("asm", &*case.input), ("inputs", &case.context), ("outputs", &outcome.expected)],
        _ => return None,
    };
    fields.extend((case.variant != usual_variant).then_some(("variant", &*case.variant)));
    Some(fields).filter(|_| !outcome.expected.starts_with("error"))
}

/// The files to write, by their place in the repository. A format that opwatch can't write gets none.
pub fn files(new: &NewTests) -> Vec<(String, Vec<u8>)> {
    let (suite, root) = (new.suite, new.root.trim_start_matches("./").trim_end_matches('/'));
    let inside = |file: &str| {
        Path::new(file).strip_prefix(if root == "." { "" } else { root }).map(Path::to_owned).unwrap_or_default()
    };
    let is_read = |file: &&String| *file == root || files::chooser(suite).is_ok_and(|chooses| chooses(&inside(file)));
    let own: Vec<&String> = new.files.iter().filter(is_read).collect();
    if suite.format == table::FORMAT.name && suite.generate.is_none() {
        let tests = || new.tests.iter().filter(|test| test.case.kind == suite.kind());
        let appended = own.iter().find_map(|file| {
            let variant = suite.variant_of(inside(file).to_str()?);
            let rows: Vec<_> = tests().filter_map(|test| fields(test, variant)).collect();
            Some(((*file).clone(), table::append(&(new.read)(file).filter(|_| !rows.is_empty())?, &rows)?))
        });
        return Vec::from_iter(appended);
    }
    let folder = own
        .iter()
        .find(|file| file.ends_with(".txt"))
        .or(own.first())
        .filter(|file| **file != root)
        .and_then(|file| Path::new(file).parent());
    let variants: BTreeSet<&str> =
        new.tests.iter().filter(|test| test.case.kind == Kind::Decode).map(|test| &*test.case.variant).collect();
    let folder = folder.filter(|_| !suite.has_rows() && export::suits_lit(suite));
    let lit = |(variant, at): (&str, u32)| {
        let file = folder?.join(format!("{}-{at}.txt", new.name)).to_str()?.to_owned();
        is_read(&&file).then(|| (file.clone(), export::lit(variant, new.tests).into_bytes()))
    };
    variants.into_iter().zip(1..).filter_map(lit).collect()
}
