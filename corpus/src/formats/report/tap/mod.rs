//! The Test Anything Protocol, up to version 14.

pub mod diagnostics;
mod plans;
pub mod point;

use std::sync::{Arc, LazyLock};

use opwatch_model::Status;
use regex::Regex;

use self::diagnostics::{LINES, indent};
use self::plans::{Plans, plan};
use self::point::{Point, after_word, unescape, verdict};
use super::{Entry, Group, LABEL_BYTES, Results, Test, cause, kept, naming};
use crate::base::pattern::regex;
use crate::base::row::LineError;

/// How `prove -v` starts a script.
static SCRIPT: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:\[[\d:]+\] )?(\S+) \.{2,} ?$"));
/// How it ends one that passed.
static SCRIPT_PASSED: LazyLock<Regex> = LazyLock::new(|| regex(r"^ok(?: +[\d.]+ m?s\b.*)? *$"));
/// The marks of Linux's and GLib's harnesses, which comment on a test before they report it.
static COMMENTS_FIRST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:KTAP version |# (?:random seed:|selftests:| RUN ))"));

fn is_version(line: &str) -> bool {
    line.strip_prefix('K').unwrap_or(line).starts_with("TAP version ")
}

pub fn recognises(line: &str) -> bool {
    is_version(line) || after_word(line, "Bail out!").is_some() || plan(line).is_some() || verdict(line).is_some()
}

/// The indented tests that wait for the test that sums them up.
struct Subtests {
    line: u32,
    /// That of the outermost ones.
    indent: usize,
    /// The line and name of the first of those that failed.
    failed: Option<(u32, String)>,
}

/// What is known of the latest test, while more may follow.
#[derive(Default)]
struct Failure<'a> {
    comments: Vec<&'a str>,
    /// A blank line, or other output, has ended the comments.
    commented: bool,
    yaml: Vec<&'a str>,
    subtest: Option<String>,
}

#[derive(Default)]
struct Reader<'a> {
    group: Arc<Group>,
    plans: Plans,
    failure: Option<Failure<'a>>,
    subtests: Option<Subtests>,
    /// The indentation of the latest point, until its YAML block starts.
    point: Option<usize>,
    /// The indentation of the open YAML block.
    yaml: Option<usize>,
    /// The comments since the latest test, if the harness gives them first.
    ahead: Option<Vec<&'a str>>,
    note: Option<String>,
}

fn keep<'a>(lines: &mut Vec<&'a str>, line: &'a str) {
    if lines.len() < LINES {
        lines.push(line);
    }
}

impl<'a> Reader<'a> {
    /// Takes a line if it is part of a YAML block.
    fn yaml(&mut self, line: &'a str) -> bool {
        let (depth, text) = (indent(line), line.trim());
        match self.yaml {
            Some(open) if depth == open && text == "..." => self.yaml = None,
            Some(open) if depth >= open || text.is_empty() => {
                self.failure.iter_mut().for_each(|failure| keep(&mut failure.yaml, line));
            }
            _ if text == "---" && self.point.is_some_and(|point| depth > point) => {
                (self.yaml, self.point) = (Some(depth), None);
            }
            _ => {
                self.yaml = None;
                return false;
            }
        }
        true
    }

    fn comment(&mut self, comment: &'a str) {
        match (&mut self.ahead, &mut self.failure) {
            (Some(_), _) if diagnostics::is_heading(comment) => {}
            (Some(ahead), _) => keep(ahead, comment),
            (None, Some(failure)) if !failure.commented => keep(&mut failure.comments, comment),
            _ => {}
        }
    }

