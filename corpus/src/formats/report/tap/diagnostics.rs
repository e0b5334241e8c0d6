//! What comments and YAML blocks say about a failure, in a line that is the same from run to run.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::pattern::regex;
use crate::base::scrub::scrub;

/// The most lines that are looked at for one test.
pub const LINES: usize = 200;

const MESSAGES: [&str; 2] = ["message", "error"];
const VALUES: [&str; 6] = ["expected", "expect", "wanted", "actual", "got", "found"];

/// Comments on the whole run, or on the tests to come.
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"^(?:Subtest\b|Looks like you|Totals:|time=|(?:Start|End) of \S+ tests$|failed \d+ (?:among|of) ",
        r"|(?:tests|suites|pass|fail|cancelled|skip|skipped|todo|duration_ms):? +[\d.]+$)",
    ))
});
/// Comments that only say which test failed, and where it is.
static PLACE: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:Failed test\b|at \S+ line \d+\.$|\(in test file .*\)$)"));
/// Keys that say when or where a test ran.
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)time|date|duration|elapsed|^(?:at|stack|location|file|line|column|pid|seed|severity)$")
});

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

pub fn is_heading(comment: &str) -> bool {
    HEADING.is_match(comment.trim())
}

/// Sums up the comments behind a failure, each without its `#`. They end at a heading, and where an indented
/// report gives way to plain comments.
pub fn of_comments(comments: &[&str]) -> String {
    let mut comments = comments.iter().filter(|comment| !comment.trim().is_empty()).peekable();
    let indented = comments.peek().is_some_and(|first| indent(first) > 1);
    let mut said = Vec::new();
    for comment in comments {
        if is_heading(comment) || indented && indent(comment) <= 1 && !said.is_empty() {
            break;
        }
        said.extend(Some(comment.trim()).filter(|comment| !PLACE.is_match(comment)));
    }
    scrub(&said.join(" "))
}

fn unquoted(value: &str) -> &str {
    let within = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or(within('\'')).unwrap_or(value)
}

/// The keys of a block with their values, each on one line. Harnesses often write YAML that no parser takes, so
/// this goes by indentation alone.
fn fields<'a>(mut lines: &[&'a str]) -> Vec<(&'a str, String)> {
    let mut fields = Vec::new();
    while let [line, rest @ ..] = lines {
        lines = rest;
        let Some((key, value)) = line.split_once(':').map(|(key, value)| (key.trim(), value.trim())) else { continue };
        let length = rest.iter().take_while(|next| next.trim().is_empty() || indent(next) > indent(line)).count();
        let (below, after) = rest.split_at(length);
        let is_map = value.is_empty() && below.first().is_some_and(|first| first.contains(": "));
        if is_map && ["data", "error"].contains(&key) {
            continue;
        }
        let first = Some(value).filter(|value| !value.starts_with(['|', '>']));
        let parts: Vec<&str> = first.into_iter().chain(below.iter().map(|line| line.trim())).collect();
        fields.push((key, unquoted(parts.join(" ").trim()).to_owned()));
        lines = after;
    }
    fields.retain(|(_, value)| value != "~" && !value.is_empty());
    fields
}

/// Sums up a YAML block by its message and the values that it compares, or failing that by its other keys.
pub fn of_yaml(lines: &[&str]) -> String {
    let fields = fields(lines);
    let pairs = |chosen: fn(&str) -> bool| {
        fields.iter().filter(move |(key, _)| chosen(key)).map(|(key, value)| format!("{key}: {value}"))
    };
    let message = fields.iter().find(|(key, _)| MESSAGES.contains(key)).map(|(_, message)| message.clone());
    let mut said: Vec<String> = message.into_iter().chain(pairs(|key| VALUES.contains(&key))).collect();
    if said.is_empty() {
        said.extend(pairs(|key| !INCIDENTAL.is_match(key)));
    }
    scrub(&said.join("; "))
}

#[cfg(test)]
mod tests {
    use crate::formats::report::tests::observed;

    #[test]
    fn comments_belong_to_the_failure_before_them() {
        for (comments, said) in [
            ("# wanted 01\n#\n# ok 2 was 03\n", "not ok: wanted 01 ok 2 was 03"),
            (
                "#   Failed test 'a'\n#   at t/a.t line 9.\n#     got: 3\n#  expected: 1\n# Branches\n",
                "not ok: got: 3 expected: 1",
            ),
            ("#   Failed test 'a'\n# no such register\n", "not ok: no such register"),
            ("# (in test file a.bats, line 4)\n#   `asm' failed\n# bad operand\n", "not ok: `asm' failed bad operand"),
            ("# Subtest: b\n# about b\n", "not ok"),
            ("# Looks like you failed 1 test of 2.\n", "not ok"),
            ("# tests 2\n", "not ok"),
            ("\n# bad\n\n# Branches\n", "not ok: bad"),
            ("  ---\n  message: m\n  ...\n# Branches\n", "not ok: m"),
        ] {
            let text = format!("1..2\n# Moves\nnot ok 1 a\n{comments}not ok 2 b\n");
            assert_eq!(observed(&text), [said, "not ok"], "{comments}");
        }
        assert_eq!(observed("not ok 1\n1..1\n# bye\n"), ["not ok"]);
    }

    #[test]
    fn some_harnesses_comment_before_the_test() {
        for start in ["KTAP version 1", "# random seed: R02S1f", "# selftests: x86: a"] {
            let text =
                format!("{start}\n1..3\n# fine\nok 1\n# note\n# error: bad\nnot ok 2\n# worse\nnot ok 3\n# bye\n");
            assert_eq!(observed(&text), ["success", "not ok: error: bad", "not ok: worse"], "{start}");
        }
    }

    #[test]
    fn yaml_gives_its_message_and_values() {
        for (yaml, said) in [
            ("message: \"no 'r9'\"", "no 'r9'"),
            ("duration_ms: 1.5\nerror: |-\n  Not equal:\n\n  1 != 2\nstack: |\n  message: no", "Not equal: 1 != 2"),
            ("out: |\n  message: no\n  not ok 2\n  ...\n  Bail out!\nmessage: >\n  two\n  lines", "two lines"),
            ("data:\n  got: '03'\n  expect: '01'", "got: 03; expect: 01"),
            ("error:\n  name: E\n  message: deep", "deep"),
            ("exit: 3\nelapsed: 0.2\nat:\n  line: 7", "exit: 3"),
        ] {
            let text = format!("1..1\nnot ok 1\n# aside\n\n  ---\n  {}\n  ...\n", yaml.replace('\n', "\n  "));
            assert_eq!(observed(&text), [format!("not ok: {said}")], "{yaml}");
        }
    }
}
