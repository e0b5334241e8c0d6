//! What Automake's `make check` prints. The files that it writes don't name every test, and are refused.

mod folders;
mod stops;
mod summary;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use opwatch_model::Status;
use opwatch_model::base::text::count;
use regex::Regex;

use self::folders::Folders;
use self::stops::Stops;
use self::summary::{Summary, is_rule};
use super::tap::diagnostics;
use super::tap::point::{Point, leading_number};
use super::{Entry, Group, LABEL_BYTES, Results, TESTS, Test, cause, dejagnu, kept, naming, too_many};
use crate::base::pattern::regex;
use crate::base::row::LineError;

const WORDS: [(&str, Status); 6] = [
    ("PASS", Status::Pass),
    ("FAIL", Status::Fail),
    ("ERROR", Status::Fail),
    ("XFAIL", Status::Xfail),
    ("XPASS", Status::Xpass),
    ("SKIP", Status::Unsupported),
];

/// How the TAP driver says that a script did not report all its tests.
const CUT_SHORT: [&str; 3] = ["too few tests run", "missing test plan", "Bail out!"];

/// What the TAP driver adds to a test that is out of place.
static MISPLACED: LazyLock<Regex> =
    LazyLock::new(|| regex(r" # (UNPLANNED|AFTER LATE PLAN|OUT-OF-ORDER)(?: \(expecting \d+\))?$"));
/// The last line of a test's own log.
static EXITED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:PASS|FAIL|SKIP|ERROR) \S+ \(exit status: \d+\)$"));

fn result(line: &str) -> Option<(&'static str, Status, &str)> {
    WORDS
        .into_iter()
        .find_map(|(word, status)| Some((word, status, line.strip_prefix(word)?.strip_prefix(": ")?.trim())))
}

/// Whether a line opens `test-suite.log`. `ruled` says that it follows a rule.
fn starts_log(line: &str, ruled: bool) -> bool {
    ruled && line.starts_with("   ") && line.trim_end().ends_with(".log") || line.starts_with(".. contents:: :depth:")
}

/// Whether a text is Automake's, whatever the tests have printed into it.
pub fn recognises(text: &str) -> bool {
    let (mut lines, mut ruled, mut started) = (text.lines(), false, false);
    while let Some(line) = lines.next() {
        let summed = ruled && summary::read(line, lines.clone()).is_some();
        if summed || starts_log(line, ruled) || started && result(line).is_some() {
            return true;
        }
        (ruled, started) = (is_rule(line), started || line.ends_with(" check-TESTS"));
    }
    false
}

/// What a line is part of, if it is a file that Automake keeps for one test.
fn file_of_one_test(line: &str) -> Option<&'static str> {
    if line.starts_with(":test-result:") {
        return Some("a .trs file names no test");
    }
    (line.ends_with(')') && EXITED.is_match(line)).then_some("this is the log of a single test")
}

/// Whether a line suggests Automake, in a text that no format has claimed.
pub fn suggests(line: &str) -> bool {
    line.starts_with("SKIP: ") || file_of_one_test(line).is_some()
}

fn refusal(line: u32, why: &str) -> LineError {
    LineError(line, format!("{why}; give opwatch what `make check` prints instead"))
}

#[derive(Default)]
struct Reader<'a> {
    folders: Folders<'a>,
    stops: Stops,
    /// The tests since the latest summary, each with the comments that the TAP driver passed on.
    tests: Vec<(Test, Vec<&'a str>)>,
    /// Where each script's latest test is among them. Under `make -j`, the lines of scripts are mixed.
    latest: HashMap<&'a str, usize>,
    incomplete: Option<String>,
}

