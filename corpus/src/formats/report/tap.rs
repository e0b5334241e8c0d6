//! The Test Anything Protocol, up to version 14. Subtests and YAML are indented, and so passed over.

use std::sync::Arc;

use opwatch_model::Status;
use opwatch_model::base::text::{count, thousands};

use super::{Entry, Group, LABEL_BYTES, Results, TESTS, Test, cause, kept, too_many};
use crate::base::row::LineError;

fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    text.get(..word.len()).filter(|start| start.eq_ignore_ascii_case(word)).map(|_| &text[word.len()..])
}

/// The digits that start a text and stand alone, and what follows them.
fn leading_number(text: &str) -> Option<(&str, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    (!digits.is_empty() && rest.chars().next().is_none_or(|c| c.is_whitespace() || c == '#')).then_some((digits, rest))
}

fn plan(line: &str) -> Option<usize> {
    let (digits, rest) = leading_number(line.strip_prefix("1..")?)?;
    let rest = rest.trim_start();
    (rest.is_empty() || rest.starts_with('#') || rest.starts_with("todo")).then(|| digits.parse().unwrap_or(usize::MAX))
}

/// Whether a test point is `ok`, and the rest of its line.
fn point(line: &str) -> Option<(bool, &str)> {
    let (ok, rest) = line.strip_prefix("not ").map_or((true, line), |rest| (false, rest));
    rest.strip_prefix("ok").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace)).map(|rest| (ok, rest))
}

pub fn recognises(line: &str) -> bool {
    line.starts_with("TAP version ") || line.starts_with("Bail out!") || plan(line).is_some() || point(line).is_some()
}

/// The unescaped description, and the text after its `#` if that is a directive. Only the first `#`
/// that is neither escaped nor inside a word can start one.
fn describe(text: &str) -> (String, &str) {
    let (mut description, mut chars, mut open) = (String::new(), text.char_indices().peekable(), true);
    while let Some((at, c)) = chars.next() {
        let blank = |c: Option<char>| c.is_none_or(char::is_whitespace);
        match c {
            '\\' => description.push(chars.next_if(|(_, next)| "\\#".contains(*next)).map_or(c, |(_, next)| next)),
            '#' if open && (blank(text[..at].chars().next_back()) || blank(text[at + 1..].chars().next())) => {
                let rest = text[at + 1..].trim_start();
                if ["TODO", "SKIP"].iter().any(|word| after_word(rest, word).is_some()) {
                    return (description, rest);
                }
                open = false;
                description.push(c);
            }
            _ => description.push(c),
        }
    }
    (description, "")
}

fn test(group: &Arc<Group>, ok: bool, rest: &str, line: u32, position: usize) -> Test {
    let rest = rest.trim();
    let (number, rest) = leading_number(rest).map_or((position.to_string(), rest), |(n, rest)| (n.to_owned(), rest));
    let (description, directive) = describe(rest.rsplit_once("# time=").map_or(rest, |(before, _)| before));
    let (native, status) = match (ok, after_word(directive, "TODO").is_some()) {
        (true, true) => ("ok # TODO", Status::Xpass),
        (false, true) => ("not ok # TODO", Status::Xfail),
        _ if !directive.is_empty() => ("# SKIP", Status::Unsupported),
        (true, false) => ("ok", Status::Pass),
        (false, false) => ("not ok", Status::Fail),
    };
    let name = match description.trim() {
        "" | "-" => &format!("test {number}"),
        name => name.strip_prefix("- ").unwrap_or(name),
    };
    let reason = directive.split_once(char::is_whitespace).map(|(_, reason)| cause(reason));
    Test { cause: reason.unwrap_or_default(), ..Test::new(group, name, line, native, Some(status)) }
}

/// The value of a YAML block's `message`, where it fits on the line.
fn message(line: &str) -> Option<&str> {
    let value = line.strip_prefix("  ")?.trim_start().strip_prefix("message:")?.trim();
    (!value.starts_with(['|', '>'])).then(|| value.trim_matches(['"', '\'']))
}