    /// Gives the latest test its cause, if it failed.
    fn explain(&mut self, results: &mut Results) {
        let (Some(failure), Some(Entry::Test(test))) = (self.failure.take(), results.entries.last_mut()) else {
            return;
        };
        let said = match &failure.yaml[..] {
            [] => diagnostics::of_comments(&failure.comments),
            yaml => diagnostics::of_yaml(yaml),
        };
        let subtest = failure.subtest.map(|name| format!("subtest {name} failed")).unwrap_or_default();
        let mut parts = vec![std::mem::take(&mut test.cause), said, subtest];
        parts.retain(|part| !part.is_empty());
        test.cause = parts.join("; ");
    }

    fn subtest(&mut self, ok: bool, point: &Point, depth: usize, line: u32) {
        let subtests = self.subtests.get_or_insert(Subtests { line, indent: depth, failed: None });
        if depth < subtests.indent {
            (subtests.indent, subtests.failed) = (depth, None);
        }
        if depth == subtests.indent && point.status(ok).1 == Status::Fail {
            subtests.failed.get_or_insert_with(|| (line, kept(&point.name(point.number.unwrap_or(1)), LABEL_BYTES)));
        }
    }

    fn test(&mut self, ok: bool, point: &Point, line: u32) -> Test {
        let ((native, status), number) = (point.status(ok), self.plans.point(point.number, line));
        // A script's name already tells its tests from those of other streams.
        let number = point.number.filter(|_| !self.group.context.is_empty()).unwrap_or(number);
        let mut test = Test::new(&self.group, &point.name(number), line, native, Some(status));
        let (ahead, failed) =
            (self.ahead.as_mut().map(std::mem::take), self.subtests.take().and_then(|all| all.failed));
        if status == Status::Fail {
            test.cause = cause(&ahead.unwrap_or_default().join("\n"));
            self.failure = Some(Failure { subtest: failed.map(|(_, name)| name), ..Failure::default() });
        } else if let (Status::Pass, Some((inner, _))) = (status, failed) {
            self.note.get_or_insert(format!("the subtest at line {inner} fails, but its test at line {line} passes"));
        }
        if test.cause.is_empty() && !point.reason.is_empty() {
            test.cause = cause(&point.reason);
        }
        test
    }

    /// Ends a stream's tests. Indented ones that are left over belong to none.
    fn end_tests(&mut self, results: &mut Results) {
        self.explain(results);
        if let Some(Subtests { line, .. }) = self.subtests.take() {
            self.note.get_or_insert(format!("the indented test at line {line} is left out, since no test sums it up"));
        }
    }

    fn line(&mut self, line: &'a str, number: u32, results: &mut Results) -> Result<(), LineError> {
        let (depth, text) = (indent(line), line.trim_start());
        if let Some((ok, rest)) = verdict(text) {
            self.explain(results);
            self.point = Some(depth);
            if depth > 0 {
                self.subtest(ok, &Point::read(rest), depth, number);
            } else if self.group.context.is_empty() || !self.plans.fulfilled() || !SCRIPT_PASSED.is_match(line) {
                let test = self.test(ok, &Point::read(rest), number);
                results.push(number, Entry::Test(test))?;
            }
        } else if let Some((tests, comment)) = plan(line) {
            self.end_tests(results);
            self.plans.plan(tests, number)?;
            if tests == 0 {
                let plan = kept(format!("1..0 {}", unescape(comment)).trim_end(), LABEL_BYTES);
                self.note.get_or_insert(format!("line {number} skips all of a stream's tests: {plan}"));
            }
        } else if is_version(line) {
            self.end_tests(results);
            self.plans.end_stream();
            self.ahead = COMMENTS_FIRST.is_match(line).then(Vec::new);
        } else if let Some(comment) = text.strip_prefix('#') {
            if COMMENTS_FIRST.is_match(line) {
                self.ahead = Some(Vec::new());
            } else {
                self.comment(comment);
            }
        } else if line.trim_end() == "}" {
            // node-tap can put subtests in braces, behind their test.
            self.subtests = None;
        } else if let Some((script, subject)) = script(line) {
            self.end_tests(results);
            self.plans.end_stream();
            let (context, subject) = (kept(script, LABEL_BYTES), kept(subject, LABEL_BYTES));
            self.group = Arc::new(Group { context, subject, ..Group::default() });
        } else if let Some(failure) = &mut self.failure {
            // Perl puts a blank line between a test and its report.
            failure.commented |= !failure.comments.is_empty() || !text.is_empty();
        }
        Ok(())
    }
}