impl<'a> Reader<'a> {
    fn result(&mut self, word: &'static str, status: Status, text: &'a str, line: u32) {
        let (script, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (name, within, reason) = if let Some((number, _)) = leading_number(rest) {
            let misplaced = MISPLACED.captures(rest).filter(|_| word == "ERROR");
            let point = Point::read(&rest[..rest.len() - misplaced.as_ref().map_or(0, |found| found[0].len())]);
            (point.name(number), Some(script), misplaced.map_or(point.reason, |found| found[1].to_owned()))
        } else if let Some(said) = rest.strip_prefix("- ").filter(|_| ["ERROR", "SKIP"].contains(&word)) {
            if word == "ERROR" && CUT_SHORT.iter().any(|start| said.starts_with(start)) {
                self.incomplete
                    .get_or_insert(format!("a script stopped early; line {line}: {}", kept(text, LABEL_BYTES)));
            }
            (script.to_owned(), None, said.to_owned())
        } else {
            (text.to_owned(), None, String::new())
        };
        let subject = within.map_or("", |script| naming::stem(script).unwrap_or(script));
        let (context, subject) = (kept(&self.folders.path(within), LABEL_BYTES), kept(subject, LABEL_BYTES));
        let group = Arc::new(Group { context, subject, ..Group::default() });
        let mut test = Test::new(&group, &name, line, word, Some(status));
        if !reason.is_empty() {
            test.cause = cause(&reason);
        }
        self.latest.insert(script, self.tests.len());
        self.tests.push((test, Vec::new()));
    }

    fn comment(&mut self, line: &'a str) {
        if let Some((script, comment)) = line.strip_prefix("# ").and_then(|rest| rest.split_once(':'))
            && let Some((test, comments)) = self.latest.get(script).map(|&at| &mut self.tests[at])
            && test.native == "FAIL"
            && comments.len() < diagnostics::LINES
        {
            comments.push(comment);
        }
    }

    /// Compares the tests with their summary, which is the only guard against other output that looks like a result.
    fn check(&mut self, Summary { tests, serial }: Summary, line: u32) -> Result<(), LineError> {
        self.tests.retain(|(test, _)| !serial || test.native != "ERROR");
        let Some(total) = tests else {
            self.incomplete.get_or_insert(format!("the summary at line {line} is cut short"));
            return Ok(());
        };
        let (counted, listed) = (count(total, "test"), count(self.tests.len(), "result"));
        if let Some((first, _)) = self.tests.first().filter(|_| self.tests.len() > total) {
            let cause = format!("the summary counts {counted}, but there are {listed} from line {} on", first.line);
            return Err(LineError(line, format!("{cause}; something else prints lines that look like results")));
        }
        if self.tests.len() < total {
            self.incomplete.get_or_insert(format!("the summary at line {line} counts {counted}, but follows {listed}"));
        }
        Ok(())
    }

    fn end_tests(&mut self, results: &mut Results) -> Result<(), LineError> {
        self.folders.end_tests();
        self.latest = HashMap::new();
        for (mut test, comments) in self.tests.drain(..) {
            if !comments.is_empty() {
                test.cause = diagnostics::of_comments(&comments);
            }
            results.push(test.line, Entry::Test(test))?;
        }
        Ok(())
    }
}

pub fn read(text: &str, results: &mut Results) -> Result<(), LineError> {
    let (mut reader, mut lines) = (Reader::default(), text.lines().zip(1..));
    // `VERBOSE=1` prints test-suite.log before the summary, and CI scripts print it behind. It repeats results.
    let (mut ruled, mut in_log, mut ended) = (false, false, false);
    while let Some((line, number)) = lines.next() {
        let unread = reader.tests.is_empty() && results.entries.is_empty();
        if let Some(summary) = ruled.then(|| summary::read(line, lines.clone().map(|(line, _)| line))).flatten() {
            reader.check(summary, number)?;
            reader.stops.summary();
            reader.end_tests(results)?;
            (in_log, ended) = (false, true);
        } else if in_log {
            // What a failed test printed.
        } else if starts_log(line, ruled) {
            if unread {
                return Err(refusal(number, "test-suite.log leaves out the tests that passed"));
            }
            in_log = true;
        } else if let Some((word, status, text)) = result(line) {
            if reader.tests.len() == TESTS {
                return Err(too_many(number));
            }
            reader.result(word, status, text, number);
            // After the last summary, an `ERROR:` is more likely the complaint of whatever ran `make`.
            ended &= word == "ERROR";
        } else if let Some(why) = file_of_one_test(line).filter(|_| !ended) {
            return Err(refusal(number, why));
        } else if dejagnu::recognises(line) || dejagnu::is_result(line) {
            let advice = "import DejaGnu's .sum file and the output of Automake's tests apart";
            return Err(LineError(number, format!("DejaGnu's output is mixed with Automake's; {advice}")));
        } else {
            ended &= !line.ends_with(" check-TESTS");
            reader.comment(line);
            reader.folders.follow(line);
            reader.stops.follow(line, number);
        }
        ruled = is_rule(line);
    }
    if !ended {
        reader.incomplete.get_or_insert("it has no closing summary, so the run was interrupted".into());
        reader.end_tests(results)?;
    } else if let Some((test, _)) = reader.tests.first() {
        results.notes.push(format!("the ERROR at line {} follows the last summary, and is left out", test.line));
    }
    results.incomplete = reader.incomplete;
    reader.stops.settle(results);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::tests::{contexts, notes, observed, outline, refusal};

    const LOG: &str = "=====\n   asm 2: test-suite.log\n=====\n\n# TOTAL: 2\n\n.. contents:: :depth: 2\n\nFAIL: b\n=======\n\n\
                       1..1\nok 1\nPASS: inner\nFAIL b.sh (exit status: 1)\n\n";

    fn summary(total: usize) -> String {
        format!("=====\nTestsuite summary for asm 2\n=====\n# TOTAL: {total}\n# PASS:  1\n# ERROR: 0\n=====\n")
    }

    #[test]
    fn every_result_is_read_with_or_without_colour() {
        let text = format!("\x1b[0;32mPASS\x1b[m: a\nFAIL: b\nSKIP: c\nXFAIL: d\nXPASS: e\nERROR: f\n{}", summary(6));
        let (tests, incomplete) = outline(&text);
        assert_eq!(tests, ["pass a", "fail b", "unsupported c", "xfail d", "xpass e", "fail f"]);
        assert_eq!((&*incomplete, &*observed(&text)[5]), ("", "ERROR"));
    }

    #[test]
    fn the_tap_drivers_tests_are_named_without_their_numbers_and_directives() {
        let text = "FAIL: m.tap 1 - mov r0, \\#1\nPASS: n.tap 1\n# m.tap: got 03\n# n.tap: fine\nSKIP: m.tap 2 vadd # SKIP no FPU\n\
                    ERROR: m.tap 7 - b # OUT-OF-ORDER (expecting 3)\nERROR: m.tap - exited with status 1\nSKIP: o.tap - no target\n"
            .to_owned()
            + &summary(6);
        let (tests, incomplete) = outline(&text);
        assert_eq!(
            tests,
            ["fail mov r0, #1", "pass test 1", "unsupported vadd", "fail b", "fail m.tap", "unsupported o.tap"]
        );
        assert_eq!(
            observed(&text),
            [
                "FAIL: got 03",
                "success",
                "SKIP: no FPU",
                "ERROR: OUT-OF-ORDER",
                "ERROR: exited with status 1",
                "SKIP: no target"
            ]
        );
        assert_eq!((&*incomplete, contexts(&text)[..2].join(" ")), ("", "m.tap n.tap".into()));
    }

    #[test]
    fn folders_keep_tests_of_one_name_apart() {
        let tests = format!("PASS: a\n{}", summary(1));
        let within = |folder: &str, text: &str| {
            format!(
                "Making check in {folder}\nmake[1]: Entering directory '/x'\n{text}make[1]: Leaving directory '/x'\n"
            )
        };
        let text = within("arm", &(within("t", &tests) + &within(".", &tests))) + &within("doc", "") + &tests;
        assert_eq!(contexts(&text), ["arm/t", "arm", ""]);
        assert_eq!(contexts(&format!("Making check in arm\n{tests}{tests}")), ["arm", ""]);
    }

    #[test]
    fn the_serial_harness_mixes_in_what_its_tests_print() {
        for banner in ["1 of 1 test failed", "1 test passed", "All 1 tests behaved as expected (1 expected failure)"] {
            let text =
                format!("1..1\nok 1\nERROR: oops\nFAIL: a\nSKIP: b\n=====\n{banner}\n(1 test was not run)\n=====\n");
            assert_eq!(outline(&text), (vec!["fail a".into(), "unsupported b".into()], String::new()), "{banner}");
        }
        let stray = refusal("PASS: inner\nPASS: a\n=====\n1 test passed\n=====\n");
        assert!(stray.starts_with("r:4: the summary counts 1 test, but there are 2 results from line 1 on"), "{stray}");
    }

    #[test]
    fn a_printed_log_adds_no_tests() {
        let (tests, summary) = ("PASS: a.sh\nFAIL: b.sh\n", summary(2));
        for text in [format!("{tests}{LOG}{summary}"), format!("{tests}{summary}{LOG}")] {
            assert_eq!(outline(&text), (vec!["pass a.sh".into(), "fail b.sh".into()], String::new()));
        }
        let text = format!("{tests}{summary}ERROR: the job failed\n");
        assert_eq!(notes(&text), ["the ERROR at line 10 follows the last summary, and is left out"]);
    }

    #[test]
    fn missing_tests_make_the_file_incomplete() {
        for (text, incomplete) in [
            ("PASS: a\nSKIP: b\n".into(), "it has no closing summary"),
            (format!("PASS: a\n{}make  check-TESTS\n", summary(1)), "it has no closing summary"),
            ("PASS: a\n=====\nTestsuite summary\n".into(), "the summary at line 3 is cut short"),
            (format!("PASS: a\n{}", summary(3)), "the summary at line 3 counts 3 tests, but follows 1 result"),
            (format!("ERROR: a.t - Bail out! x\n{}", summary(1)), "a script stopped early; line 1: a.t - Bail out! x"),
        ] {
            assert!(outline(&text).1.starts_with(incomplete), "{text}");
        }
        assert_eq!(outline("PASS: a\nSKIP: b\n").0, ["pass a", "unsupported b"]);
    }

    #[test]
    fn makes_errors_show_the_folders_that_were_not_tested() {
        let error = |target: &str| format!("make: *** [Makefile:9: {target}] Error 2\n");
        let failed = format!("Making check in a\nFAIL: a\n{}{}", summary(1), error("check-am"));
        let stopped = failed.clone() + &error("check-recursive");
        assert!(outline(&stopped).1.is_empty() && notes(&stopped)[0].starts_with("make stopped at line 11"));
        assert!(notes(&(stopped + "make: Target 'check' not remade because of errors.\n")).is_empty());
        let unbuilt = format!("{failed}Making check in b\n{}", error("check-am"));
        assert_eq!(outline(&unbuilt).1, "make failed at line 12, before a folder's tests ran");
    }

    #[test]
    fn files_that_do_not_name_every_test_are_refused() {
        for (text, start) in [
            (LOG.into(), "r:2: test-suite.log leaves out the tests that passed; give opwatch what `make check` prints"),
            (":recheck: no\n:test-result: PASS\n".into(), "r:2: a .trs file names no test"),
            ("PASS: inner\nFAIL b.sh (exit status: 1)\n".into(), "r:2: this is the log of a single test"),
            (format!("Running ./a.exp ...\nPASS: a\n{}", summary(1)), "r:1: DejaGnu's output is mixed with Automake's"),
        ] {
            assert!(refusal(&text).starts_with(start), "{text}");
        }
    }
}