pub fn read(text: &str, results: &mut Results) -> Result<(), LineError> {
    let group = Arc::default();
    // Streams that were joined each have a plan, and so the plans add up.
    let (mut planned, mut last_plan, mut in_yaml): (Option<usize>, Option<usize>, bool) = (None, None, false);
    let mut repeated = 0;
    for (line, number) in text.lines().zip(1..) {
        if let Some((ok, rest)) = point(line) {
            let test = test(&group, ok, rest, number, results.entries.len() + 1);
            results.push(number, Entry::Test(test))?;
            (in_yaml, repeated) = (false, 0);
        } else if let Some(tests) = plan(line) {
            // Some harnesses give the same plan both first and last.
            repeated = if last_plan == Some(tests) && planned == Some(results.entries.len()) { tests } else { 0 };
            let sum = planned.unwrap_or(0).saturating_add(tests);
            if sum - repeated > TESTS {
                return Err(too_many(number));
            }
            (planned, last_plan) = (Some(sum), Some(tests));
        } else if let Some(reason) = after_word(line, "Bail out!") {
            let said = format!("the run bailed out at line {number}: {}", kept(reason.trim(), LABEL_BYTES));
            results.incomplete = Some(said.trim_end_matches([':', ' ']).to_owned());
            break;
        } else if line.starts_with("TAP version ") {
            last_plan = None;
        } else if ["  ---", "  ..."].contains(&line.trim_end()) {
            in_yaml = line.contains('-');
        } else if let (true, Some(message), Some(Entry::Test(test))) =
            (in_yaml, message(line), results.entries.last_mut())
            && test.status == Some(Status::Fail)
        {
            (test.cause, in_yaml) = (cause(message), false);
        }
    }
    let (reported, planned) = (results.entries.len(), planned.map(|planned| planned - repeated));
    results.unreported = planned.unwrap_or(0).saturating_sub(reported);
    let against = |planned| format!("it plans {} and reports {}", count(planned, "test"), thousands(reported as u64));
    match planned {
        _ if results.incomplete.is_some() => {}
        None => results.incomplete = Some("it has no plan such as `1..9`, so the run was interrupted".into()),
        Some(planned) if planned > reported => results.incomplete = Some(against(planned)),
        Some(planned) => results.notes.extend((planned < reported).then(|| against(planned))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::tests::{outline, refusal};

    #[test]
    fn points_are_read_as_the_specification_says() {
        for (line, read) in [
            ("ok", "pass test 1"),
            ("not ok 7 -", "fail test 7"),
            ("ok 1 - mov r0, \\#1 \\\\ # time=3ms", "pass mov r0, #1 \\"),
            ("not ok 1 - mov r0, \\#1 # todo later", "xfail mov r0, #1"),
            ("not ok 1 a \\# TODO", "fail a # TODO"),
            ("ok 1 a # b # TODO", "pass a # b # TODO"),
            ("ok 1 a.html#skip", "pass a.html#skip"),
            ("ok 1 a #TODO", "xpass a"),
            ("not ok 3 # Skipped: no FPU", "unsupported test 3"),
            ("ok 64-bit mode", "pass 64-bit mode"),
        ] {
            assert_eq!(outline(&format!("{line}\n1..1")), (vec![read.into()], String::new()), "{line}");
        }
    }

    #[test]
    fn subtests_and_yaml_are_not_counted() {
        let text = "noise\nokay\n    1..1\n    ok 1 inner\nnot ok 1 outer\n  ---\n  out: |\n    ok 2\n  message: 'bad'\n  ...\n1..1\n";
        assert_eq!(outline(text), (vec!["fail outer".into()], String::new()));
        assert_eq!(super::super::read(text.as_bytes(), "r").unwrap().case_results()[0].outcome.observed, "not ok: bad");
    }

    #[test]
    fn plans_say_what_is_missing() {
        for (text, tests, incomplete) in [
            ("1..0 # SKIP no target", 0, ""),
            ("1..1\nok\n1..1\n", 1, ""),
            ("1..1\nok\n1..1\nok\n", 2, ""),
            ("1..1\nok\nTAP version 14\n1..1\n", 2, "it plans 2 tests and reports 1"),
            ("ok\n", 1, "it has no plan such as `1..9`, so the run was interrupted"),
            ("1..3\nok\nbail out! No disk\nok\n", 3, "the run bailed out at line 3: No disk"),
        ] {
            let (read, cause) = outline(text);
            assert_eq!((read.len(), &*cause), (tests, incomplete), "{text}");
        }
        assert_eq!(refusal("\n1..99999999999999999999999"), "r:2: the file is over the limit of 2,000,000 tests");
    }
}
