//! DejaGnu's `.sum` files.

use std::sync::Arc;

use opwatch_model::Status;
use opwatch_model::base::text::count;

use super::{Entry, Group, LABEL_BYTES, Results, Test, kept, naming};
use crate::base::row::LineError;

const WORDS: [(&str, Option<Status>); 9] = [
    ("PASS", Some(Status::Pass)),
    ("FAIL", Some(Status::Fail)),
    ("XFAIL", Some(Status::Xfail)),
    ("KFAIL", Some(Status::Xfail)),
    ("XPASS", Some(Status::Xpass)),
    ("KPASS", Some(Status::Xpass)),
    ("UNSUPPORTED", Some(Status::Unsupported)),
    ("UNTESTED", None),
    ("UNRESOLVED", None),
];

fn result(line: &str) -> Option<(&'static str, Option<Status>, &str)> {
    WORDS.into_iter().find_map(|(word, status)| Some((word, status, line.strip_prefix(word)?.strip_prefix(':')?)))
}

pub fn is_result(line: &str) -> bool {
    result(line).is_some()
}

/// The script that a line starts, without the folders that differ between machines.
fn script(line: &str) -> Option<&str> {
    let path = line.strip_prefix("Running ")?.trim_end().strip_suffix("...")?.trim_end();
    path.ends_with(".exp").then(|| path.rsplit("testsuite/").next().unwrap_or(path).trim_start_matches("./"))
}

/// The text of `=== gas Summary ===`.
fn heading(line: &str) -> Option<&str> {
    line.trim().strip_prefix("=== ")?.strip_suffix(" ===")
}

pub fn recognises(line: &str) -> bool {
    line.get(..12).is_some_and(|start| start.eq_ignore_ascii_case("Test run by "))
        || line.starts_with("Schedule of variations:")
        || script(line).is_some()
}

pub fn read(text: &str, results: &mut Results) -> Result<(), LineError> {
    let mut group = Arc::<Group>::default();
    // A summary for one of several targets is not the end.
    let (mut ended, mut errors, mut first_error) = (false, 0, None);
    for (line, number) in text.lines().zip(1..) {
        if let Some((word, status, name)) = result(line) {
            results.push(number, Entry::Test(Test::new(&group, name, number, word, status)))?;
            ended = false;
        } else if let Some(board) = line.strip_prefix("Running target ") {
            group = Arc::new(Group { variant: kept(board.trim(), LABEL_BYTES), ..Group::default() });
            ended = false;
        } else if let Some(path) = script(line) {
            let context = kept(path, LABEL_BYTES);
            let subject = naming::stem(&context).unwrap_or_default().to_owned();
            group = Arc::new(Group { variant: group.variant.clone(), context, subject });
            ended = false;
        } else if let Some(heading) = heading(line) {
            ended = heading.ends_with(" Summary");
        } else if line.starts_with("ERROR:") {
            errors += 1;
            first_error.get_or_insert((number, line));
        }
    }
    results.incomplete = (!ended).then(|| "it has no closing summary, so the run was interrupted".into());
    results.notes.extend(first_error.map(|(number, line)| {
        let errors = count(errors, "error");
        format!("{errors} of the harness may have cost tests; line {number}: {}", kept(line, LABEL_BYTES))
    }));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::tests::outline;

    const FIRST: &str = "Test run by a on Monday\n\t\t=== gas tests ===\nRunning target unix/-m32\n\
                         Running /b/gas/testsuite/gas/i386/i386.exp ...\nPASS: unwind info: 2\nKFAIL: b\nERROR: no\n\
                         UNRESOLVED: c\n\t\t=== gas Summary for unix/-m32 ===\n# of expected passes\t1\n";
    const SECOND: &str = "Running target unix\nRunning ./gas/i386/i386.exp ...\nFAIL:  unwind info: 2 \n\
                          \t\t=== gas Summary ===\n# of expected passes\t1\nas-new 2.40\n";

    #[test]
    fn each_target_is_a_variant_and_only_the_last_summary_ends_the_file() {
        let (tests, incomplete) = outline(FIRST);
        assert_eq!(tests, ["pass unwind info: 2", "xfail b", "not-run c"]);
        assert!(incomplete.contains("no closing summary"));

        let results = super::super::read(format!("{FIRST}{SECOND}").as_bytes(), "r").unwrap();
        assert_eq!(results.incomplete, None);
        assert_eq!(results.notes, ["1 error of the harness may have cost tests; line 7: ERROR: no"]);
        let cases: Vec<_> = results.case_results().into_iter().map(|case_result| case_result.case).collect();
        assert_eq!((&*cases[0].variant, &*cases[2].variant), ("unix/-m32", "unix"));
        for case in [&cases[0], &cases[2]] {
            assert_eq!((&*case.context, &*case.opcode, &*case.input), ("gas/i386/i386.exp", "i386", "unwind info: 2"));
        }
    }
}
