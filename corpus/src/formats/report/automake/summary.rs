//! The totals with which Automake ends the tests of a folder.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::pattern::regex;

static SERIAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:All |\d+ of )?(\d+) tests? (?:passed|failed|(?:behaved|did not behave) as expected \(.*\))$")
});
static NOT_RUN: LazyLock<Regex> = LazyLock::new(|| regex(r"^\((\d+) tests? (?:was|were) not run\)$"));

pub struct Summary {
    /// `None` if the file ends before the total.
    pub tests: Option<usize>,
    /// It is that of `serial-tests`, which has no result `ERROR`.
    pub serial: bool,
}

/// Whether a line is one of those that frame a summary or a title.
pub fn is_rule(line: &str) -> bool {
    line.starts_with("====") && line.trim_end().bytes().all(|byte| byte == b'=')
}

/// The summary that starts at `line`, which follows a rule.
pub fn read<'a>(line: &str, mut following: impl Iterator<Item = &'a str>) -> Option<Summary> {
    let number = |pattern: &Regex, line: &str| pattern.captures(line.trim_end())?[1].parse::<usize>().ok();
    if line.starts_with("Testsuite summary") {
        let total = following.take(10).find_map(|line| line.strip_prefix("# TOTAL:")?.trim().parse().ok());
        return Some(Summary { tests: total, serial: false });
    }
    let (ran, next) = (number(&SERIAL, line)?, following.next());
    let skipped = next.map(|line| number(&NOT_RUN, line).unwrap_or(0));
    Some(Summary { tests: skipped.map(|skipped| ran.saturating_add(skipped)), serial: true })
}
