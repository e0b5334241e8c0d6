//! Format `report`: the results files of other test harnesses, and of `opwatch check --json`.

mod automake;
mod command;
mod dejagnu;
mod junit;
mod line;
mod lit;
mod naming;
mod tap;

use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow, ensure};
use opwatch_model::base::text::{clip, printable, thousands};
use opwatch_model::isa::instruction;
use opwatch_model::protocol::TEXT_BYTES;
use opwatch_model::{Case, CaseResult, Difference, Kind, Location, Outcome, Status};
use regex::Regex;

pub use self::command::take_turn;
pub use self::line::{Line, Lines, Standing};
use super::descriptor::{FormatDescriptor, Method};
use super::each_file::SUCCESS;
use crate::base::files::FILE_BYTES;
use crate::base::pattern::regex;
use crate::base::row::LineError;
use crate::base::scrub;
use crate::evaluate::selection;

pub const FORMAT: FormatDescriptor =
    FormatDescriptor { name: "report", reads: |_| true, options: &["results"], method: Method::Command(command::run) };

/// The most tests in one file, planned ones included.
pub const TESTS: usize = 2_000_000;

/// The most that is kept of a name that many tests share.
const LABEL_BYTES: usize = 300;

/// The most locations that are kept for a case.
const LOCATIONS: usize = 20;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*[mK]"));

/// What a file says.
#[derive(Debug)]
pub struct Results {
    /// The format's name, for people.
    pub format: &'static str,
    /// Why the file may lack tests that exist.
    pub incomplete: Option<String>,
    /// Trouble that belongs to no test.
    pub notes: Vec<String>,
    file: Arc<str>,
    entries: Vec<Entry>,
    /// How many tests were planned, and never reported.
    unreported: usize,
}

#[derive(Debug)]
enum Entry {
    Test(Test),
    Line(Box<Line<'static>>),
}

/// What the tests of one script, class or suite share.
#[derive(Debug, Default)]
struct Group {
    variant: String,
    context: String,
    /// The opcode of the tests whose names suggest none.
    subject: String,
}

/// One occurrence of a test.
#[derive(Debug)]
struct Test {
    group: Arc<Group>,
    name: String,
    /// Where the test's own name starts in `name`, behind its suite or class.
    own: usize,
    /// The test's source, where the format gives it. Otherwise `line` is the results file's.
    file: Option<Arc<str>>,
    line: u32,
    /// `None` if it did not run.
    status: Option<Status>,
    /// The status in the format's own word.
    native: &'static str,
    /// Why it did not pass, in a line that is the same from run to run.
    cause: String,
}

impl Test {
    fn new(group: &Arc<Group>, name: &str, line: u32, native: &'static str, status: Option<Status>) -> Self {
        let (group, name) = (group.clone(), kept(name.trim(), TEXT_BYTES));
        Self { group, name, own: 0, file: None, line, status, native, cause: String::new() }
    }

    fn line(self, results: &Arc<str>) -> Line<'static> {
        let Self { group, name, own, file, line, status, native, cause } = self;
        let observed = match status {
            Some(Status::Pass) => SUCCESS.to_owned(),
            _ if cause.is_empty() => native.to_owned(),
            _ => format!("{native}: {cause}"),
        };
        let difference = match status {
            Some(Status::Fail) => Some(Difference::Other),
            Some(Status::Crash) => Some(Difference::Crash),
            Some(Status::Timeout) => Some(Difference::Timeout),
            _ => None,
        };
        Line {
            file: file.as_ref().unwrap_or(results).to_string().into(),
            line,
            kind: Kind::Test,
            variant: group.variant.clone().into(),
            opcode: naming::opcode(name.get(own..).unwrap_or(&name), &group.subject).into(),
            input: name.into(),
            expected: SUCCESS.into(),
            observed: observed.into(),
            status: status.map_or(Standing::NotRun, Standing::Ran),
            context: group.context.clone().into(),
            difference,
            wrong_bits: None,
            note: "".into(),
            suspect: false,
            suite: "".into(),
            native: native.into(),
        }
    }
}

/// Text as it is stored.
fn kept(text: &str, limit: usize) -> String {
    printable(&clip(text, limit))
}

/// The line of a test's output that says most about its failure.
fn cause(output: &str) -> String {
    scrub::gist(&COLOUR.replace_all(&output[..output.floor_char_boundary(64 << 10)], ""))
}

fn too_many(line: u32) -> LineError {
    LineError(line, format!("the file is over the limit of {} tests", thousands(TESTS as u64)))
}

