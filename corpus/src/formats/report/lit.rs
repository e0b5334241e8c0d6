//! What `lit -o` writes.

use std::sync::Arc;

use opwatch_model::Status;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Entry, LABEL_BYTES, Results, TESTS, Test, cause, kept};
use crate::base::row::LineError;

const CODES: [(&str, Option<Status>); 11] = [
    ("PASS", Some(Status::Pass)),
    ("FLAKYPASS", Some(Status::Pass)),
    ("FIXED", Some(Status::Pass)),
    ("FAIL", Some(Status::Fail)),
    ("TIMEOUT", Some(Status::Timeout)),
    ("XFAIL", Some(Status::Xfail)),
    ("XPASS", Some(Status::Xpass)),
    ("UNSUPPORTED", Some(Status::Unsupported)),
    ("UNRESOLVED", None),
    ("EXCLUDED", None),
    ("SKIPPED", None),
];

/// A suite can define codes of its own.
const UNKNOWN: &str = "unknown code";

#[derive(Deserialize)]
struct File {
    #[serde(deserialize_with = "tests")]
    tests: Vec<Entry>,
}

#[derive(Deserialize)]
struct Written {
    name: String,
    code: String,
    output: Option<String>,
}

/// The cause in a lit test's output: in what its commands printed, and not in the commands.
pub fn cause_in(output: &str) -> String {
    let printed: Vec<&str> = output.lines().take(1000).filter_map(|line| line.strip_prefix("# | ")).collect();
    match output.lines().find(|line| line.starts_with("# error: ")) {
        _ if !printed.is_empty() => cause(&printed.join("\n")),
        Some(ending) => cause(&ending[2..]),
        None => cause(output),
    }
}

/// Takes the tests one at a time, so that their output is not kept.
fn tests<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Entry>, D::Error> {
    struct Tests;
    impl<'de> Visitor<'de> for Tests {
        type Value = Vec<Entry>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a list of tests")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Entry>, A::Error> {
            let (mut entries, group) = (Vec::new(), Arc::default());
            while let Some(Written { name, code, output }) = list.next_element()? {
                if entries.len() == TESTS {
                    return Err(A::Error::custom(super::too_many(0).1));
                }
                let known = CODES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(code.trim()));
                let (native, status) = known.unwrap_or((UNKNOWN, None));
                let mut test = Test::new(&group, &name, 1, native, status);
                if let Some(at) = test.name.find(" :: ") {
                    test.own = at + " :: ".len();
                    test.file = Some(kept(&test.name[test.own..], LABEL_BYTES).into());
                }
                test.cause = match status {
                    _ if known.is_none() => kept(&code, LABEL_BYTES),
                    Some(Status::Pass | Status::Xpass | Status::Timeout) => String::new(),
                    _ => cause_in(&output.unwrap_or_default()),
                };
                entries.push(Entry::Test(test));
            }
            Ok(entries)
        }
    }
    deserializer.deserialize_seq(Tests)
}

pub fn read(text: &str, results: &mut Results) -> Result<(), LineError> {
    let file: File = serde_json::from_str(text).map_err(|error| {
        let cause = if error.is_eof() { "the file is cut short".into() } else { super::line::without_place(&error) };
        LineError(error.line() as u32, format!("can't be read as lit's JSON: {cause}"))
    })?;
    results.notes.extend(file.tests.iter().find_map(|entry| match entry {
        Entry::Test(Test { native: UNKNOWN, cause: code, .. }) => {
            Some(format!("tests with an unknown code, such as {code:?}, count as not run"))
        }
        _ => None,
    }));
    results.entries = file.tests;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::tests::{outline, refusal};

    const FILE: &str = r##"{"__version__": [1], "tests": [
        {"code": "FLAKYPASS", "name": "S :: X86/add.s", "output": null, "metrics": {"size": 1}},
        {"code": "FAIL", "name": "S :: errors.s", "output": "# RUN: as errors.s\n# | /tmp/x1/errors.s:2: Error: bad\n"},
        {"code": "NOEXE", "name": "S :: b.test"}]}"##;

    #[test]
    fn codes_map_and_the_cause_is_what_the_tool_printed() {
        assert_eq!(outline(FILE).0, ["pass S :: X86/add.s", "fail S :: errors.s", "not-run S :: b.test"]);
        let results = super::super::read(FILE.as_bytes(), "r").unwrap();
        assert!(results.notes[0].contains("NOEXE"));
        let case_results = results.case_results();
        assert_eq!((&*case_results[0].case.opcode, &*case_results[0].locations[0].file), ("add", "X86/add.s"));
        assert_eq!(case_results[1].outcome.observed, "FAIL: errors.s: Error: bad");
    }

    #[test]
    fn a_cut_file_and_other_json_are_refused() {
        assert_eq!(refusal(&FILE[..80]), "r:2: can't be read as lit's JSON: the file is cut short");
        assert!(refusal("{\"suites\": []}").ends_with("missing field `tests`"));
    }
}