/// The path and the stem of the script that a line of `prove -v` starts.
fn script(line: &str) -> Option<(&str, &str)> {
    let path = SCRIPT.captures(line)?.get(1)?.as_str();
    Some((path, naming::stem(path)?))
}

pub fn read(text: &str, results: &mut Results) -> Result<(), LineError> {
    let mut reader = Reader::default();
    for (line, number) in text.lines().zip(1..) {
        if reader.yaml(line) {
            continue;
        }
        if let Some(reason) = after_word(line.trim_start(), "Bail out!") {
            let said = format!("the run bailed out at line {number}: {}", kept(&unescape(reason.trim()), LABEL_BYTES));
            results.incomplete = Some(said.trim_end_matches([':', ' ']).to_owned());
            reader.subtests = None;
            break;
        }
        reader.line(line, number, results)?;
    }
    reader.end_tests(results);
    results.notes.extend(reader.note);
    reader.plans.settle(results);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::tests::{contexts, notes, observed, outline};

    #[test]
    fn subtests_and_yaml_are_not_counted() {
        let text = "noise\nokay\n    1..1\n    ok 1 inner\nnot ok 1 outer\n  ---\n  out: |\n    ok 2\n  message: 'bad'\n  ...\n1..1\n";
        assert_eq!(outline(text), (vec!["fail outer".into()], String::new()));
        assert_eq!((observed(text), notes(text)), (vec!["not ok: bad".into()], vec![]));
    }

    #[test]
    fn a_subtest_speaks_only_for_the_test_that_sums_it_up() {
        let text = "not ok 1 a\n    not ok 1 in\n      ---\n      message: inner\n      ...\n    # more\n    1..1\nnot ok 2 b\n1..2\n";
        assert_eq!(observed(text), ["not ok", "not ok: subtest in failed"]);
        assert_eq!(
            notes(&text.replace("not ok 2", "ok 2")),
            ["the subtest at line 2 fails, but its test at line 8 passes"]
        );
        assert_eq!(
            notes("1..1\nok\n not ok 2\n"),
            ["the indented test at line 3 is left out, since no test sums it up"]
        );
        for quiet in
            ["        not ok 1\n    not ok 1 # TODO\nok 1\n1..1\n", "not ok 1 a {\n    not ok 1\n}\nok 2\n1..2\n"]
        {
            assert!(notes(quiet).is_empty(), "{quiet}");
        }
    }

    #[test]
    fn a_bail_out_at_any_depth_ends_the_run() {
        for line in ["bail out! No \\#1 disk", "    Bail out! No \\#1 disk"] {
            let (tests, incomplete) = outline(&format!("1..3\nok\n{line}\nok\nok\n"));
            assert_eq!(tests, ["pass test 1", "not-run test 2", "not-run test 3"]);
            assert_eq!(incomplete, "the run bailed out at line 3: No #1 disk");
        }
    }

    #[test]
    fn a_skipped_stream_says_why() {
        assert_eq!(notes("1..0 # SKIP no FPU"), ["line 1 skips all of a stream's tests: 1..0 # SKIP no FPU"]);
    }

    #[test]
    fn proves_own_verdicts_are_no_tests() {
        let text = "t/a.t ... \n1..1\nok 1\nok\nt/bb.t .. \nok 1\n1..1\nok       12 ms\nAll tests successful.\n";
        assert_eq!(outline(text), (vec!["pass test 1".into(); 2], String::new()));
        assert_eq!(contexts(text), ["t/a.t", "t/bb.t"]);
    }
}
