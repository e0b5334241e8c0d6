//! The lines of `opwatch check --json`.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use opwatch_model::isa::encoding::wrong_bits;
use opwatch_model::{CaseResult, Difference, Kind, Location, Status};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Entry, Results};
use crate::base::row::LineError;

const LINE_BYTES: u64 = 16 << 20;

/// A status, or the lack of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
pub enum Standing {
    Ran(Status),
    NotRun,
}

impl From<Standing> for &str {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Ran(status) => status.name(),
            Standing::NotRun => "not-run",
        }
    }
}

impl TryFrom<String> for Standing {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let mut all = Status::ALL.iter().copied().map(Self::Ran).chain([Self::NotRun]);
        all.find(|&standing| <&str>::from(standing) == name).ok_or_else(|| format!("{name:?} is no status"))
    }
}

impl std::fmt::Display for Standing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str((*self).into())
    }
}

/// One location of one case.
#[derive(Debug, Serialize, Deserialize)]
pub struct Line<'a> {
    #[serde(default)]
    pub file: Cow<'a, str>,
    #[serde(default)]
    pub line: u32,
    pub kind: Kind,
    #[serde(default)]
    pub variant: Cow<'a, str>,
    #[serde(default)]
    pub opcode: Cow<'a, str>,
    pub input: Cow<'a, str>,
    #[serde(default)]
    pub expected: Cow<'a, str>,
    #[serde(default)]
    pub observed: Cow<'a, str>,
    pub status: Standing,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub context: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrong_bits: Option<String>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub note: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspect: bool,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub suite: Cow<'a, str>,
    /// The status in the words of the harness that gave it.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub native: Cow<'a, str>,
}

impl<'a> Line<'a> {
    pub fn new(suite: &'a str, case_result: &'a CaseResult, location: &'a Location) -> Self {
        let CaseResult { case, outcome, .. } = case_result;
        let mask = outcome.status.failing().then(|| wrong_bits(&outcome.expected, &outcome.observed)).flatten();
        Self {
            file: Cow::from(&*location.file),
            line: location.line,
            kind: case.kind,
            variant: Cow::from(&case.variant),
            opcode: Cow::from(&case.opcode),
            input: Cow::from(&case.input),
            expected: Cow::from(&outcome.expected),
            observed: Cow::from(&outcome.observed),
            status: Standing::Ran(outcome.status),
            context: Cow::from(&case.context),
            difference: outcome.difference,
            wrong_bits: mask.map(|mask| mask.to_string()),
            note: Cow::from(&outcome.note),
            suspect: outcome.suspect && outcome.difference.is_none(),
            suite: suite.into(),
            native: "".into(),
        }
    }
}

/// Reads lines one at a time, so that a file of any length fits in memory.
pub struct Lines<R> {
    reader: R,
    /// That of the line last read.
    pub number: u32,
    /// The file ended in the middle of that line.
    pub cut: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, number: 0, cut: false }
    }

    /// The error is what is wrong with the line.
    pub fn read(&mut self) -> Result<Option<Line<'static>>, String> {
        loop {
            self.number += 1;
            let mut bytes = Vec::new();
            match self.reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes).map_err(|e| e.to_string())? {
                0 => return Ok(None),
                size if size as u64 == LINE_BYTES => {
                    return Err(format!("the line is over the limit of {} MiB", LINE_BYTES >> 20));
                }
                _ => {}
            }
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            match serde_json::from_str(&text) {
                _ if text.trim().is_empty() => {}
                Ok(line) => return Ok(Some(line)),
                Err(error) => {
                    self.cut = error.is_eof() && !text.ends_with('\n');
                    let cause = if self.cut { "the file is cut short".into() } else { without_place(&error) };
                    return Err(format!("this is no line of `opwatch check --json`: {cause}"));
                }
            }
        }
    }
}

pub(super) fn without_place(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).to_owned()
}

pub(super) fn recognises(text: &str) -> bool {
    #[derive(Deserialize)]
    struct First {
        #[serde(rename = "input")]
        _input: IgnoredAny,
    }
    serde_json::from_str::<First>(text.trim_start().lines().next().unwrap_or_default()).is_ok()
}

pub(super) fn read(text: &str, results: &mut Results) -> Result<(), LineError> {
    let mut lines = Lines::new(text.as_bytes());
    loop {
        match lines.read() {
            Ok(Some(line)) => results.push(lines.number, Entry::Line(Box::new(line)))?,
            Ok(None) => return Ok(()),
            Err(_) if lines.cut => {
                results.incomplete = Some(format!("it ends in the middle of line {}", lines.number));
                return Ok(());
            }
            Err(cause) => return Err(LineError(lines.number, cause)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{outline, refusal};
    use super::*;

    const LINE: &str = r#"{"file":"a.s","line":7,"kind":"encode","variant":"x","opcode":"b","input":"b 8","expected":"01","observed":"03","status":"fail","context":".x","difference":"wrong-bytes","wrong_bits":"02","note":"n","suite":"s"}"#;

    #[test]
    fn a_line_survives_the_trip_and_branches_stay_apart() {
        let text = format!("{LINE}\n\n{}\n", LINE.replace("01", "07"));
        let case_results = super::super::read(text.as_bytes(), "r").unwrap().case_results();
        assert_eq!(
            serde_json::to_string(&Line::new("s", &case_results[0], &case_results[0].locations[0])).unwrap(),
            LINE
        );
        assert_ne!(case_results[0].case.key(), case_results[1].case.key());
    }

    #[test]
    fn a_cut_file_is_incomplete_and_a_wrong_line_is_refused() {
        let cut = outline(&format!("{LINE}\n{}", &LINE[..50]));
        assert_eq!(cut, (vec!["fail b 8".into()], "it ends in the middle of line 2".into()));
        let wrong = refusal(&format!("{LINE}\n{}\n", LINE.replace("fail", "bad")));
        assert_eq!(wrong, "r:2: this is no line of `opwatch check --json`: \"bad\" is no status");
    }
}