impl Results {
    fn push(&mut self, line: u32, entry: Entry) -> Result<(), LineError> {
        if self.entries.len() == TESTS {
            return Err(too_many(line));
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Every occurrence of every test in the file's order, and then those that were only planned.
    pub fn lines(self) -> impl Iterator<Item = Line<'static>> {
        let (reported, group) = (self.entries.len(), Arc::default());
        let unreported = (reported + 1..=reported + self.unreported)
            .map(move |number| Entry::Test(Test::new(&group, &format!("test {number}"), 1, "missing", None)));
        self.entries.into_iter().chain(unreported).map(move |entry| match entry {
            Entry::Test(test) => test.line(&self.file),
            Entry::Line(line) => *line,
        })
    }

    /// How many tests were meant to run, and neither passed nor failed.
    fn unresolved(&self) -> usize {
        let unresolved =
            |entry: &&Entry| matches!(entry, Entry::Test(Test { status: None, native: "UNRESOLVED" | "error", .. }));
        self.entries.iter().filter(unresolved).count()
    }

    /// One for each occurrence of each test that ran.
    fn occurrences(mut self) -> Vec<CaseResult> {
        self.unreported = 0;
        self.lines().filter_map(Line::case_result).collect()
    }

    /// One for each case that ran, ready to store. Repeats of a name are one case, with the worst outcome.
    pub fn case_results(self) -> Vec<CaseResult> {
        let mut case_results = selection::fold(self.occurrences(), None);
        case_results.iter_mut().for_each(|case_result| case_result.locations.truncate(LOCATIONS));
        case_results
    }
}

impl Line<'_> {
    /// The case and its outcome as they are stored, if it ran.
    pub fn case_result(self) -> Option<CaseResult> {
        let Standing::Ran(status) = self.status else { return None };
        let [file, variant, opcode, input, expected, observed, context, note] =
            [self.file, self.variant, self.opcode, self.input, self.expected, self.observed, self.context, self.note]
                .map(|text| kept(&text, TEXT_BYTES));
        let opcode = if opcode.is_empty() { instruction::opcode(&input) } else { opcode };
        Some(CaseResult {
            case: Case { kind: self.kind, variant, input, context, twin: String::new(), opcode },
            outcome: Outcome { status, expected, observed, difference: self.difference, note, suspect: self.suspect },
            locations: vec![Location { file: file.into(), line: self.line }],
        })
    }
}

type Reader = fn(&str, &mut Results) -> Result<(), LineError>;

/// A file's format, by what it holds.
fn recognise(text: &str) -> Option<(&'static str, Reader)> {
    let (tap, dejagnu): ((_, Reader), (_, Reader)) = (("TAP", tap::read), ("DejaGnu", dejagnu::read));
    let automake: (_, Reader) = ("Automake", automake::read);
    let by_line = |line| tap::recognises(line).then_some(tap).or(dejagnu::recognises(line).then_some(dejagnu));
    match text.trim_start().chars().next()? {
        '<' => Some(("JUnit", junit::read)),
        '{' if line::recognises(text) => Some(("opwatch", line::read)),
        '{' => Some(("lit", lit::read)),
        _ if automake::recognises(text) => Some(automake),
        _ => text
            .lines()
            .find_map(by_line)
            .or_else(|| text.lines().any(automake::suggests).then_some(automake))
            .or_else(|| text.lines().any(dejagnu::is_result).then_some(dejagnu)),
    }
}

/// Reads a results file of any format. `name` is what messages and locations call it.
pub fn read(bytes: &[u8], name: &str) -> Result<Results> {
    ensure!(bytes.len() as u64 <= FILE_BYTES, "{name} is over the limit of {} MiB", FILE_BYTES >> 20);
    let mut text = encoding_rs::UTF_8.decode(bytes).0;
    if text.contains('\r') && !text.contains('\n') {
        text = text.replace('\r', "\n").into();
    }
    let text = COLOUR.replace_all(&text, "");
    ensure!(!text.trim_start().is_empty(), "{name} is empty");
    let (format, reader) = recognise(&text).ok_or_else(|| {
        let printed = "the output of Automake's `make check` or of `opwatch check --json`";
        anyhow!("{name} is none of lit's JSON, JUnit XML, a DejaGnu .sum, TAP, or {printed}")
    })?;
    let (incomplete, notes, entries) = Default::default();
    let mut results = Results { format, incomplete, notes, file: name.into(), entries, unreported: 0 };
    reader(&text, &mut results).map_err(|LineError(line, cause)| anyhow!("{name}:{line}: {}", kept(&cause, 500)))?;
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `status input` for each occurrence, and why the file is incomplete.
    pub fn outline(text: &str) -> (Vec<String>, String) {
        let mut results = read(text.as_bytes(), "r").unwrap();
        let incomplete = results.incomplete.take().unwrap_or_default();
        (results.lines().map(|line| format!("{} {}", line.status, line.input)).collect(), incomplete)
    }

    pub fn observed(text: &str) -> Vec<String> {
        read(text.as_bytes(), "r").unwrap().lines().map(|line| line.observed.into()).collect()
    }

    pub fn contexts(text: &str) -> Vec<String> {
        read(text.as_bytes(), "r").unwrap().lines().map(|line| line.context.into()).collect()
    }

    pub fn notes(text: &str) -> Vec<String> {
        read(text.as_bytes(), "r").unwrap().notes
    }

    pub fn refusal(text: &str) -> String {
        read(text.as_bytes(), "r").unwrap_err().to_string()
    }

    #[test]
    fn repeats_are_one_case_with_the_worst_outcome_and_tests_that_did_not_run_are_none() {
        let case_results =
            read(b"1..5\nok - add r1, r2\nnot ok - add r1,r2\nok - nop\0\n", "r").unwrap().case_results();
        let seen: Vec<_> =
            case_results.iter().map(|one| (&*one.case.opcode, one.outcome.status, one.locations.len())).collect();
        assert_eq!(seen, [("add", Status::Fail, 2), ("nop\u{fffd}", Status::Pass, 1)]);
    }

    #[test]
    fn a_file_reads_alike_however_it_was_saved() {
        let clean = "1..2\nok 1 - é\nnot ok 2 - b\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let others = [
            clean.replace("not ok", "\x1b[1;31mnot ok\x1b[0m"),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            format!("\u{feff}{}", clean.trim()),
        ];
        for bytes in others.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(read(&bytes, "r").unwrap().case_results(), read(clean.as_bytes(), "r").unwrap().case_results());
        }
    }

    #[test]
    fn what_is_no_results_file_is_refused() {
        assert_eq!(refusal(" \n"), "r is empty");
        assert!(refusal("make: *** No rule to make target").starts_with("r is none of lit's JSON"));
    }
}
