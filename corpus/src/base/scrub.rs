//! Removing from a tool's messages what differs between runs.

use std::sync::LazyLock;

use opwatch_model::base::text::{clip, printable};
use opwatch_model::isa::instruction::normalise;
use regex::Regex;

use super::pattern::regex;

static NOISE: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (r"(?:[\w.+-]*/)+([\w+-]+\.\w+)|(?:^|\B)(?:/[\w.+-]+)+/([\w.+-]+)", "$1$2"),
        (r"(\.\w+|<stdin>):\d+(:\d+)?", "$1"),
        (r"\bline \d+", "line N"),
        (r"\b0x0*[57][0-9a-f]{11}\b", "ADDRESS"),
        (r"==\d+==|(?i)\b(pid|process|thread)[ =:]+\d+|\b\d+ +(Segmentation fault|Aborted|Killed)", "$1$2"),
    ]
    .map(|(pattern, replacement)| (regex(pattern), replacement))
});

/// One line of a message without its folders, line numbers, addresses and process ids.
pub fn scrub(message: &str) -> String {
    let text = normalise(&clip(message, 500));
    printable(
        &NOISE.iter().fold(text, |text, (noise, replacement)| noise.replace_all(&text, *replacement).into_owned()),
    )
}

/// The line of a tool's standard error that best says what went wrong, scrubbed.
pub fn gist(stderr: &str) -> String {
    // What LLVM prints from here on is the same for every crash, or differs on every run.
    let stderr = stderr.split("PLEASE submit a bug report").next().unwrap_or_default();
    let lines = || stderr.lines().filter(|line| !line.trim().is_empty());
    let telling = |line: &&str| {
        ["error", "assert", "panic", "fatal", "unreachable"].iter().any(|word| line.to_lowercase().contains(word))
    };
    let python = stderr.contains("Traceback (most recent").then(|| lines().next_back()).flatten();
    scrub(python.or_else(|| lines().find(telling)).or_else(|| lines().next()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_runs_of_one_crash_read_alike() {
        assert_eq!(scrub("out of range at lib/MaxAs/Grammar.pm line 81."), "out of range at Grammar.pm line N.");
        assert_eq!(scrub("==4711== /tmp/a1/in.s:7:2: bad 0x7ffd1c2b3a40"), " in.s: bad ADDRESS");
        assert_eq!(scrub("a/b is 0x1234"), "a/b is 0x1234");
        assert_eq!(gist("note\nTraceback (most recent call last):\n  raise error\nKeyError: 5\n"), "KeyError: 5");
        assert_eq!(gist("PLEASE submit a bug report to us.\nStack dump:\n#3 0x7f llvm::report_fatal_error"), "");
    }
}
